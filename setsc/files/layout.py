"""How a CSV file or a sheet was laid out, so that it can be written back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Put = Callable[[Any, Sequence[Any]], None]  # takes each record, and any values to add to it


@dataclass(frozen=True)
class Layout:
    path: Path
    header_line: int
    records: Callable[[], Iterator[Any]]  # every row, titles and blank ones too
    rows: Callable[[Iterator[Any]], Iterator[Any]]  # the table's rows, from its records
    sheet: str | None = None
    other_sheets: Sequence[str] = ()
    delimiter: str | None = None
    encoding: str = "utf-8"
    parse: Callable[[IO[str]], Iterator[Any]] | None = None  # a text file's records, from its text
