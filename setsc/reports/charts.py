"""The numbers behind the report's charts. The templates only draw them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from setsc.calibration.residuals import Estimate
from setsc.reports.findings import TINY, Finding, day_number, main_periods
from setsc.reports.shares import Shares
from setsc.reports.summary import Summary
from setsc.reports.tally import Tally
from setsc.wording import counted, excerpt, some

_CHARTS = 24
_GROUPS = 16
_MOST_GROUPS = 40
_TOPS = (0.02, 0.04, 0.06, 0.1, 0.16, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)


@dataclass(frozen=True)
class Mark:
    """One share, as a bar or a point."""

    name: str
    documents: int
    share: float
    estimate: Estimate | None  # None where the share is a plain count
    tag: str = ""  # a verdict, or how the group stands out
    place: float = 0  # on a time axis from 0 to 1

    @property
    def is_tiny(self) -> bool:
        return self.documents < TINY

    @property
    def figure(self) -> str:
        if not self.estimate:
            return f"{self.share:.1%}"
        return f"{self.share:.1%} ({100 * self.estimate.low:.1f}–{100 * self.estimate.high:.1f})"


@dataclass(frozen=True)
class Chart:
    title: str
    marks: list[Mark]

    @property
    def weighty(self) -> list[Mark]:
        """The marks that decide the scale and the line. Tiny groups do only if most are tiny."""
        large = [mark for mark in self.marks if not mark.is_tiny or mark.tag]
        return large if 2 * len(large) >= len(self.marks) else self.marks

    @property
    def top(self) -> float:
        """A wide interval is cut off at the edge, so that it cannot flatten the shares."""
        highest = max(mark.share for mark in self.weighty)
        reach = max(mark.estimate.high if mark.estimate else mark.share for mark in self.weighty)
        return next(top for top in _TOPS if top >= min(reach, 1.5 * highest, 1))

    @property
    def is_estimated(self) -> bool:
        return any(mark.estimate for mark in self.marks)


@dataclass(frozen=True)
class Split:
    column: str
    period: str | None
    charts: list[Chart]
    notes: list[str]


def overall_chart(shares: Shares, verdicts: Mapping[str, str]) -> Chart:
    marks = [
        Mark(
            name, shares.total.documents, shares.best(n), shares.estimate(n), verdicts.get(name, "")
        )
        for n, name in enumerate(shares.names)
    ]
    return Chart("", sorted(marks, key=lambda mark: -mark.share))


def split_charts(summary: Summary, index: int, shares: Shares, found: Sequence[Finding]) -> Split:
    """Whatever stands out is drawn, and then the commonest labels and the largest groups."""
    split = summary.splits[index]
    groups = summary.groups(index)
    found = [finding for finding in found if finding.split == index]
    commonest = sorted(range(len(summary.names)), key=lambda label: -shares.best(label))
    notable = dict.fromkeys(finding.label for finding in found)
    labels = list(dict.fromkeys([*notable, *commonest]))[: max(_CHARTS, len(notable))]
    shown = main_periods(groups) if split.period else _groups_shown(groups, found)
    tags = {(f.label, f.group): "higher" if f.is_higher else "lower" for f in found}
    places = _places(shown) if split.period else [0.0] * len(shown)

    def mark(label: int, group: str, place: float) -> Mark:
        tally = groups[group]
        return Mark(
            name=excerpt(group, 40) or "(empty)",
            documents=tally.documents,
            share=shares.best(label, tally),
            estimate=shares.estimate(label, tally),
            tag=tags.get((label, group), ""),
            place=place,
        )

    charts = [
        Chart(
            summary.names[label], [mark(label, *each) for each in zip(shown, places, strict=True)]
        )
        for label in labels
    ]
    notes = []
    if left_out := sorted(groups.keys() - set(shown)):
        documents = counted(sum(groups[group].documents for group in left_out), "document")
        why = "undated or far from the other dates" if split.period else "in the smaller groups"
        names = some([excerpt(group, 40) or "(empty)" for group in left_out], 5)
        notes.append(f"Not drawn: {documents} {why} ({names}).")
    if len(labels) < len(summary.names):
        notes.append(f"{len(labels)} of the {len(summary.names):,} labels are drawn.")
    return Split(split.column, split.period, charts if shown else [], notes)


def _groups_shown(groups: Mapping[str, Tally], found: Sequence[Finding]) -> list[str]:
    largest_first = sorted(groups, key=lambda group: -groups[group].documents)
    notable = list(dict.fromkeys(finding.group for finding in found))
    shown = set(notable[: _MOST_GROUPS - _GROUPS] + largest_first[:_GROUPS])
    return [group for group in largest_first if group in shown]


def _places(periods: Sequence[str]) -> list[float]:
    """By date, so that a month without documents leaves a gap."""
    days = list(map(day_number, periods))
    return [(day - days[0]) / max(days[-1] - days[0], 1) for day in days]
