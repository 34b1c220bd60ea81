"""What rose or fell, and which group stands out, allowing for all that was compared."""

import datetime
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from setsc.calibration.difference import LEVEL, Difference
from setsc.reports.shares import Shares
from setsc.reports.summary import Summary
from setsc.reports.tally import Tally, merged

TINY = 30  # A group with fewer documents says little.


@dataclass(frozen=True)
class Finding:
    split: int
    label: int
    kind: Literal["trend", "step", "group"]
    is_higher: bool
    p_value: float
    group: str
    share: float
    reference: str  # what the group was set against
    reference_share: float

    @property
    def is_visible(self) -> bool:
        """Whether it shows in the shares too, as they are printed."""
        points = round(100 * self.share) - round(100 * self.reference_share)
        return points > 0 if self.is_higher else points < 0

    @property
    def wording(self) -> str:
        """With places for the label, the column, the group and the reference."""
        share = f"{self.share:.0%}"
        other = f"{self.reference_share:.0%}"
        if self.kind == "group":
            how = "higher" if self.is_higher else "lower"
            figures = f"at {share} against {other} elsewhere"
            return f"By {{1}}, {{2}} stands out: {{0}} is {how} there, {figures}."
        how = "rose" if self.is_higher else "fell"
        return f"{{0}} {how} from {other} in {{3}} to {share} in {{2}}."

    def names(self, summary: Summary) -> list[str]:
        column = summary.splits[self.split].column
        return [summary.names[self.label], column, self.group or "(empty)", self.reference]


@dataclass(frozen=True)
class _Contrast:
    kind: Literal["trend", "step", "group"]
    group: str
    tally: Tally
    reference: str
    reference_tally: Tally


def findings(summary: Summary, shares: Shares) -> list[Finding]:
    """The surest first. Where nothing differs, 5% of runs have any at all (Bonferroni)."""
    tests: list[tuple[int, _Contrast, Difference]] = []
    for index, split in enumerate(summary.splits):
        groups = summary.groups(index)
        for contrast in _over_time(groups) if split.period else _against_the_rest(groups):
            tests.append(
                (index, contrast, shares.difference(contrast.tally, contrast.reference_tally))
            )
    level = LEVEL / max(len(tests) * len(summary.names), 1)
    found = [
        Finding(
            split=index,
            label=label,
            kind=contrast.kind,
            is_higher=bool(test.gap[label] > 0),
            p_value=float(test.p_value[label]),
            group=contrast.group,
            share=shares.best(label, contrast.tally),
            reference=contrast.reference,
            reference_share=shares.best(label, contrast.reference_tally),
        )
        for index, contrast, test in tests
        for label in np.flatnonzero(test.p_value < level).tolist()
    ]
    found = [finding for finding in found if finding.is_visible]
    return sorted(found, key=lambda finding: (finding.p_value, not finding.is_higher))


def headlines(found: list[Finding], most: int) -> list[Finding]:
    """Each label's surest in each split, since one outlier makes all other groups look lower."""
    by_split: dict[int, dict[int, Finding]] = {}
    for finding in found:
        by_split.setdefault(finding.split, {}).setdefault(finding.label, finding)
    return [each for split in sorted(by_split) for each in list(by_split[split].values())[:most]]


def _against_the_rest(groups: Mapping[str, Tally]) -> Iterator[_Contrast]:
    if len(groups) < 2:
        return
    whole = merged(groups.values())
    for name, tally in groups.items():
        yield _Contrast("group", name, tally, "", whole - tally)


def _over_time(groups: Mapping[str, Tally]) -> Iterator[_Contrast]:
    """Each step, and the last third against the first, which shows a slow change."""
    periods = main_periods(groups)
    for before, now in pairwise(periods):
        yield _Contrast("step", now, groups[now], before, groups[before])
    if len(periods) < 3:
        return
    third = len(periods) // 3
    early = periods[:third]
    late = periods[-third:]
    first, last = (merged(groups[period] for period in part) for part in (early, late))
    yield _Contrast("trend", _stretch(late), last, _stretch(early), first)


def _stretch(periods: list[str]) -> str:
    return periods[0] if len(periods) == 1 else f"{periods[0]} – {periods[-1]}"


def main_periods(groups: Mapping[str, Tally]) -> list[str]:
    """In order, without tiny ones that lie far from the bulk, such as a mistyped year."""
    periods = sorted(filter(None, groups))
    if len(periods) < 3:
        return periods
    days = np.array(list(map(day_number, periods)))
    sizes = np.array([groups[period].documents for period in periods])
    start, end = np.quantile(days, [0.1, 0.9], weights=sizes, method="inverted_cdf")
    reach = max(end - start, 2 * np.diff(days).min())
    is_near = (days >= start - reach) & (days <= end + reach)
    return [periods[index] for index in np.flatnonzero(is_near | (sizes >= TINY))]


def day_number(period: str) -> int:
    return datetime.date.fromisoformat(f"{period}-01-01"[:10]).toordinal()
