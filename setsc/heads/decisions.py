"""From probabilities to label sets: thresholds, parents and exclusive groups."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.labels import Label, groups_of, lineages
from setsc.messages import UsageError

_ROUNDS = 500
_CLOSE_ENOUGH = 1e-9
Objective = Literal["micro", "macro", "balanced"]
Method = Literal["auto", "temperature", "pooled"]
FEW_POSITIVES = 5


@dataclass(frozen=True)
class Decision:
    """Overrides of a profile's thresholds."""

    threshold: float | None = None
    min_labels: int = 0
    max_labels: int | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError("--threshold is a probability, from 0 to 1.")
        if self.max_labels is not None and self.max_labels < self.min_labels:
            raise UsageError("--min-labels is more than --max-labels. Lower it.")


class Constraints:
    def __init__(self, labels: Sequence[Label] = (), new: Collection[str] = ()) -> None:
        """A child that is `new` follows its parent, and never brings it."""
        self.lineages = lineages(labels)
        self.group = [label.group for label in labels]
        self.groups = groups_of(labels)
        self.required = [name for name, members in self.groups.items() if labels[members[0]].one_of]
        deepest_first = sorted(self.lineages, key=len, reverse=True)
        # Each child with its parent.
        self.links = [(line[0], line[1]) for line in deepest_first if len(line) > 1]
        self.followers = {child for child, _ in self.links if labels[child].name in new}

    def __bool__(self) -> bool:
        return bool(self.links or self.groups)

    def tied_to(self, columns: Iterable[int]) -> set[int]:
        """These labels, and those whose decisions can follow theirs by way of a parent or group."""
        tied = set(columns)
        ties = [*map(set, self.links), *map(set, self.groups.values())]
        while reached := [tie for tie in ties if tie & tied and not tie <= tied]:
            tied = tied.union(*reached)
        return tied

    def probabilities(self, given: np.ndarray) -> np.ndarray:
        """A parent is at least as probable as its child, and a group sums to 1, or at most 1."""
        if not self:
            return given
        p = np.nan_to_num(given)
        for child, parent in self.links:
            if child not in self.followers:
                p[:, parent] = np.maximum(p[:, parent], p[:, child])
        # Scaling a group can put a child above its parent again, so the two take turns.
        rows = np.flatnonzero(~np.isnan(given).all(axis=1))
        for _round in range(_ROUNDS):
            some = p[rows]
            worst = np.zeros(len(rows))
            for name, members in self.groups.items():
                some[:, members] = _scaled(some[:, members], name in self.required)
            for child, parent in self.links:
                excess = np.maximum(some[:, child] - some[:, parent], 0)
                is_free = not self.group[parent] and child not in self.followers
                if self.group[child] in self.required or is_free:
                    some[:, parent] += excess / (2 if self.group[parent] else 1)
                some[:, child] = np.minimum(some[:, child], some[:, parent])
                worst = np.maximum(worst, excess)
            p[rows] = some
            rows = rows[worst > _CLOSE_ENOUGH]
            if not rows.size:
                break
        for child, parent in reversed(self.links):
            p[:, child] = np.minimum(p[:, child], p[:, parent])
        return np.where(np.isnan(given) & (p == 0), np.nan, p)

    def without_orphans(self, passed: np.ndarray) -> np.ndarray:
        """Of the pairs that reached their thresholds, less new children whose parent has not."""
        given = passed.copy()
        for child, parent in self.links:
            if child not in self.followers:
                given[:, parent] |= given[:, child]
        for child, parent in reversed(self.links):
            given[:, child] &= given[:, parent]
        return passed & given

    def plainly(
        self, passed: np.ndarray, order: np.ndarray, decision: Decision
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best of each group with all parents, and the rows where `choose` would give that.

        Those are the rows in which it breaks no rule. `order` has each row's labels, best first.
        """
        given = passed.copy()
        ranks = order.argsort(axis=1)
        for members in self.groups.values():
            given[:, members] &= ranks[:, members] == ranks[:, members].min(axis=1, keepdims=True)
        for child, parent in self.links:
            given[:, parent] |= given[:, child]
        sizes = given.sum(axis=1)
        most = len(self.group) if decision.max_labels is None else decision.max_labels
        obeys = (decision.min_labels <= sizes) & (sizes <= most)
        for members in self.groups.values():
            obeys &= given[:, members].sum(axis=1) <= 1
        return given, obeys

    def choose(self, ranked: Sequence[int], passed: int, decision: Decision) -> set[int] | None:
        """The best set that obeys the rules, from labels ranked best first.

        The first `passed` reached their thresholds. None means that no set is small enough.
        """
        most = len(self.group) if decision.max_labels is None else decision.max_labels
        place = {column: index for index, column in enumerate(ranked)}
        groups = (self.groups[name] for name in self.required)
        options = [sorted(members, key=lambda n: place.get(n, len(place))) for members in groups]
        if (chosen := self._fill(set(), options, most)) is None:
            return None
        for index, column in enumerate(ranked):
            if index >= passed and len(chosen) >= decision.min_labels:
                break
            chosen = self._with(chosen, column, most) or chosen
        return chosen

    def _fill(self, chosen: set[int], options: list[list[int]], most: int) -> set[int] | None:
        """Add one of each list of options."""
        options = [members for members in options if chosen.isdisjoint(members)]
        if not options:
            return chosen
        if len(chosen) + len(options) > most:
            return None
        first, *rest = options
        for column in first:
            grown = self._with(chosen, column, most)
            if grown and (filled := self._fill(grown, rest, most)):
                return filled
        return None

    def _with(self, chosen: set[int], column: int, most: int) -> set[int] | None:
        more = chosen.union(self.lineages[column])
        return more if len(more) <= most and not self._clash(more) else None

    def _clash(self, columns: Iterable[int]) -> bool:
        groups = [self.group[column] for column in columns if self.group[column]]
        return len(set(groups)) < len(groups)

    def check(self, decision: Decision) -> None:
        """Refuse what no document could satisfy."""
        if not self:
            return
        if self.choose([], 0, Decision()) is None:
            raise UsageError("No set of labels fits all the one_of groups and parents. Loosen one.")
        if self.choose([], 0, decision) is None:
            raise UsageError(
                f"The one_of groups and their parents need more labels than --max-labels "
                f"{decision.max_labels} allows. Raise it."
            )
        if decision.min_labels > (most := self.group.count(None) + len(self.groups)):
            raise UsageError(f"The groups allow {most} labels at most. Lower --min-labels.")


def _scaled(group: np.ndarray, is_required: bool) -> np.ndarray:
    """A group's probabilities, made to sum to 1 or, if it may stay empty, to at most 1."""
    if is_required:
        group = group + 1e-12
        return group / group.sum(axis=1, keepdims=True)
    return group / np.maximum(group.sum(axis=1, keepdims=True), 1)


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
        summed = weight, weight * truth, weight * p
        count, hits, expected = (np.r_[0, each[order].cumsum()][reached] for each in summed)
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
