"""What a labelling tool's export says beside the labels: who answered what, and whether at all."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from setsc.files.columns import cell
from setsc.files.documents import Document
from setsc.files.gold_cells import parsed
from setsc.files.table import as_text, fold, is_empty


def answer_columns(documents: Sequence[Document], columns: Sequence[str]) -> list[str]:
    """Those that a tool filled in. They outrank a `label` that was imported with the texts."""

    def is_answer(column: str) -> bool:
        if column == "annotations":  # Label Studio's.
            lists = (its for d in documents if isinstance(its := d.cells.get(column), list))
            return any(isinstance(one, dict) and "result" in one for its in lists for one in its)
        # Prodigy's, and Argilla's.
        return (column == "accept" and "options" in columns) or column.endswith(".responses")

    return list(filter(is_answer, columns))


def options(document: Document, column: str, is_name: Callable[[Any], bool]) -> dict[str, str]:
    """The choices that Prodigy showed, by id. An id may be the label, or stand for its text."""
    shown = parsed(document.cells.get("options")) if column == "accept" else None
    if not isinstance(shown, list):
        return {}
    both = ((as_text(o.get("id")), as_text(o.get("text"))) for o in shown if isinstance(o, dict))
    return {
        key: text if text and not is_name(key) and (key.isdigit() or is_name(text)) else key
        for key, text in both
    }


def is_unanswered(document: Document, column: str) -> bool:
    """An empty answer means that nobody has answered yet. In other files, it means no label."""
    value = cell(document.cells, column)
    if fold(column) == "annotations" or column.endswith("responses"):
        return is_empty(value) or value == {}
    if "annotation id" in map(fold, document.cells):  # Label Studio's CSV and JSON-MIN.
        return is_empty(value) and is_empty(cell(document.cells, "annotation_id"))
    return column == "annotation" and value is None


def labeller(document: Document) -> str:
    """Who answered, in a file with a row for each person."""
    return as_text(cell(document.cells, "annotator_id") or cell(document.cells, "annotator"))


def verdict(document: Document) -> str | None:
    """A yes/no labelling tool's answer to the label that it showed, as Prodigy writes it."""
    answer = as_text(cell(document.cells, "answer")).strip().lower()
    return answer if answer in ("accept", "reject", "ignore") else None


def as_answered(document: Document, row: np.ndarray, columns: Sequence[str]) -> np.ndarray:
    answer, was_choice = verdict(document), "accept" in columns
    if answer is None or (was_choice and answer == "accept"):
        return row
    if answer == "ignore" or was_choice:
        return row * np.nan
    return np.where(row == 1, answer == "accept", np.nan)


def majority(rows: np.ndarray) -> np.ndarray:
    """Of each person's row. Where those who answered are evenly split, the pair is unknown."""
    lead = (rows == 1).sum(axis=0) - (rows == 0).sum(axis=0)
    return np.where(lead == 0, np.nan, lead > 0)
