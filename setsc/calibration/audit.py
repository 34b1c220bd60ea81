"""What held-out dev rows show of each label: how far to trust it."""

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


@dataclass(frozen=True)
class Trust:
    support: int
    precision: float
    recall: float
    f1: float
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]
    verdict: Verdict
    advice: str = ""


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
        f1 = 2 * hits / max(support + count, 1)
        found.append(Trust(support, precision, recall, f1, *intervals, verdict))
    return found


def wilson(share: float, count: float) -> tuple[float, float]:
    middle = count * share + _Z**2 / 2
    half = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4)
    low, high = ((middle + side * half) / (count + _Z**2) for side in (-1, 1))
    return float(max(min(low, share), 0)), float(min(max(high, share), 1))
