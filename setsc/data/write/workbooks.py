"""Writing Excel workbooks: a new one or, for `--keep-format`, the user's with columns added."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.styles import Alignment, Font
from openpyxl.styles.cell_style import StyleArray
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange, MultiCellRange
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.dimensions import ColumnDimension
from openpyxl.worksheet.table import TableColumn

from setsc.data.cells import as_text, values_of
from setsc.data.read.header import RawRow
from setsc.data.table import MAX_COLUMNS, MAX_ROWS, Columns, Guide, Layout, Looks, Put
from setsc.messages import SetscError, UsageError, log
from setsc.storage import Spool

_MAX_CELL = 32_767
_WIDEST = 40
_WIDEST_TEXT = 70
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
MOST_UNPACKED_BYTES = 100_000_000  # In memory, a workbook takes about ten times its XML.
# What openpyxl may not write back, by a mark in the name of its part.
_FRAGILE = {
    "/charts/": "charts",
    "/media/": "pictures",
    "/drawings/drawing": "shapes",
    "/pivotTables/": "pivot tables",
    "/slicers/": "slicers",
    "/timelines/": "timelines",
    "/threadedComments/": "threaded comments",
    "/ctrlProps/": "form controls",
    "/embeddings/": "embedded objects",
    "/featurePropertyBag/": "checkboxes",
    "/richData/": "pictures or linked data in cells",
    "xl/metadata.xml": "dynamic arrays",
    "connections.xml": "data connections",
    "vbaProject": "macros",
    "docMetadata/": "a sensitivity label",
    "customXml/": "custom XML data",
    "_xmlsignatures/": "a digital signature",
    "xl/model/": "a data model",
    "/activeX/": "ActiveX controls",
    "webextensions/": "add-ins",
    "/namedSheetViews/": "sheet views",
}


class WorkbookWriter:
    """Rows wait in a spool until the end.

    openpyxl's own temporary files would outlive a killed job, and widths must come before rows.
    """

    def __init__(self, path: Path, columns: Sequence[str], looks: Looks) -> None:
        self.path = path
        self.columns = columns
        self.wide = looks.wide
        self.hidden = looks.hidden
        self.rows = Spool()
        self.widths = [len(name) + 2 for name in columns]  # With room for the filter's button.
        self.guide = looks.guide

    def write(self, columns: Columns) -> None:
        for values in zip(*map(values_of, columns), strict=True):
            self._add(values)

    def _add(self, values: Sequence[Any]) -> None:
        self.rows.append(values)
        if len(self.rows) == MAX_ROWS:
            raise SetscError(f"A sheet holds {MAX_ROWS:,} rows at most. Write .csv or .parquet.")
        # A date or number that does not fit would show as ###.
        sizes = (19 if isinstance(v, date) else len(as_text(v)) for v in values)
        self.widths = list(map(max, self.widths, sizes))

    def close(self) -> None:
        book = openpyxl.Workbook(write_only=True)
        cells = Cells()
        sheet = book.create_sheet("Documents")
        sheet.freeze_panes = "A2"
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(self.columns))}{len(self.rows) + 1}"
        wrapped = []
        for index, (name, width) in enumerate(zip(self.columns, self.widths, strict=True), 1):
            wrapped.append(name in self.wide or width > _WIDEST)
            most = _WIDEST_TEXT if name in self.wide else min(_WIDEST, max(12, width + 2))
            dimension = sheet.column_dimensions[get_column_letter(index)]
            dimension.width = most
            dimension.hidden = name in self.hidden
        header = [cells.fill(WriteOnlyCell(sheet), name) for name in self.columns]
        for cell in header:
            cell.font = Font(bold=True)
        sheet.append(header)
        for row in self.rows:
            values = zip(row, wrapped, strict=True)
            sheet.append([cells.new(sheet, value, wrap) for value, wrap in values])
        if self.guide:
            self._offer_choices(sheet, self.guide)
            page = book.create_sheet(self.guide.title)
            page.column_dimensions["A"].width = 30
            page.column_dimensions["B"].width = 60
            for row in (*self.guide.heading, *self.guide.choices):
                page.append([cells.new(page, value) for value in row])
        book.save(self.path)
        cells.report()

    def _offer_choices(self, sheet: Any, guide: Guide) -> None:
        """A drop-down that refuses nothing, so that several names can still be typed."""
        if not guide.choices:
            return
        first = len(guide.heading) + 1
        last = len(guide.heading) + len(guide.choices)
        source = f"'{guide.title}'!$A${first}:$A${last}"
        rule = DataValidation("list", source, allow_blank=True, showErrorMessage=False)
        letter = get_column_letter(self.columns.index(guide.for_column) + 1)
        rule.add(f"{letter}2:{letter}{len(self.rows) + 1}")
        sheet.data_validations.append(rule)


class Cells:
    """Puts values into cells so that text stays text."""

    def __init__(self) -> None:
        self.shortened = 0
        self.wrapping = Alignment(wrap_text=True, vertical="top")

    def new(self, sheet: Any, value: Any, wrap: bool = False) -> Any:
        if value is None or _is_native(value):
            return value
        cell = self.fill(WriteOnlyCell(sheet), value)
        if wrap:
            cell.alignment = self.wrapping
        return cell

    def fill(self, cell: Any, value: Any) -> Any:
        if _is_native(value):
            cell.value = value
        elif text := escaped(as_text(value)):
            if len(text) > _MAX_CELL:
                self.shortened += 1
            cell.value = text[:_MAX_CELL]
            cell.data_type = "s"  # Never a formula.
        return cell

    def report(self) -> None:
        if self.shortened:
            log.warning(
                f"{self.shortened} cells are cut to the {_MAX_CELL:,} characters that xlsx allows. "
                "CSV keeps them whole."
            )


def escaped(text: str) -> str:
    """With what XML cannot hold spelt as the format spells it."""
    valid = text.encode(errors="replace").decode()
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", valid)


def _is_native(value: Any) -> bool:
    if isinstance(value, int | float | Decimal):
        return bool(value == value and -1e15 < value < 1e15)  # Excel keeps 15 digits.
    return isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)


class CannotKeep(UsageError):
    def __init__(self, path: Path, cause: str) -> None:
        remedy = "Leave out --keep-format for a plain table, and the input stays as it is."
        super().__init__(f"{path} {cause}. {remedy}")


def check_keepable(path: Path) -> None:
    """By the names and sizes of its parts, which takes no time."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    unpacked = sum(each.file_size for each in parts if each.filename.endswith(".xml"))
    if unpacked > MOST_UNPACKED_BYTES:
        raise CannotKeep(path, "is too large to keep its styles, formulas and hidden cells")
    names = " ".join(part.filename for part in parts)
    _refuse_losses(path, [what for mark, what in _FRAGILE.items() if mark in names])


