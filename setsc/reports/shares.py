"""How common each label truly is, and whether that differs between groups."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from setsc.calibration.difference import Difference, Sums, difference
from setsc.calibration.residuals import Estimate
from setsc.profile import Profile
from setsc.reports.tally import Tally, merged
from setsc.wording import some


class Shares:
    """Labels go by their place among the names."""

    def __init__(self, profile: Profile, total: Tally) -> None:
        self.names = profile.recipe.output_names
        self.scored = len(profile.labels)  # The name for no label comes after these.
        self.total = total
        self.residuals = [profile.record.residuals.get(name) for name in self.names]
        self._bias = np.array([each.mean if each else 0 for each in self.residuals])
        self._bias_variance = np.array(
            [each.variance / each.rows if each else 0 for each in self.residuals]
        )

    @property
    def are_estimated(self) -> bool:
        return any(self.residuals)

    def estimate(self, label: int, group: Tally | None = None) -> Estimate | None:
        """In a group, or else overall. Only the pairs that are not known are estimated."""
        tally = group or self.total
        residuals = self.residuals[label]
        if not residuals or not tally.with_text:
            return None
        seen = tally.probabilities(label)
        rest: Estimate | None = Estimate(0, 0, 0)
        if seen.documents and group:
            rest = residuals.share_in_group(seen)
        elif seen.documents:
            rest = residuals.share(seen)
        if rest is None:
            return None
        known = int(tally.known_yes[label])
        return Estimate(*((known + share * seen.documents) / tally.documents for share in rest))

    def best(self, label: int, group: Tally | None = None) -> float:
        """The estimate or, where there is none, the share that was given the label."""
        found = self.estimate(label, group)
        return found.share if found else (group or self.total).counted_share(label)

    def difference(self, first: Tally, second: Tally) -> Difference:
        # The model's bias cancels, unless the user decided more pairs on one side.
        imbalance = first.open / max(first.documents, 1) - second.open / max(second.documents, 1)
        return difference(self._sums(first), self._sums(second), imbalance**2 * self._bias_variance)

    def differences(self, groups: Mapping[str, Tally], are_periods: bool) -> dict[str, Difference]:
        """Each period against the one before it, or each other group against the rest."""
        if are_periods:
            steps = pairwise(sorted(filter(None, groups)))
            return {now: self.difference(groups[now], groups[before]) for before, now in steps}
        whole = merged(groups.values())
        return {name: self.difference(tally, whole - tally) for name, tally in groups.items()}

    def _sums(self, tally: Tally) -> Sums:
        """Of 1 or 0 for a known pair, and of p + bias for an open one."""
        p, square, cube = tally.powers
        bias = self._bias
        shifted = [
            p + bias * tally.open,
            square + 2 * bias * p + bias**2 * tally.open,
            cube + 3 * bias * square + 3 * bias**2 * p + bias**3 * tally.open,
        ]
        return Sums(tally.documents, np.array(shifted) + tally.known_yes)

    def warnings(self, has_groups: bool) -> list[str]:
        unlike = []
        unclear = []
        lacks_slopes = False
        for label, residuals in enumerate(self.residuals):
            seen = self.total.probabilities(label)
            if not residuals or not seen.documents:
                continue
            if residuals.is_unlike(seen):
                unlike.append(self.names[label])
            if not residuals.slope:
                lacks_slopes = True
            elif not residuals.slope.is_clear:
                unclear.append(self.names[label])
        said = []
        if unlike:
            said.append(
                f"These documents look unlike the dev set in: {some(unlike, 8)}. The estimated "
                "shares may be off. Calibrate on a random sample of them, and give any rows that "
                "you sought out to --examples."
            )
        if has_groups and lacks_slopes:
            said.append(
                "This profile is from an older setsc, so the groups' estimates understate a "
                "change, and their intervals are too narrow. Running `setsc calibrate` again mends "
                "that."
            )
        if has_groups and unclear:
            said.append(
                f"There is no estimate by group for: {some(unclear, 8)}. Dev has too few examples "
                "to show that the model follows a change in them: their slope cannot be told from "
                "zero. Yes/no questions on them, from `setsc sample --questions`, would show it."
            )
        return said


def outdated_warning(labels: Sequence[str]) -> str | None:
    if not labels:
        return None
    return (
        f"The stored verdicts do not apply to: {some(labels, 8)}. They were measured at other "
        "thresholds or limits. `setsc eval` measures these."
    )
