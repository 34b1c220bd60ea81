"""A checkpoint's tokenizer, changed so that no text can turn into a control token."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache, partial
from typing import Any

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers

from setsc.messages import SetscError, encodable, explained
from setsc.models.checkpoint import Checkpoint, own_name

# Some control tokens, such as Dream's <tool_call>, are not flagged as special.
_LOOKS_LIKE_CONTROL = re.compile(r"<.*>|\[.*\]")


@dataclass(frozen=True)
class Wrapping:
    """The start, separator and end tokens that a model expects around its input."""

    start: list[int]
    middle: list[int]
    end: list[int]
    second_type: int  # the token type of a pair's second text


class Tokenizer:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.settings = checkpoint.json("tokenizer_config.json")
        definition = _definition(checkpoint, self.settings)
        self.controls: dict[str, int] = {}
        for token in definition["added_tokens"]:
            if token["special"] or _LOOKS_LIKE_CONTROL.fullmatch(token["content"]):
                self.controls[token["content"]] = token["id"]
                token["special"] = True
                _hide_from_unigram(definition["model"], token)
        definition["truncation"] = definition["padding"] = None
        self._backend = tokenizers.Tokenizer.from_str(json.dumps(definition))
        self._backend.encode_special_tokens = True
        longest_first = sorted(self.controls, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def encode(self, text: str) -> list[int]:
        return self._backend.encode(encodable(text), add_special_tokens=False).ids

    def encode_all(self, texts: Sequence[str], offsets: bool = True) -> list[tokenizers.Encoding]:
        encode = self._backend.encode_batch if offsets else self._backend.encode_batch_fast
        return encode(list(map(encodable, texts)), add_special_tokens=False)

    @property
    def size(self) -> int:
        return self._backend.get_vocab_size()

    def standing_alone(self, most: int) -> str:
        """A tokenizer.json that gives a text's first ids as `encode` does, with no settings."""
        definition = json.loads(self._backend.to_str())
        added = [token for token in definition["added_tokens"] if not token["special"]]
        definition |= {"added_tokens": added, "post_processor": None}
        alone = tokenizers.Tokenizer.from_str(json.dumps(definition))
        alone.enable_truncation(most)
        return alone.to_str()

    def encode_template(self, template: str, **fields: str) -> list[int]:
        """Control tokens count in the template, but not in what fills its {fields}."""
        ids: list[int] = []
        for index, piece in enumerate(self._control.split(template)):
            if index % 2:
                ids.append(self.controls[piece])
            else:
                ids += self.encode(re.sub(r"{(\w+)}", lambda m: fields.get(m[1], m[0]), piece))
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return self._backend.decode(list(ids), skip_special_tokens=False)

    def single_token(self, word: str) -> int:
        ids = self.encode(word)
        if len(ids) != 1:
            raise SetscError(
                f"The answer word {word!r} is {len(ids)} tokens for {self.checkpoint.name}, and "
                "must be a single token. Set other `answers` in a prompt file."
            )
        return ids[0]

    @property
    def mask(self) -> int:
        # LLaDA's tokenizer declares no mask token: only its config knows the id.
        family = self.checkpoint.family
        declared = (family and family.mask_text) or self._named("mask_token")
        candidates = [self.controls.get(text) for text in (declared, "[MASK]", "<mask>") if text]
        for candidate in (self.checkpoint.config.get("mask_token_id"), *candidates):
            if candidate is not None:
                return int(candidate)
        raise SetscError(f"{self.checkpoint.name}: set mask_token_id in its config.json.")

    def wrapping(self, pair: bool = False) -> Wrapping:
        sample = self._backend.encode("a", "a" if pair else None)
        parts: list[list[int]] = [[]]
        for token, added in zip(sample.ids, sample.special_tokens_mask, strict=True):
            if added:
                parts[-1].append(token)
            else:
                parts.append([])
        middle = [token for part in parts[1:-1] for token in part]
        return Wrapping(parts[0], middle, parts[-1], sample.type_ids[-1])

    @cached_property
    def template(self) -> str | None:
        """The chat template. A config may list several, by name."""
        file = self.checkpoint.folder / "chat_template.jinja"
        stated = self.settings.get("chat_template")
        stated = stated or self.checkpoint.json("chat_template.json").get("chat_template")
        if isinstance(stated, list):
            stated = {each["name"]: each["template"] for each in stated}.get("default")
        return file.read_text("utf-8") if file.is_file() else stated

    def would_chat(self, layout: str) -> bool:
        """Many base models carry a template too, and a layout may mark the turns by itself."""
        is_base = re.search(r"\bbase\b", own_name(self.checkpoint.name).replace("_", "-"))
        if self.template and not is_base and not self._control.search(layout):
            with suppress(SetscError):
                return bool(self.chat(layout))
        return False

    def chat(self, message: str, system: str = "") -> tuple[str, str]:
        """A user's turn up to where the reply begins, and the token that would end the reply."""
        from jinja2 import TemplateError
        from transformers import PreTrainedTokenizerFast

        name = self.checkpoint.name
        if not self.template:
            raise SetscError(f"{name} has no chat template. Use --prompt default.")
        names = {role: self._named(role) for role in ("bos_token", "eos_token")}
        blank = tokenizers.Tokenizer(tokenizers.models.BPE())
        names["chat_template"] = self.template
        renderer = PreTrainedTokenizerFast(tokenizer_object=blank, **names)
        # Some templates print today's date, which would change the scores from day to day.
        dated = {"date_string": "1 Jan 2026", "strftime_now": date(2026, 1, 1).strftime}
        render = partial(renderer.apply_chat_template, tokenize=False, enable_thinking=False)
        render = partial(render, **dated)
        turns = [{"role": "system", "content": system}] * bool(system)
        turns.append({"role": "user", "content": message})
        opening = after = ""
        with suppress(TemplateError):
            opening = render(turns, add_generation_prompt=True)
            after = render([*turns, {"role": "assistant", "content": "{reply}"}])
        if system and system.strip() not in opening:  # It has no such role.
            return self.chat(f"{system}\n\n{message}")
        if message.strip() not in opening:
            raise SetscError(f"The chat template of {name} fails. Use --prompt default.")
        markers = set(re.findall(r"<\|\w+\|>", opening.replace(message, "")))
        if unknown := markers - self.controls.keys():
            raise SetscError(
                f"The tokenizer of {name} lacks the chat marker {min(unknown)}, as a base model's "
                "does. Use --prompt default, or an Instruct model."
            )
        ending = self._control.search(after.rpartition("{reply}")[2])
        return opening, ending[0] if ending else ""

    def _named(self, role: str) -> str | None:
        token = self.settings.get(role) or self.checkpoint.json("special_tokens_map.json").get(role)
        return token["content"] if isinstance(token, dict) else token