@contextmanager
def extended_workbook(layout: Layout, draft: Path, headers: Sequence[str]) -> Iterator[Put]:
    book = load_whole(layout.path)
    sheet = book[layout.sheet]
    ours = _new_columns(sheet, layout, len(headers))
    _clear_the_way(sheet, ours, layout.header_line)
    _set_widths(sheet, ours, headers)
    _extend_table(sheet, ours, headers, layout)
    if sheet.auto_filter.ref and ":" in sheet.auto_filter.ref:
        sheet.auto_filter.ref = _reaching(sheet.auto_filter.ref, ours[-1])
    cells = Cells()

    def put(record: RawRow, values: Sequence[Any]) -> None:
        line = record.line
        is_header = line == layout.header_line
        for column, value in zip(ours, values, strict=False):
            cell = sheet.cell(line, column)
            cell._style = copy(sheet.cell(line, ours[0] - 1)._style) if is_header else StyleArray()
            cells.fill(cell, value)

    yield put
    book.save(draft)
    cells.report()


def _refuse_losses(path: Path, fragile: Sequence[str]) -> None:
    if fragile:
        lost = ", ".join(dict.fromkeys(fragile))
        raise CannotKeep(path, f"has {lost}, which would be lost or changed in the output")


def load_whole(path: Path) -> Any:
    """The workbook in memory, unless some of it would not survive that."""
    check_keepable(path)
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        book = openpyxl.load_workbook(path, rich_text=True)
    fragile = []
    for notice in notices:
        if found := re.match("(.+) extension is not supported", str(notice.message)):
            fragile.append(found[1].lower())
        elif "marked as a date" in str(notice.message):
            fragile.append("dates beyond the calendar")
    _refuse_losses(path, fragile)

    every_cell = [cell for sheet in book.worksheets for cell in sheet._cells.values()]
    if any(cell.data_type == "f" for cell in every_cell):
        log.info("The output's formulas have no results until a spreadsheet opens and saves it.")
    for cell in every_cell:
        if isinstance(cell.value, CellRichText):
            cell.value = _without_blank_runs(cell.value)
    return book


