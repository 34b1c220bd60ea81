"""Reading Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from setsc.errors import SetscError, first_line
from setsc.files.header import Record, find_header, likely_header, top_of
from setsc.files.table import Layout, ReadOptions, Table, as_text
from setsc.labels import fold

# XML cannot hold control characters, so the format writes them as _x001B_.
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")
_ABOUT_THE_DATA = re.compile(r"code ?book|read ?me|instruction|dictionary|legend|how to", re.I)


def read_workbook(path: Path, options: ReadOptions) -> Table:
    asked = options.split
    with open_workbook(path, computed=True) as book:
        every = [sheet.title for sheet in book.worksheets]
        if asked and asked not in every:
            raise SetscError(f"{path} has no sheet {asked!r}. Its sheets: {', '.join(every)}.")
        names = [asked] if asked else [n for n in every if book[n].sheet_state == "visible"]
        tops = {name: top for name in names if (top := top_of(sheet_records(book[name]), options))}
        chosen = _likeliest(tops, options) if tops else every[0]
        has_formulas, merged = _scan(path, book[chosen]._worksheet_path)
    header = find_header(str(path), tops.get(chosen, []), options)

    def records() -> Iterator[Record]:
        second = open_workbook(path, computed=False) if has_formulas else nullcontext()
        with open_workbook(path, computed=True) as book, second as typed:
            filling: dict[int, tuple[int, Any]] = {}  # by column: down to which row, with what
            for record in sheet_records(book[chosen], typed[chosen] if typed else None):
                cells = record.cells
                for column, (last, value) in filling.items() if not record.is_blank else ():
                    if record.line <= last:
                        cells += [None] * (column + 1 - len(cells))
                        cells[column] = value
                for column, last in (
                    merged.get(record.line, ()) if record.line > header.line else ()
                ):
                    filling[column] = last, cells[column] if column < len(cells) else None
                yield record

    others = [name for name in every if name != chosen]
    passed = f", passing over {', '.join(map(repr, others))}" if others else ""
    notes = [f"sheet {chosen!r}{passed} (--sheet)", header.note("row")]
    layout = Layout(path, header.line, records, chosen, others)
    return Table(
        str(path), lambda: header.rows(records()), header.columns, "row", notes=notes, layout=layout
    )


def _likeliest(tops: dict[str, list[Record]], options: ReadOptions) -> str:
    """The first sheet that has rows and a text column, and is not about another sheet."""
    headers = {name: likely_header(top, options) for name, top in tops.items()}

    def words(cells: list[Any]) -> set[str]:
        return {fold(as_text(cell)[:200]) for cell in cells} - {""}

    def merit(name: str) -> tuple[bool, ...]:
        body = [record for record in tops[name] if record.line > headers[name].line]
        listed = words([cell for record in body for cell in record.cells[:2]])
        others = [words(header.cells) for other, header in headers.items() if other != name]
        is_codebook = any(len(its) > 1 and 2 * len(its & listed) > len(its) for its in others)
        is_about = is_codebook or bool(_ABOUT_THE_DATA.search(name))
        return bool(body), not is_about, headers[name].names_any(options.known_names)

    return max(tops, key=merit)


@contextmanager
def open_workbook(path: Path, computed: bool) -> Iterator[Any]:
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


def _scan(path: Path, part: str) -> tuple[bool, dict[int, list[tuple[int, int]]]]:
    """What openpyxl does not tell when it streams: if there are formulas, and the merged cells.

    Those that span rows are listed under their first row, as a column and a last row.
    """
    has_formulas, ranges, tail = False, set[bytes](), b""
    with zipfile.ZipFile(path) as archive, archive.open(part) as stream:
        while chunk := stream.read(1 << 20):
            has_formulas |= b"</f>" in tail + chunk
            ranges.update(re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', tail + chunk))
            tail = chunk[-64:]
    merged: dict[int, list[tuple[int, int]]] = {}
    for column, first, _, last in (range_boundaries(each.decode()) for each in ranges):
        if last > first:
            merged.setdefault(first, []).append((column - 1, last))
    return has_formulas, merged


def sheet_records(sheet: Any, formulas: Any = None) -> Iterator[Record]:
    """A formula with no stored result is read as it was typed."""
    for each in filter(None, (sheet, formulas)):
        each.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
    typed = formulas.iter_rows(values_only=True) if formulas else None
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = [_value(cell) for cell in row]
        if typed:
            for index, (cell, formula) in enumerate(zip(row, next(typed), strict=False)):
                if cell.value is None and cell.data_type != "str" and isinstance(formula, str):
                    cells[index] = formula
        yield Record(line, cells)


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    return value
