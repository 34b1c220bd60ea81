"""From the rows of a sheet or a CSV file to a table: which row is the header."""

import datetime
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from setsc.data.cells import as_text, by_column, is_empty
from setsc.data.headers import ID_NAMES, SHEET_ANSWER, SHEET_GOLD, column_names
from setsc.data.labels import fold
from setsc.data.table import BLANK, ReadOptions, Row
from setsc.messages import SetscError, UsageError

TOP_ROWS = 50
_VALUE = re.compile(r"\s*[-+$€£]?\d[\d.,:/ T%Z+-]*\s*")  # a number, date or time
_FENCE = re.compile(r"```\w*")
_OF_A_SHEET = {fold(SHEET_GOLD), fold(SHEET_ANSWER)}
_IDS = {name for group in ID_NAMES for name in group}


@dataclass(slots=True)
class RawRow:
    line: int
    cells: list[Any]
    error: str | None = None
    spans_lines: bool = False

    @property
    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if not is_empty(cell)]

    @property
    def is_blank(self) -> bool:
        """A table that was copied from a chat comes between two lines of backticks."""
        if self.error:
            return False
        for cell in self.cells:
            if not is_empty(cell):
                return len(self.cells) == 1 and bool(_FENCE.fullmatch(as_text(cell)[:20]))
        return True

    @property
    def has_values(self) -> bool:
        return any(map(self.holds_value, self.filled))

    def spans(self, width: int) -> bool:
        """An index column has no name, but the header still reaches the last column."""
        filled = self.filled or [0]
        is_indexed = filled[0] > 0 and filled[-1] + 1 >= width and 2 * len(filled) >= width
        return len(self.filled) >= width or is_indexed

    def followed_by(self, values: Sequence[Any], width: int) -> list[Any]:
        """Its cells and then any values, which start beyond a table of this width."""
        gap = [None] * (width - len(self.cells)) if values else []
        return [*self.cells, *gap, *values]

    def names_any(self, names: set[str]) -> bool:
        return any(fold(as_text(cell)[:200]) in names for cell in self.cells)

    def holds_value(self, column: int) -> bool:
        cell = self.cells[column] if column < len(self.cells) else None
        return isinstance(cell, datetime.date) or bool(_VALUE.fullmatch(as_text(cell)[:40]))


@dataclass(frozen=True)
class Header:
    line: int  # 0 where there is none
    cells: list[Any]
    columns: list[str]
    above: int  # rows that hold something, and are passed over
    more_lines: list[int] = field(default_factory=list)  # that go on with the header

    def note(self, unit: str) -> str:
        if not self.line:
            return "no header (--header-row)"
        rows = f"{self.above} row{'s' if self.above > 1 else ''}"
        above = f", passing over {rows} above it" if self.above else ""
        return f"header on {unit} {self.line}{above} (--header-row)"

    def rows(
        self, records: Iterator[RawRow], make: Callable[[RawRow], Row] | None = None
    ) -> Iterator[Row]:
        for record in records:
            if record.line <= self.line:
                continue
            # Exports that were joined repeat their header.
            is_repeated = record.cells == self.cells and len(self.columns) > 1
            if is_repeated or record.line in self.more_lines:
                yield Row(record.line, {}, passed_over="header")
            elif record.is_blank:
                yield Row(record.line, {}, passed_over=BLANK)
            elif make:
                yield make(record)
            else:
                yield Row(record.line, by_column(self.columns, record.cells))


def top_of(records: Iterator[RawRow], options: ReadOptions) -> list[RawRow]:
    """The first rows that hold something, and a blank one wherever any stand between them."""
    top: list[RawRow] = []
    for record in records:
        if not record.is_blank or (top and not top[-1].is_blank):
            top.append(record)
        if len(top) >= TOP_ROWS and record.line > (options.header_row or 0) + 2:
            break
    return top


def find_header(source: str, top: Sequence[RawRow], options: ReadOptions) -> Header:
    rows = [record for record in top if not record.is_blank]
    if not rows:
        raise SetscError(f"{source} is empty. It needs a header row, then a row for each document.")
    if options.header_row == 0:
        return Header(0, [], [str(n + 1) for n in range(max(len(r.cells) for r in rows))], 0)
    if options.header_row is None:
        header = likely_header(top, options)
    elif not (header := next((r for r in rows if r.line == options.header_row), None)):  # type: ignore[assignment]
        raise SetscError(
            f"{source}: row {options.header_row} is empty, so it is no header. Give --header-row "
            "its number, counting from 1, or 0 if there is none."
        )
    if header.error:
        raise SetscError(f"{source}, line {header.line}: {header.error}.")
    at = rows.index(header)
    more = [record.line for record in _rest_of_header(header, rows[at + 1 : at + 3])]
    columns = column_names(header.cells[: header.filled[-1] + 1])
    return Header(header.line, header.cells, columns, at, more)


