"""A table's cells: as a person would type them, and safe from being run as formulas."""

import datetime
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from setsc.data.labels import fold

# A cell that already has such an apostrophe gets another, so that reading back takes off only ours.
FORMULA = re.compile(r"'*([\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"\s*[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?%?\s*|[+-]")
BETWEEN_TEXTS = "\n\n"  # that are joined into one document


def values_of(column: Sequence[Any] | np.ndarray) -> Sequence[Any]:
    if isinstance(column, np.ndarray):
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    return column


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
    is_local_time = isinstance(value, datetime.datetime) and not value.tzinfo
    if is_local_time and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if is_empty(value) else str(value)


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else as_text(value)


def by_column(columns: Sequence[str], cells: Sequence[Any]) -> dict[str, Any]:
    """A row's cells by name. Those beyond the header are kept if they hold something."""
    found = dict(zip(columns, cells))  # noqa: B905 (the keyword would double its time)
    if len(cells) <= len(columns):
        return found
    for position, cell in enumerate(cells[len(columns) :], len(columns) + 1):
        if not is_empty(cell):
            found.setdefault(f"column_{position}", cell)
    return found


def as_cell(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else as_text(value)
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_cell(text: str) -> str:
    return text[1:] if text[:1] == "'" and as_cell(text[1:]) == text else text


def cell(cells: dict[str, Any], column: str) -> Any:
    """A cell by its column's name, however this row spells it."""
    if column in cells:
        return cells[column]
    return next((value for name, value in cells.items() if fold(name) == fold(column)), None)
