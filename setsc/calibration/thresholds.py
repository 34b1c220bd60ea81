"""Probabilities to label sets, and the choice of thresholds."""

from dataclasses import dataclass

import numpy as np

from setsc.calibration.constraints import Constraints
from setsc.calibration.evidence import Gold
from setsc.calibration.goal import Decision, Goal

FEW_POSITIVES = 5


@dataclass(frozen=True)
class Decisions:
    """What was said of some documents. Both arrays are [documents, labels]."""

    probabilities: np.ndarray
    chosen: np.ndarray

    def take(self, rows: np.ndarray) -> "Decisions":
        return Decisions(self.probabilities[rows], self.chosen[rows])


def decide(
    probabilities: np.ndarray,
    thresholds: np.ndarray,
    decision: Decision | None = None,
    constraints: Constraints | None = None,
) -> np.ndarray:
    """NaN masks a pair that was never scored. Only a constraint can choose one."""
    decision = decision or Decision()
    scored = ~np.isnan(probabilities)
    chosen = probabilities >= (thresholds if decision.threshold is None else decision.threshold)
    if constraints:
        # An exclusive group's best member wins, whatever the others' thresholds.
        for members in (constraints.groups[name] for name in constraints.required):
            chosen[:, members] = scored[:, members]
    elif not decision.min_labels and decision.max_labels is None:
        return chosen
    # Those that passed their own threshold rank first, then the rest, each by probability.
    order = np.lexsort((-probabilities, ~chosen), axis=1)
    if not constraints:
        rank = order.argsort(axis=1)
        most = probabilities.shape[1] if decision.max_labels is None else decision.max_labels
        return (chosen | (rank < decision.min_labels)) & (rank < most) & scored
    for row in np.flatnonzero(scored.any(axis=1)):
        ranked = order[row, : scored[row].sum()].tolist()
        allowed = constraints.choose(ranked, chosen[row].sum(), decision) or ()
        chosen[row] = False
        chosen[row, list(allowed)] = True
    return chosen


def expected_f1_thresholds(probabilities: np.ndarray, missed: np.ndarray, goal: Goal) -> np.ndarray:
    """The best threshold is half the best expected F1 (Lipton et al., arXiv 1402.1892).

    `missed` counts each label's positives among the pairs that were never scored.
    """

    def half_best_f1(columns: np.ndarray, unreachable: np.ndarray) -> np.ndarray:
        ranked = -np.sort(-columns, axis=0)
        predicted = np.arange(1, len(ranked) + 1)[:, None]
        return (ranked.cumsum(axis=0) / (predicted + ranked.sum(axis=0) + unreachable)).max(axis=0)

    overall = half_best_f1(probabilities.reshape(-1, 1), missed.sum())
    own = np.where(probabilities.any(axis=0), half_best_f1(probabilities, missed), overall)
    share = {"micro": 0.0, "macro": 1.0, "balanced": 0.5}[goal.objective]
    return (1 - share) * overall + share * own


def meet_targets(
    thresholds: np.ndarray, probabilities: np.ndarray, gold: Gold, goal: Goal
) -> tuple[np.ndarray, dict[int, str]]:
    """Move each threshold as little as meets the targets; say why for labels where none does."""
    moved = thresholds.copy()
    unsupported = {}
    precision = goal.min_precision or 0.0
    recall = goal.min_recall or 0.0
    truths = gold.truth
    for label, known in enumerate(gold.known.T):
        p = probabilities[known, label]
        truth = truths[known, label]
        order = np.argsort(-p)
        candidates = np.unique(np.r_[p[p > 0], thresholds[label]])
        count = np.searchsorted(-p[order], -candidates, side="right")
        hits, expected = (np.r_[0, values[order].cumsum()][count] for values in (truth, p))
        # The observed precision of a few documents is often luck, so the expected must agree.
        precise = (count > 0) & (np.minimum(hits, expected) >= precision * count - 1e-9)
        complete = hits >= recall * truth.sum() - 1e-9
        if truth.sum() >= FEW_POSITIVES and (fitting := candidates[precise & complete]).size:
            moved[label] = fitting[np.abs(fitting - thresholds[label]).argmin()]
            continue
        few = truth.sum() < FEW_POSITIVES
        unsupported[label] = "too few positives" if few else "no threshold reaches it"
        if precision:  # Each prediction is then at least that likely to be right.
            moved[label] = max(thresholds[label], precision)
        else:
            enough = candidates[complete & (expected >= recall * p.sum() - 1e-9)]
            moved[label] = min(thresholds[label], enough.max(initial=0.0))
    return moved, unsupported
