"""The kinds of scorer that run on this machine, by the names that profiles give them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from setsc.models.checkpoint import Checkpoint, is_deberta_v3, is_plain_bert, is_reranker
from setsc.models.static import StaticTable
from setsc.models.tokenizer import load_tokenizer
from setsc.scoring.frames import (
    CanvasFramer,
    CausalFramer,
    DiffusionFramer,
    Frame,
    Framer,
    MaskFramer,
)
from setsc.scoring.local import LocalSpec
from setsc.scoring.prompts import Prompt, layout_in_a_chat, load_prompt
from setsc.scoring.spec import DRAWS, Backend, EmbedderSpec, PairSpec, ScorerSpec, Workload

if TYPE_CHECKING:
    from setsc.models.loading import Loader

# These models were trained with a prefix, but only their cards say so.
_PREFIXES = {
    r"(\b|_)e5-(small|base|large)": "query: ",
    r"nomic-embed-text": "classification: ",
    r"modernbert-embed": "search_query: ",
}
# The start of the SHA-256 of a config.json that does not name its model.
_BY_CONFIG = {"5dfb0363cd0243be": "e5-small-v2", "01cc39aa39538a81": "e5-base-v2"}


class LanguageModel(LocalSpec, PairSpec):
    answers_questions = True

    @property
    def wording(self) -> str:
        return self.prompt.question

    @property
    def has_states(self) -> bool:
        return not self.joint

    def key_parts(self) -> list[object]:
        # Stored scores lie under a hash of exactly these keys, so they must never change.
        prompt = {
            "question": self.prompt.question,
            "layout": self.prompt.layout,
            "list_layout": self.prompt.list_layout,
            "reply": self.prompt.reply,
            "chat": self.prompt.chat,
            "answers": self.prompt.answers,
            **dict.fromkeys(("name", "about", "hypothesis", "phrase")),
        }
        seed = self.seed if self.mode in ("permuted", "jsr") else None
        return [prompt, self.mode, seed, *filter(None, [self.prompt.system])]

    def asked_with(self, prompt: Prompt) -> Self:
        if prompt.chat is None:
            chat = load_tokenizer(self.checkpoint()).would_chat(prompt.layout)
            prompt = replace(prompt, chat=chat)
        return replace(self, prompt=prompt)

    @staticmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models.transformer import load_engine

        return load_engine


class Causal(LanguageModel):
    kind = "causal"
    bears_float8 = True
    always_shares_document = True

    @staticmethod
    def usual_prompt(checkpoint: Checkpoint) -> str:
        return "qwen3-reranker" if is_reranker(checkpoint.name) else "default"

    def framer(self, checkpoint: Checkpoint) -> Framer:
        return CausalFramer(self, checkpoint)


class AnyCausal(Causal):
    """One for which we have no pass of our own."""

    kind = "transformers"
    bears_float8 = False
    bears_int8 = False
    overflows_float16 = True

    @property
    def has_states(self) -> bool:
        return False

    @staticmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models import language, pretrained

        pretrained.check_quantiser(checkpoint)
        return language.loader_for(checkpoint)


class Canvas(AnyCausal):
    kind = "canvas"

    def key_parts(self) -> list[object]:
        return [*super().key_parts(), self.seed, DRAWS]

    def asked_with(self, prompt: Prompt) -> Self:
        """It has only ever seen chats, so the paper's plain layout gives way."""
        if prompt.reply == load_prompt().reply and prompt.answers[0].startswith(" "):
            prompt = replace(prompt, reply="Answer:{mask}{end}")
        return replace(self, prompt=replace(prompt, layout=layout_in_a_chat(prompt), chat=True))

    def framer(self, checkpoint: Checkpoint) -> Framer:
        return CanvasFramer(self, checkpoint)


class MaskSlotModel(LanguageModel):
    """Its answer fills a mask. So it has the joint modes, and can be shown a redacted text."""


class Diffusion(MaskSlotModel):
    kind = "diffusion"
    bears_float8 = True

    def can_read_once(self) -> bool:
        return True

    def framer(self, checkpoint: Checkpoint) -> Framer:
        return DiffusionFramer(self, checkpoint)


