"""NLI models, which say whether a document entails a sentence about the label."""

from typing import TYPE_CHECKING, Any

from setsc.models.architecture import is_deberta_v3
from setsc.models.checkpoint import Checkpoint
from setsc.scoring.frames import Frame, Framer
from setsc.scoring.local import LocalPairBackend, LocalSpec
from setsc.scoring.spec import PairSpec

if TYPE_CHECKING:
    from setsc.models.loading import Loader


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

    def backend(self) -> LocalPairBackend:
        return LocalPairBackend(self)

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
