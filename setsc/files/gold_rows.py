"""What one row of gold says of each label: yes, no, or nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from setsc.errors import SetscError, suggestion
from setsc.files import gold_cells, gold_tools
from setsc.files.columns import cell
from setsc.files.documents import Document
from setsc.files.gold_cells import FLAGS, Matcher
from setsc.files.table import SHEET_GOLD, as_text, fold, is_empty
from setsc.labels import Label

_UNKNOWN_LISTED, _ROWS_LISTED = 30, 3


class RowReader:
    """Turns a row's gold into 1, 0 or NaN for each label, and gathers the names it cannot place."""

    def __init__(self, labels: Sequence[Label], otherwise: str | None) -> None:
        self.matcher, self.count = Matcher(labels), len(labels)
        self.nothing = gold_cells.loosely(otherwise) if otherwise else None
        self.unknown: dict[str, list[Document]] = {}
        self.parents = [self.matcher.find(label.parent) for label in labels if label.parent]

    def columns(self, names: Sequence[str], document: Document) -> list[int]:
        found = {
            n.strip(): self.matcher.find(n) for n in names if gold_cells.loosely(n) != self.nothing
        }
        for name in (name for name, column in found.items() if column is None):
            self.unknown.setdefault(name[:80], []).append(document)
        return [column for column in found.values() if column is not None]

    def flags(self, document: Document, columns: Sequence[str]) -> np.ndarray:
        said: dict[int, list[bool | None]] = {}
        for column in columns:
            text = as_text(cell(document.cells, column)).strip()
            if text.lower() not in FLAGS:
                raise SetscError(
                    f"{document.place}: the column {column!r} holds {text[:40]!r}. Write 0, 1 or ?."
                )
            for label in self.columns([column], document):
                said.setdefault(label, []).append(FLAGS[text.lower()])
        row = np.zeros(self.count)
        for label, flags in said.items():  # A merged label has a column for each former one.
            row[label] = 1 if any(flags) else np.nan if None in flags else 0
        return row

    def listed(
        self, document: Document, columns: Sequence[str], values: Sequence[Any]
    ) -> np.ndarray:
        row, unknown = np.zeros(self.count), np.full(self.count, np.nan)
        for column, value in zip(columns, values, strict=True):
            if self._is_unanswered(document, column):
                return unknown
            if gold_cells.is_score_table(value) and (value or column == "cats"):
                row = unknown.copy()
                for name, score in value.items():
                    row[self.columns([name], document)] = score >= 0.5
            elif isinstance(value, list | dict):
                people = gold_cells.answers(value)
                if column.endswith(".responses") and all(isinstance(v, list) for v in value):
                    people = [names for each in value for names in gold_cells.answers(each)]
                votes = np.zeros((len(people), self.count))
                for vote, names in zip(votes, people, strict=True):
                    vote[self.columns(names, document)] = 1
                row = np.maximum(row, gold_tools.majority(votes))
            else:
                row[self.columns(self.matcher.split(as_text(value)), document)] = 1
            if shown := gold_tools.options(document, column, self.matcher.knows):
                asked = [*map(self.matcher.find, shown.values()), *self.parents]
                row[[label for label in range(self.count) if label not in asked]] = np.nan
        return gold_tools.as_answered(document, row, columns)

    def _is_unanswered(self, document: Document, column: str) -> bool:
        value = cell(document.cells, column)
        if isinstance(value, str) and value.strip() in ("NA", "?"):
            return not self.matcher.knows(value)
        if fold(column) == fold(SHEET_GOLD):
            return is_empty(value)
        return gold_tools.is_unanswered(document, column)

    def refuse_unknown(self) -> None:
        faults: list[str] = []
        for name, documents in list(self.unknown.items())[:_UNKNOWN_LISTED]:
            rows = "".join(f", {document.line}" for document in documents[1:_ROWS_LISTED])
            more = f" and {len(documents) - _ROWS_LISTED} more" if documents[_ROWS_LISTED:] else ""
            near = suggestion(name, self.matcher.exact, 0.6 if len(self.unknown) > 1 else 0)
            place = documents[0].where if faults else documents[0].place
            faults.append(f"{place}{rows}{more}: {name!r} is not one of the labels.{near}")
        if (rest := len(self.unknown) - len(faults)) > 0:
            faults.append(f"Nor are {rest} more names.")
        if faults:
            raise SetscError(f"{' '.join(faults)} Correct each, or add it to the list.")
