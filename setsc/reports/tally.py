"""Running totals of predictions, in memory that does not grow with the documents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from setsc.calibration.difference import Sums, powers_of, shifted, sums_of, weighted
from setsc.calibration.residuals import Probabilities
from setsc.reports.block import Block


class Totals:
    """A dataclass of arrays that can be added up."""

    def map(self, change: Callable[..., np.ndarray], *others: Self) -> Self:
        return type(self)(*map(change, *(vars(each).values() for each in (self, *others))))

    def __add__(self, other: Self) -> Self:
        return self.map(np.add, other)

    def __sub__(self, other: Self) -> Self:
        return self.map(np.subtract, other)


@dataclass(frozen=True)
class Tally(Totals):
    """Each array has a row for each power of the weights, so that its first row is a plain count.

    A pair is open where only the model has spoken, and known if the user decided it.
    """

    everyone: np.ndarray
    texts: np.ndarray  # of the documents that have one
    given: np.ndarray  # from here on, with a column for each label
    known_yes: np.ndarray
    open: Sums
    positive: np.ndarray
    negative: np.ndarray
    rated: np.ndarray  # the documents that got the label, and have an outcome
    outcomes: np.ndarray  # the total of those
    copies: np.ndarray  # a column for each repeated text

    @classmethod
    def of(cls, block: Block, rows: np.ndarray | slice, repeated: int) -> "Tally":
        given = block.given[rows]
        is_open = block.is_open[rows]
        weights = None if block.weights is None else block.weights[rows]
        powers = powers_of(weights, len(given))
        positive = negative = rated = outcomes = powers[:, :0]
        if block.tones is not None:
            positive = powers @ (block.tones[rows] > 0)
            negative = powers @ (block.tones[rows] < 0)
        if block.outcomes is not None:
            rated = (powers * ~np.isnan(block.outcomes[rows])) @ given
            outcomes = (powers * np.nan_to_num(block.outcomes[rows])) @ given
        copies = [np.bincount(block.texts[rows] + 1, each, repeated + 1)[1:] for each in powers]
        return cls(
            everyone=powers.sum(axis=1),
            texts=powers @ block.has_text[rows],
            given=powers @ given,
            known_yes=powers @ (given & ~is_open),
            open=sums_of(block.probabilities[rows], weights, is_open),
            positive=positive,
            negative=negative,
            rated=rated,
            outcomes=outcomes,
            copies=np.array(copies),
        )

    @property
    def documents(self) -> int:
        return round(self.everyone[0])

    @property
    def with_text(self) -> int:
        return round(self.texts[0])

    @property
    def blank(self) -> int:
        return self.documents - self.with_text

    @property
    def weight(self) -> float:
        return float(weighted(self.everyone))

    @property
    def has_uneven_weights(self) -> bool:
        if len(self.everyone) == 1:
            return False
        return not np.isclose(self.everyone[0] * self.everyone[2], self.weight**2, atol=0)

    @property
    def unweighted(self) -> "Tally":
        return self.map(lambda array: array[:1])

    @property
    def without_blanks(self) -> "Tally":
        return Tally(self.texts, *list(vars(self).values())[1:])

    def count(self, label: int) -> int:
        return round(self.given[0, label])

    def expected(self, label: int) -> float:
        return float(self.known_yes[0, label] + self.open[0, 1, label])

    def counted_share(self, label: int) -> float:
        return float(weighted(self.given)[label]) / (self.weight or 1)

    def tones(self, label: int) -> tuple[int, int]:
        return round(self.positive[0, label]), round(self.negative[0, label])

    def outcome_mean(self, label: int) -> float | None:
        weight = weighted(self.rated)[label]
        return float(weighted(self.outcomes)[label] / weight) if weight else None

    def open_weight(self, label: int) -> float:
        return float(weighted(self.open)[0, label])

    def probabilities(self, label: int) -> Probabilities:
        """Those of its open pairs. Weighted ones are worth fewer documents."""
        sums = self.open[..., label]
        weight, total, squares, _ = weighted(sums).tolist()
        if weight <= 0:
            return Probabilities(0, 0, 0)
        mean = total / weight
        documents = sums[0, 0]
        if len(sums) > 1:
            # Kish's size, or less where the heavy documents are those that vary.
            spread = shifted(sums, np.array(-mean))[:, 2].clip(1e-300)
            documents = min(weight**2 / sums[2, 0], weight * spread[1] / spread[2])
        return Probabilities(max(round(documents), 1), mean, mean - squares / weight)


def merged(tallies: Iterable[Tally]) -> Tally:
    return reduce(Tally.__add__, tallies)
