"""What held-out dev rows show of each label: how far to trust it, and how to correct its share."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from setsc.calibration.evidence import Gold
from setsc.calibration.thresholds import FEW_POSITIVES

Verdict = Literal["good", "fair", "poor", "unknown"]
_Z = 1.96
_GOOD = 0.8
_SURELY = 0.6
_POOR = 0.5
_UNLIKE_Z = 3.5
_UNLIKE_GAP = 0.05


@dataclass(frozen=True)
class Trust:
    support: int
    precision: float
    recall: float
    f1: float
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]
    verdict: Verdict
    advice: str


def trust_in_labels(gold: Gold, predicted: np.ndarray) -> list[Trust]:
    """In the intervals, a group of duplicates counts as one document."""
    weights = 1 / np.bincount(gold.groups)[gold.groups]
    found = []
    for truth, given in zip(gold.truth.T, (predicted & gold.known).T, strict=True):
        hits, support, count = (int(each.sum()) for each in (truth & given, truth, given))
        precision = hits / max(count, 1)
        recall = hits / max(support, 1)
        intervals = wilson(precision, weights @ given), wilson(recall, weights @ truth)
        verdict: Verdict = "fair"
        if weights @ truth < FEW_POSITIVES - 1e-6:
            verdict = "unknown"
        elif min(precision, recall) < _POOR:
            verdict = "poor"
        elif min(precision, recall) >= _GOOD and min(low for low, _ in intervals) >= _SURELY:
            verdict = "good"
        advice = "label more examples"
        if verdict == "good":
            advice = ""
        elif verdict != "unknown" and min(precision, recall) < _GOOD:
            advice = (
                "widen its description"
                if recall < precision or not count
                else "narrow its description"
            )
        f1 = 2 * hits / max(support + count, 1)
        found.append(Trust(support, precision, recall, f1, *intervals, verdict, advice))
    return found


def wilson(share: float, count: float) -> tuple[float, float]:
    middle = count * share + _Z**2 / 2
    half = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4)
    low, high = ((middle + side * half) / (count + _Z**2) for side in (-1, 1))
    return float(max(min(low, share), 0)), float(min(max(high, share), 1))


@dataclass(frozen=True)
class Residuals:
    """A label's gold minus its out-of-fold probability, on the random dev rows."""

    rows: int
    mean: float
    variance: float
    mean_probability: float

    def share(self, documents: int, mean: float, doubt: float) -> tuple[float, float, float]:
        """The true share among some documents, with its 95% interval.

        `mean` and `doubt` are their means of p and of p(1 - p). This is prediction-powered
        inference (Angelopoulos et al., arXiv 2301.09633). A rare label shows too few residuals,
        so the variance is at least what the probabilities imply, and half a row is added.
        """
        variance = max(self.variance, doubt) * (1 / self.rows + 1 / documents)
        estimate = min(max(mean + self.mean, 0), 1)
        half = _Z * math.sqrt(variance) + 0.5 / self.rows
        return estimate, max(estimate - half, 0), min(estimate + half, 1)

    def is_unlike(self, documents: int, mean: float) -> bool:
        """Whether these documents' mean probability is further from dev's than chance puts it."""
        gap = abs(mean - self.mean_probability)
        middle = (mean + self.mean_probability) / 2
        noise = math.sqrt(middle * (1 - middle) * (1 / self.rows + 1 / documents))
        return gap > max(_UNLIKE_Z * noise, _UNLIKE_GAP)


def residuals_of(gold: Gold, probabilities: np.ndarray) -> list[Residuals | None]:
    found: list[Residuals | None] = []
    for targets, p in zip(gold.targets.T, probabilities.T, strict=True):
        rows = gold.random & ~np.isnan(targets)
        if (count := int((rows & ~gold.repeated).sum())) < FEW_POSITIVES:
            found.append(None)
            continue
        errors = (targets - p)[rows]
        p = p[rows]
        variance = max(errors.var(ddof=1), (p * (1 - p)).mean())
        found.append(Residuals(count, float(errors.mean()), float(variance), float(p.mean())))
    return found
