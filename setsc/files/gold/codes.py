"""Gold that is written in numbers: as codes, as places in the list, or as a 0 or 1 for each."""

import logging
from collections.abc import Sequence
from typing import Any

from setsc.errors import Faults, UsageError
from setsc.files.gold import parsing
from setsc.files.read.documents import Corpus, Document
from setsc.labels import Label

log = logging.getLogger(__name__)

_FROM_ONE = (
    "If the numbers count from 1, or are codes, make --labels a table with the columns code and "
    "name."
)


def with_names(
    values: list[Any],
    column: str,
    corpus: Corpus,
    documents: Sequence[Document],
    labels: Sequence[Label] | None,
) -> list[Any]:
    """A column's values, with label names in place of its numbers if it holds nothing else."""
    rows = [row for row in map(parsing.numbers, values) if row is not None]
    seen = {number for row in rows for number in row}
    if len(rows) < len(values) or not seen:
        return values
    sizes = {len(row) for row in rows if row}
    is_multi_hot = seen <= {0, 1} and len(sizes) == 1 and min(sizes) > 1
    stored_names = corpus.parts[0].table.classes.get(column)
    codes = _codes(labels or ())

    if not stored_names and not is_multi_hot:
        could_be_places = 0 in seen - codes.keys() and max(seen) < len(labels or ())
        if codes and not could_be_places:
            return [[codes.get(number, str(number)) for number in row] for row in rows]
        has_lists = any(isinstance(value, list) for value in values)
        if not labels and max(seen) > 1 and not has_lists:
            return values  # The labels themselves are numbers.

    names = list(stored_names or [label.name for label in labels or ()])
    if not names:
        raise UsageError(
            f"{corpus.name}: {column!r} holds numbers, not label names. Give the names, in the "
            "numbers' order, with --labels FILE."
        )
    if len(names) == 1 and seen <= {0, 1}:
        return [names if any(row) else [] for row in rows]
    if is_multi_hot and sizes == {len(names)}:
        log.info("%s: %r has a 0 or 1 for each label, in the list's order.", corpus.name, column)
        return [[name for name, on in zip(names, row, strict=False) if on] for row in rows]

    _check_places(rows, column, documents, len(names))
    if not stored_names and codes:
        raise UsageError(
            f"{corpus.name}: {column!r} holds a 0, which is none of the label list's codes. If it "
            "means no label, write none. If the numbers count from 0, make the codes do so too."
        )
    if not stored_names and 0 not in seen:
        raise UsageError(
            f"{corpus.name}: no row of {column!r} has a 0, so its numbers could count from 0 or "
            "from 1. Make --labels a table with the columns code and name."
        )
    log.info("%s: %r holds places in the label list, where 0 is %r.", corpus.name, column, names[0])
    return [[names[number] for number in row] for row in rows]


def _codes(labels: Sequence[Label]) -> dict[int, str]:
    """The label that each number stands for, by value, since a spreadsheet turns 01 into 1."""
    codes = {}
    for label in labels:
        for name in (*label.was, label.name):
            if name.isascii() and name.isdigit() and len(name) < 10:
                codes[int(name)] = label.name
    return codes


def _check_places(
    rows: Sequence[list[int]], column: str, documents: Sequence[Document], count: int
) -> None:
    faults = [
        f"{document.place}: {column!r} holds {row[:12]}, which is neither a 0 or 1 for "
        f"each of the {count} labels nor their places from 0 to {count - 1}. {_FROM_ONE}"
        for document, row in zip(documents, rows, strict=True)
        if row and (max(row) >= count or len(set(row)) < len(row))
    ]
    if faults:
        raise Faults(faults)
