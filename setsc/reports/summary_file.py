"""The table that `--summary` writes: a row for each label, or for each group and label."""

from collections import defaultdict
from itertools import product, starmap
from pathlib import Path
from typing import Any

from setsc.calibration.difference import Difference
from setsc.files.write.writers import write_table
from setsc.reports.shares import Shares
from setsc.reports.summary import Summary
from setsc.reports.tally import Tally

_ESTIMATES = ("estimated_share", "share_low", "share_high")

Cell = tuple[str, ...]


def write_summary(path: Path, summary: Summary, shares: Shares, is_calibrated: bool) -> None:
    figures: dict[str, type] = {"label": str, "documents": int, "count": int, "share": float}
    if is_calibrated:
        figures |= dict.fromkeys(("expected_count", *_ESTIMATES), float)
    headings: list[str] = []
    for split in summary.splits:
        is_taken = split.column in (*figures, *headings)
        headings.append(f"setsc_{split.column}" if is_taken else split.column)
    if summary.total.blank:
        figures |= {"blank": int, "share_of_nonblank": float}
    if summary.splits:
        figures["direction"] = str
    # The user's own column keeps its name beside these later ones.
    headers = {key: f"setsc_{key}" if key in headings else key for key in figures}
    types: dict[str, set[type]] = {heading: {str} for heading in headings}
    types |= {headers[key]: {kind} for key, kind in figures.items()}

    cells: dict[Cell, Tally] = summary.cells if summary.splits else {(): summary.total}
    differences = _differences(summary, shares) if summary.splits else {}

    def row(cell: Cell, label: int) -> dict[str, Any]:
        record = {"label": summary.names[label]} | _figures(label, cells[cell], shares, bool(cell))
        change = differences.get(cell)
        record["direction"] = change.direction(label) if change else "unclear"
        groups = dict(zip(headings, cell, strict=True))
        return groups | {header: record.get(key) for key, header in headers.items()}

    write_table(path, types, starmap(row, product(sorted(cells), range(len(summary.names)))))


def _differences(summary: Summary, shares: Shares) -> dict[Cell, Difference]:
    """Along the dates, or else the first split, among the cells that agree in the other."""
    along = next((index for index, split in enumerate(summary.splits) if split.period), 0)
    lines: defaultdict[Cell, dict[str, Cell]] = defaultdict(dict)
    for cell in summary.cells:
        other = cell[:along] + cell[along + 1 :]
        lines[other][cell[along]] = cell
    found = {}
    for line in lines.values():
        groups = {group: summary.cells[cell] for group, cell in line.items()}
        for group, change in shares.differences(groups, bool(summary.splits[along].period)).items():
            found[line[group]] = change
    return found


def _figures(label: int, tally: Tally, shares: Shares, is_group: bool) -> dict[str, Any]:
    count = int(tally.given[label])
    record: dict[str, Any] = {"documents": tally.documents, "count": count, "blank": tally.blank}
    record["share"] = round(tally.counted_share(label), 4)
    if tally.with_text:
        record["share_of_nonblank"] = round(count / tally.with_text, 4)
    if label < shares.scored or not tally.with_text:
        record["expected_count"] = round(float(tally.expected[label]), 2)
    if estimate := shares.estimate(label, tally if is_group else None):
        record |= {key: round(share, 4) for key, share in zip(_ESTIMATES, estimate, strict=True)}
    return record