@lru_cache(maxsize=8)
def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    if not checkpoint.has_tokenizer:
        if checkpoint.base:
            return load_tokenizer(checkpoint.base)
        raise SetscError(f"{checkpoint.name} lacks tokenizer.json. Copy the whole model again.")
    remedy = "Copy or download the whole model again."
    with explained(f"Could not read the tokenizer of {checkpoint.name}", remedy):
        return Tokenizer(checkpoint)


def _hide_from_unigram(model: dict[str, Any], token: dict[str, Any]) -> None:
    """A Unigram vocabulary lists control tokens as pieces, so plain text would still find them.

    No piece with a space in it can match, because spaces are replaced before the lookup.
    """
    if model.get("type") == "Unigram" and token["id"] < len(model["vocab"]):
        token["content"] = model["vocab"][token["id"]][0] = " " + token["content"]


def _definition(checkpoint: Checkpoint, settings: dict[str, Any]) -> dict[str, Any]:
    if definition := checkpoint.json("tokenizer.json"):
        return definition
    if checkpoint.family and (pattern := checkpoint.family.split_pattern):
        return _from_merges(checkpoint, settings, pattern)
    from transformers import AutoTokenizer

    converted = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
    return json.loads(converted.backend_tokenizer.to_str())


def _from_merges(checkpoint: Checkpoint, settings: dict[str, Any], pattern: str) -> dict[str, Any]:
    """Byte-level BPE, for a family whose tokenizer class is its own code, which we never run."""
    added = checkpoint.json("added_tokens.json")
    for index, token in settings.get("added_tokens_decoder", {}).items():
        added[token["content"]] = int(index)
    lines = (checkpoint.folder / "merges.txt").read_text("utf-8").split("\n")
    # Only the first line can be a header: real merges begin with "#" too.
    merges = [line.partition(" ")[::2] for line in lines[lines[0].startswith("#version") :] if line]
    model = tokenizers.models.BPE(checkpoint.json("vocab.json") | added, merges)
    built = tokenizers.Tokenizer(model)
    built.normalizer = normalizers.NFC()
    by_pattern = pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    built.pre_tokenizer = pre_tokenizers.Sequence([by_pattern, to_bytes])
    built.decoder = decoders.ByteLevel()
    built.add_special_tokens(list(added))
    return json.loads(built.to_str())
