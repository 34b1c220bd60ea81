"""A workbook, changed in place, so that all else in it stays as it was.

It edits the sheet's XML, since openpyxl would take too long, and lose what it does not know.
"""

import io
import re
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import openpyxl
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from setsc.data.headers import SHEET_GUIDE
from setsc.data.labels import Label, fold
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import listed_in
from setsc.data.read.spreadsheet import open_workbook, records_in, sheet_records
from setsc.data.sheets.formats import guide_of
from setsc.data.table import Layout
from setsc.data.write.guard import name_for_former, replacing, scratch_copy, write_file
from setsc.data.write.workbooks import CannotKeep, Cells, escaped, load_whole
from setsc.messages import SetscError, log

_MOST_COMPRESSED = 2_000_000  # bytes. Compressing more would keep the labeller waiting.
_ROW = re.compile(r'<(\w+:|)row\b[^>]*?\br="(\d+)"[^>]*?(?:/>|>.*?</\1row>)', re.S)
_CELL = re.compile(r'<(\w+:|)c\b[^>]*?\br="([A-Z]+)\d+"[^>]*?(?:/>|>.*?</\1c>)', re.S)
_FORMULA = re.compile(r"<(\w+:|)f\b")
_AREA = re.compile(r'<(?:\w+:)?(mergeCell|f)\b[^>]*?\bref="([A-Z]+\d+:[A-Z]+\d+)"')


class SheetXml:
    """A sheet's XML, cut into its rows. Lines count from 1, and columns from 0."""

    def __init__(self, xml: str) -> None:
        found = list(_ROW.finditer(xml))
        self.rows = {int(row[2]): row[0] for row in found}
        self.head = xml[: found[0].start()] if found else xml
        self.tail = xml[found[-1].end() :] if found else ""
        self._space = found[0][1] if found else ""  # the prefix of its elements' names

    def text(self, changes: Mapping[int, str]) -> str:
        rows = {**self.rows, **changes}
        return self.head + "".join(rows[line] for line in sorted(rows)) + self.tail

    def cell(self, line: int, column: int) -> str:
        cells = _CELL.finditer(self.rows.get(line, ""))
        return next((cell[0] for cell in cells if _column_of(cell) == column), "")

    def row_with(self, line: int, texts: Mapping[int, str]) -> str:
        """The row's XML, with these texts in their columns."""
        end = f"</{self._space}row>"
        row = self.rows.get(line, f'<{self._space}row r="{line}"/>')
        if not row.endswith(end):
            row = f"{row.removesuffix('/>')}>{end}"
        for column, text in texts.items():
            former = self.cell(line, column)
            before = [cell for cell in _CELL.finditer(row) if _column_of(cell) < column]
            at = before[-1].end() if before else row.index(">") + 1
            rest = row[at:].replace(former, "", 1)
            row = row[:at] + self._cell_with(line, column, text, former) + rest
        return row

    def _cell_with(self, line: int, column: int, text: str, former: str) -> str:
        space = self._space
        style = re.match(r'[^>]*?( s="\d+")', former)
        start = f'<{space}c r="{get_column_letter(column + 1)}{line}"{style[1] if style else ""}'
        if not text:
            return f"{start}/>"
        value = f"<{space}is><{space}t>{escape(escaped(text))}</{space}t></{space}is>"
        return f'{start} t="inlineStr">{value}</{space}c>'


def _column_of(cell: re.Match[str]) -> int:
    return column_index_from_string(cell[2]) - 1


def xml_of(content: bytes, sheet: Any) -> SheetXml:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return SheetXml(archive.read(sheet._worksheet_path).decode(errors="replace"))


def without_sheet(content: bytes, sheet: Any) -> bytes:
    rest = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as whole, zipfile.ZipFile(rest, "w") as others:
        for entry in whole.infolist():
            if entry.filename != sheet._worksheet_path:
                others.writestr(entry, whole.read(entry))
    return rest.getvalue()


def with_sheet(rest: bytes, sheet: Any, xml: str) -> bytes:
    whole = io.BytesIO(rest)
    method = zipfile.ZIP_DEFLATED if len(xml) < _MOST_COMPRESSED else zipfile.ZIP_STORED
    with zipfile.ZipFile(whole, "a", method, compresslevel=1) as archive:
        archive.writestr(sheet._worksheet_path, xml)
    return whole.getvalue()


