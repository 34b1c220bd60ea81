"""Counts and shares for each label, overall or by the values of one column."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from setsc.errors import SetscError
from setsc.files.documents import Document, cell, named_column
from setsc.files.predictions import Prediction
from setsc.files.table import as_text
from setsc.files.writers import open_writer

_PERIODS = {"year": 4, "month": 7, "day": 10}


@dataclass
class Tally:
    documents: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    expected: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, prediction: Prediction) -> None:
        self.documents += 1
        self.counts.update(prediction.labels)
        for name, probability in prediction.probabilities.items():
            self.expected[name] += probability


@dataclass(frozen=True)
class Grouping:
    column: str
    period: str | None

    def of(self, document: Document) -> str:
        value = as_text(cell(document.cells, self.column)).strip()
        if not value or not self.period:
            return value
        if not re.match(r"\d{4}-\d\d-\d\d", value):  # 01/02/2026 could be either month.
            raise SetscError(
                f"{document.place}: {value[:40]!r} in {self.column!r} is not a date such as "
                f"2026-03-31. Export the dates in that form, or add a {self.period} column."
            )
        return value[: _PERIODS[self.period]]


def grouping(source: str, columns: Sequence[str], by: str) -> Grouping:
    """`by` is a column's name, with :year, :month or :day added for a column of dates."""
    name, _, period = by.rpartition(":")
    if by in columns or period not in _PERIODS:
        return Grouping(named_column(source, columns, by, "--by"), None)
    return Grouping(named_column(source, columns, name, "--by"), period)


class Summary:
    def __init__(self, names: Sequence[str], by: Grouping | None = None) -> None:
        self.names, self.by = names, by
        self.total = Tally()
        self.groups: defaultdict[str, Tally] = defaultdict(Tally)
        self.unlabelled = self.cut = self.unreadable = 0

    def add(self, document: Document, prediction: Prediction) -> None:
        if document.error:
            self.unreadable += 1
            return
        self.total.add(prediction)
        self.unlabelled += not prediction.labels
        self.cut += prediction.truncated
        if self.by:
            self.groups[self.by.of(document)].add(prediction)

    def write(self, path: Path, calibrated: bool) -> None:
        types: dict[str, Any] = {"label": {str}, "documents": {int}, "count": {int}}
        types |= {"share": {float}} | ({"expected_count": {float}} if calibrated else {})
        heading = self.by.column if self.by else ""
        heading = f"setsc_{heading}" if heading in types else heading
        types = ({heading: {str}} if self.by else {}) | types
        with open_writer(path, types) as writer:
            for group, tally in sorted(self.groups.items()) if self.by else [("", self.total)]:
                for name in self.names:
                    record = {
                        heading: group,
                        "label": name,
                        "documents": tally.documents,
                        "count": tally.counts[name],
                        "share": round(tally.counts[name] / max(tally.documents, 1), 4),
                        "expected_count": round(tally.expected[name], 2),
                    }
                    writer.write({column: record[column] for column in types})
