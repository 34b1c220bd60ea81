"""The numbers behind the report's charts. The templates only draw them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from setsc.messages import counted, some
from setsc.report.difference import weighted
from setsc.report.findings import TINY, Classified, Finding, Split
from setsc.report.groups import day_number
from setsc.report.shares import Share
from setsc.report.views import OF_A_LABEL, View, Views

# These keep a page within its size.
MOST_LABELS = 200
_MOST_PERIODS = 200
_MOST_GROUPS = 40
_MOST_MARKS = 1200  # for each split

_CHARTS = 24
_GROUPS = 16
_TOPS = (0.02, 0.04, 0.06, 0.1, 0.16, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)


@dataclass(frozen=True)
class Mark:
    """One share, as a bar or a point."""

    name: str
    share: Share
    view: int
    tag: str = ""  # a verdict, or the kind of finding that it is part of
    place: float = 0  # on a time axis from 0 to 1

    @property
    def is_tiny(self) -> bool:
        return self.share.documents < TINY


@dataclass(frozen=True)
class Level:
    """The share over a stretch of periods that a finding compared."""

    start: float
    end: float
    share: float
    is_reference: bool


@dataclass(frozen=True)
class Chart:
    title: str
    marks: list[Mark]
    levels: list[Level] = field(default_factory=list)

    @property
    def weighty(self) -> list[Mark]:
        """The marks that decide the scale and the line. Tiny groups do only if most are tiny."""
        large = [mark for mark in self.marks if not mark.is_tiny or mark.tag]
        return large if 2 * len(large) >= len(self.marks) else self.marks

    @property
    def top(self) -> float:
        """A wide interval is cut off at the edge, so that it cannot flatten the shares."""
        shares = [mark.share for mark in self.weighty]
        highest = max(share.best for share in shares)
        reach = max(share.interval.high if share.interval else share.best for share in shares)
        return next(top for top in _TOPS if top >= min(reach, 1.5 * highest, 1))

    @property
    def is_estimated(self) -> bool:
        return any(mark.share.estimate for mark in self.marks)


@dataclass(frozen=True)
class Panel:
    """The charts of one split."""

    split: Split
    charts: list[Chart]
    sizes: list[Mark]  # each group's documents
    notes: list[str]


@dataclass(frozen=True)
class ToneBar:
    name: str
    views: list[int]  # of all its documents, its praise and its complaints
    counts: tuple[int, int, int]  # positive, negative and unclear
    shares: tuple[float, float, float]


def commonest(result: Classified) -> list[int]:
    labels = range(len(result.summary.names))
    return sorted(labels, key=lambda label: -result.shares.of(label).best)[:MOST_LABELS]


def overall_chart(result: Classified, views: Views) -> Chart:
    """The documents with no label come last, and then the blank ones."""
    summary = result.summary
    verdicts = result.verdicts
    marks = []
    last = [summary.no_label, *([summary.blank] if summary.total.blank else [])]
    for label in dict.fromkeys([*commonest(result), *last]):
        name = summary.columns[label]
        view = views.number(View(label), OF_A_LABEL)
        marks.append(Mark(name, result.shares.of(label), view, verdicts.get(name, "")))
    return Chart("", marks)


def tone_bars(result: Classified, views: Views) -> list[ToneBar]:
    total = result.summary.total
    bars = []
    for label in commonest(result) if result.summary.has_tones else ():
        weight = weighted(total.given)[label]
        if label < result.shares.scored and weight:
            counts = total.tones(label)
            positive = float(weighted(total.positive)[label] / weight)
            negative = float(weighted(total.negative)[label] / weight)
            bars.append(
                ToneBar(
                    name=result.summary.names[label],
                    views=[views.number(View(label, tone=tone)) for tone in (None, 1, -1)],
                    counts=(*counts, total.count(label) - sum(counts)),
                    shares=(positive, negative, max(1 - positive - negative, 0)),
                )
            )
    return bars


def panel(result: Classified, index: int, views: Views) -> Panel:
    """Whatever stands out is drawn, and then the commonest labels and the largest groups."""
    split = result.splits[index]
    shown = split.compared[-_MOST_PERIODS:] if split.period else _groups_shown(split)
    places = dict(zip(shown, _places(shown) if split.period else [0.0] * len(shown), strict=True))
    notable = dict.fromkeys(finding.label for finding in [*split.headlines, *split.findings])
    most = min(max(_CHARTS, len(notable)), _MOST_MARKS // max(len(shown), _GROUPS // 2))
    labels = list(dict.fromkeys([*notable, *commonest(result)]))[:most]

    def chart(label: int) -> Chart:
        found = [finding for finding in split.findings if finding.label == label]
        tags = {group: finding.kind for finding in reversed(found) for group in finding.groups}
        marks = [
            Mark(
                split.names[group],
                result.shares.of(label, split.groups[group]),
                views.number(View(label, index, (group,))),
                tags.get(group, ""),
                place,
            )
            for group, place in places.items()
        ]
        levels = _levels(found, places) if split.period else []
        return Chart(result.summary.columns[label], marks, levels)

    def size(group: str) -> Mark:
        documents = split.groups[group].documents
        view = views.number(View(None, index, (group,)))
        return Mark(split.names[group], Share(documents, documents, 1, None), view)

    notes = []
    if left_out := sorted(split.groups.keys() - set(shown)):
        documents = counted(sum(split.groups[group].documents for group in left_out), "document")
        why = "undated, early or far from the rest" if split.period else "in the smaller groups"
        names = some([split.names[group] for group in left_out], 5)
        notes.append(f"Not drawn: {documents} {why} ({names}).")
    if (drawn := len(set(labels) - {result.summary.blank})) < len(result.summary.names):
        notes.append(f"{drawn} of the {len(result.summary.names):,} labels are drawn.")
    return Panel(split, list(map(chart, labels if shown else ())), list(map(size, shown)), notes)


def _levels(found: Sequence[Finding], places: dict[str, float]) -> list[Level]:
    levels = []
    for finding in found[:4]:  # More would hide the line.
        both = (finding.groups, finding.inside), (finding.reference, finding.outside)
        for is_reference, (groups, share) in enumerate(both):
            if drawn := [places[group] for group in groups if group in places]:
                levels.append(Level(drawn[0], drawn[-1], share.best, bool(is_reference)))
    return levels


def _groups_shown(split: Split) -> list[str]:
    largest_first = sorted(split.groups, key=lambda group: -split.groups[group].documents)
    notable = list(dict.fromkeys(finding.groups[0] for finding in split.findings))
    shown = set(notable[: _MOST_GROUPS - _GROUPS] + largest_first[:_GROUPS])
    return [group for group in largest_first if group in shown]


def _places(periods: Sequence[str]) -> list[float]:
    """By date, so that a month without documents leaves a gap."""
    days = list(map(day_number, periods))
    return [(day - days[0]) / max(days[-1] - days[0], 1) for day in days]
