"""The paper's calibration: a temperature and thresholds from fixed grids, and its convex mix."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np
from scipy.special import expit

from setsc.calibration.arrays import Array
from setsc.calibration.counts import micro_macro
from setsc.calibration.evidence import Evidence

TEMPERATURES = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
THRESHOLDS = np.arange(1, 10) / 10
_FEWEST_POSITIVES = 3


@dataclass(frozen=True)
class Temperature:
    """A convex mix of σ(score / T) over the scorers."""

    temperatures: Array
    weights: Array
    kind: Literal["temperature"] = "temperature"

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        members = zip(evidence.scores, self.temperatures, self.weights, strict=True)
        mixed = sum(weight * expit(scores.astype(float) / t) for scores, t, weight in members)
        return np.nan_to_num(mixed)


def uncalibrated(scorers: int) -> Temperature:
    return Temperature(np.ones(scorers), np.full(scorers, 1 / scorers))


def fit_temperature(evidence: Evidence, gold: np.ndarray) -> tuple[Temperature, np.ndarray]:
    """Each scorer's temperature first, then the mix. Both maximise micro-F1."""

    def best(candidates: list[Temperature], on: Evidence) -> tuple[Temperature, np.ndarray]:
        fits = [(c, *best_rule(c.probabilities(on), gold)) for c in candidates]
        return max(fits, key=lambda fit: fit[2])[:2]

    alone = [Temperature(np.array([t]), np.ones(1)) for t in TEMPERATURES]
    members = [best(alone, Evidence((scores,))) for scores in evidence.scores]
    temperatures = np.concatenate([member.temperatures for member, _ in members])
    count = len(members)
    steps = 10 if count <= 3 else 4
    shares = combinations_with_replacement(range(count), steps)
    mixes = [Temperature(temperatures, np.bincount(s, minlength=count) / steps) for s in shares]
    return best(mixes, evidence)


def best_rule(probabilities: np.ndarray, gold: np.ndarray) -> tuple[np.ndarray, float]:
    """The thresholds and micro-F1 of the best of: global, per label, expected cardinality."""
    predicted = probabilities >= THRESHOLDS[:, None, None]
    hits, counts, support = (predicted & gold).sum(1), predicted.sum(1), gold.sum(0)
    total = counts + support
    overall = THRESHOLDS[np.argmax(hits.sum(1) / np.maximum(total.sum(1), 1))]
    own = THRESHOLDS[np.argmax(hits / np.maximum(total, 1), axis=0)]
    matching = THRESHOLDS[np.argmin(np.abs(counts.sum(1) - support.sum()))]
    rules = (
        np.full(len(support), overall),
        np.where(support >= _FEWEST_POSITIVES, own, overall),
        np.full(len(support), matching),
    )
    rated = [(rule, micro_macro(gold, probabilities >= rule)[0]) for rule in rules]
    return max(rated, key=lambda entry: entry[1])
