"""What a corpus's page says, for programs: findings.json and figures.csv."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from setsc.files.write.writers import write_table
from setsc.reports.charts import Mark
from setsc.reports.corpus import CorpusReport

_IDS = 50
_TONES = ("positive", "negative", "unclear")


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
            "words": each.words,
            "documents": [report.shelf[place].id for place in each.documents[:_IDS].tolist()],
        }
        for each in report.reasons
    ]


def write_figures(path: Path, report: CorpusReport) -> None:
    types: dict[str, set[type]] = {name: {str} for name in ("figure", "label", "split", "group")}
    types |= {name: {float} for name in ("value", "low", "high")}
    parts = _shares(report), _findings(report), _outcome(report), _tones(report), _trust(report)
    records = (
        {
            key: round(float(x), 6) if isinstance(x, float) else x
            for key, x in asdict(figure).items()
        }
        for part in parts
        for figure in part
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
            yield _Figure("documents", None, size.count, split=column, group=groups[size.name])
        for chart in panel.charts:
            for mark in chart.marks:
                yield from _of_mark(mark, chart.title, split=column, group=groups[mark.name])
    for pair in report.pairs:
        yield _Figure("together", pair.first, pair.documents, group=pair.second)
        yield _Figure("against_chance", pair.first, pair.lift, group=pair.second)


def _of_mark(mark: Mark, label: str, **where: Any) -> Iterator[_Figure]:
    yield _Figure("count", label, mark.count, **where)
    if mark.estimate:
        yield _Figure("estimated_share", label, *mark.estimate, **where)
    else:
        yield _Figure("share", label, mark.share, **where)


def _findings(report: CorpusReport) -> Iterator[_Figure]:
    for reasons in report.reasons:
        finding = reasons.finding
        split = report.result.splits[finding.split]
        label = report.result.summary.columns[finding.label]
        figures = {
            "share": finding.share,
            "reference_share": finding.reference_share,
            "count": len(reasons.documents),
        }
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
    for effect in report.effects:
        name = summary.names[effect.label]
        yield _Figure("outcome_effect", name, effect.size, effect.low, effect.high)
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
