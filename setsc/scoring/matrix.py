"""A scorer's results for some documents and labels, and how far a job has come."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from setsc.scoring.features import WordAnswers


@dataclass(frozen=True)
class Failure:
    """A server gave one document no score for these labels."""

    labels: list[int]
    reason: str


@dataclass(frozen=True)
class ScoreMatrix:
    scores: np.ndarray  # [documents, labels], NaN where a pair was not scored
    cut: np.ndarray  # [documents]
    passages: dict[int, list[str]] = field(default_factory=dict)  # of split documents, by label
    states: np.ndarray | None = None  # [documents, labels, dimensions], 0 where not scored
    vectors: np.ndarray | None = None  # an embedder's; of a split document, its windows' mean
    windows: dict[int, np.ndarray] = field(default_factory=dict)  # those windows' own vectors
    words: WordAnswers | None = None  # of a split document, the best in any window
    failures: dict[int, Failure] = field(default_factory=dict)  # by document

    def with_rows(self, rows: list[int], found: "ScoreMatrix") -> "ScoreMatrix":
        """A pair scorer's matrix, with these of its rows as they were `found` anew."""
        scores = self.scores.copy()
        scores[rows] = found.scores
        cut = self.cut.copy()
        cut[rows] = found.cut
        states = self.states
        if found.states is not None:
            size = (*scores.shape, found.states.shape[2])
            states = np.zeros(size, np.float32) if states is None else states.copy()
            states[rows] = found.states
        passages = self.passages | {rows[row]: best for row, best in found.passages.items()}
        failures = self.failures | {rows[row]: why for row, why in found.failures.items()}
        return ScoreMatrix(scores, cut, passages, states, failures=failures)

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


class BestOfPassages:
    """Gathers each pair's result from the passage of its document that scored highest."""

    def __init__(self, documents: int, labels: int) -> None:
        self.scores = np.full((documents, labels), np.nan, np.float32)
        self.cut = np.zeros(documents, bool)
        self.passages: dict[int, list[str]] = {}
        self.states: np.ndarray | None = None
        self.vectors: np.ndarray | None = None
        self.windows: dict[int, np.ndarray] = {}
        self.words: WordAnswers | None = None
        self.failures: dict[int, Failure] = {}

    def add(self, rows: list[int], sizes: list[int], texts: list[str], found: ScoreMatrix) -> None:
        """`found` has a row for each of the `texts`, of which each document has `sizes`."""
        labels = self.scores.shape[1]
        starts = np.cumsum([0, *sizes[:-1]])
        self.scores[rows] = np.maximum.reduceat(found.scores, starts)
        self.cut[rows] = np.logical_or.reduceat(found.cut, starts)
        for passage, failure in found.failures.items():
            row = rows[np.searchsorted(starts, passage, side="right") - 1]
            earlier = self.failures.get(row, failure).labels
            self.failures[row] = Failure(sorted({*earlier, *failure.labels}), failure.reason)
        best = np.repeat(starts[:, None], labels, axis=1)
        for index, (start, size) in enumerate(zip(starts, sizes, strict=True)):
            if size > 1:
                best[index] += found.scores[start : start + size].argmax(axis=0)
                self.passages[rows[index]] = [texts[passage] for passage in best[index]]
                if found.vectors is not None:
                    self.windows[rows[index]] = found.vectors[start : start + size]
        if found.states is not None:
            if self.states is None:
                self.states = np.zeros((*self.scores.shape, found.states.shape[2]), np.float32)
            self.states[rows] = found.states[best, np.arange(labels)]
        if found.vectors is not None:
            if self.vectors is None:
                self.vectors = self._rows_like(found.vectors)
            sums = np.add.reduceat(found.vectors, starts)
            self.vectors[rows] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        if found.words:
            if not self.words:
                self.words = WordAnswers(*map(self._rows_like, vars(found.words).values()))
            self.words.scores[rows] = _best(found.words.scores, starts)
            self.words.matches[rows] = _best(found.words.matches, starts)

    def _rows_like(self, array: np.ndarray) -> np.ndarray:
        return np.zeros((len(self.cut), *array.shape[1:]), array.dtype)


def _best(by_passage: np.ndarray, starts: np.ndarray) -> np.ndarray:
    is_split = len(by_passage) > len(starts)
    return np.maximum.reduceat(by_passage, starts) if is_split else by_passage


class Progress:
    """Silent as it stands; the command line draws it."""

    def __init__(self) -> None:
        self.hint: str | None = None  # what to say if the job turns out to be slow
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
