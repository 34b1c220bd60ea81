"""Plain text, in which each line is a document, or the whole file is."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from setsc.errors import UsageError
from setsc.files.read.decoding import (
    encoding_note,
    file_encoding,
    flaw,
    lines_of,
    open_text,
    read_whole,
)
from setsc.files.table import BLANK, TOO_LARGE, ReadOptions, Row, Table
from setsc.labels import fold

log = logging.getLogger(__name__)

_MANY_LINES = 10


def read_text(path: Path, shown: str, options: ReadOptions) -> Table:
    encoding = file_encoding(path, options)

    def each_line() -> Iterator[Row]:
        with open_text(path, encoding) as stream:
            yield from line_rows(stream, str(path))

    def whole() -> Iterator[Row]:
        with open_text(path, encoding) as stream:
            row = _text_row(1, read_whole(stream))
        yield Row(1, {"id": shown, **row.cells}, row.error)

    notes = [encoding_note(encoding, options)]
    if options.lines:
        return Table(str(path), each_line, ["text"], notes=notes)
    return Table(str(path), whole, ["id", "text"], "file", notes=notes)


def hint_at_lines(table: Table) -> None:
    if table.unit == "file":
        text = next(table.rows()).cells["text"]
        if (count := sum(bool(line.strip()) for line in text.split("\n"))) >= _MANY_LINES:
            log.info(
                "%s is read as one document. If each of its %d lines is one, add --lines.",
                table.name,
                count,
            )


def line_rows(stream: IO[str], source: str, is_asked: bool = True) -> Iterator[Row]:
    """Unless lines are what `is_asked` for, a table is refused."""
    is_first = True
    for number, line in lines_of(stream):
        row = _text_row(number, line)
        if not row.error and not row.cells["text"]:
            yield replace(row, passed_over=BLANK)
            continue
        if is_first and (kind := _table_begun_by(line.strip()[:1000])):
            form = "jsonl" if kind == "JSON" else kind.lower()
            if not is_asked:
                raise UsageError(
                    f"{source}, line {number} looks like {kind}. Add --input-format {form} to read "
                    "its fields, or --lines if each whole line is a text."
                )
            log.info("%s looks like %s, but --lines takes each line as a text.", source, kind)
        is_first = False
        yield row


def _table_begun_by(line: str) -> str | None:
    """The format of which this looks like the first line."""
    if re.match(r'\[?\s*\{\s*"|[\[{]$|\[\s*"', line):
        return "JSON"
    cells = re.split("[,;\t]", line)
    names_the_text = any(fold(cell.strip('" ')) in ReadOptions().known_names for cell in cells)
    is_header = names_the_text and all(len(cell.split()) <= 4 for cell in cells)
    # In prose, a space follows each comma.
    is_row = len(cells) > 1 and not any(cell.startswith(" ") for cell in cells)
    is_row = is_row and not re.search(r"\d,\d{3}\b", line)
    if (
        (is_header and (len(cells) > 1 or fold(cells[0]) == "text"))
        or is_row
        or re.match(r'\w+[,;\t]"', line)
    ):
        return "TSV" if "\t" in line else "CSV"
    return None


def _text_row(line: int, text: str) -> Row:
    error = flaw(text)
    trimmed = "\n".join(each.rstrip() for each in text.strip().split("\n"))
    return Row(line, {"text": "" if error == TOO_LARGE else trimmed}, error)
