"""CSV and TSV as spreadsheets and exports write them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from setsc.errors import SetscError
from setsc.files.decoding import file_encoding, flaw, lines_of, open_text
from setsc.files.table import (
    MAX_ROW_CHARACTERS,
    TOO_LARGE,
    Row,
    Table,
    by_column,
    column_names,
    find_header,
    fold,
)

_SAMPLE_LINES, _SAMPLE_RECORDS = 2000, 50
_BAD_QUOTE = 'a quotation mark is not closed; close it, or write it twice ("")'


@dataclass(frozen=True)
class _Record:
    line: int
    cells: list[str]
    error: str | None = None


def read_delimited(path: Path, known: set[str], usual: str) -> Table:
    encoding = file_encoding(path)
    with open_text(path, encoding) as stream:
        head, size = [], 0
        for number, line in islice(lines_of(stream), _SAMPLE_LINES):
            head.append((number, line))
            if (size := size + len(line)) > MAX_ROW_CHARACTERS:
                break
    declared = re.fullmatch(r'"?sep=(.)"?\W*', head[0][1], re.IGNORECASE) if head else None
    choices = [declared[1]] if declared else dict.fromkeys([usual, ",", ";", "\t", "|"])
    guesses = {d: _guess(head[bool(declared) :], d, known) for d in choices}
    delimiter = max(guesses, key=lambda choice: guesses[choice][0])
    header = guesses[delimiter][1]
    if header is None:
        raise SetscError(f"{path} is empty. It needs a header row, then a row for each document.")
    if header.error:
        raise SetscError(f"{path}, line {header.line}: {header.error}.")
    # "id, text" or "id ; text" shows that spaces around cells are layout, not content.
    padded = len(header.cells) > 1 and all(cell[:1] == " " for cell in header.cells[1:])
    names = list(header.cells)
    while not names[-1].strip():
        names.pop()
    columns = column_names(names)

    def rows() -> Iterator[Row]:
        with open_text(path, encoding) as stream:
            lines = islice(lines_of(stream), header.line - 1, None)
            for record in islice(_records(lines, delimiter, padded), 1, None):
                if record.cells != header.cells or len(columns) == 1:  # Joined exports repeat it.
                    yield _row(record, columns, len(header.cells), delimiter, padded)

    return Table(str(path), rows, columns)


def _row(record: _Record, columns: list[str], width: int, delimiter: str, padded: bool) -> Row:
    cells, error = [c.strip() for c in record.cells] if padded else record.cells, record.error
    if any(cell.strip() for cell in cells[width:]):
        error = error or (
            f"it has {len(cells)} cells where the header has {width}; put quotation marks "
            f"around a text that holds {delimiter!r}"
        )
        cells = [*cells[: len(columns) - 1], delimiter.join(cells[len(columns) - 1 :])]
    return Row(record.line, by_column(columns, cells), error)


def _guess(
    head: list[tuple[int, str]], delimiter: str, known: set[str]
) -> tuple[tuple[bool, bool, float], _Record | None]:
    """How well a delimiter explains the top of the file, and the header that it finds."""
    records = list(islice(_records(head, delimiter, False), _SAMPLE_RECORDS))
    if not records:
        return (False, False, 0), None
    at = find_header([record.cells for record in records], known)
    header, body = records[at], records[at:]
    named = any(fold(cell) in known for cell in header.cells)
    fitting = sum(len(r.cells) == len(header.cells) and not r.error for r in body) / len(records)
    return (named, len(header.cells) > 1, fitting), header


def _records(lines: Iterable[tuple[int, str]], delimiter: str, padded: bool) -> Iterator[_Record]:
    """The rows that are not blank. A broken quote spoils its own line and none of those after."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    source, again = iter(lines), deque[tuple[int, str]]()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := (again.popleft() if again else next(source, None)):
            taken.append(line)
            yield line[1]

    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=delimiter, strict=True, skipinitialspace=padded
            ):
                error = flaw("".join(text for _, text in taken))
                if any(cell.strip() for cell in cells):
                    yield _Record(taken[0][0], [] if error == TOO_LARGE else cells, error)
                taken.clear()
            return
        except csv.Error as failure:
            (number, text), *swallowed = taken
            again.extendleft(reversed(swallowed))
            taken.clear()
            if "field limit" in str(failure) and not swallowed:
                yield _Record(number, [], TOO_LARGE)
            else:
                error = flaw(text) or (_BAD_QUOTE if text.count('"') % 2 else None)
                yield _Record(number, _loosely_split(text.rstrip("\n"), delimiter), error)


def _loosely_split(line: str, delimiter: str) -> list[str]:
    """Quotes that wrap a whole cell are syntax; others, as in `"Great" product`, are text."""
    d = re.escape(delimiter)
    cells = re.finditer(rf'(?:^|{d})(?: *"((?:[^"]|"")*)" *(?={d}|$)|([^{d}]*))', line)
    return [cell[2] if cell[1] is None else cell[1].replace('""', '"') for cell in cells]