def _without_blank_runs(text: CellRichText) -> CellRichText:
    """openpyxl would not mark a run of spaces as one to keep, so each joins its neighbour."""
    runs: list[Any] = []
    for run in text:
        if runs and not (str(run).strip() and str(runs[-1]).strip()):
            before = runs.pop()
            styled = before if str(before).strip() else run
            words = f"{before}{run}"
            run = TextBlock(styled.font, words) if isinstance(styled, TextBlock) else words
        runs.append(run)
    return CellRichText(runs)


def _new_columns(sheet: Any, layout: Layout, count: int) -> range:
    """Beside the data, whatever a title above it spans."""
    below_title = (cell for cell in sheet._cells.values() if cell.row >= layout.header_line)
    first = 1 + max(cell.column for cell in below_title if cell.value is not None)
    if first + count - 1 > MAX_COLUMNS:
        raise UsageError(f"{layout.path} has no room for more columns. Leave out --keep-format.")
    return range(first, first + count)


def _clear_the_way(sheet: Any, ours: range, header_line: int) -> None:
    """End the merged cells and the drop-downs that reach into our columns."""
    for merged in list(sheet.merged_cells.ranges):
        overlaps = merged.min_col <= ours[-1] and merged.max_col >= ours[0]
        if overlaps and merged.max_row >= header_line:
            sheet.unmerge_cells(merged.coord)
            for rest in _outside(merged, ours)[:1]:
                if rest.min_col < ours[0]:
                    sheet.merge_cells(rest.coord)
    rules = sheet.data_validations
    for rule in rules.dataValidation:
        rule.sqref = MultiCellRange([p for area in rule.sqref.ranges for p in _outside(area, ours)])
    rules.dataValidation = [rule for rule in rules.dataValidation if rule.sqref.ranges]


def _set_widths(sheet: Any, ours: range, headers: Sequence[str]) -> None:
    """One width may stand for many columns, and Excel takes two that overlap for damage."""
    dimensions = sheet.column_dimensions
    for letter, dimension in list(dimensions.items()):
        dimension.reindex()
        del dimensions[letter]
        span = CellRange(min_col=dimension.min, max_col=dimension.max, min_row=1, max_row=1)
        for part in _outside(span, ours):
            piece = copy(dimension)
            piece.index = get_column_letter(part.min_col)
            piece.min = part.min_col
            piece.max = part.max_col
            dimensions[piece.index] = piece
    for column, header in zip(ours, headers, strict=True):
        width = 30 if header.endswith("predicted_labels") else min(30, max(12, len(header) + 4))
        letter = get_column_letter(column)
        dimensions[letter] = ColumnDimension(sheet, letter, width=width)


def _extend_table(sheet: Any, ours: range, headers: Sequence[str], layout: Layout) -> None:
    """Sorting an Excel table moves only its own columns, so ours must be among them."""
    for table in sheet.tables.values():
        area = CellRange(table.ref)
        if area.max_row <= layout.header_line:
            continue
        starts_at = layout.header_line if table.headerRowCount != 0 else layout.header_line + 1
        if area.max_col + 1 != ours[0] or area.min_row != starts_at:
            raise CannotKeep(
                layout.path,
                f"has other cells beside the table {table.displayName}, so the labels would stand "
                "outside it, and sorting would leave them behind",
            )
        first_id = 1 + max(column.id for column in table.tableColumns)
        for number, header in enumerate(headers, first_id):
            table.tableColumns.append(TableColumn(id=number, name=header))
        for part in filter(None, (table, table.autoFilter, table.sortState)):
            part.ref = _reaching(part.ref, ours[-1])


def _reaching(reference: str, column: int) -> str:
    return re.sub(":[$A-Z]+", f":{get_column_letter(column)}", reference)


def _outside(area: CellRange, columns: range) -> list[CellRange]:
    """The parts of an area to the left and to the right of some columns."""
    left = (area.min_col, min(area.max_col, columns[0] - 1))
    right = (max(area.min_col, columns[-1] + 1), area.max_col)
    return [
        CellRange(min_col=first, max_col=last, min_row=area.min_row, max_row=area.max_row)
        for first, last in (left, right)
        if first <= last
    ]
