"""What one row of gold says of each label: yes, no, or nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from setsc.data.cells import as_text, cell, is_empty
from setsc.data.gold import parsing
from setsc.data.gold.parsing import FLAGS, parsed
from setsc.data.headers import SHEET_GOLD
from setsc.data.labels import Label, LabelNames, fold, is_otherwise
from setsc.data.table import Document
from setsc.messages import Faults, some, suggestion

_LABELLERS = ("annotator id", "annotator", "labeller", "labeler", "coder", "rater")
_ROWS_LISTED = 30


def answer_columns(documents: Sequence[Document], columns: Sequence[str]) -> list[str]:
    """Those that a tool filled in. They outrank a `label` that was imported with the texts."""

    def is_label_studios(value: Any) -> bool:
        answers = value if isinstance(value, list) else []
        return any(isinstance(answer, dict) and "result" in answer for answer in answers)

    def is_answer(column: str) -> bool:
        if column == "annotations":
            return any(is_label_studios(document.cells.get(column)) for document in documents)
        is_prodigys = column == "accept" and "options" in columns
        is_argillas = column.endswith(".responses")
        return is_prodigys or is_argillas

    return [column for column in columns if is_answer(column)]


def offered_choices(document: Document, column: str, names: LabelNames) -> dict[str, str]:
    """The choices that Prodigy showed, by id. An id may be the label, or stand for its text."""
    shown = parsed(document.cells.get("options")) if column == "accept" else None
    choices = {}
    for option in shown if isinstance(shown, list) else ():
        if isinstance(option, dict):
            key = as_text(option.get("id"))
            text = as_text(option.get("text"))
            stands_for_text = not names.knows(key) and (key.isdigit() or names.knows(text))
            choices[key] = text if text and stands_for_text else key
    return choices


class Export:
    """The columns that labelling tools add to a file. They are looked up once for all its rows."""

    def __init__(self, columns: Sequence[str]) -> None:
        by_header = {fold(column): column for column in reversed(columns)}
        self._labellers = [by_header[header] for header in _LABELLERS if header in by_header]
        self._annotation_id = by_header.get("annotation id")  # Label Studio's CSV and JSON-MIN
        self._answer = by_header.get("answer")
        self._annotations = by_header.get("annotations")

    def labeller(self, document: Document) -> str:
        """Who answered, in a file with a row for each person."""
        names = (as_text(cell(document.cells, column)) for column in self._labellers)
        return next(filter(None, names), "")

    def verdict(self, document: Document) -> str | None:
        """A yes/no labelling tool's answer to the label that it showed, as Prodigy writes it."""
        if not self._answer:
            return None
        answer = as_text(cell(document.cells, self._answer)).strip().lower()
        return answer if answer in ("accept", "reject", "ignore") else None

    def is_unanswered(self, document: Document, column: str) -> bool:
        """An empty answer means that nobody has answered yet. In other files, it means no label."""
        value = cell(document.cells, column)
        if column == self._annotations or column.endswith("responses"):
            return is_empty(value) or value == {}
        if self._annotation_id:
            return is_empty(value) and is_empty(cell(document.cells, self._annotation_id))
        return column == "annotation" and value is None

    def as_answered(self, document: Document, row: np.ndarray, was_choice: bool) -> np.ndarray:
        """The row in the light of its verdict. A rejected choice says nothing of any label."""
        verdict = self.verdict(document)
        if verdict is None or (was_choice and verdict == "accept"):
            return row
        if verdict == "ignore" or was_choice:
            return np.full(len(row), np.nan)
        return np.where(row == 1, verdict == "accept", np.nan)


def majority(rows: np.ndarray) -> np.ndarray:
    """Of each person's row. Where those who answered are evenly split, the pair is unknown."""
    lead = (rows == 1).sum(axis=0) - (rows == 0).sum(axis=0)
    return np.where(lead == 0, np.nan, lead > 0)


@dataclass(frozen=True)
class GoldCell:
    """One cell of gold, parsed."""

    column: str
    value: Any
    offered: Sequence[str] = field(default_factory=list)  # where a tool showed only some labels