def _rest_of_header(header: RawRow, below: list[RawRow]) -> list[RawRow]:
    """Survey tools give their header more than one row."""
    for count, record in enumerate(below, 1):
        # Qualtrics goes on with each question's wording, and then its import id.
        if any(as_text(cell).startswith('{"ImportId"') for cell in record.cells):
            return below[:count]
    # SurveyMonkey goes on with each question's choices, under an empty respondent's id.
    for second in below[:1]:
        is_its_export = header.names_any({"respondent id", "respondentid", "collector id"})
        if 0 not in second.filled and (is_its_export or second.names_any({"open ended response"})):
            return [second]
    return []


def check_not_a_title(source: str, header: Header, top: Sequence[RawRow]) -> None:
    """A lone header may be a title, if the lines below it split as evenly as a table's do."""
    rows = [record for record in top if record.line > header.line and not record.is_blank]
    if len(rows) < 2 or len({len(record.cells) for record in rows}) > 1 or len(rows[0].cells) < 2:
        return
    cells = rows[0].cells
    are_names = all(len(cell.split()) <= 4 and not cell.startswith(" ") for cell in cells)
    if are_names and not rows[0].has_values and (len(cells) > 2 or _tops_values(rows)):
        raise UsageError(
            f"{source}: line {header.line} could be a title above a table, or the header of one "
            f"column. Give --header-row {rows[0].line} for the table, or --header-row "
            f"{header.line} if each whole line is a text."
        )


def likely_header(top: Sequence[RawRow], options: ReadOptions) -> RawRow:
    """The first row whose shape allows it. Wording only confirms a shape, unless it is ours."""
    rows = [record for record in top if not record.is_blank]
    if ours := next((row for row in rows if row.names_any(_OF_A_SHEET)), None):
        return ours
    known = options.known_names
    width = _usual_width(rows, known)
    first = next((at for at, row in enumerate(rows) if row.spans(width)), 0)
    header = rows[first]
    above = rows[:first]
    tops_values = _tops_values(rows[first:])
    if header.names_any(known) and not header.has_values:
        return header
    # A header may leave columns unnamed, so a narrow row can be one, if what follows is data.
    if not tops_values and not header.names_any(_IDS):
        for row in above:
            if _names_the_text(row, rows[first:], known):
                return row
        if above and header.has_values and len(above[-1].filled) > 1 and not above[-1].has_values:
            return above[-1]
    if header.names_any(known):
        return header
    # Notes above a table may be as wide as it is. Then a gap, or the values below, mark its start.
    gaps = {after.line for blank, after in pairwise(top) if blank.is_blank}
    for at, row in enumerate(rows[first + 1 : first + 10], first + 1):
        if _tops_values(rows[at - 1 :]):
            break
        after_gap = row.line in gaps and (width > 1 or at <= 2)
        marked = after_gap or _tops_values(rows[at:]) or (options.text_columns and at <= first + 2)
        if marked and row.spans(width) and row.names_any(known) and not row.has_values:
            return row
    return header


def _usual_width(rows: Sequence[RawRow], known: set[str]) -> int:
    usual = sorted(len(row.filled) for row in rows)[len(rows) // 2]
    # Where most rows leave cells empty, a header is still wider than its title.
    widest = max(rows[:4], key=lambda row: len(row.filled))
    if widest.names_any(known) and (len(rows[0].cells) > 1 or widest.names_any(_IDS)):
        return max(usual, min(2, len(widest.filled)))
    return usual


def _tops_values(rows: Sequence[RawRow]) -> bool:
    """Whether the first row has only words, one of them above nothing but numbers or dates."""
    first, *below = rows
    under = (all(row.holds_value(column) for row in below) for column in first.filled)
    return bool(below) and not first.has_values and any(under)


def _names_the_text(row: RawRow, below: Sequence[RawRow], known: set[str]) -> bool:
    """Whether it has a text column's name, over the column with the longest cells."""
    lengths: dict[int, int] = {}
    for record in below:
        for column, cell in enumerate(record.cells):
            lengths[column] = lengths.get(column, 0) + len(as_text(cell))
    longest = max(lengths, key=lengths.__getitem__, default=0)
    # Unquoted commas spread a lone column's texts over several.
    named = row.cells[longest : longest + 1] if len(row.cells) > 1 else row.cells
    return RawRow(0, named).names_any(known)
