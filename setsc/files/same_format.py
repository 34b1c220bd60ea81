"""`--keep-format`: the input written back as it was laid out, with columns added."""

import csv
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Any

from setsc.errors import UsageError
from setsc.files.atomic import replacing
from setsc.files.decoding import open_text
from setsc.files.formulas import guarded
from setsc.files.sources import extension
from setsc.files.table import Layout

log = logging.getLogger(__name__)

Add = Callable[[int, Sequence[Any]], None]  # a row's line, and the values to add to it

MOST_UNPACKED_BYTES = 100_000_000  # In memory, a workbook takes about ten times its XML.
_FRAGILE = {
    "/charts/": "charts",
    "/media/": "pictures",
    "/drawings/drawing": "shapes",
    "/pivotTables/": "pivot tables",
    "/slicers/": "slicers",
    "/threadedComments/": "threaded comments",
    "/ctrlProps/": "form controls",
    "/embeddings/": "embedded objects",
    "connections.xml": "data connections",
    "vbaProject": "macros",
}


def kept_layout(layout: Layout | None, output: Path | None, keep: bool) -> Layout | None:
    """The layout to write in. If that is not the input's, say what the output will lack."""
    source = extension(layout.path).replace(".xlsm", ".xlsx") if layout else None
    same = output is not None and source == output.suffix.lower()
    if keep and not same:
        raise UsageError(
            "--keep-format needs one CSV, TSV or xlsx input, and -o in the same format."
        )
    if layout and same and not keep:
        if layout.other_sheets:
            log.info("Hint: the output will lack the other sheets; --keep-format keeps them.")
        elif layout.delimiter not in (None, "\t" if source == ".tsv" else ","):
            log.info("Hint: the output will have another separator; --keep-format keeps this one.")
    return layout if keep else None


@contextmanager
def extended(layout: Layout, path: Path, headers: Sequence[str]) -> Iterator[Add]:
    writer = _delimited
    if layout.sheet:
        with zipfile.ZipFile(layout.path) as archive:
            size = sum(
                part.file_size for part in archive.infolist() if part.filename.endswith(".xml")
            )
        writer = _workbook if size <= MOST_UNPACKED_BYTES else _values_alone
    with replacing(path) as draft, writer(layout, draft, headers) as add:
        if layout.header_line:
            add(layout.header_line, headers)
        yield add


@contextmanager
def _in_step(layout: Layout, put: Callable[[list[Any], list[Any]], None]) -> Iterator[Add]:
    """Passes each of the input's rows to `put`, with any values for it."""
    width = max(len(record.cells) for record in layout.records())
    records = layout.records()

    def add(line: int, values: Sequence[Any]) -> None:
        while (record := next(records)).line < line:
            put(record.cells, [])
        put(record.cells, [None] * (width - len(record.cells)) + list(values))

    yield add
    for record in records:
        put(record.cells, [])


@contextmanager
def _delimited(layout: Layout, draft: Path, headers: Sequence[str]) -> Iterator[Add]:
    assert layout.delimiter
    try:
        "".join(headers).encode(layout.encoding)
    except UnicodeError:
        raise UsageError(
            f"{layout.path} is in {layout.encoding}, which cannot spell the labels. Save it as "
            "UTF-8, or leave out --keep-format."
        ) from None
    with open_text(layout.path, layout.encoding) as original:
        mark = "\ufeff" if original.read(4096).startswith("\ufeff") else ""
        ending = original.newlines if isinstance(original.newlines, str) else "\r\n"
    # Excel separates by semicolons where the comma is the decimal sign.
    cells = [cell for record in islice(layout.records(), 1000) for cell in record.cells]
    commas, points = (sum(bool(re.fullmatch(rf"-?\d+[{s}]\d+", c)) for c in cells) for s in ",.")
    decimal_comma = commas > points or (layout.delimiter == ";" and not points)
    decimal_comma &= layout.delimiter != ","

    def shown(value: Any) -> str:
        if isinstance(value, float):
            number = f"{value:.6f}".rstrip("0").rstrip(".")
            return number.replace(".", ",") if decimal_comma else number
        return guarded(value)

    with draft.open("w", encoding=layout.encoding, errors="replace", newline="") as stream:
        stream.write(mark)
        rows = csv.writer(stream, delimiter=layout.delimiter, lineterminator=ending)
        with _in_step(layout, lambda own, ours: rows.writerow(map(shown, own + ours))) as add:
            yield add


@contextmanager
def _workbook(layout: Layout, draft: Path, headers: Sequence[str]) -> Iterator[Add]:
    import openpyxl
    from openpyxl.utils import get_column_letter

    from setsc.files.workbooks import Cells

    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        book = openpyxl.load_workbook(layout.path, rich_text=True)
    with zipfile.ZipFile(layout.path) as archive:
        parts = " ".join(archive.namelist())
    fragile = [what for mark, what in _FRAGILE.items() if mark in parts]
    said = (re.match("(.+) extension is not supported", str(n.message)) for n in notices)
    if fragile := fragile + sorted({match[1].lower() for match in said if match}):
        log.warning(
            "%s has %s, which may be lost or changed in the output.",
            layout.path,
            ", ".join(fragile),
        )
    sheet, cells = book[layout.sheet], Cells()
    first = 1 + max(cell.column for cell in sheet._cells.values() if cell.value is not None)
    first = max([first, *(merged.max_col + 1 for merged in sheet.merged_cells.ranges)])
    for column, header in enumerate(headers, first):
        width = 30 if header.endswith("predicted_labels") else min(30, max(12, len(header) + 4))
        sheet.column_dimensions[get_column_letter(column)].width = width
    if sheet.auto_filter.ref and ":" in sheet.auto_filter.ref:
        last = get_column_letter(first + len(headers) - 1)
        sheet.auto_filter.ref = re.sub(":[$A-Z]+", f":{last}", sheet.auto_filter.ref)

    def add(line: int, values: Sequence[Any]) -> None:
        for column, value in enumerate(values, first):
            cell = cells.fill(sheet.cell(line, column), value)
            if line == layout.header_line:
                cell._style = copy(sheet.cell(line, first - 1)._style)

    yield add
    book.save(draft)
    cells.report()


@contextmanager
def _values_alone(layout: Layout, draft: Path, headers: Sequence[str]) -> Iterator[Add]:
    import openpyxl

    from setsc.files.spreadsheet import open_workbook, sheet_records
    from setsc.files.workbooks import Cells

    log.warning(
        "%s is too large to keep its styles and formulas, so only its values are written.",
        layout.path,
    )
    book, cells = openpyxl.Workbook(write_only=True), Cells()
    with open_workbook(layout.path, computed=True) as source:
        sheets = {sheet.title: book.create_sheet(sheet.title) for sheet in source.worksheets}
        for name in layout.other_sheets:
            for record in sheet_records(source[name]):
                sheets[name].append([cells.new(sheets[name], value) for value in record.cells])
    ours = sheets[layout.sheet]
    with _in_step(layout, lambda a, b: ours.append([cells.new(ours, v) for v in a + b])) as add:
        yield add
    book.save(draft)
    cells.report()
