"""Language models, which answer a question with a word of their vocabulary."""

from typing import TYPE_CHECKING, Any

from setsc.models.architecture import is_reranker
from setsc.models.checkpoint import Checkpoint
from setsc.scoring.frames import Framer
from setsc.scoring.local import LocalPairBackend, LocalSpec
from setsc.scoring.questions import CausalFramer, DiffusionFramer, MaskFramer
from setsc.scoring.spec import PairSpec

if TYPE_CHECKING:
    from setsc.models.loading import Loader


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
        return [prompt, self.mode, seed]

    def backend(self) -> LocalPairBackend:
        return LocalPairBackend(self)

    @staticmethod
    def loader(checkpoint: Checkpoint) -> "Loader[Any]":
        from setsc.models.engine import load_engine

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
