"""The table that `--summary` writes: a row for each label, or for each group and label."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise, product, starmap
from pathlib import Path
from typing import Any

from setsc.calibration.difference import Difference
from setsc.files.write.writers import write_table
from setsc.reports.block import Cell
from setsc.reports.results import Classified
from setsc.reports.tally import Tally, merged

_ESTIMATES = ("estimated_share", "share_low", "share_high")
_TONES = ("positive", "negative")
_EFFECT = ("outcome_effect", "outcome_low", "outcome_high")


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
        figures |= dict.fromkeys(_TONES, int)
    if result.outcome:
        figures |= dict.fromkeys(("outcome_mean", *_EFFECT), float)
    # The user's own column keeps its name beside these later ones.
    headers = {key: f"setsc_{key}" if key in headings else key for key in figures}
    types: dict[str, set[type]] = {heading: {str} for heading in headings}
    types |= {headers[key]: {kind} for key, kind in figures.items()}

    cells: dict[Cell, Tally] = summary.cells if summary.splits else {(): summary.total}
    differences = _differences(result) if summary.splits else {}
    effects = {
        effect.label: dict(zip(_EFFECT, (effect.size, effect.low, effect.high), strict=True))
        for effect in (result.outcome.effects if result.outcome else ())
    }

    def row(cell: Cell, label: int) -> dict[str, Any]:
        record = {"label": summary.names[label]} | _figures(result, label, cells[cell], bool(cell))
        record |= {key: _rounded(value) for key, value in effects.get(label, {}).items()}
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
    record: dict[str, Any] = {"documents": tally.documents, "blank": tally.blank}
    record["count"] = tally.count(label)
    record["share"] = round(tally.counted_share(label), 4)
    if tally.with_text:
        record["share_of_nonblank"] = round(tally.without_blanks.counted_share(label), 4)
    if label < shares.scored or not tally.with_text:
        record["expected_count"] = round(tally.expected(label), 2)
    if estimate := shares.estimate(label, tally if is_group else None):
        record |= {key: round(share, 4) for key, share in zip(_ESTIMATES, estimate, strict=True)}
    if result.summary.has_tones:
        record |= dict(zip(_TONES, tally.tones(label), strict=True))
    if result.outcome and (mean := tally.outcome_mean(label)) is not None:
        record["outcome_mean"] = _rounded(mean)
    return record


def _rounded(value: float) -> float:
    """An outcome may be of any size."""
    return float(f"{value:.6g}")