class WorkbookEditor:
    def __init__(self, layout: Layout, content: bytes, column: int) -> None:
        with open_workbook(layout.path, computed=True) as book:
            self._sheet = book[layout.sheet]
        self.column = column
        self._original = content
        self._rest = without_sheet(content, self._sheet)
        self._xml = xml_of(content, self._sheet)
        areas = ((kind, CellRange(ref)) for kind, ref in _AREA.findall(self._xml.text({})))
        self._spanning = [(k, a) for k, a in areas if a.min_col <= column + 1 <= a.max_col]

    def obstacle(self, line: int) -> str | None:
        kinds = {kind for kind, area in self._spanning if area.min_row <= line <= area.max_row}
        if "mergeCell" in kinds:
            return "is merged with other cells. Unmerge them"
        if kinds or _FORMULA.search(self._xml.cell(line, self.column)):
            return "holds a formula. Clear the column, or paste its values over it"
        if not _CELL.search(self._xml.rows.get(line, "")):
            return "is not numbered. Open the workbook in a spreadsheet, and save it again"
        return None

    def answered(self, line: int, answer: str) -> str:
        return self._xml.row_with(line, {self.column: answer})

    def content(self, changes: Mapping[int, str]) -> bytes:
        if not changes:
            return self._original
        return with_sheet(self._rest, self._sheet, self._xml.text(changes))

    def read_back(self, changes: Mapping[int, str], line: int) -> dict[int, list[Any]]:
        """That row alone. The others are elements of their own, and parsing them all is slow."""
        xml = self._xml.head + changes.get(line, self._xml.rows[line]) + self._xml.tail
        records = records_in(self._sheet, xml)
        return {record.line: record.cells for record in records if record.cells}


def lengthen_list(sheet: Corpus, listed: Sequence[Label], added: Sequence[Label]) -> bool:
    """False, with nothing changed, if the workbook would not read back right."""
    (path,) = sheet.files
    content = _with_longer_list(path, listed, added)
    try:
        with scratch_copy(path, content) as copy:
            after = Corpus([str(copy)], sheet.options)
            names = [label.name for label in listed_in(after) or ()]
            rows = list(after.tables[0].rows())
    except SetscError:
        return False
    if names != [label.name for label in (*listed, *added)]:
        return False
    if rows != list(sheet.tables[0].rows()):
        return False
    write_file(path, content)
    return True


def _with_longer_list(path: Path, listed: Sequence[Label], added: Sequence[Label]) -> bytes:
    """The workbook's content. The new rows take the place of the last, which is for no label."""
    content = path.read_bytes()
    guide = guide_of([*listed, *added])
    with open_workbook(path, computed=True) as book:
        last = max(each.line for each in sheet_records(book[SHEET_GUIDE]) if not each.is_blank)
    if listed:
        rows = enumerate(guide.choices[len(listed) :], last)
    else:
        rows = enumerate([*guide.heading[1:], *guide.choices], last + 1)
    for sheet in book.worksheets:
        xml = xml_of(content, sheet)
        if sheet.title == SHEET_GUIDE:
            texts = {line: dict(enumerate(cell or "" for cell in row)) for line, row in rows}
            changed = xml.text({line: xml.row_with(line, row) for line, row in texts.items()})
        else:  # The drop-down's range grows with the list.
            choices = f"'{SHEET_GUIDE}'!$A$3:$A$"
            changed = xml.text({}).replace(f"{choices}{last}<", f"{choices}{last + len(added)}<")
        if changed != xml.text({}):
            content = with_sheet(without_sheet(content, sheet), sheet, changed)
    return content


def set_cells(found: Corpus, rows: Sequence[tuple[int | None, Mapping[str, Any]]]) -> None:
    """Each row has its line, or None if it is new, and values by column. A column may be new."""
    layout = found.layout
    assert layout
    try:
        book = load_whole(layout.path)
    except CannotKeep:
        kept = shutil.copy(layout.path, name_for_former(layout.path))
        log.warning(f"{layout.path} has parts that cannot be saved, so it is kept as {kept}.")
        book = openpyxl.load_workbook(layout.path)
    sheet = book[layout.sheet]
    cells = Cells()
    numbers = {fold(name): number for number, name in enumerate(found.survey().types, 1)}
    new_lines = count(1 + max(each.line for each in layout.records() if not each.is_blank))
    for line, values in rows:
        line = line or next(new_lines)
        for name, value in values.items():
            if fold(name) not in numbers:
                numbers[fold(name)] = sheet.max_column + 1
                cells.fill(sheet.cell(layout.header_line, numbers[fold(name)]), name)
            cell = sheet.cell(line, numbers[fold(name)])
            cell.value = None
            cells.fill(cell, value)
    if sheet.auto_filter.ref:  # Sorting moves only the cells within it.
        whole = CellRange(sheet.auto_filter.ref).union(CellRange(sheet.dimensions))
        whole.min_row = layout.header_line
        sheet.auto_filter.ref = whole.coord
    with replacing(layout.path) as draft:
        book.save(draft)
