"""What every reader yields and every writer takes, with the limits and names that they share."""

import datetime
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from setsc.data.labels import fold

Put = Callable[[Any, Sequence[Any]], None]  # takes each record, and any values to add to it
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
SHEET_ANSWER = "your_answer"  # The same, in a sheet of yes/no questions.
SHEET_MARK = "setsc_sample"  # The column by which a sheet says that its rows are not random.
SHEET_RECORD = "setsc_record"  # How each row of a sheet was drawn, and for which labels.
SHEET_GUIDE = "How to label"  # The workbook's page of labels. Its header is on row 2.
GUIDE_NONE = "no label applies"  # The description in that page's last row, which is no label.
Piped = Literal["csv", "tsv", "jsonl"] | None
BLANK = "blank"
HOLDERS_OF_TEXT = ("data", "fields", "inputs")  # as in Label Studio's and Argilla's exports
BETWEEN_TEXTS = "\n\n"  # that are joined into one document
GOLD_NAMES = (
    ("your labels",),
    ("labels", "gold", "gold labels", "true labels"),
    ("label", "tags", "topics", "categories", "classes"),
    ("tag", "topic", "category", "class"),
    # Those of spaCy, Prodigy, Label Studio and Argilla.
    ("cats", "accept", "annotations", "annotation", "responses"),
)


# Some rows of a table to write. A column that is an array holds probabilities, or NaN for none.
Columns = Sequence[Sequence[Any] | np.ndarray]
# A cell that already has such an apostrophe gets another, so that reading back takes off only ours.
FORMULA = re.compile(r"'*([\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"\s*[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?%?\s*|[+-]")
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


def values_of(column: Sequence[Any] | np.ndarray) -> Sequence[Any]:
    if isinstance(column, np.ndarray):
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    return column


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


def by_column(columns: Sequence[str], cells: Sequence[Any]) -> dict[str, Any]:
    """A row's cells by name. Those beyond the header are kept if they hold something."""
    found = dict(zip(columns, cells))  # noqa: B905 (the keyword would double its time)
    if len(cells) <= len(columns):
        return found
    for position, cell in enumerate(cells[len(columns) :], len(columns) + 1):
        if not is_empty(cell):
            found.setdefault(f"column_{position}", cell)
    return found


def stem(column: str) -> str:
    """A column's folded name, without the number that tells a repeated one apart."""
    return re.sub(r" \(\d+\)$", "", fold(column))


def as_cell(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else as_text(value)
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_cell(text: str) -> str:
    return text[1:] if text[:1] == "'" and as_cell(text[1:]) == text else text


def is_predictions_column(column: str) -> bool:
    return re.fullmatch("(setsc )*predicted labels", fold(column)) is not None


def is_our_output(columns: Sequence[str]) -> bool:
    """In another program's file, an apostrophe is part of the text."""
    of_sheets = fold(SHEET_GOLD), fold(SHEET_ANSWER)
    return any(is_predictions_column(column) or fold(column) in of_sheets for column in columns)


def cell(cells: dict[str, Any], column: str) -> Any:
    """A cell by its column's name, however this row spells it."""
    if column in cells:
        return cells[column]
    return next((value for name, value in cells.items() if fold(name) == fold(column)), None)
