"""Excel workbooks, in and out."""

import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from setsc.errors import SetscError, first_line
from setsc.files.table import (
    Row,
    Table,
    as_text,
    by_column,
    column_names,
    find_header,
    fold,
    is_empty,
)

log = logging.getLogger(__name__)

MAX_ROWS, MAX_COLUMNS, _MAX_CELL = 1_048_576, 16_384, 32_767
# XML cannot hold control characters, so the format writes them as _x001B_.
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def read_workbook(path: Path, known: set[str], sheet: str | None) -> Table:
    with _workbook(path, computed=True) as book:
        names = [s.title for s in book.worksheets if s.sheet_state == "visible" or sheet]
        if sheet and sheet not in names:
            raise SetscError(f"{path} has no sheet {sheet!r}. Its sheets: {', '.join(names)}.")
        tops = {
            name: list(islice(_filled(book[name]), 50)) for name in ([sheet] if sheet else names)
        }
    tops = {name: top for name, top in tops.items() if top}
    if not tops:
        raise SetscError(f"{path} is empty. It needs a header row, then a row for each document.")
    headers = {name: top[find_header([r for _, r in top], known)] for name, top in tops.items()}
    likely = [n for n, (_, row) in headers.items() if known & {fold(as_text(c)) for c in row}]
    chosen = (likely or list(headers))[0]
    if len(likely) > 1:
        log.warning("%s: reading only the sheet %r. Choose another with --sheet.", path, chosen)
    header_line, header = headers[chosen]
    named = [index for index, cell in enumerate(header) if not is_empty(cell)]
    columns = column_names(header[: named[-1] + 1])
    has_formulas = _has_formulas(path)

    def rows() -> Iterator[Row]:
        second = _workbook(path, computed=False) if has_formulas else nullcontext()
        with _workbook(path, computed=True) as book, second as typed:
            for line, cells in _filled(book[chosen], typed[chosen] if typed else None):
                if line > header_line:
                    yield Row(line, by_column(columns, cells))

    return Table(str(path), rows, columns, unit="row")


@contextmanager
def _workbook(path: Path, computed: bool) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles that it will not keep.
            book = openpyxl.load_workbook(path, read_only=True, data_only=computed)
        with closing(book):
            yield book
    except SetscError:
        raise
    except Exception as error:  # openpyxl passes on whatever the zip and XML layers raise.
        raise SetscError(
            f"{path} is not a readable xlsx workbook ({first_line(error)}). Open it in a "
            "spreadsheet and save it again as xlsx, without a password."
        ) from None


def _has_formulas(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as part:
                while chunk := part.read(1 << 20):
                    if b"</f>" in chunk:
                        return True
    return False


def _filled(sheet: Any, formulas: Any = None) -> Iterator[tuple[int, list[Any]]]:
    """The rows that are not blank. A formula with no stored result is read as it was typed."""
    for each in filter(None, (sheet, formulas)):
        each.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
    typed = formulas.iter_rows(values_only=True) if formulas else None
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [_value(cell) for cell in row]
        if typed:
            for index, (cell, formula) in enumerate(zip(row, next(typed), strict=False)):
                if cell.value is None and cell.data_type != "str" and isinstance(formula, str):
                    cells[index] = formula
        if not all(map(is_empty, cells)):
            yield line, cells


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    return value


class WorkbookWriter:
    def __init__(self, path: Path, columns: Sequence[str], wide: Sequence[str] = ()) -> None:
        """The `wide` columns hold text that a person will read."""
        self.path, self.columns, self.wide = path, columns, wide
        self.book = openpyxl.Workbook(write_only=True)
        self.sheet = self.book.create_sheet("Documents")
        self.sheet.freeze_panes = "A2"
        self.rows = self.shortened = 0
        for index, name in enumerate(columns, 1):
            width = 70 if name in wide else min(30, max(12, len(name) + 2))
            self.sheet.column_dimensions[get_column_letter(index)].width = width
        header = [self._cell(self.sheet, name) for name in columns]
        for cell in header:
            cell.font = Font(bold=True)
        self.sheet.append(header)

    def write(self, record: dict[str, Any]) -> None:
        self.rows += 1
        if self.rows == MAX_ROWS:
            raise SetscError(f"A sheet holds {MAX_ROWS:,} rows at most. Write .csv or .parquet.")
        values = ((record.get(name), name in self.wide) for name in self.columns)
        self.sheet.append([self._cell(self.sheet, value, wrap) for value, wrap in values])

    def add_sheet(self, title: str, rows: Sequence[Sequence[str]]) -> None:
        sheet = self.book.create_sheet(title)
        sheet.column_dimensions["A"].width = 30
        for row in rows:
            sheet.append([self._cell(sheet, value) for value in row])

    def close(self) -> None:
        self.book.save(self.path)
        if self.shortened:
            log.warning(
                "%d cells are cut to the %s characters that xlsx allows. CSV keeps them whole.",
                self.shortened,
                f"{_MAX_CELL:,}",
            )

    def _cell(self, sheet: Any, value: Any, wrap: bool = False) -> Any:
        if (
            isinstance(value, int | float | Decimal) and -1e15 < value < 1e15
        ):  # Excel keeps 15 digits.
            return value
        if isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None):
            return value
        if not (text := as_text(value).encode(errors="replace").decode()):
            return None
        text = _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
        self.shortened += len(text) > _MAX_CELL
        cell = WriteOnlyCell(sheet, text[:_MAX_CELL])
        cell.data_type = "s"  # Never a formula, whatever it starts with.
        if wrap:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        return cell