class Masked(MaskSlotModel):
    kind = "masked"
    bears_int8_arithmetic = True

    @property
    def has_states(self) -> bool:
        return False

    def framer(self, checkpoint: Checkpoint) -> Framer:
        return MaskFramer(self, checkpoint)

    @staticmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models.pretrained import MaskedLanguageModel

        return MaskedLanguageModel


class Entailment(LocalSpec, PairSpec):
    kind = "nli"
    bears_int8_arithmetic = True

    @property
    def wording(self) -> str:
        return self.prompt.hypothesis

    @property
    def has_states(self) -> bool:
        return True

    def key_parts(self) -> list[object]:
        return [self.wording]

    def can_read_once(self) -> bool:
        return is_deberta_v3(self.checkpoint().config)

    def framer(self, checkpoint: Checkpoint) -> Framer:
        return _HypothesisFramer(self, checkpoint)

    @staticmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models import encoder, pretrained

        return encoder.Deberta if is_deberta_v3(checkpoint.config) else pretrained.EntailmentModel


class _HypothesisFramer(Framer):
    reads_two_texts = True

    def around(self, sentence: str) -> Frame:
        words = self.tokenizer.encode(sentence)
        first = len(self.wrapping.middle)
        after = self.wrapping.middle + words + self.wrapping.end
        return self.frame(self.wrapping.start, after, [first], range(first, first + len(words)))


class Embedding(LocalSpec, EmbedderSpec):
    kind = "embedding"
    bears_int8_arithmetic = True

    @staticmethod
    def usual_prefix(checkpoint: Checkpoint) -> str:
        config: dict[str, Any] = checkpoint.json("config_sentence_transformers.json")
        prompts = config.get("prompts") or {}
        if default := prompts.get(config.get("default_prompt_name")):
            return default
        names = _names_of(checkpoint)
        return next((p for name, p in _PREFIXES.items() if re.search(name, names, re.I)), "")

    def framer(self, checkpoint: Checkpoint) -> Framer:
        return _BareFramer(self, checkpoint)

    @staticmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models import encoder, pretrained

        encoder.pooling_modes(checkpoint)  # Refuse what we cannot pool before the download.
        return encoder.Bert if is_plain_bert(checkpoint.config) else pretrained.EmbeddingModel


def _names_of(checkpoint: Checkpoint) -> str:
    """All by which it may be known, since a folder can have any name."""
    config = hashlib.sha256((checkpoint.folder / "config.json").read_bytes()).hexdigest()
    card = checkpoint.folder / "README.md"
    lines = card.read_text("utf-8", "replace").splitlines() if card.is_file() else ()
    titles = [line for line in lines if re.match(r"# |- name: |base_model:", line)][:3]
    known = _BY_CONFIG.get(config[:16], "")
    return " ".join([checkpoint.name, known, str(checkpoint.config.get("_name_or_path")), *titles])


class _BareFramer(Framer):
    """No label is read with the document, so all labels have one frame."""

    def around(self, sentence: str) -> Frame:
        return self.frame(self.wrapping.start, self.wrapping.end, [0], range(0))

    def frames(self, labels: Sequence[str]) -> list[Frame]:
        return [self.for_label("")]

    @property
    def common_room(self) -> int:
        return self.for_label("").room - len(self.tokenizer.encode(self.spec.prefix))


_LOCAL: list[type[LocalSpec]] = [
    Diffusion,
    Masked,
    Causal,
    AnyCausal,
    Canvas,
    Entailment,
    Embedding,
]
LOCAL_KINDS = {spec.kind: spec for spec in _LOCAL}


@dataclass(frozen=True)
class Static(ScorerSpec):
    """Its `model` is the embedder from which the table came, and is never run."""

    kind = "static"
    always_shares_document = True
    is_lookup = True

    table: StaticTable = field(kw_only=True)

    @property
    def wording(self) -> str:
        return "none, since a static student reads only the document"

    def backend(self) -> "_StaticBackend":
        return _StaticBackend(self.table)


@dataclass(frozen=True)
class _StaticBackend(Backend):
    table: StaticTable

    @property
    def memory(self) -> int:
        return self.table.features.nbytes

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        pieces = self.table.splitter.split(texts)
        return Workload(len(texts) * len(labels), int(pieces.lengths.sum()), int(pieces.cut.sum()))

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        return self.table.splitter.spelled(text)
