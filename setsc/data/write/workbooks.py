"""Writing Excel workbooks."""

import logging
import re
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from setsc.data.table import Columns, Guide, Looks, as_text, values_of
from setsc.errors import SetscError
from setsc.storage import Spool

log = logging.getLogger(__name__)

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
_MAX_CELL = 32_767
_WIDEST = 40
_WIDEST_TEXT = 70
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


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
        rule = DataValidation(
            type="list", formula1=source, allow_blank=True, showErrorMessage=False
        )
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
                "%d cells are cut to the %s characters that xlsx allows. CSV keeps them whole.",
                self.shortened,
                f"{_MAX_CELL:,}",
            )


def escaped(text: str) -> str:
    """With what XML cannot hold spelt as the format spells it."""
    valid = text.encode(errors="replace").decode()
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", valid)


def _is_native(value: Any) -> bool:
    if isinstance(value, int | float | Decimal):
        return bool(value == value and -1e15 < value < 1e15)  # Excel keeps 15 digits.
    return isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
