"""All that calibration may know about a set of documents, and about their true labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

FOLDS = 5
EMBEDDER = "embedder"
WORD_SCORES = ("label_tokens", "label_vector")


def scorer_name(index: int) -> str:
    return f"model{index + 1}"


def sigmoid(x: np.ndarray) -> np.ndarray:
    """scipy's would add a fifth of a second to the start of every run."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x.astype(float)))


def logit(p: np.ndarray | float, least: float) -> np.ndarray:
    clipped = np.clip(p, least, 1 - least)
    return np.log(clipped / (1 - clipped))


@dataclass(frozen=True, eq=False)
class AnchorPool:
    """Tokens of some labelled texts, from which each fit takes its anchors."""

    states: np.ndarray  # [anchors, size]
    pieces: np.ndarray  # which word piece each is, the commonest first
    suppliers: np.ndarray  # the key of the text that each comes from


@dataclass(frozen=True)
class Words:
    """What an embedder's token states say of some documents."""

    scores: np.ndarray  # [documents, WORD_SCORES, labels]
    matches: np.ndarray  # [documents, anchors]: the best token's cosine with each, from 0 to 255
    numbers: np.ndarray  # those anchors' places in their pool, in order
    pool: AnchorPool | None = None  # A fit needs these two, and a prediction does not.
    keys: np.ndarray | None = None  # of the documents' texts

    def take(self, rows: np.ndarray) -> "Words":
        keys = None if self.keys is None else self.keys[rows]
        return replace(self, scores=self.scores[rows], matches=self.matches[rows], keys=keys)


@dataclass(frozen=True)
class Evidence:
    scores: Mapping[str, np.ndarray]  # [documents, labels] by scorer; NaN where not scored
    states: Mapping[str, np.ndarray] = field(default_factory=dict)  # [documents, labels, size]
    similar: np.ndarray | None = None  # the embedder's scores
    vectors: np.ndarray | None = None
    grams: Any = None  # a sparse matrix of each text's character 4-grams
    words: Words | None = None

    @property
    def all_scores(self) -> dict[str, np.ndarray]:
        """With the word scores, for the same pairs."""
        found = dict(self.scores)
        if self.words:
            for index, name in enumerate(WORD_SCORES):
                found[name] = np.where(self.scored, self.words.scores[:, index], np.nan)
        return found

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(next(iter(self.scores.values())))

    def cheap(self, name: str = EMBEDDER) -> "Evidence":
        """What is known without the large model."""
        assert self.similar is not None
        return replace(self, scores={name: self.similar}, states={})

    def take(self, rows: np.ndarray) -> "Evidence":
        def part(array: Any) -> Any:
            return None if array is None else array[rows]

        return Evidence(
            scores={name: scores[rows] for name, scores in self.scores.items()},
            states={name: states[rows] for name, states in self.states.items()},
            similar=part(self.similar),
            vectors=part(self.vectors),
            grams=part(self.grams),
            words=self.words.take(rows) if self.words else None,
        )

    def of_labels(self, places: np.ndarray) -> "Evidence":
        return replace(
            self,
            scores={name: scores[:, places] for name, scores in self.scores.items()},
            states={name: states[:, places] for name, states in self.states.items()},
            similar=None if self.similar is None else self.similar[:, places],
            words=self.words and replace(self.words, scores=self.words.scores[..., places]),
        )


@dataclass(frozen=True)
class Gold:
    targets: np.ndarray  # [documents, labels]: 1, 0 or a probability; NaN where it is unknown
    groups: np.ndarray  # equal for texts that are alike, and so are held out together
    random: np.ndarray  # the rows that stand for the corpus
    repeated: np.ndarray  # the rows that repeat an earlier one, text and labels, and teach nothing
    sought: np.ndarray  # the rows that the user sought out, which teach the ridges and nothing else
    asked: np.ndarray  # the rows of yes/no questions, which are known for a label or two
    # With questions, the share of the corpus that each pair stands for. Else rows count alike.
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, targets: np.ndarray) -> "Gold":
        """For random rows that all differ."""
        rows = len(targets)
        return cls(
            targets=targets.astype(float),
            groups=np.arange(rows),
            random=np.ones(rows, bool),
            repeated=np.zeros(rows, bool),
            sought=np.zeros(rows, bool),
            asked=np.zeros(rows, bool),
        )

    @property
    def truth(self) -> np.ndarray:
        return self.targets >= 0.5

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.targets)

    @property
    def labels_known(self) -> np.ndarray:
        """For each label, whether any row says yes or no to it."""
        return np.any(self.known, axis=0)

    @property
    def whole(self) -> np.ndarray:
        """The rows that were drawn as documents, and not for the sake of one label."""
        return ~self.sought & ~self.asked

    @property
    def typical(self) -> np.ndarray:
        """The random rows or, where there are too few to go by, all the whole ones."""
        return self.whole if self.random.sum() < FOLDS else self.random

    @property
    def rated(self) -> np.ndarray:
        """The rows that have a part in a label's figures and threshold."""
        return self.typical if self.weights is None else np.any(self.weights > 0, axis=1)

    @property
    def pair_weights(self) -> np.ndarray:
        return np.ones(self.targets.shape) if self.weights is None else self.weights

    @property
    def rates(self) -> np.ndarray:
        """A label that only questions know gets the rate of those whose weight is not extreme."""
        rows = self.whole
        counts = self.known[rows].sum(axis=0)
        rates = np.nansum(self.targets[rows], axis=0) / np.maximum(counts, 1)
        for label in np.flatnonzero(counts == 0) if self.weights is not None else ():
            answered = self.known[:, label] & self.asked
            if (weights := self.pair_weights[answered, label]).size:
                trimmed = np.minimum(weights, np.median(weights))
                rates[label] = min(trimmed @ self.targets[answered, label], 1)
        return rates

    def take(self, rows: np.ndarray) -> "Gold":
        return Gold(*(None if array is None else array[rows] for array in vars(self).values()))  # type: ignore[arg-type]

    def unweighted(self) -> "Gold":
        return replace(self, weights=None)

    def folds(self, seed: int = 0) -> list[np.ndarray]:
        """For each fold, a mask of the rows that it holds out. Groups stay whole.

        Sought rows are never rated, so they are held out only with a duplicate that is.
        """
        order = np.random.default_rng(seed).permutation(np.unique(self.groups[~self.sought]))
        parts = (part for part in np.array_split(order, FOLDS) if 0 < len(part) < len(order))
        return [np.isin(self.groups, part) for part in parts]
