"""The paper's calibration: a temperature and thresholds from fixed grids, and its convex mix."""

from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import ClassVar, Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.heads.evidence import Evidence, sigmoid
from setsc.heads.trust import micro_macro

TEMPERATURES = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
THRESHOLDS = np.arange(1, 10) / 10
_FEWEST_POSITIVES = 3


@dataclass(frozen=True)
class Temperature:
    """A convex mix of σ(score / T) over the scorers."""

    kind: Literal["temperature"] = field(default="temperature", kw_only=True)
    stages: ClassVar[tuple[()]] = ()  # It has no regression.

    temperatures: np.ndarray
    weights: np.ndarray

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        members = zip(evidence.scores.values(), self.temperatures, self.weights, strict=True)
        return np.sum([weight * sigmoid(s.astype(float) / t) for s, t, weight in members], axis=0)


def uncalibrated(scorers: int) -> Temperature:
    return Temperature(np.ones(scorers), np.full(scorers, 1 / scorers))


def fit_temperature(evidence: Evidence, gold: Dataset) -> tuple[Temperature, np.ndarray]:
    """Each scorer's temperature first, then the mix. Both maximise micro-F1."""

    def best(candidates: list[Temperature], on: Evidence) -> tuple[Temperature, np.ndarray]:
        fits = [(c, *best_rule(c.probabilities(on), gold)) for c in candidates]
        return max(fits, key=lambda fit: fit[2])[:2]

    alone = [Temperature(np.array([t]), np.ones(1)) for t in TEMPERATURES]
    members = [best(alone, Evidence({name: scores})) for name, scores in evidence.scores.items()]
    temperatures = np.concatenate([member.temperatures for member, _ in members])
    count = len(members)
    steps = 10 if count <= 3 else 4
    shares = combinations_with_replacement(range(count), steps)
    mixes = [Temperature(temperatures, np.bincount(s, minlength=count) / steps) for s in shares]
    return best(mixes, evidence)


def best_rule(probabilities: np.ndarray, gold: Dataset) -> tuple[np.ndarray, float]:
    """The thresholds and micro-F1 of the best of: global, per label, expected cardinality."""
    predicted = (probabilities >= THRESHOLDS[:, None, None]) & gold.known
    hits = (predicted & gold.truth).sum(1)
    counts = predicted.sum(1)
    support = gold.truth.sum(0)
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
