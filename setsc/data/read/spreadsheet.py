"""Reading Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import Table as ExcelTable
from openpyxl.xml.functions import fromstring

from setsc.data.cells import as_text, is_empty
from setsc.data.labels import fold
from setsc.data.read.header import Header, RawRow, find_header, likely_header, top_of
from setsc.data.table import MAX_COLUMNS, Layout, ReadOptions, Row, Table
from setsc.messages import SetscError, explained

# XML cannot hold control characters, so the format writes them as _x001B_. Some programs write an
# emoji so too, as the two halves that it has in UTF-16.
_ESCAPED = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_ABOUT_THE_DATA = re.compile(r"code ?book|read ?me|instruction|dictionary|legend|how to", re.I)
_REFERS_TO_CELLS = re.compile(r"\b[A-Z]{1,3}\$?\d+\b|\w\[|\[@")
_COLUMN = re.compile(rb"<(?:\w+:)?col\s[^>]*>")
_LONGEST_TAG = 512


class Uncalculated(str):
    """A formula that the workbook holds no result for, as it was typed."""


@dataclass
class _Structure:
    """What openpyxl does not tell of a sheet when it streams."""

    has_formulas: bool = False
    merged: dict[int, list[CellRange]] = field(default_factory=dict)  # by first row, if several
    totals_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)  # from 1


def read_workbook(path: Path, options: ReadOptions) -> Table:
    with open_workbook(path, computed=True) as book:
        every = [sheet.title for sheet in book.worksheets]
        chosen = _chosen_sheet(path, book, options)
        structure = _structure(path, book[chosen]._worksheet_path)

    def as_stored() -> Iterator[RawRow]:
        second = open_workbook(path, computed=False) if structure.has_formulas else nullcontext()
        with open_workbook(path, computed=True) as book, second as typed:
            yield from sheet_records(book[chosen], typed[chosen] if typed else None)

    top = top_of(as_stored(), options)
    header = find_header(str(path), top, options)

    def records() -> Iterator[RawRow]:
        return _with_merges_filled(as_stored(), structure.merged, header.line)

    def rows(source: Iterator[RawRow]) -> Iterator[Row]:
        for row in header.rows(source):
            is_totals = row.line in structure.totals_rows
            yield Row(row.line, {}, passed_over="totals") if is_totals else row

    others = [name for name in every if name != chosen]
    passed = f", passing over {', '.join(map(repr, others))}" if others else ""
    return Table(
        str(path),
        lambda: rows(records()),
        header.columns,
        "row",
        notes=[f"sheet {chosen!r}{passed} (--sheet)", header.note("row")],
        layout=Layout(path, header.line, records, rows, chosen, others),
        hidden=[
            header.columns[number - 1] if number <= len(header.columns) else f"column_{number}"
            for number in sorted(structure.hidden_columns)
        ],
        uncalculated=_uncalculated_columns(header, top),
    )


def _chosen_sheet(path: Path, book: Any, options: ReadOptions) -> str:
    every = [sheet.title for sheet in book.worksheets]
    if options.split:
        if options.split not in every:
            listing = ", ".join(every)
            raise SetscError(f"{path} has no sheet {options.split!r}. Its sheets: {listing}.")
        return options.split
    shown = (name for name in every if book[name].sheet_state == "visible")
    tops = {name: top for name in shown if (top := top_of(sheet_records(book[name]), options))}
    return _likeliest(tops, options) if tops else every[0]


def _likeliest(tops: dict[str, list[RawRow]], options: ReadOptions) -> str:
    """The first sheet that has rows and a text column, and is not about another sheet."""
    headers = {name: likely_header(top, options) for name, top in tops.items()}

    def words(cells: list[Any]) -> set[str]:
        return {fold(as_text(cell)[:200]) for cell in cells} - {""}

    def merit(name: str) -> tuple[bool, ...]:
        body = [record for record in tops[name] if record.line > headers[name].line]
        listed = words([cell for record in body for cell in record.cells[:2]])
        others = [words(header.cells) for other, header in headers.items() if other != name]
        # A codebook lists most of another sheet's columns down its side.
        is_codebook = any(1 < len(columns) < 2 * len(columns & listed) for columns in others)
        is_about = is_codebook or bool(_ABOUT_THE_DATA.search(name))
        return bool(body), not is_about, headers[name].names_any(options.known_names)

    return max(tops, key=merit)


def _with_merges_filled(
    records: Iterator[RawRow], merged: dict[int, list[CellRange]], header_line: int
) -> Iterator[RawRow]:
    """A cell that is merged down several rows counts for each of them."""
    filling: dict[int, tuple[int, Any]] = {}  # by column: down to which row, and with what
    for record in records:
        cells = record.cells
        if not record.is_blank:
            for column, (last_row, value) in filling.items():
                if record.line <= last_row:
                    cells += [None] * (column + 1 - len(cells))
                    cells[column] = value
        if record.line > header_line:
            for area in merged.get(record.line, ()):
                column = area.min_col - 1
                filling[column] = (area.max_row, cells[column] if column < len(cells) else None)
        yield record


def _uncalculated_columns(header: Header, top: Sequence[RawRow]) -> list[str]:
    """Those that are mostly formulas with no result. A lone one may be a text with an =."""
    rows = list(header.rows(iter(top)))
    found = []
    for column in header.columns:
        cells = [row.cells[column] for row in rows if not is_empty(row.cells.get(column))]
        formulas = [c for c in cells if isinstance(c, Uncalculated) and _REFERS_TO_CELLS.search(c)]
        if len(formulas) > len(cells) / 2:
            found.append(column)
    return found


@contextmanager
def open_workbook(path: Path, computed: bool) -> Iterator[Any]:
    remedy = "Open it in a spreadsheet and save it again as xlsx, without a password."
    with explained(f"{path} is not a readable xlsx workbook", remedy):
        with warnings.catch_warnings(action="ignore"):  # About styles that it will not keep.
            book = openpyxl.load_workbook(path, read_only=True, data_only=computed)
        with closing(book):
            yield book


def _structure(path: Path, part: str) -> _Structure:
    found = _Structure()
    merges: set[bytes] = set()
    with zipfile.ZipFile(path) as archive, archive.open(part) as stream:
        tail = b""
        while chunk := stream.read(1 << 20):
            found.has_formulas |= b"</f>" in tail + chunk
            merges.update(re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', tail + chunk))
            for tag in _COLUMN.findall(tail + chunk):
                found.hidden_columns.update(_hidden_by(tag))
            tail = chunk[-_LONGEST_TAG:]
        found.totals_rows = set(_totals_rows(archive, part))
    for area in (CellRange(merge.decode()) for merge in merges):
        if area.max_row > area.min_row:
            found.merged.setdefault(area.min_row, []).append(area)
    return found


def _hidden_by(column_tag: bytes) -> range:
    said = dict(re.findall(rb"""(\w+)=["']([^"']*)""", column_tag))
    is_hidden = said.get(b"hidden") in (b"1", b"true") or said.get(b"width") == b"0"
    first, last = (int(said.get(end, 0)) for end in (b"min", b"max"))
    return range(max(first, 1), min(last, MAX_COLUMNS) + 1) if is_hidden else range(0)


def _totals_rows(archive: zipfile.ZipFile, part: str) -> Iterator[int]:
    """Of the sheet's longest Excel table. A short one beside it shares its rows with documents."""
    if get_rels_path(part) not in archive.namelist():
        return
    links = get_dependents(archive, get_rels_path(part)).find(ExcelTable._rel_type)
    tables = [ExcelTable.from_tree(fromstring(archive.read(link.target))) for link in links]
    if tables:
        longest = max(tables, key=lambda table: CellRange(table.ref).size["rows"])
        if longest.totalsRowCount:
            yield CellRange(longest.ref).max_row


def sheet_records(sheet: Any, formulas: Any = None) -> Iterator[RawRow]:
    """`formulas` is the same sheet, opened for what was typed and not for the results."""
    for each in filter(None, (sheet, formulas)):
        each.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
    typed_rows = formulas.iter_rows(values_only=True) if formulas else None
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [_value(cell) for cell in row]
        if typed_rows:
            for index, (cell, typed) in enumerate(zip(row, next(typed_rows), strict=False)):
                formula = getattr(typed, "text", typed)  # An array formula is an object.
                if cell.value is None and cell.data_type != "str" and isinstance(formula, str):
                    cells[index] = Uncalculated(formula)
        yield RawRow(line, cells)


def records_in(sheet: Any, xml: str) -> Iterator[RawRow]:
    """Those that the sheet would have with this XML. Its workbook may be closed."""
    stand_in = copy(sheet)
    stand_in._get_source = lambda: io.BytesIO(xml.encode())
    return sheet_records(stand_in)


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(_unescaped, value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    return value


def _unescaped(run: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("[_x]", "", run[0])).decode("utf-16-be", "replace")
