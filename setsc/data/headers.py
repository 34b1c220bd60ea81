"""The headers by which setsc knows a column."""

import re
from collections.abc import Sequence
from typing import Any

from setsc.data.cells import as_text
from setsc.data.labels import fold

# In order of preference. Names within one group are equally likely, so two of them are ambiguous.
TEXT_NAMES = (
    ("text",),
    ("document", "comment text", "content", "body", "message", "comment", "description"),
    ("abstract", "review", "sentence", "feedback", "ticket text", "review text", "article"),
)
ID_NAMES = (("id",), ("ticket id", "document id", "doc id", "message id", "comment id"))
SHEET_GOLD = "your_labels"  # The column of `setsc sample`, in which empty means not yet labelled.
SHEET_ANSWER = "your_answer"  # The same, in a sheet of yes/no questions.
SHEET_RECORD = "setsc_record"  # How each row of a sheet was drawn, and for which labels.
SHEET_GUIDE = "How to label"  # The workbook's page of labels. Its header is on row 2.
GUIDE_NONE = "no label applies"  # The description in that page's last row, which is no label.
HOLDERS_OF_TEXT = ("data", "fields", "inputs")  # as in Label Studio's and Argilla's exports
GOLD_NAMES = (
    ("your labels",),
    ("labels", "gold", "gold labels", "true labels"),
    ("label", "tags", "topics", "categories", "classes"),
    ("tag", "topic", "category", "class"),
    # Those of spaCy, Prodigy, Label Studio and Argilla.
    ("cats", "accept", "annotations", "annotation", "responses"),
)


def is_predictions_column(column: str) -> bool:
    return re.fullmatch("(setsc )*predicted labels", fold(column)) is not None


def is_our_output(columns: Sequence[str]) -> bool:
    """In another program's file, an apostrophe is part of the text."""
    of_sheets = fold(SHEET_GOLD), fold(SHEET_ANSWER)
    return any(is_predictions_column(column) or fold(column) in of_sheets for column in columns)


def stem(column: str) -> str:
    """A column's folded name, without the number that tells a repeated one apart."""
    return re.sub(r" \(\d+\)$", "", fold(column))


def column_names(header: Sequence[Any]) -> list[str]:
    """The header's cells, with blank and repeated ones named so that no column is lost."""
    names: list[str] = []
    for position, cell in enumerate(header, 1):
        base = name = as_text(cell).strip().lstrip("\ufeff") or f"column_{position}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{base} ({copy})"
        names.append(name)
    return names
