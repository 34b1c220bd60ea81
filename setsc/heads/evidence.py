"""All that a head may know about a set of documents."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

EMBEDDER = "embedder"
WORD_SCORES = ("label_tokens", "label_vector")
Features = dict[str, np.ndarray]  # each [documents, labels]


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
