"""Changing single cells of a file. All else in it stays as it was, and a change is quick."""

import csv
import io
import re
import zipfile
from dataclasses import dataclass, replace
from typing import Protocol
from xml.sax.saxutils import escape

from setsc.errors import SetscError
from setsc.files.formulas import guarded
from setsc.files.layout import Layout

EDITABLE = (".xlsx", ".csv", ".tsv")
_MOST_COMPRESSED = 2_000_000  # bytes. Compressing more would keep the labeller waiting.


class Editor(Protocol):
    def changed(self, line: int, column: int, text: str) -> "Editor":
        """A copy with this in one cell. Lines count from 1, and columns from 0."""

    def content(self) -> bytes: ...


def editor_of(layout: Layout, content: bytes) -> Editor:
    return _Workbook.of(layout, content) if layout.sheet else _Delimited.of(layout, content)


@dataclass(frozen=True)
class _Delimited:
    layout: Layout
    lines: list[str]

    @classmethod
    def of(cls, layout: Layout, content: bytes) -> "_Delimited":
        text = content.decode(layout.encoding, "replace")
        made = cls(layout, io.StringIO(text, newline="").readlines())
        if made.content() != content:
            raise SetscError(
                f"{layout.path} is not all in {layout.encoding}. Save it as UTF-8, or as xlsx."
            )
        return made

    def changed(self, line: int, column: int, text: str) -> "_Delimited":
        delimiter = self.layout.delimiter or ","
        start = line - 1
        reader = csv.reader(self.lines[start:], delimiter=delimiter)
        cells = next(reader)
        stop = start + reader.line_num
        cells += [""] * (column + 1 - len(cells))
        cells[column] = guarded(text)
        record = io.StringIO()
        csv.writer(record, delimiter=delimiter).writerow(cells)
        last = self.lines[stop - 1]
        ending = last[len(last.rstrip("\r\n")) :]
        # A label has no line break, so the record keeps its number of lines.
        own = io.StringIO(record.getvalue().removesuffix("\r\n") + ending, newline="").readlines()
        own += [""] * (stop - start - len(own))
        return _Delimited(self.layout, [*self.lines[:start], *own, *self.lines[stop:]])

    def content(self) -> bytes:
        return "".join(self.lines).encode(self.layout.encoding, "replace")


@dataclass(frozen=True)
class _Workbook:
    """It edits the sheet's XML. openpyxl would take too long, and lose what it does not know."""

    layout: Layout
    rest: bytes  # an archive of every other part
    part: str
    xml: str

    @classmethod
    def of(cls, layout: Layout, content: bytes) -> "_Workbook":
        from setsc.files.read.spreadsheet import open_workbook

        with open_workbook(layout.path, computed=True) as book:
            part = book[layout.sheet]._worksheet_path
        rest = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as whole, zipfile.ZipFile(rest, "w") as others:
            for entry in whole.infolist():
                if entry.filename != part:
                    others.writestr(entry, whole.read(entry))
            xml = whole.read(part).decode()
        return cls(layout, rest.getvalue(), part, xml)

    def changed(self, line: int, column: int, text: str) -> "_Workbook":
        from openpyxl.utils import column_index_from_string, get_column_letter

        from setsc.files.write.workbooks import escaped

        row = re.search(rf'<(\w+:|)row\b[^>]*\br="{line}"[^>]*>(.*?)</\1row>', self.xml, re.S)
        cells = (
            re.findall(r"<(?:\w+:)?c\b(?:[^>]*/>|.*?</(?:\w+:)?c>)", row[2], re.S) if row else []
        )
        places = [re.match(r'[^>]*\br="([A-Z]+)', each) for each in cells]
        if not row or not all(places):
            raise SetscError(
                f"{self.layout.path} does not number its cells. Open it in a spreadsheet, and save "
                "it again."
            )
        by_column = {
            column_index_from_string(place[1]): each
            for place, each in zip(places, cells, strict=True)
            if place
        }
        style = re.match(r'[^>]*( s="\d+")', by_column.get(column + 1, ""))
        space = row[1]
        attributes = f'r="{get_column_letter(column + 1)}{line}"{style[1] if style else ""}'
        by_column[column + 1] = f"<{space}c {attributes}/>"
        if text:
            value = f"<{space}is><{space}t>{escape(escaped(text))}</{space}t></{space}is>"
            by_column[column + 1] = f'<{space}c {attributes} t="inlineStr">{value}</{space}c>'
        inside = "".join(each for _, each in sorted(by_column.items()))
        return replace(self, xml=self.xml[: row.start(2)] + inside + self.xml[row.end(2) :])

    def content(self) -> bytes:
        whole = io.BytesIO(self.rest)
        method = zipfile.ZIP_DEFLATED if len(self.xml) < _MOST_COMPRESSED else zipfile.ZIP_STORED
        with zipfile.ZipFile(whole, "a", method, compresslevel=1) as archive:
            archive.writestr(self.part, self.xml)
        return whole.getvalue()
