"""One column of a CSV or TSV file, changed in place. The reader says where its cells lie."""

import csv
import io
from collections.abc import Mapping
from itertools import chain, count
from typing import Any

from setsc.errors import SetscError
from setsc.files.formulas import guarded
from setsc.files.layout import Layout


class DelimitedEditor:
    def __init__(self, layout: Layout, content: bytes, column: int) -> None:
        assert layout.parse and layout.delimiter
        self._parse = layout.parse
        self._delimiter = layout.delimiter
        self._encoding = layout.encoding
        self._column = column
        text = content.decode(layout.encoding, "replace")
        lines = io.StringIO(text, newline="").readlines()
        records = self._records(text)
        stops = [record.line for record in records[1:]] + [len(lines) + 1]
        self._cells = {record.line: record.cells for record in records}
        self._sources = {
            start: "".join(lines[start - 1 : stop - 1])
            for start, stop in zip(self._cells, stops, strict=True)
        }
        if self.content({}) != content:
            raise SetscError(
                f"{layout.path} is not all in {layout.encoding}. Save it as UTF-8, or as xlsx."
            )

    def obstacle(self, line: int) -> str | None:
        return None

    def answered(self, line: int, answer: str) -> str:
        source = self._sources[line]
        record = source.rstrip("\r\n")
        pieces = iter(record.split(self._delimiter))
        # However a cell was quoted, it spans one more piece than it holds separators.
        spellings = [
            self._delimiter.join(next(pieces, "") for _piece in cell.split(self._delimiter))
            for cell in self._cells[line]
        ]
        spellings += [""] * (self._column + 1 - len(spellings))
        spellings[self._column] = self._quoted(guarded(answer))
        return self._delimiter.join(spellings) + source[len(record) :]

    def content(self, changes: Mapping[int, str]) -> bytes:
        return "".join({**self._sources, **changes}.values()).encode(self._encoding, "replace")

    def read_back(self, changes: Mapping[int, str], line: int) -> dict[int, list[Any]]:
        """Every row, since a quotation mark can reach from one into another."""
        records = self._records(self.content(changes).decode(self._encoding))
        lines = chain(self._sources, count(-1, -1))  # A row that was not there has no line.
        return {next(lines): record.cells for record in records}

    def _records(self, text: str) -> list[Any]:
        return list(self._parse(io.StringIO(text, newline=None)))

    def _quoted(self, cell: str) -> str:
        written = io.StringIO()
        csv.writer(written, delimiter=self._delimiter).writerow([cell] if cell else [])
        return written.getvalue().removesuffix("\r\n")
