"""What was said of some documents. It stays arrays until outputs.py writes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

DECIMALS = 6
_ARRAYS = ("scores", "masked", "chosen", "corrected", "cut")
_TONES = {1: "positive", -1: "negative", 0: "unclear"}
_BY_ROW = ("passages", "errors")


@dataclass(frozen=True)
class Decisions:
    """Each matrix has a row for each document and a column for each label."""

    masked: np.ndarray  # the probabilities, NaN where a pair has none
    chosen: np.ndarray

    @cached_property
    def probabilities(self) -> np.ndarray:
        return np.where(np.isnan(self.masked), 0, self.masked)

    def take(self, rows: np.ndarray) -> "Decisions":
        return Decisions(self.masked[rows], self.chosen[rows])


@dataclass(frozen=True)
class Predictions(Decisions):
    names: Sequence[str]
    otherwise: str | None  # the name for a document that gets no label
    scores: np.ndarray  # of an ensemble, its first model's; NaN where a pair was not scored
    corrected: np.ndarray  # the pairs that the user decided
    cut: np.ndarray  # [documents]
    passages: dict[int, list[str]] = field(default_factory=dict)  # by row: each label's best window
    errors: dict[int, str] = field(default_factory=dict)  # by row: why some pairs have no score
    tones: np.ndarray | None = None  # for each label given: 1, -1, or 0 if it is unclear

    @classmethod
    def blank(cls, names: Sequence[str], otherwise: str | None, documents: int) -> "Predictions":
        shape = (documents, len(names))
        return cls(
            names=names,
            otherwise=otherwise,
            scores=np.full(shape, np.nan, np.float32),
            masked=np.full(shape, np.nan),
            chosen=np.zeros(shape, bool),
            corrected=np.zeros(shape, bool),
            cut=np.zeros(documents, bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        starts = np.cumsum([0, *(len(part.cut) for part in parts[:-1])]).tolist()
        arrays = {name: [getattr(part, name) for part in parts] for name in _ARRAYS}
        joined: dict[str, Any] = {name: np.concatenate(each) for name, each in arrays.items()}
        for name in _BY_ROW:
            notes = zip(starts, (getattr(part, name) for part in parts), strict=True)
            joined[name] = {start + row: by_row[row] for start, by_row in notes for row in by_row}
        return replace(parts[0], **joined)

    def between(self, start: int, stop: int) -> "Predictions":
        part: dict[str, Any] = {name: getattr(self, name)[start:stop] for name in _ARRAYS}
        for name in _BY_ROW:
            notes = getattr(self, name).items()
            part[name] = {row - start: note for row, note in notes if start <= row < stop}
        return replace(self, **part)

    @cached_property
    def has_text(self) -> np.ndarray:
        found = np.any(~np.isnan(self.masked), axis=1)
        found[list(self.errors)] = True
        return found

    @cached_property
    def gets_no_label(self) -> np.ndarray:
        """The documents that were judged in full, and to which no label applies."""
        found = self.has_text & ~self.chosen.any(axis=1)
        found[list(self.errors)] = False
        return found

    @cached_property
    def risks(self) -> np.ndarray:
        """Each document's expected number of wrong decisions."""
        p = self.probabilities
        return np.where(self.chosen, 1 - p, p).sum(axis=1, where=~self.corrected)

    @cached_property
    def labels(self) -> list[list[str]]:
        """Each document's, from most to least probable."""
        rows, columns = np.nonzero(self.chosen)
        in_order = np.lexsort((-self.probabilities[rows, columns], rows))
        names = np.array(self.names, object)[columns[in_order]].tolist()
        bounds = np.r_[0, self.chosen.sum(axis=1).cumsum()].tolist()
        found = [names[start:stop] for start, stop in pairwise(bounds)]
        for row in np.flatnonzero(self.gets_no_label).tolist() if self.otherwise else ():
            found[row] = [self.otherwise]
        return found

    def passages_of(self, row: int) -> dict[str, str]:
        """For each label that a split document got, its best window."""
        return self._of_given(row, self.passages.get(row, ()))

    def tones_of(self, row: int) -> dict[str, str]:
        tones = () if self.tones is None else self.tones[row].tolist()
        return self._of_given(row, [_TONES[tone] for tone in tones])

    def _of_given(self, row: int, values: Sequence[str]) -> dict[str, str]:
        by_name = dict(zip(self.names, values, strict=False))
        return {name: by_name[name] for name in self.labels[row] if name in by_name}

    def by_name(self, matrix: np.ndarray) -> list[dict[str, float | None]]:
        values = matrix.astype(float).round(DECIMALS).astype(object)
        values[np.isnan(matrix)] = None
        rows = zip(values.tolist(), self.has_text.tolist(), strict=True)
        return [dict(zip(self.names, row, strict=True)) if given else {} for row, given in rows]

    def with_corrections(self, targets: np.ndarray) -> "Predictions":
        """`targets` has the user's 1 or 0 for a pair, or else NaN."""
        corrected = ~np.isnan(targets) & self.has_text[:, None]
        chosen = np.where(corrected, targets == 1, self.chosen)
        return replace(self, chosen=chosen, corrected=corrected)
