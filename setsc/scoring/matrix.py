"""A scorer's results, by batch and as a matrix; how much a job is, and how far it has come."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from setsc.scoring.features import Tokens, WordAnswers


@dataclass(frozen=True)
class Failure:
    """A server gave one document no score for these labels."""

    labels: list[int]
    reason: str


@dataclass
class ScoreMatrix:
    scores: np.ndarray  # [documents, labels], NaN where a pair was not scored
    cut: np.ndarray  # [documents]
    passages: dict[int, list[str]] = field(default_factory=dict)  # of split documents, by label
    states: np.ndarray | None = None  # [documents, labels, dimensions], 0 where not scored
    vectors: np.ndarray | None = None  # an embedder's; of a split document, its windows' mean
    windows: dict[int, np.ndarray] = field(default_factory=dict)  # those windows' own vectors
    word_scores: np.ndarray | None = None  # of a split document, the best in any window
    matches: np.ndarray | None = None  # with each anchor, likewise
    failures: dict[int, Failure] = field(default_factory=dict)  # by document

    @classmethod
    def unscored(cls, documents: int, labels: int) -> "ScoreMatrix":
        return cls(np.full((documents, labels), np.nan, np.float32), np.zeros(documents, bool))

    def put(self, rows: list[int], found: "ScoreMatrix") -> None:
        for name, part in vars(found).items():
            if isinstance(part, dict):
                getattr(self, name).update({rows[row]: each for row, each in part.items()})
            elif part is not None:
                if getattr(self, name) is None:
                    setattr(self, name, np.zeros((len(self.cut), *part.shape[1:]), part.dtype))
                getattr(self, name)[rows] = part

    def best_of(self, sizes: list[int], texts: list[str]) -> "ScoreMatrix":
        """From a row for each passage to one for each document, which has `sizes` of them."""
        starts = np.cumsum([0, *sizes[:-1]])
        arrays = self.scores, self.cut, self.word_scores, self.matches
        highest: list[Any] = [a if a is None else np.maximum.reduceat(a, starts) for a in arrays]
        whole = ScoreMatrix(highest[0], highest[1], word_scores=highest[2], matches=highest[3])
        for passage, failure in self.failures.items():
            row = int(np.searchsorted(starts, passage, side="right")) - 1
            earlier = whole.failures.get(row, failure).labels
            whole.failures[row] = Failure(sorted({*earlier, *failure.labels}), failure.reason)
        best = np.repeat(starts[:, None], self.scores.shape[1], axis=1)
        for row in np.flatnonzero(np.array(sizes) > 1).tolist():
            own = slice(starts[row], starts[row] + sizes[row])
            best[row] += self.scores[own].argmax(axis=0)
            whole.passages[row] = [texts[passage] for passage in best[row]]
            if self.vectors is not None:
                whole.windows[row] = self.vectors[own]
        if self.states is not None:
            whole.states = self.states[best, np.arange(best.shape[1])]
        if self.vectors is not None:
            whole.vectors = np.add.reduceat(self.vectors, starts)
        return whole

    def only(self, wanted: np.ndarray) -> "ScoreMatrix":
        """As if no other pair had been asked for."""
        if wanted.all():
            return self
        asked = np.any(wanted, axis=1)
        failures = {
            row: Failure(labels, failure.reason)
            for row, failure in self.failures.items()
            if (labels := [label for label in failure.labels if wanted[row, label]])
        }
        return replace(
            self,
            scores=np.where(wanted, self.scores, np.nan),
            cut=self.cut & asked,
            passages={row: best for row, best in self.passages.items() if asked[row]},
            states=None if self.states is None else self.states * wanted[..., None],
            failures=failures,
        )


class Progress:
    """Silent as it stands; the command line draws it."""

    def __init__(self) -> None:
        self.scored = 0  # pairs that a model worked on, over all tasks
        self.reused = 0  # pairs that came from the cache
        self.left_to_a_server = 0  # pairs, cached or not
        self.unscored = 0  # those of them that it gave no score
        self.failed_documents = 0  # that had any of those
        self._begin(None, None, 1)

    def _begin(self, title: str | None, documents: int | None, passes: int) -> None:
        self.title = title
        self.total = documents
        self.passes = passes
        self.done = 0.0  # documents
        self.worked = 0.0  # those of them that took work
        self.pairs = 0
        self.elapsed = 0.0
        self.seconds_left = 0.0
        self.started: float | None = None

    @contextmanager
    def task(self, title: str, documents: int | None, passes: int = 1) -> Iterator[None]:
        """A stretch of work in which each document is scored `passes` times."""
        self._begin(title, documents, passes)
        try:
            yield
        finally:
            self.hide()
            self._begin(None, None, 1)

    def working(self) -> None:
        """The model is loaded, and what follows is scoring time."""
        self.started = self.started or time.monotonic()
        self.show()

    def advance(self, documents: float, pairs: int) -> None:
        """No pairs means that these documents took no work, as when they came from the cache."""
        self.done += documents / self.passes
        self.scored += pairs
        if pairs and self.started:
            self.worked += documents / self.passes
            self.pairs += pairs
            self.elapsed = max(time.monotonic() - self.started, 1e-3)
            if self.total and self.worked:
                self.seconds_left = max(self.total - self.done, 0) * self.elapsed / self.worked
            self.show()

    def show(self) -> None:
        pass

    def hide(self) -> None:
        """Make way for results that are about to be printed."""


@dataclass(frozen=True)
class Scored:
    """The pairs of one batch. The arrays have an entry for each."""

    documents: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    cut: np.ndarray  # the model read only the start of the document
    states: np.ndarray | None = None  # in the compact form of features.py
    why_unscored: str | None = None  # where a server left some of the scores NaN


@dataclass(frozen=True)
class Embedded:
    """The texts of one batch."""

    documents: np.ndarray
    vectors: np.ndarray
    cut: np.ndarray
    words: WordAnswers | None = None
    tokens: list[Tokens] | None = None


def in_order(batches: Iterable[Embedded]) -> np.ndarray:
    """Their vectors, in the order of the texts."""
    every = list(batches)
    order = np.concatenate([batch.documents for batch in every]).argsort()
    return np.vstack([batch.vectors for batch in every])[order]


@dataclass(frozen=True)
class Workload:
    pairs: int = 0
    tokens: int = 0  # that pass through the model
    cut: int = 0  # documents
    requests: int = 0  # to a server

    def __add__(self, other: "Workload") -> "Workload":
        return Workload(*map(sum, zip(astuple(self), astuple(other), strict=True)))
