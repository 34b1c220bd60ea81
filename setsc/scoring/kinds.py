"""One object for each kind of scorer. It answers for itself, and imports torch only to load."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from setsc.errors import SetscError
from setsc.models.architecture import is_deberta_v3, is_plain_bert, is_reranker
from setsc.models.checkpoint import Checkpoint
from setsc.scoring.prompts import Prompt

if TYPE_CHECKING:
    from setsc.models.loading import Loader
    from setsc.scoring.frames import Frame, Framer
    from setsc.scoring.spec import ScorerSpec


@dataclass(frozen=True)
class Kind:
    """As it stands, a language model that is asked a question, and says yes or no."""

    name: ClassVar[str]
    has_mask: ClassVar[bool] = False
    says_words: ClassVar[bool] = True  # its answers are tokens of its vocabulary
    embeds: ClassVar[bool] = False  # it gives a vector for each text, not a score for each pair
    shares_document: ClassVar[bool] = False  # it reads a document once, with no loss
    has_states: ClassVar[bool] = True  # the probe can learn from it
    is_encoder: ClassVar[bool] = False  # small enough to bear 8-bit arithmetic
    reads_pairs: ClassVar[bool] = False  # its input is two texts, with a separator

    def wording(self, prompt: Prompt) -> str:
        """The sentence into which the label is put."""
        return prompt.question

    def usual_prompt(self, checkpoint: Checkpoint) -> str:
        return "default"

    def prefix(self, checkpoint: Checkpoint) -> str:
        """What the model expects before each text."""
        return ""

    def key_parts(self, spec: "ScorerSpec") -> list[object]:
        """What decides a score, besides the weights, the precision and the token budget."""
        # Stored scores lie under a hash of exactly these keys, so they must never change.
        prompt = {
            "question": spec.prompt.question,
            "layout": spec.prompt.layout,
            "list_layout": spec.prompt.list_layout,
            "reply": spec.prompt.reply,
            "chat": spec.prompt.chat,
            "answers": spec.prompt.answers,
            **dict.fromkeys(("name", "about", "hypothesis", "phrase")),
        }
        seed = spec.seed if spec.mode in ("permuted", "jsr") else None
        return [prompt, spec.mode, seed]

    def can_read_once(self, checkpoint: Checkpoint) -> bool:
        return True

    def frame(self, framer: "Framer", sentence: str) -> "Frame":
        return self.asking(framer, framer.spec.prompt.layout, 1, question=sentence)

    def asking(self, framer: "Framer", layout: str, masks: int, **fields: str) -> "Frame":
        before, after, closing = framer.pieces(layout, **fields)
        question = range(len(after))
        slots = list[int]()
        for _slot in range(masks):
            after += framer.tokenizer.encode(";") if slots else []
            slots.append(len(after))
            after.append(framer.tokenizer.mask)
        start, end = self.ends(framer)
        return framer.frame(start + before, after + closing + end, slots, question)

    def ends(self, framer: "Framer") -> tuple[list[int], list[int]]:
        """The tokens around the whole input. A chat template writes its own start."""
        return [] if framer.spec.prompt.chat else framer.wrapping.start, framer.wrapping.end

    def loader(self, checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models.engine import load_engine

        return load_engine


class Diffusion(Kind):
    name = "diffusion"
    has_mask = True

    def ends(self, framer: "Framer") -> tuple[list[int], list[int]]:
        return [], []  # As in the paper.


class Masked(Kind):
    name = "masked"
    has_mask = True
    has_states = False
    is_encoder = True

    def can_read_once(self, checkpoint: Checkpoint) -> bool:
        return False

    def loader(self, checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models.pretrained import MaskedLanguageModel

        return MaskedLanguageModel


class Causal(Kind):
    name = "causal"
    shares_document = True

    def usual_prompt(self, checkpoint: Checkpoint) -> str:
        return "qwen3-reranker" if is_reranker(checkpoint.name) else "default"

    def asking(self, framer: "Framer", layout: str, masks: int, **fields: str) -> "Frame":
        before, after, _ = framer.pieces(layout, **fields)
        if not after:
            raise SetscError(f"{framer.spec.prompt.name}: put some text after {{document}}.")
        start, _ = self.ends(framer)
        return framer.frame(start + before, after, [len(after) - 1], range(len(after)))


class Entailment(Kind):
    name = "nli"
    says_words = False
    is_encoder = True
    reads_pairs = True

    def wording(self, prompt: Prompt) -> str:
        return prompt.hypothesis

    def key_parts(self, spec: "ScorerSpec") -> list[object]:
        return [spec.wording]

    def can_read_once(self, checkpoint: Checkpoint) -> bool:
        return is_deberta_v3(checkpoint.config)

    def frame(self, framer: "Framer", sentence: str) -> "Frame":
        wrap = framer.wrapping
        words = framer.tokenizer.encode(sentence)
        first = len(wrap.middle)
        after = wrap.middle + words + wrap.end
        return framer.frame(wrap.start, after, [first], range(first, first + len(words)))

    def loader(self, checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models import encoder, pretrained

        return encoder.Deberta if is_deberta_v3(checkpoint.config) else pretrained.EntailmentModel


class Embedding(Kind):
    name = "embedding"
    says_words = False
    embeds = True
    shares_document = True
    has_states = False
    is_encoder = True

    def wording(self, prompt: Prompt) -> str:
        return prompt.phrase

    def prefix(self, checkpoint: Checkpoint) -> str:
        config: dict[str, Any] = checkpoint.json("config_sentence_transformers.json")
        if default := (config.get("prompts") or {}).get(config.get("default_prompt_name")):
            return default
        # e5 was trained with this prefix, but only its model card says so.
        is_e5 = re.search(r"(\b|_)e5-(small|base|large)", checkpoint.name, re.IGNORECASE)
        return "query: " if is_e5 else ""

    def key_parts(self, spec: "ScorerSpec") -> list[object]:
        return []  # Its cache holds vectors, which no prompt changes.

    def frame(self, framer: "Framer", sentence: str) -> "Frame":
        return framer.frame(framer.wrapping.start, framer.wrapping.end, [0], range(0))

    def loader(self, checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models import encoder, pooling, pretrained

        pooling.pooling_modes(checkpoint)  # Refuse what we cannot pool before the download.
        return encoder.Bert if is_plain_bert(checkpoint.config) else pretrained.EmbeddingModel


KINDS = {kind.name: kind() for kind in (Diffusion, Masked, Causal, Entailment, Embedding)}
