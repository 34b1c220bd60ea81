"""A corpus's figures for programs: the table of `--summary`, findings.json and figures.csv."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise, product, starmap
from pathlib import Path
from typing import Any

from setsc.data.write.writers import write_table
from setsc.report.charts import Mark
from setsc.report.corpus import CorpusReport
from setsc.report.difference import Difference
from setsc.report.findings import Classified
from setsc.report.outcome import EFFECTS
from setsc.report.summary import Cell, Tally, merged

_ESTIMATES = ("estimated_share", "share_low", "share_high")
_OF_AN_EFFECT = ("effect", "low", "high")
_IDS = 50
_TONES = ("positive", "negative", "unclear")


def write_summary(path: Path, result: Classified) -> None:
    summary = result.summary
    figures: dict[str, type] = {"label": str, "documents": int, "count": int, "share": float}
    if result.shares.is_calibrated:
        figures |= dict.fromkeys(("expected_count", *_ESTIMATES), float)
    headings: list[str] = []
    for split in summary.splits:
        is_taken = split.column in (*figures, *headings)
        headings.append(f"setsc_{split.column}" if is_taken else split.column)
    if summary.total.blank:
        figures |= {"blank": int, "share_of_nonblank": float}
    if summary.splits:
        figures["direction"] = str
    if summary.has_tones:
        figures |= dict.fromkeys(_TONES[:2], int)
    if result.outcome:
        kinds = list(EFFECTS.values()) if summary.has_tones else ["outcome"]
        figures["outcome_mean"] = float
        figures |= {f"{kind}_{part}": float for kind in kinds for part in _OF_AN_EFFECT}
    crossed = result.splits if len(summary.splits) > 1 else []
    own = [key for key in ("share", *_ESTIMATES) if key in figures]
    figures |= {f"{key}_by_{split.column}": float for split in crossed for key in own}
    # The user's own column keeps its name beside these later ones.
    headers = {key: f"setsc_{key}" if key in headings else key for key in figures}
    types: dict[str, set[type]] = {heading: {str} for heading in headings}
    types |= {headers[key]: {kind} for key, kind in figures.items()}

    cells: dict[Cell, Tally] = summary.cells if summary.splits else {(): summary.total}
    differences = _differences(result) if summary.splits else {}
    effects: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for effect in result.outcome.every if result.outcome else ():
        for part, value in zip(_OF_AN_EFFECT, (effect.size, effect.low, effect.high), strict=True):
            effects[effect.label][f"{EFFECTS[effect.tone]}_{part}"] = _rounded(value)

    def row(cell: Cell, label: int) -> dict[str, Any]:
        record = {"label": summary.names[label]} | _figures(result, label, cells[cell], bool(cell))
        record |= effects[label]
        for split, group in zip(crossed, cell, strict=False):
            whole = _figures(result, label, split.groups[group], True)
            record |= {f"{key}_by_{split.column}": whole.get(key) for key in own}
        change = differences.get(cell)
        record["direction"] = change.direction(label) if change else "unclear"
        groups = dict(zip(headings, cell, strict=True))
        return groups | {header: record.get(key) for key, header in headers.items()}

    write_table(path, types, starmap(row, product(sorted(cells), range(len(summary.names)))))


def _differences(result: Classified) -> dict[Cell, Difference]:
    """Along the dates, or else the first split, among the cells that agree in the other."""
    summary = result.summary
    along = next((index for index, split in enumerate(summary.splits) if split.period), 0)
    lines: defaultdict[Cell, dict[str, Cell]] = defaultdict(dict)
    for cell in summary.cells:
        other = cell[:along] + cell[along + 1 :]
        lines[other][cell[along]] = cell
    found = {}
    for line in lines.values():
        groups = {group: summary.cells[cell] for group, cell in line.items()}
        for group, ours, theirs in _compared(groups, bool(summary.splits[along].period)):
            judged, _ = summary.without_bursts({"ours": ours, "theirs": theirs})
            first, second = map(result.shares.side, judged.values())
            found[line[group]] = first.against(second)
    return found


def _compared(groups: Mapping[str, Tally], are_periods: bool) -> Iterator[tuple[str, Tally, Tally]]:
    """Each period with the one before it, or each other group with the rest."""
    if are_periods:
        for before, now in pairwise(sorted(filter(None, groups))):
            yield now, groups[now], groups[before]
    else:
        whole = merged(groups.values())
        yield from ((name, tally, whole - tally) for name, tally in groups.items())


def _figures(result: Classified, label: int, tally: Tally, is_group: bool) -> dict[str, Any]:
    shares = result.shares
    share = shares.of(label, tally if is_group else None)
    record: dict[str, Any] = {"documents": share.documents, "blank": tally.blank}
    record |= {"count": share.count, "share": round(share.counted, 4)}
    if tally.with_text:
        record["share_of_nonblank"] = round(tally.without_blanks.counted_share(label), 4)
    if label < shares.scored or not tally.with_text:
        record["expected_count"] = round(tally.expected(label), 2)
    if share.estimate:
        record |= {key: round(x, 4) for key, x in zip(_ESTIMATES, share.estimate, strict=True)}
    if result.summary.has_tones:
        record |= dict(zip(_TONES[:2], tally.tones(label), strict=True))
    if result.outcome and (mean := tally.outcome_mean(label)) is not None:
        record["outcome_mean"] = _rounded(mean)
    return record


def _rounded(value: float) -> float:
    """An outcome may be of any size."""
    return float(f"{value:.6g}")


@dataclass(frozen=True)
class _Figure:
    figure: str
    label: str | None
    value: float | None
    low: float | None = None
    high: float | None = None
    split: str | None = None
    group: str | None = None


def findings_json(report: CorpusReport) -> list[dict[str, Any]]:
    result = report.result
    return [
        {
            "label": result.summary.columns[each.finding.label],
            "split": result.splits[each.finding.split].column,
            "group": each.finding.groups[-1],
            "kind": each.finding.kind,
            "sentence": str(result.sentence(each.finding)),
            "share": round(each.finding.inside.best, 4),
            "reference_share": round(each.finding.outside.best, 4),
            "count": each.finding.inside.count,
            "words": list(each.words),
            "documents": [report.store[place].id for place in each.documents[:_IDS].tolist()],
        }
        for each in report.reasons
    ]


def write_figures(path: Path, report: CorpusReport) -> None:
    types: dict[str, set[type]] = {name: {str} for name in ("figure", "label", "split", "group")}
    types |= {name: {float} for name in ("value", "low", "high")}
    parts = _shares(report), _findings(report), _outcome(report), _tones(report), _trust(report)
    records = (
        {key: round(float(x), 6) if isinstance(x, float) else x for key, x in vars(figure).items()}
        for figure in chain(*parts)
    )
    write_table(path, types, records)


def _shares(report: CorpusReport) -> Iterator[_Figure]:
    summary = report.result.summary
    yield _Figure("documents", None, summary.total.documents)
    for name in ("unreadable", "cut", "corrected"):
        if count := getattr(summary, name):
            yield _Figure(name, None, count)
    for mark in report.overall.marks:
        yield from _of_mark(mark, mark.name)
    for panel in report.panels:
        column = panel.split.column
        groups = {name: group for group, name in panel.split.names.items()}
        for size in panel.sizes:
            group = groups[size.name]
            yield _Figure("documents", None, size.share.documents, split=column, group=group)
        for chart in panel.charts:
            for mark in chart.marks:
                yield from _of_mark(mark, chart.title, split=column, group=groups[mark.name])
    for first, second, documents, lift in report.pairs:
        yield _Figure("together", first, documents, group=second)
        yield _Figure("against_chance", first, lift, group=second)


def _of_mark(mark: Mark, label: str, **where: Any) -> Iterator[_Figure]:
    yield _Figure("count", label, mark.share.count, **where)
    yield _Figure("share", label, mark.share.counted, **where)
    if mark.share.estimate:
        yield _Figure("estimated_share", label, *mark.share.estimate, **where)


def _findings(report: CorpusReport) -> Iterator[_Figure]:
    for reasons in report.reasons:
        finding = reasons.finding
        split = report.result.splits[finding.split]
        label = report.result.summary.columns[finding.label]
        figures = {"share": finding.inside.best, "reference_share": finding.outside.best}
        figures["count"] = finding.inside.count
        group = split.named(finding.groups)
        for name, value in figures.items():
            yield _Figure(f"{finding.kind}_{name}", label, value, split=split.column, group=group)
    for split in report.result.splits:
        for burst in split.bursts:
            yield _Figure("copies", None, burst.copies, split=split.column, group=burst.group)


def _outcome(report: CorpusReport) -> Iterator[_Figure]:
    summary = report.result.summary
    if outcome := report.result.outcome:
        yield _Figure("outcome_mean", None, outcome.mean)
        yield _Figure("outcome_rows", None, outcome.rows)
        yield _Figure("outcome_left_out", None, outcome.left_out)
        for effect in outcome.every:
            name = summary.names[effect.label]
            kind = EFFECTS[effect.tone]
            yield _Figure(f"{kind}_effect", name, effect.size, effect.low, effect.high)
            if not effect.tone:
                yield _Figure("outcome_mean", name, summary.total.outcome_mean(effect.label))


def _tones(report: CorpusReport) -> Iterator[_Figure]:
    for bar in report.tones:
        for tone, count, share in zip(_TONES, bar.counts, bar.shares, strict=True):
            yield _Figure(tone, bar.name, count)
            yield _Figure(f"{tone}_share", bar.name, share)


def _trust(report: CorpusReport) -> Iterator[_Figure]:
    for name in report.rated:
        trust = report.result.profile.record.trust[name]
        yield _Figure("support", name, trust.support)
        yield _Figure("precision", name, trust.precision, *trust.precision_interval)
        yield _Figure("recall", name, trust.recall, *trust.recall_interval)
        yield _Figure("f1", name, trust.f1)
