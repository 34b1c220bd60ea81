"""Looking inside a language model: what it would say, and whether position sways its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.jobs.runner import Runner
from setsc.scoring.kinds.language import LanguageModel, MaskSlotModel
from setsc.scoring.scorer import Placement

_ORDERS = 8
_PAIRS_FOR_MASS = 32
_TOKENS_SHOWN = 5


@dataclass(frozen=True)
class Token:
    token: str
    probability: float


@dataclass(frozen=True)
class Answers:
    words: list[str]  # for yes and no
    mass: float  # the probability that the two get together
    top: list[Token]  # what the model would most like to say


@dataclass(frozen=True)
class Slot:
    slot: int  # from 1
    all_masked: float  # how often it says yes
    per_label: float  # how often the labels that stood in it get a yes when asked alone


@dataclass(frozen=True)
class PseudoLikelihood:
    """The mean for a document's label set before and after refinement, which seeks to raise it."""

    per_label: float
    jsr: float


@dataclass(frozen=True)
class Inspector:
    runner: Runner
    texts: Sequence[str]
    phrases: Sequence[str]
    seed: int

    def answers(self, spec: LanguageModel) -> Answers:
        scorer = spec.backend().per_label_scorer(self._here)
        shape = (len(self.texts), len(self.phrases))
        turn = np.random.default_rng(self.seed).permutation(shape[0] * shape[1]).reshape(shape)
        pairs = scorer.pairs(self.texts, self.phrases, turn < _PAIRS_FOR_MASS)
        batches = scorer.batcher.run(
            pairs.lengths, lambda batch: (batch, scorer.log_probabilities(pairs.whole(batch)))
        )
        mean = np.exp(np.concatenate([found[:, 0] for _, found in batches])).mean(axis=0)
        decode = scorer.framer.tokenizer.decode
        likeliest = np.argsort(-mean)[:_TOKENS_SHOWN]
        top = [Token(decode([token]), float(mean[token])) for token in likeliest]
        return Answers(list(spec.prompt.answers), float(mean[scorer.framer.answers].sum()), top)

    def slots(self, spec: MaskSlotModel) -> list[Slot]:
        """Over several shuffles of the labels."""
        random = np.random.default_rng(self.seed)
        joint = replace(spec, mode="all-masked")
        orders = [random.permutation(len(self.phrases)) for _ in range(_ORDERS)]
        shuffled = [[self.phrases[column] for column in order] for order in orders]
        with self.runner.progress.task("Shuffling the labels", len(self.texts), _ORDERS + 1):
            by_slot = np.mean([self._says_yes(joint, labels) for labels in shuffled], axis=(0, 1))
            by_label = self._says_yes(spec, self.phrases).mean(axis=0)
        rates = zip(by_slot.tolist(), by_label[orders].mean(axis=0).tolist(), strict=True)
        return [Slot(number, *both) for number, both in enumerate(rates, 1)]

    def pseudo_likelihood(self, spec: MaskSlotModel) -> PseudoLikelihood:
        from setsc.scoring.joint import JointScorer

        scorer = JointScorer(spec.backend().per_label_scorer(self._here))
        every_pair = np.ones((len(self.texts), len(self.phrases)), bool)
        listings = scorer.listings(self.texts, self.phrases, every_pair)

        def mean_of(answering: MaskSlotModel) -> float:
            answers = self._says_yes(answering, self.phrases)
            each = [scorer.pseudo_likelihood(listing, answers[listing.row]) for listing in listings]
            return float(np.mean(each))

        return PseudoLikelihood(mean_of(replace(spec, mode="per-label")), mean_of(spec))

    def _says_yes(self, spec: LanguageModel, labels: Sequence[str]) -> np.ndarray:
        return self.runner.scores(spec, self.texts, labels).scores >= 0

    @property
    def _here(self) -> Placement:
        """Whole distributions are too large for the cache, or to be sent by a worker."""
        return Placement(self.runner.host.hardware)
