"""Parents and exclusive groups, made to hold in probabilities and in label sets."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from setsc.data.labels import Label, groups_of, lineages
from setsc.messages import UsageError

_ROUNDS = 500
_CLOSE_ENOUGH = 1e-9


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
        options = [
            sorted(self.groups[name], key=lambda column: place.get(column, len(place)))
            for name in self.required
        ]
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
