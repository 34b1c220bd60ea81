"""CSV and TSV as spreadsheets and exports write them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from setsc.data.cells import by_column, from_cell
from setsc.data.headers import column_names, is_our_output
from setsc.data.read.decoding import encoding_note, file_encoding, flaw, lines_of, open_text
from setsc.data.read.header import RawRow, check_not_a_title, find_header, likely_header, top_of
from setsc.data.table import MAX_ROW_CHARACTERS, TOO_LARGE, Layout, ReadOptions, Row, Table
from setsc.messages import log

_SAMPLE_LINES = 2000
_BAD_QUOTE = 'a quotation mark is not closed; close it, or write it twice ("")'


def read_delimited(path: Path, options: ReadOptions, usual: str, name: str) -> Table:
    encoding = file_encoding(path, options, name)
    with open_text(path, encoding) as stream:
        head = []
        size = 0
        for number, line in islice(lines_of(stream), _SAMPLE_LINES + (options.header_row or 0)):
            head.append((number, line))
            if (size := size + len(line)) > MAX_ROW_CHARACTERS:
                break
    declared = re.fullmatch(r'"?sep=(.)"?\W*', head[0][1], re.IGNORECASE) if head else None
    choices = [declared[1]] if declared else dict.fromkeys([usual, ",", ";", "\t", "|"])
    tops = {d: top_of(_records(head[bool(declared) :], d, False), options) for d in choices}
    delimiter = max(tops, key=lambda choice: _merit(tops[choice], options))
    header = find_header(name, tops[delimiter], options)
    is_one_column = len(header.cells) == 1 and not declared
    if is_one_column and options.header_row is None:
        for top in tops.values():
            check_not_a_title(name, header, top)
    # "id, text" or "id ; text" shows that spaces around cells are layout, not content.
    padded = len(header.cells) > 1 and all(cell[:1] == " " for cell in header.cells[1:])
    ours = is_our_output(header.columns)
    columns = column_names(list(map(from_cell, header.columns))) if ours else header.columns
    width = len(header.cells) or len(columns)
    warned = list[int]()

    def parse(stream: IO[str]) -> Iterator[RawRow]:
        found = _records(lines_of(stream), delimiter, padded)
        if ours:
            return (replace(record, cells=list(map(from_cell, record.cells))) for record in found)
        return found

    def records() -> Iterator[RawRow]:
        with open_text(path, encoding) as stream:
            yield from parse(stream)

    def row(record: RawRow) -> Row:
        cells = [c.strip() for c in record.cells] if padded else record.cells
        error = record.error
        if len(cells) > width and header.line and any(cell.strip() for cell in cells[width:]):
            error = error or (
                f"it has {len(cells)} cells where the header has {width}; put quotation marks "
                f"around a text that holds {delimiter!r}"
            )
            cells = [*cells[: len(columns) - 1], delimiter.join(cells[len(columns) - 1 :])]
        elif (
            record.spans_lines
            and len(warned) < 5
            and record.line not in warned
            and (more := _swallowed(cells, delimiter))
        ):
            warned.append(record.line)
            log.warning(
                f"{name}: lines {record.line} to {record.line + more} look like rows, but "
                "quotation marks make them one. If they are rows, write the mark in line "
                f"{record.line} twice, inside a quoted cell."
            )
        return Row(record.line, by_column(columns, cells), error)

    notes = [encoding_note(encoding, options), header.note("line")]
    # A lone column is read with a separator that it lacks, and written with the usual one.
    separator = usual if is_one_column else delimiter
    rows = partial(header.rows, make=row)
    layout = Layout(path, header.line, records, rows)
    layout = replace(layout, delimiter=separator, encoding=encoding, parse=parse)
    return Table(name, lambda: rows(records()), columns, notes=notes, layout=layout)


def _swallowed(cells: list[str], delimiter: str) -> int:
    """How many more lines a row has, if each of them would make a row like it."""
    if len(cells) < 2 or "\n" not in "".join(cells):
        return 0
    lines = [line.split(delimiter) for line in delimiter.join(cells).split("\n") if line]
    short = [index for index, cell in enumerate(cells) if "\n" not in cell]
    # The first or last cell is outside the quoted text, and shows what such a cell looks like.
    edge = 0 if 0 in short else -1
    forms = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", line[edge])) for line in lines}
    alike = len(forms) == 1 and all(len(line) >= len(cells) for line in lines)
    return len(lines) - 1 if alike else 0


def _merit(top: list[RawRow], options: ReadOptions) -> tuple[bool, bool, float]:
    """How well a delimiter explains the top of the file."""
    if not (rows := [record for record in top if not record.is_blank]):
        return False, False, 0
    given = (record for record in rows if record.line == options.header_row)
    header = next(given, None) or likely_header(top, options)
    body = rows[rows.index(header) :]
    fitting = sum(len(r.cells) == len(header.cells) and not r.error for r in body) / len(rows)
    named = options.header_row != 0 and header.names_any(options.known_names)
    return named, len(header.cells) > 1 and (options.header_row != 0 or fitting > 0.8), fitting


def _records(lines: Iterable[tuple[int, str]], delimiter: str, padded: bool) -> Iterator[RawRow]:
    """A broken quote spoils its own line and none of those after."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    source = iter(lines)
    again = deque[tuple[int, str]]()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := (again.popleft() if again else next(source, None)):
            taken.append(line)
            yield line[1]

    while True:
        try:
            reader = csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=padded)
            for cells in reader:
                spans_lines = len(taken) > 1
                error = flaw("".join(text for _, text in taken) if spans_lines else taken[0][1])
                yield RawRow(taken[0][0], [] if error == TOO_LARGE else cells, error, spans_lines)
                taken.clear()
            return
        except csv.Error as failure:
            (number, text), *swallowed = taken
            again.extendleft(reversed(swallowed))
            taken.clear()
            if "field limit" in str(failure) and not swallowed:
                yield RawRow(number, [], TOO_LARGE)
            else:
                error = flaw(text) or (_BAD_QUOTE if text.count('"') % 2 else None)
                yield RawRow(number, _loosely_split(text.rstrip("\n"), delimiter), error)


def _loosely_split(line: str, delimiter: str) -> list[str]:
    """Quotes that wrap a whole cell are syntax; others, as in `"Great" product`, are text."""
    d = re.escape(delimiter)
    cells = re.finditer(rf'(?:^|{d})(?: *"((?:[^"]|"")*)" *(?={d}|$)|([^{d}]*))', line)
    return [cell[2] if cell[1] is None else cell[1].replace('""', '"') for cell in cells]
