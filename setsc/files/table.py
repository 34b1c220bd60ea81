"""What every reader yields, and the limits and column names that they share."""

import datetime
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from setsc.labels import tidy

MAX_ROW_CHARACTERS = 10_000_000
MAX_NESTING = 50
TOO_LARGE = f"the row is over the limit of {MAX_ROW_CHARACTERS:,} characters; split it"

# In order of preference. Names within one group are equally likely, so two of them are ambiguous.
TEXT_NAMES = (
    ("text",),
    ("document", "comment text", "content", "body", "message", "comment", "description"),
    ("abstract", "review", "sentence", "feedback", "ticket text", "review text", "article"),
)
ID_NAMES = (("id",), ("ticket id", "document id", "doc id", "message id", "comment id"))
SHEET_GOLD = "your_labels"  # The column of `setsc sample`, in which empty means not yet labelled.
GOLD_NAMES = (
    ("your labels",),
    ("labels", "gold", "gold labels", "true labels"),
    ("label", "tags", "topics", "categories", "classes"),
    ("tag", "topic", "category", "class"),
)


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, Any]
    error: str | None = None


@dataclass(frozen=True)
class Table:
    name: str
    rows: Callable[[], Iterator[Row]]  # each call starts again from the top
    columns: Sequence[str] = ()  # formats without a header leave them to be found in the rows
    unit: Literal["line", "row", "file", "text"] = "line"  # what one document is
    schema: Any = None  # Arrow's, where the source has one


def fold(name: str) -> str:
    """A header without its case, spacing and invisible characters."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", " ", tidy(name)).strip().casefold()


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value == [] or (isinstance(value, float) and value != value)


def as_text(value: Any) -> str:
    """A cell as a person would type it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_plain)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if (
        isinstance(value, datetime.datetime)
        and not value.tzinfo
        and value.time() == datetime.time()
    ):
        return value.date().isoformat()
    return "" if is_empty(value) else str(value)


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else as_text(value)


def known_names(asked: Iterable[str]) -> set[str]:
    """The folded names by which a header row can be recognised."""
    return {fold(name) for name in asked} or {name for group in TEXT_NAMES for name in group}


def find_header(rows: Sequence[Sequence[Any]], known: set[str]) -> int:
    """Which of a file's first rows is the header. Those above it are titles."""
    filled = [sum(not is_empty(cell) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    named = [i for i, row in enumerate(rows) if any(fold(as_text(c)) in known for c in row)]
    for index in named:
        # "Description: March export" is a title line if a fuller row also names the text.
        if not any(filled[later] > filled[index] < usual for later in named if later > index):
            return index
    return next(index for index, count in enumerate(filled) if count >= usual)


def column_names(header: Sequence[Any]) -> list[str]:
    """The header's cells, with blank and repeated ones named so that no column is lost."""
    names: list[str] = []
    for position, cell in enumerate(header, 1):
        stem = name = as_text(cell).strip().lstrip("\ufeff") or f"column_{position}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names.append(name)
    return names


def by_column(columns: Sequence[str], cells: Sequence[Any]) -> dict[str, Any]:
    """A row's cells by name. Those beyond the header are kept if they hold something."""
    found = dict(zip(columns, cells, strict=False))
    for position, cell in enumerate(cells[len(columns) :], len(columns) + 1):
        if not is_empty(cell):
            found.setdefault(f"column_{position}", cell)
    return found
