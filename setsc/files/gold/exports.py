"""What a labelling tool's export says beside the labels: who answered what, and whether at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from setsc.files.gold.parsing import parsed
from setsc.files.read.columns import cell
from setsc.files.read.documents import Document
from setsc.files.table import as_text, is_empty
from setsc.labels import LabelNames, fold

_LABELLERS = ("annotator id", "annotator", "labeller", "labeler", "coder", "rater")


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


def offered(document: Document, column: str, names: LabelNames) -> dict[str, str]:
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
