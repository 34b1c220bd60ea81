"""How a label's mean probability becomes its true share, by what held-out dev rows showed."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from setsc.data.dataset import Dataset
from setsc.heads.decisions import FEW_POSITIVES
from setsc.heads.trust import Z

_ONE_SIDED_Z = 1.645
_FEWEST_FOR_A_SLOPE = 3  # rows with the label, and rows without it
_NEXT_TO_NONE = 1e-6
_UNLIKE_Z = 3.5
_UNLIKE_GAP = 0.03


class Estimate(NamedTuple):
    share: float
    low: float  # its 95% interval
    high: float

    @classmethod
    def around(cls, share: float, margin: float) -> "Estimate":
        share = min(max(share, 0), 1)
        return cls(share, max(share - margin, 0), min(share + margin, 1))

    @property
    def says_something(self) -> bool:
        return (self.low, self.high) != (0, 1)

    def spanning(self, other: "Estimate") -> "Estimate":
        midway = (self.share + other.share) / 2
        return Estimate(midway, min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Probabilities:
    """One label's probabilities in some documents."""

    documents: int
    mean: float
    doubt: float  # the mean of p(1 - p)

    @classmethod
    def of(cls, p: np.ndarray) -> "Probabilities":
        return cls(len(p), float(p.mean()), float((p * (1 - p)).mean()))

    @property
    def variance(self) -> float:
        return max(self.mean * (1 - self.mean) - self.doubt, 0)


@dataclass(frozen=True)
class Slope:
    """The part of a true change that the model passes on: E[p | yes] - E[p | no]."""

    value: float
    error: float  # its standard error
    probability_variance: float  # on dev

    @property
    def is_clear(self) -> bool:
        return self.value > _ONE_SIDED_Z * self.error


@dataclass(frozen=True)
class Residuals:
    """A label's gold minus its out-of-fold probability, on the pairs that stand for the corpus."""

    rows: int  # the random ones
    mean: float
    variance: float
    mean_probability: float
    slope: Slope | None = None  # A stored profile may not have measured it.
    error: float | None = None  # the mean's standard error, where questions have lowered it

    @property
    def rate(self) -> float:
        """The label's, on those pairs."""
        return min(max(self.mean_probability + self.mean, 0), 1)

    @property
    def saw_both_answers(self) -> bool:
        """With no yes, nothing shows how many of the labels given are right, or are missed."""
        return _NEXT_TO_NONE < self.rate < 1 - _NEXT_TO_NONE

    def share(self, seen: Probabilities) -> Estimate:
        """The true share among documents of which dev is a sample.

        This is prediction-powered inference (Angelopoulos et al., arXiv 2301.09633). A rare label
        shows too few residuals, so the variance is at least what the probabilities imply, and
        half a row is added.
        """
        each = max(self.variance, seen.doubt)
        half_a_row = 0.5 / self.rows
        if self.error is None:
            margin = Z * math.sqrt(each / self.rows + each / seen.documents) + half_a_row
        else:
            margin = Z * math.sqrt(self.error**2 + each / seen.documents + half_a_row**2)
        return Estimate.around(seen.mean + self.mean, margin)

    def share_in_group(self, group: Probabilities) -> Estimate:
        """Its interval is from 0 to 1 if the model cannot be shown to follow the label.

        A group may differ in what it writes about, which the probabilities follow in full. Or
        the label may simply be commoner there, of which they pass on only the slope. The data
        cannot tell which, so the interval spans both estimates, and the share lies midway.
        """
        followed = self.share(group)
        if not self.slope:
            return followed
        if not self.slope.is_clear:
            return Estimate(followed.share, 0, 1)
        return followed.spanning(self._scaled(group, self.slope))

    def weighted_share(self, plain: Probabilities, weighted: Probabilities) -> Estimate:
        """The same two readings, of the shift that the weights bring to the whole corpus."""
        followed = self.share(weighted)
        slope = self.slope
        if not slope or not slope.is_clear:
            return Estimate(followed.share, 0, 1) if slope else followed
        start = self.share(plain)
        shift = (weighted.mean - plain.mean) / slope.value
        noise = weighted.variance * max(1 / weighted.documents - 1 / plain.documents, 0)
        of_the_shift = Z * math.sqrt(noise + (shift * slope.error) ** 2) / slope.value
        of_the_start = max(start.high - start.share, start.share - start.low)
        scaled = Estimate.around(start.share + shift, math.hypot(of_the_start, of_the_shift))
        return followed.spanning(scaled)

    def _scaled(self, group: Probabilities, slope: Slope) -> Estimate:
        """From the labelled rows' rate, so that no other group has a part in it."""
        rate = self.rate
        share = min(max(rate + (group.mean - self.mean_probability) / slope.value, 0), 1)
        # The delta method. The slope's error is mostly that of the rarer answer's rows.
        of_the_slope = (slope.error * (share if rate < 0.5 else 1 - share)) ** 2
        unexplained = max(slope.probability_variance - slope.value**2 * rate * (1 - rate), 0)
        of_the_group = max(group.variance, slope.probability_variance) / group.documents
        variance = of_the_slope + unexplained / self.rows + of_the_group
        return Estimate.around(share, Z * math.sqrt(variance) / slope.value)

    def is_unlike(self, seen: Probabilities) -> bool:
        """Whether these documents' mean probability is further from dev's than chance puts it."""
        gap = abs(seen.mean - self.mean_probability)
        middle = (seen.mean + self.mean_probability) / 2
        variance = middle * (1 - middle)  # the most that it can be
        if self.slope and seen.documents >= self.rows:
            variance = (seen.variance + self.slope.probability_variance) / 2
        noise = math.sqrt(variance * (1 / self.rows + 1 / seen.documents))
        return gap > max(_UNLIKE_Z * noise, _UNLIKE_GAP)


