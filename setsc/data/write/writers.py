"""Records to a file. The extension decides the format."""

import json
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import compress, groupby, islice
from pathlib import Path
from types import NoneType
from typing import IO, Any, Protocol

import numpy as np

from setsc.data.cells import FORMULA, as_cell, as_text, values_of
from setsc.data.table import Columns, Looks
from setsc.data.write.guard import replacing
from setsc.messages import UsageError, counted, log

JSON_FORMATS = (".jsonl", ".ndjson", ".json")
TABLE_FORMATS = (".csv", ".tsv", ".xlsx", ".parquet")
_ROWS_AT_ONCE = 1024
# Valid inside a JSON string, but a terminal would obey them or a line reader split at them.
_RAW_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_MILLIONTHS = 1_000_000


class Writer(Protocol):
    def write(self, columns: Columns) -> None: ...

    def close(self) -> None: ...


def format_of(path: Path) -> str:
    if (kind := path.suffix.lower()) not in JSON_FORMATS + TABLE_FORMATS:
        raise UsageError(
            f"{path}: the extension decides the format, so it must be .csv, .tsv, .xlsx, "
            ".parquet, .jsonl or .json."
        )
    return kind


def to_json(value: Any, indent: int | None = None) -> str:
    text = _encoder(indent).encode(value)
    if text.isascii() and "\x7f" not in text:  # Far quicker than the search below.
        return text
    return _RAW_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@cache
def _encoder(indent: int | None) -> json.JSONEncoder:
    return json.JSONEncoder(ensure_ascii=False, indent=indent, default=as_text)


class JsonWriter:
    def __init__(self, stream: IO[str], columns: Sequence[str] = (), array: bool = False) -> None:
        self.stream = stream
        self.columns = columns
        self.array = array
        self.started = False

    def write(self, columns: Columns) -> None:
        rows = zip(*map(values_of, columns), strict=True)
        self.write_objects(dict(zip(self.columns, row, strict=True)) for row in rows)

    def write_objects(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            if self.array:
                self.stream.write((",\n" if self.started else "[\n") + to_json(record))
            else:
                self.stream.write(to_json(record) + "\n")
            self.started = True

    def close(self) -> None:
        if self.array:
            self.stream.write("\n]\n" if self.started else "[]\n")


def write_table(
    path: Path,
    types: Mapping[str, Any],
    records: Iterable[Mapping[str, Any]],
    looks: Looks | None = None,
) -> None:
    remaining = iter(records)
    with open_writer(path, types, looks) as writer:
        while block := list(islice(remaining, _ROWS_AT_ONCE)):
            writer.write([[record.get(name) for record in block] for name in types])


@contextmanager
def open_writer(
    path: Path, types: Mapping[str, Any], looks: Looks | None = None
) -> Iterator[Writer]:
    """`types` has the columns in order, as a survey gives them. Only a workbook has `looks`."""
    kind = format_of(path)
    columns = list(types)
    writer: Writer
    with replacing(path) as draft, ExitStack() as opened:
        if kind == ".xlsx":
            from setsc.data.write.workbooks import WorkbookWriter

            writer = WorkbookWriter(draft, columns, looks or Looks())
        elif kind == ".parquet":
            from setsc.data.arrow import ParquetWriter

            writer = ParquetWriter(draft, columns, types)
        else:
            stream = draft.open("w", encoding="utf-8", errors="replace", newline="")
            writer = text_writer(opened.enter_context(stream), kind, columns)
        yield writer
        writer.close()


def text_writer(stream: IO[str], kind: str, columns: Sequence[str]) -> Writer:
    if kind in JSON_FORMATS:
        return JsonWriter(stream, columns, array=kind == ".json")
    writer = DelimitedWriter(stream, "\t" if kind == ".tsv" else ",")
    writer.write_row(columns)
    return writer


class DelimitedWriter:
    def __init__(self, stream: IO[str], delimiter: str, end: str = "\r\n") -> None:
        self.stream = stream
        self.delimiter = delimiter
        self.end = end
        self._guarded = 0  # cells that got an apostrophe
        # Each probability after its delimiter, spelled when it is first met. The last is for NaN.
        self._spelled = np.zeros(_MILLIONTHS + 2, "S9")
        self._spelled[-1] = delimiter

    def write_row(self, cells: Sequence[Any]) -> None:
        line = self.delimiter.join(quoted(self._as_text(cells), self.delimiter))
        self.stream.write((line or '""' * len(cells)) + self.end)

    def write(self, columns: Columns) -> None:
        runs = groupby(columns, key=lambda column: isinstance(column, np.ndarray))
        parts = [
            self._probabilities(list(run)) if are_probabilities else self._cells(list(run))
            for are_probabilities, run in runs
        ]
        lines = (line[1:] or '""' for line in map("".join, zip(*parts, strict=True)))
        self.stream.write(self.end.join([*lines, ""]))

    def close(self) -> None:
        if self._guarded:
            log.warning(
                f"Put a ' before {counted(self._guarded, 'cell')}, since a spreadsheet runs one "
                "that starts with =, +, - or @ as a formula. setsc reads them back without it, "
                "and xlsx output needs none."
            )

    def _as_text(self, values: Sequence[Any]) -> Sequence[str]:
        """It is quicker for the commonest kinds of column."""
        kinds = set(map(type, values))
        if kinds == {int}:
            return list(map(str, values))
        if kinds <= {bool, NoneType}:
            return list(map({True: "true", False: "false", None: ""}.__getitem__, values))
        texts = [v if type(v) is str and not FORMULA.match(v) else as_cell(v) for v in values]
        changed = compress(texts, map(operator.ne, texts, values))
        self._guarded += sum(text[:1] == "'" for text in changed)
        return texts

    def _cells(self, columns: Sequence[Any]) -> list[str]:
        """Each row's, with a delimiter before each cell."""
        cells = (quoted(self._as_text(column), self.delimiter) for column in columns)
        return list(map(self.delimiter.join, zip([""] * len(columns[0]), *cells, strict=True)))

    def _probabilities(self, columns: Sequence[Any]) -> list[str]:
        """The same. They are most of a file, and spelling each would take most of its time."""
        places = np.nan_to_num(np.rint(np.column_stack(columns) * _MILLIONTHS), nan=-1).astype(int)
        is_new = self._spelled.view(np.uint8)[:: self._spelled.itemsize][places] == 0
        new = np.unique(places[is_new])
        self._spelled[new] = [self.delimiter + as_text(p) for p in (new / _MILLIONTHS).tolist()]
        rows = np.full((len(places), len(columns) + 1), b"\n", self._spelled.dtype)
        rows[:, :-1] = self._spelled[places]
        return rows.tobytes().translate(None, b"\0").decode().splitlines()


def quoted(cells: Sequence[str], delimiter: str) -> list[str]:
    """As the csv module would, which takes several times as long."""
    return [
        '"' + cell.replace('"', '""') + '"'
        if delimiter in cell or '"' in cell or "\n" in cell or "\r" in cell
        else cell
        for cell in cells
    ]
