"""How a CSV file or a sheet was laid out, so that it can be written back."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from setsc.wording import counted, some

log = logging.getLogger(__name__)

Add = Callable[[int, Sequence[Any]], None]  # takes a row's line, and the values to add to it


@dataclass(frozen=True)
class Layout:
    path: Path
    header_line: int
    records: Callable[[], Iterator[Any]]  # every row, titles and blank ones too
    sheet: str | None = None
    other_sheets: Sequence[str] = ()
    delimiter: str | None = None
    encoding: str = "utf-8"
    parse: Callable[[IO[str]], Iterator[Any]] | None = None  # a text file's records, from its text


@contextmanager
def in_step(layout: Layout, put: Callable[[list[Any], list[Any]], None]) -> Iterator[Add]:
    """Passes each of the input's rows to `put`, with any values for it."""
    width = 0
    damaged = []
    for record in layout.records():
        width = max(width, len(record.cells))
        if record.error:
            damaged.append(str(record.line))
    records = layout.records()

    def add(line: int, values: Sequence[Any]) -> None:
        while (record := next(records)).line < line:
            put(record.cells, [])
        put(record.cells, [None] * (width - len(record.cells)) + list(values))

    yield add
    for record in records:
        put(record.cells, [])
    if damaged:
        log.warning(
            "%s: the output has %s changed or blank (line %s). Only the input holds that whole.",
            layout.path,
            counted(len(damaged), "unreadable row"),
            some(damaged, 5),
        )
