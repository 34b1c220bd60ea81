"""Running totals of predictions, in memory that does not grow with the documents."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from setsc.calibration.difference import Sums
from setsc.calibration.residuals import Probabilities
from setsc.files.write.predictions import Predictions


@dataclass(frozen=True)
class Tally:
    """Each array has a column for each label.

    A pair is open where only the model has spoken. It is known if the user decided it, or if the
    document is blank.
    """

    documents: int
    with_text: int
    given: np.ndarray
    known_yes: np.ndarray
    open: np.ndarray
    powers: np.ndarray  # [3, labels]: the sums of p, p² and p³ over the open pairs

    @classmethod
    def empty(cls, labels: int) -> "Tally":
        zeros = np.zeros(labels, int)
        return cls(0, 0, zeros, zeros, zeros, np.zeros((3, labels)))

    @classmethod
    def of(cls, predictions: Predictions, rows: np.ndarray) -> "Tally":
        """The name for no label, if there is one, gets the last column."""
        has_text = predictions.has_text[rows]
        given = predictions.chosen[rows]
        is_open = has_text[:, None] & ~predictions.corrected[rows]
        p = predictions.probabilities[rows] * is_open
        if predictions.otherwise:
            given = np.column_stack([given, predictions.gets_no_label[rows]])
            is_open, p = (np.pad(each, [(0, 0), (0, 1)]) for each in (is_open, p))
        return cls(
            documents=len(rows),
            with_text=int(has_text.sum()),
            given=given.sum(axis=0),
            known_yes=(given & ~is_open).sum(axis=0),
            open=is_open.sum(axis=0),
            powers=Sums.of(p).powers,
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(ours + theirs for ours, theirs in self._beside(other)))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(*(ours - theirs for ours, theirs in self._beside(other)))

    def _beside(self, other: "Tally") -> Iterable[tuple[Any, Any]]:
        return zip(vars(self).values(), vars(other).values(), strict=True)

    @property
    def blank(self) -> int:
        return self.documents - self.with_text

    @property
    def expected(self) -> np.ndarray:
        return self.known_yes + self.powers[0]

    def counted_share(self, label: int) -> float:
        return int(self.given[label]) / max(self.documents, 1)

    def probabilities(self, label: int) -> Probabilities:
        """Those of its open pairs."""
        count = int(self.open[label])
        mean, square, _ = (self.powers[:, label] / max(count, 1)).tolist()
        return Probabilities(count, mean, mean - square)


def merged(tallies: Iterable[Tally]) -> Tally:
    return reduce(Tally.__add__, tallies)
