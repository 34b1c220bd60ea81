"""Records to a file. The extension decides the format."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol

from setsc.errors import UsageError
from setsc.files.table import Columns, Looks, as_text, values_of
from setsc.files.write.atomic import replacing
from setsc.files.write.delimited import DelimitedWriter

JSON_FORMATS = (".jsonl", ".ndjson", ".json")
TABLE_FORMATS = (".csv", ".tsv", ".xlsx", ".parquet")
_ROWS_AT_ONCE = 1024
# Valid inside a JSON string, but a terminal would obey them or a line reader split at them.
_RAW_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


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
    path: Path,
    types: Mapping[str, Any],
    looks: Looks | None = None,
) -> Iterator[Writer]:
    """`types` has the columns in order, as a survey gives them. Only a workbook has `looks`."""
    kind = format_of(path)
    columns = list(types)
    writer: Writer
    with replacing(path) as draft, ExitStack() as opened:
        if kind == ".xlsx":
            from setsc.files.write.workbooks import WorkbookWriter

            spool = opened.enter_context(tempfile.TemporaryFile())
            writer = WorkbookWriter(draft, columns, spool, looks or Looks())
        elif kind == ".parquet":
            from setsc.files.write.parquet import ParquetWriter

            writer = ParquetWriter(draft, columns, types)
        else:
            stream = draft.open("w", encoding="utf-8", errors="replace", newline="")
            writer = text_writer(opened.enter_context(stream), kind, columns)
        yield writer
        writer.close()


def text_writer(stream: IO[str], kind: str, columns: Sequence[str]) -> Writer:
    if kind in JSON_FORMATS:
        return JsonWriter(stream, columns, array=kind == ".json")
    return DelimitedWriter(stream, columns, "\t" if kind == ".tsv" else ",")
