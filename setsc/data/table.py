"""What every reader yields and every writer takes, with the limits that they share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from setsc.data.cells import as_text, cell
from setsc.data.headers import TEXT_NAMES
from setsc.data.labels import fold

Put = Callable[[Any, Sequence[Any]], None]  # takes each record, and any values to add to it
MAX_ROW_CHARACTERS = 10_000_000
MAX_NESTING = 50
TOO_LARGE = f"the row is over the limit of {MAX_ROW_CHARACTERS:,} characters; split it"

Piped = Literal["csv", "tsv", "jsonl"] | None
BLANK = "blank"


# Some rows of a table to write. A column that is an array holds probabilities, or NaN for none.
Columns = Sequence[Sequence[Any] | np.ndarray]
MAX_ROWS = 1_048_576  # of a workbook's sheet
MAX_COLUMNS = 16_384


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


@dataclass(frozen=True)
class ReadOptions:
    text_columns: Sequence[str] = ()
    id_column: str | None = None
    lines: bool = False
    split: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    join: str | None = None
    input_format: Piped = None
    unique: bool | None = None  # by default, only an id that comes again with its text
    is_in_order: bool = False  # A later file is known to be newer, as in a project.
    other_columns: Sequence[str] = ()  # that flags name, and that may be paths too
    borrowed: bool = False  # they were given for another file, and hold where they fit this one

    @property
    def known_names(self) -> set[str]:
        """The folded names by which the text's column can be recognised."""
        return set(map(fold, self.text_columns)) or {n for group in TEXT_NAMES for n in group}


# Records, rows and documents are made by the million, and frozen ones take thrice as long to make.
@dataclass(slots=True)
class Row:
    line: int
    cells: dict[str, Any]
    error: str | None = None
    passed_over: str | None = None  # what it is, if it is no document
    pause: bool = False  # it is no row, but a sign that the next has not arrived yet
    more_lines: Sequence[int] = ()  # of the rows that were joined to it


@dataclass(slots=True)
class Document:
    id: str
    text: str
    cells: dict[str, Any]
    source: str
    line: int
    unit: str = "row"
    problem: str | None = None  # why the row could not be read, or scored
    more_lines: Sequence[int] = ()  # of the rows that were joined to it

    def with_problem(self, problem: str | None) -> "Document":
        return replace(self, problem=problem) if problem else self

    def typed(self, column: str) -> str:
        return as_text(cell(self.cells, column)).strip()

    @property
    def where(self) -> str:
        return f"{self.unit} {self.line}"

    @property
    def place(self) -> str:
        return f"{self.source}, {self.where}"

    @property
    def error(self) -> str | None:
        return self.problem and f"{self.where}: {self.problem}"

    @property
    def complaint(self) -> str:
        return f"{self.source}, {self.error}."


@dataclass(frozen=True)
class Table:
    name: str
    rows: Callable[[], Iterator[Row]]  # each call starts again from the top
    columns: Sequence[str] = ()  # formats without a header leave them to be found in the rows
    unit: Literal["line", "row", "file", "message", "text"] = "line"  # what one document is
    schema: Any = None  # Arrow's, where the source has one
    notes: Sequence[str] = ()  # what was guessed, each with the flag that changes it
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for columns of indices
    layout: Layout | None = None
    uncalculated: Sequence[str] = ()  # columns of formulas whose results are not stored
    hidden: Sequence[str] = ()  # the columns that a workbook does not show
    holder: str | None = None  # the key whose fields were lifted into each row
    wrapper: str | None = None  # the key of the list that holds the rows
    is_stream: bool = False  # it can be read only once
    # columns.py chooses these.
    text_columns: Sequence[str] = ("text",)
    id_column: str | None = None
    join_column: str | None = None
    has_header: bool = True
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class Guide:
    """A workbook's second page, whose first column gives the choices for one of the first's."""

    title: str
    heading: Sequence[Sequence[str]]
    choices: Sequence[Sequence[str | None]]
    for_column: str


@dataclass(frozen=True)
class Looks:
    """What a workbook has beyond its cells."""

    wide: Sequence[str] = ()  # the columns of long text
    hidden: Sequence[str] = ()
    guide: Guide | None = None