class RowReader:
    """Turns a row's gold into 1, 0 or NaN for each label, and gathers what it cannot read."""

    def __init__(self, labels: Sequence[Label], otherwise: str | None, export: Export) -> None:
        self.names = LabelNames(labels)
        self.count = len(labels)
        self.otherwise = otherwise
        self.export = export
        self.parents = [self.names.exact[label.parent] for label in labels if label.parent]
        self.unknown: dict[str, list[Document]] = {}
        self.bad_cells: list[str] = []

    def flags(self, document: Document, label_of: Mapping[str, str]) -> np.ndarray:
        said: dict[int, list[bool | None]] = {}
        for column, name in label_of.items():
            text = as_text(cell(document.cells, column)).strip()
            if text.lower() not in FLAGS:
                fault = f"the column {column!r} holds {text[:40]!r}. Write 0, 1 or ?."
                self.bad_cells.append(f"{document.place}: {fault}")
                text = "?"
            for place in self._places([name], document):
                said.setdefault(place, []).append(FLAGS[text.lower()])
        # A label with no column is unknown, unless it is a parent.
        row = np.full(self.count, np.nan)
        row[self.parents] = 0
        for place, flags in said.items():  # A merged label has a column for each former one.
            row[place] = np.nan if None in flags and not any(flags) else any(flags)
        return row

    def listed(self, document: Document, answers: Sequence[GoldCell]) -> np.ndarray:
        if self._is_unanswered(document, [answer.column for answer in answers]):
            return np.full(self.count, np.nan)
        row = np.zeros(self.count)
        for answer in answers:
            value = answer.value
            if parsing.is_score_table(value) and (value or answer.column == "cats"):
                row = self._from_scores(value, document)
            elif isinstance(value, list | dict):
                row = np.maximum(row, self._from_votes(answer, document))
            elif not self._is_marked(value, "NA"):
                names = parsing.split(as_text(value), self.names)
                row[self._places(names, document)] = 1
            if answer.offered:
                asked = [*map(self.names.find, answer.offered), *self.parents]
                row[[place for place in range(self.count) if place not in asked]] = np.nan
        was_choice = any(answer.column == "accept" for answer in answers)
        return self.export.as_answered(document, row, was_choice)

    @property
    def faults(self) -> list[str]:
        found: list[str] = []
        for name, documents in self.unknown.items():
            first, *others = documents
            place = first.place
            if others:
                place += f", {some([str(document.line) for document in others], _ROWS_LISTED)}"
            cutoff = 0.6 if len(self.unknown) > 1 else 0
            is_listed = len(found) < Faults.MOST_LISTED
            near = suggestion(name, self.names.exact, cutoff) if is_listed else ""
            remedy = "Correct it, or add it to the list."
            found.append(f"{place}: {name!r} is not one of the labels.{near} {remedy}")
        return found + self.bad_cells

    def _from_scores(self, scores: Mapping[str, Any], document: Document) -> np.ndarray:
        row = np.full(self.count, np.nan)
        for name, score in scores.items():
            row[self._places([name], document)] = score >= 0.5
        return row

    def _from_votes(self, answer: GoldCell, document: Document) -> np.ndarray:
        people = parsing.answers(answer.value)
        is_flat_argilla = answer.column.endswith(".responses")
        if is_flat_argilla and all(isinstance(each, list) for each in answer.value):
            people = [names for each in answer.value for names in parsing.answers(each)]
        votes = np.zeros((len(people), self.count))
        for vote, names in zip(votes, people, strict=True):
            vote[self._places(names, document)] = 1
        return majority(votes)

    def _places(self, names: Sequence[str], document: Document) -> list[int]:
        places = []
        for name in dict.fromkeys(name.strip() for name in names):
            if (place := self.names.find(name)) is not None:
                places.append(place)
            elif not is_otherwise(name, self.otherwise):
                self.unknown.setdefault(name[:80], []).append(document)
        return places

    def _is_unanswered(self, document: Document, columns: Sequence[str]) -> bool:
        values = [cell(document.cells, column) for column in columns]
        if any(self._is_marked(value, "?") for value in values):
            return True
        # R writes NA in each cell that a row leaves empty, so it counts only where all are.
        says_nothing = all(is_empty(value) or self._is_marked(value, "NA") for value in values)
        if fold(columns[0]) == fold(SHEET_GOLD):
            return says_nothing
        if says_nothing and self._is_marked(values[0], "NA"):
            return True
        return any(self.export.is_unanswered(document, column) for column in columns)

    def _is_marked(self, value: Any, mark: str) -> bool:
        """Whether a cell holds just this mark, and no label is called that."""
        return isinstance(value, str) and value.strip() == mark and not self.names.knows(mark)
