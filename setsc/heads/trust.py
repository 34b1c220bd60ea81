"""What held-out rows show: F1, and how far to trust each label."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.heads.decisions import FEW_POSITIVES

Verdict = Literal["good", "fair", "poor", "unknown"]
Z = 1.96  # of every 95% interval
_GOOD = 0.8
_SURELY = 0.6
_POOR = 0.5
_UNSEEN_MISS = 0.3  # of a random row


def f1_of(hits: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Micro and macro F1 from, for each label, true positives and predicted plus true counts."""
    micro = 2 * hits.sum(-1) / np.maximum(total.sum(-1), 1)
    return micro, (2 * hits / np.maximum(total, 1)).mean(-1)


def _counts(gold: Dataset, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unknown pairs count for nothing, and a label with no others is left out of the mean."""
    known = gold.known
    seen = known.any(axis=0) | ~known.any()
    truth = gold.truth[:, seen]
    given = (predicted & known)[:, seen]
    return (truth & given).astype(np.float32), truth + given.astype(np.float32)


def micro_macro(gold: Dataset, predicted: np.ndarray) -> tuple[float, float]:
    micro, macro = f1_of(*(each.sum(0, dtype=float) for each in _counts(gold, predicted)))
    return float(micro), float(macro)


def resampled_f1(
    gold: Dataset, predicted: np.ndarray, seed: int, draws: int = 1000
) -> tuple[np.ndarray, np.ndarray]:
    """Micro and macro F1 of bootstrap samples of groups. The same seed draws the same ones."""
    numbers, groups = np.unique(gold.groups, return_inverse=True)
    random = np.random.default_rng(seed)
    size = len(numbers)
    hits, total = _counts(gold, predicted)
    weights = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(draws))
    sums = [(w @ hits, w @ total) for w in (each[groups].astype(np.float32) for each in weights)]
    return f1_of(np.array([s[0] for s in sums], float), np.array([s[1] for s in sums], float))


@dataclass(frozen=True)
class Trust:
    support: int
    precision: float
    recall: float | None  # None where no random row could show what is missed
    f1: float | None
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]
    verdict: Verdict
    advice: str = ""
    answers: int = 0  # to yes/no questions


def trust_in_labels(gold: Dataset, predicted: np.ndarray) -> list[Trust]:
    """Each pair counts by its weight."""
    weights = gold.pair_weights * gold.known
    truths = gold.truth
    found = []
    for label, weight in enumerate(weights.T):
        rows = weight > 0
        pairs = _Pairs(truths[rows, label], predicted[rows, label], weight[rows], gold.groups[rows])
        answers = int(gold.asked[rows].sum())
        sees_misses = not answers or bool(gold.random[rows].any())
        trust = _trust(pairs, answers, sees_misses)
        if not sees_misses:  # Dev's rows show how much of what is given the questions leave open.
            given = gold.pair_weights[:, label] * predicted[:, label]
            part = float(given[rows].sum() / (given.sum() or 1))
            low, high = trust.precision_interval
            trust = replace(trust, precision_interval=(part * low, 1 - part * (1 - high)))
        found.append(trust)
    return found


@dataclass(frozen=True)
class _Pairs:
    truth: np.ndarray
    given: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def distinct(self, among: np.ndarray) -> float:
        """A group of duplicates counts as one document."""
        return float((1 / np.bincount(self.groups)[self.groups]) @ among)

    def rate(self, among: np.ndarray) -> float:
        """The share of hits among these pairs."""
        hits = self.weights @ (self.truth & self.given)
        return float(hits / (self.weights @ among)) if among.any() else 0.0

    def interval(self, among: np.ndarray) -> tuple[float, float]:
        """Wilson's, at Kish's effective size."""
        if not among.any():
            return 0.0, 1.0
        weights = self.weights[among]
        evenness = weights.mean() ** 2 / np.square(weights).mean()
        return wilson(self.rate(among), evenness * self.distinct(among))

    def recall_with_an_unseen_miss(self) -> float:
        """Where its interval starts. Questions find the hits, but a miss may go unseen."""
        heaviest = self.weights.max()
        true = self.weights[self.truth]
        total = true.sum() + _UNSEEN_MISS * heaviest
        size = total**2 / (true @ true + _UNSEEN_MISS * heaviest**2)
        return wilson(self.rate(self.truth) * true.sum() / total, size)[0]


def _trust(pairs: _Pairs, answers: int, sees_misses: bool) -> Trust:
    precision = pairs.rate(pairs.given)
    recall = pairs.rate(pairs.truth)
    intervals = pairs.interval(pairs.given), pairs.interval(pairs.truth)
    f1 = 2 * precision * recall / (precision + recall or 1)
    support = int(pairs.truth.sum())
    if not sees_misses:
        intervals = intervals[0], (0.0, 1.0)
    elif answers and support:
        low, high = intervals[1]
        intervals = intervals[0], (min(low, pairs.recall_with_an_unseen_miss()), high)
    verdict: Verdict = "fair"
    if pairs.distinct(pairs.truth) < FEW_POSITIVES - 1e-6:
        verdict = "unknown"
    elif precision < _POOR or (sees_misses and recall < _POOR):
        verdict = "poor"
    elif min(precision, recall) >= _GOOD and min(low for low, _ in intervals) >= _SURELY:
        verdict = "good"
    if not sees_misses:
        return Trust(support, precision, None, None, *intervals, verdict, answers=answers)
    return Trust(support, precision, recall, f1, *intervals, verdict, answers=answers)


def wilson(share: float, count: float) -> tuple[float, float]:
    middle = count * share + Z**2 / 2
    half = Z * math.sqrt(count * share * (1 - share) + Z**2 / 4)
    low, high = ((middle + side * half) / (count + Z**2) for side in (-1, 1))
    return float(max(min(low, share), 0)), float(min(max(high, share), 1))
