"""Probabilities to label sets, and the choice of thresholds for what the user wants."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.heads.constraints import Constraints, Decision
from setsc.messages import UsageError

Objective = Literal["micro", "macro", "balanced"]
Method = Literal["auto", "temperature", "pooled"]
FEW_POSITIVES = 5


@dataclass(frozen=True)
class Goal:
    objective: Objective = "balanced"
    min_precision: float | None = None
    min_recall: float | None = None
    cost_fp: float | None = None
    cost_fn: float | None = None

    def __post_init__(self) -> None:
        if self.objective not in ("micro", "macro", "balanced"):
            raise UsageError(f"Unknown objective {self.objective!r}. Use micro, macro or balanced.")
        if any(t is not None and not 0 < t <= 1 for t in (self.min_precision, self.min_recall)):
            raise UsageError("--min-precision and --min-recall must be above 0 and at most 1.")
        if any(c is not None and not 0 < c < float("inf") for c in (self.cost_fp, self.cost_fn)):
            raise UsageError("--cost-fp and --cost-fn must be numbers above 0.")

    @property
    def cost_threshold(self) -> float | None:
        """With true probabilities, this threshold minimises the weighted Hamming loss."""
        if self.cost_fp is None and self.cost_fn is None:
            return None
        false_positive = self.cost_fp or 1.0
        false_negative = self.cost_fn or 1.0
        return false_positive / (false_positive + false_negative)

    @property
    def has_targets(self) -> bool:
        return bool(self.min_precision or self.min_recall)

    def merit(self, micro: np.ndarray, macro: np.ndarray) -> np.ndarray:
        return {"micro": micro, "macro": macro}.get(self.objective, (micro + macro) / 2)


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
        chosen = constraints.without_orphans(chosen)
    elif not decision.min_labels and decision.max_labels is None:
        return chosen
    # Those that passed their own threshold rank first, then the rest, each by probability.
    order = np.lexsort((-probabilities, ~chosen), axis=1)
    if not constraints:
        rank = order.argsort(axis=1)
        most = probabilities.shape[1] if decision.max_labels is None else decision.max_labels
        return (chosen | (rank < decision.min_labels)) & (rank < most) & scored
    plain, is_settled = constraints.plainly(chosen, order, decision)
    is_settled &= scored.all(axis=1)
    chosen[is_settled] = plain[is_settled]
    for row in np.flatnonzero(scored.any(axis=1) & ~is_settled):
        ranked = order[row, : scored[row].sum()].tolist()
        allowed = constraints.choose(ranked, chosen[row].sum(), decision) or ()
        chosen[row] = False
        chosen[row, list(allowed)] = True
    return chosen


def expected_f1_thresholds(probabilities: np.ndarray, gold: Dataset, goal: Goal) -> np.ndarray:
    """The best threshold is half the best expected F1 (Lipton et al., arXiv 1402.1892).

    A true pair that was never scored, and so has NaN, counts as missed.
    """
    weights = gold.pair_weights
    missed = (weights * (gold.truth & np.isnan(probabilities))).sum(axis=0)
    probabilities = np.nan_to_num(probabilities)

    def half_best_f1(p: np.ndarray, weight: np.ndarray, unreachable: np.ndarray) -> np.ndarray:
        order = np.argsort(-p, axis=0)
        hits, given = (np.take_along_axis(x, order, 0).cumsum(axis=0) for x in (weight * p, weight))
        return (hits / np.maximum(given + hits[-1] + unreachable, 1e-12)).max(axis=0)

    overall = half_best_f1(probabilities.reshape(-1, 1), weights.reshape(-1, 1), missed.sum())
    own = half_best_f1(probabilities, weights, missed)
    own = np.where(own > 0, own, overall)
    share = {"micro": 0.0, "macro": 1.0, "balanced": 0.5}[goal.objective]
    return (1 - share) * overall + share * own


def meet_targets(
    thresholds: np.ndarray, probabilities: np.ndarray, gold: Dataset, goal: Goal
) -> tuple[np.ndarray, dict[int, str]]:
    """Move each threshold as little as meets the targets; say why for labels where none does."""
    moved = thresholds.copy()
    unsupported = {}
    precision = goal.min_precision or 0.0
    recall = goal.min_recall or 0.0
    truths = gold.truth
    weights = gold.pair_weights
    for label, known in enumerate((gold.known & (weights > 0)).T):
        p = probabilities[known, label]
        truth = truths[known, label]
        weight = weights[known, label]
        order = np.argsort(-p)
        candidates = np.unique(np.r_[p[p > 0], thresholds[label]])
        reached = np.searchsorted(-p[order], -candidates, side="right")
        count, hits, expected = (
            np.r_[0, values[order].cumsum()][reached]
            for values in (weight, weight * truth, weight * p)
        )
        # The observed precision of a few documents is often luck, so the expected must agree.
        precise = (count > 0) & (np.minimum(hits, expected) >= precision * count - 1e-9)
        complete = hits >= recall * (weight @ truth) - 1e-9
        if truth.sum() >= FEW_POSITIVES and (fitting := candidates[precise & complete]).size:
            moved[label] = fitting[np.abs(fitting - thresholds[label]).argmin()]
            continue
        few = truth.sum() < FEW_POSITIVES
        unsupported[label] = "too few positives" if few else "no threshold reaches it"
        if precision:  # Each prediction is then at least that likely to be right.
            moved[label] = max(thresholds[label], precision)
        else:
            enough = candidates[complete & (expected >= recall * (weight @ p) - 1e-9)]
            moved[label] = min(thresholds[label], enough.max(initial=0.0))
    return moved, unsupported
