"""How a label's mean probability becomes its true share, by what held-out dev rows showed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from setsc.calibration.evidence import Gold
from setsc.calibration.thresholds import FEW_POSITIVES

_Z = 1.96
_ONE_SIDED_Z = 1.645
_FEWEST_FOR_A_SLOPE = 3  # rows with the label, and rows without it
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
    """A label's gold minus its out-of-fold probability, on the random dev rows."""

    rows: int
    mean: float
    variance: float
    mean_probability: float
    slope: Slope | None = None  # Profiles of format 2 have none.

    def share(self, seen: Probabilities) -> Estimate:
        """The true share among documents of which dev is a sample.

        This is prediction-powered inference (Angelopoulos et al., arXiv 2301.09633). A rare label
        shows too few residuals, so the variance is at least what the probabilities imply, and
        half a row is added.
        """
        variance = max(self.variance, seen.doubt) * (1 / self.rows + 1 / seen.documents)
        return Estimate.around(seen.mean + self.mean, _Z * math.sqrt(variance) + 0.5 / self.rows)

    def share_in_group(self, group: Probabilities, corpus: Probabilities) -> Estimate | None:
        """None if the model cannot be shown to follow the label.

        A group may differ in what it writes about, which the probabilities follow in full. Or
        the label may simply be commoner there, of which they pass on only the slope. The data
        cannot tell which, so the interval spans both estimates, and the share lies midway.
        """
        followed = self.share(group)
        if not self.slope:
            return followed
        if not self.slope.is_clear:
            return None
        slope = self.slope.value
        overall = self.share(corpus)
        change = (group.mean - corpus.mean) / slope
        sampling = max(group.variance, corpus.variance) * (
            1 / group.documents - 1 / corpus.documents
        )
        # The delta method, for the errors of the overall share, the group's mean and the slope.
        variance = ((overall.high - overall.share) / _Z) ** 2
        variance += (sampling + (change * self.slope.error) ** 2) / slope**2
        scaled = Estimate.around(overall.share + change, _Z * math.sqrt(variance))
        return Estimate(
            share=(followed.share + scaled.share) / 2,
            low=min(followed.low, scaled.low),
            high=max(followed.high, scaled.high),
        )

    def is_unlike(self, seen: Probabilities) -> bool:
        """Whether these documents' mean probability is further from dev's than chance puts it."""
        gap = abs(seen.mean - self.mean_probability)
        middle = (seen.mean + self.mean_probability) / 2
        variance = middle * (1 - middle)  # the most that it can be
        if self.slope and seen.documents >= self.rows:
            variance = (seen.variance + self.slope.probability_variance) / 2
        noise = math.sqrt(variance * (1 / self.rows + 1 / seen.documents))
        return gap > max(_UNLIKE_Z * noise, _UNLIKE_GAP)


def residuals_of(gold: Gold, probabilities: np.ndarray) -> list[Residuals | None]:
    found: list[Residuals | None] = []
    for targets, p in zip(gold.targets.T, probabilities.T, strict=True):
        rows = gold.random & ~np.isnan(targets)
        distinct = rows & ~gold.repeated
        if distinct.sum() < FEW_POSITIVES:
            found.append(None)
            continue
        errors = (targets - p)[rows]
        seen = Probabilities.of(p[rows])
        found.append(
            Residuals(
                rows=int(distinct.sum()),
                mean=float(errors.mean()),
                variance=max(float(errors.var(ddof=1)), seen.doubt),
                mean_probability=seen.mean,
                slope=_slope(p[distinct], targets[distinct] >= 0.5),
            )
        )
    return found


def _slope(p: np.ndarray, truth: np.ndarray) -> Slope:
    with_label = p[truth]
    without = p[~truth]
    if min(len(with_label), len(without)) < _FEWEST_FOR_A_SLOPE:
        return Slope(0.0, 1.0, float(p.var()))
    error = math.sqrt(_variance_of_mean(with_label) + _variance_of_mean(without))
    return Slope(float(with_label.mean() - without.mean()), error, float(p.var()))


def _variance_of_mean(p: np.ndarray) -> float:
    """A few rows may agree by luck, so one more is added, with half the most variance possible."""
    mean = p.mean()
    return float((((p - mean) ** 2).sum() + mean * (1 - mean) / 2) / len(p) ** 2)
