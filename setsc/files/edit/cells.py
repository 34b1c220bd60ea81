"""Some cells of a workbook, set in place, so that its other sheets and its comments stay."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from setsc.files.read.documents import Corpus
from setsc.files.write.atomic import replacing
from setsc.files.write.guard import name_for_former
from setsc.files.write.same_workbook import CannotKeep, load_whole
from setsc.files.write.workbooks import Cells
from setsc.labels import fold

log = logging.getLogger(__name__)


def set_cells(found: Corpus, rows: Sequence[tuple[int | None, Mapping[str, Any]]]) -> None:
    """Each row has its line, or None if it is new, and values by column. A column may be new."""
    layout = found.layout
    assert layout
    try:
        book = load_whole(layout.path)
    except CannotKeep:
        kept = shutil.copy(layout.path, name_for_former(layout.path))
        log.warning("%s has parts that cannot be saved, so it is kept as %s.", layout.path, kept)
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