def residuals_of(gold: Dataset, probabilities: np.ndarray) -> list[Residuals | None]:
    """None for a label that too few random rows know, since nothing shows what is missed of it."""
    return [_residuals(gold, label, p) for label, p in enumerate(probabilities.T)]


def _residuals(gold: Dataset, label: int, p: np.ndarray) -> Residuals | None:
    targets = gold.targets[:, label]
    known = ~np.isnan(targets)
    random_rows = int((gold.random & known & ~gold.repeated).sum())
    if random_rows < FEW_POSITIVES:
        return None
    weights = gold.pair_weights[:, label] * known
    has_answers = bool(weights[gold.asked].any())
    rows = weights > 0 if has_answers else gold.random & known
    weights = weights[rows] / (1 if has_answers else weights[rows].sum())
    p = p[rows]
    errors = targets[rows] - p
    doubts = p * (1 - p)
    mean = float(weights @ errors)
    distinct = ~gold.repeated[rows]
    slope = _slope(p, targets[rows] >= 0.5, weights, distinct)
    found = Residuals(
        rows=random_rows,
        mean=mean,
        variance=float(
            max(weights @ (errors - mean) ** 2 / (1 - 1 / rows.sum()), weights @ doubts)
        ),
        mean_probability=float(weights @ p),
        slope=slope,
    )
    if not has_answers:
        return found
    return replace(found, error=math.sqrt(max(weights**2 @ errors**2, weights**2 @ doubts)))


def _slope(p: np.ndarray, truth: np.ndarray, weights: np.ndarray, distinct: np.ndarray) -> Slope:
    variance = float(np.average((p - np.average(p, weights=weights)) ** 2, weights=weights))
    sides = [truth & distinct, ~truth & distinct]
    if min(side.sum() for side in sides) < _FEWEST_FOR_A_SLOPE:
        return Slope(0.0, 1.0, variance)
    (yes, of_yes), (no, of_no) = (_mean_and_its_variance(p[side], weights[side]) for side in sides)
    return Slope(yes - no, math.sqrt(of_yes + of_no), variance)


def _mean_and_its_variance(p: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """A few rows may agree by luck, so one more is added, with half the most variance possible."""
    weights = weights / weights.sum()
    mean = float(weights @ p)
    return mean, float(weights**2 @ (p - mean) ** 2 + weights.max() ** 2 * mean * (1 - mean) / 2)
