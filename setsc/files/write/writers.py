"""Records to a file. The extension decides the format."""

import csv
import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

from setsc.errors import UsageError
from setsc.files.formulas import FormulaGuard
from setsc.files.table import Guide, as_text
from setsc.files.write.atomic import replacing

JSON_FORMATS = (".jsonl", ".ndjson", ".json")
TABLE_FORMATS = (".csv", ".tsv", ".xlsx", ".parquet")
# Valid inside a JSON string, but a terminal would obey them or a line reader split at them.
_RAW_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Writer(Protocol):
    def write(self, record: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


def format_of(path: Path) -> str:
    if (kind := path.suffix.lower()) not in JSON_FORMATS + TABLE_FORMATS:
        raise UsageError(
            f"{path}: the extension decides the format, so it must be .csv, .tsv, .xlsx, "
            ".parquet, .jsonl or .json."
        )
    return kind


def to_json(value: Any, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, default=as_text)
    return _RAW_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class JsonWriter:
    def __init__(self, stream: IO[str], array: bool = False) -> None:
        self.stream = stream
        self.array = array
        self.started = False

    def write(self, record: dict[str, Any]) -> None:
        if self.array:
            self.stream.write((",\n" if self.started else "[\n") + to_json(record))
        else:
            self.stream.write(to_json(record) + "\n")
        self.started = True

    def close(self) -> None:
        if self.array:
            self.stream.write("\n]\n" if self.started else "[]\n")


class DelimitedWriter:
    def __init__(self, stream: IO[str], columns: Sequence[str], delimiter: str) -> None:
        self.columns = columns
        self.rows = csv.writer(stream, delimiter=delimiter)
        self.guard = FormulaGuard()
        self.rows.writerow(map(self.guard, columns))

    def write(self, record: dict[str, Any]) -> None:
        self.rows.writerow(self.guard(record.get(name)) for name in self.columns)

    def close(self) -> None:
        self.guard.report()


@contextmanager
def open_writer(
    path: Path,
    types: Mapping[str, Any],
    wide: Sequence[str] = (),
    guide: Guide | None = None,
) -> Iterator[Writer]:
    """`types` has the columns in order, as a survey gives them; `wide` ones hold long text.

    Only a workbook has room for the `guide`.
    """
    kind = format_of(path)
    columns = list(types)
    writer: Writer
    with replacing(path) as draft:
        if kind == ".xlsx":
            from setsc.files.write.workbooks import WorkbookWriter

            with tempfile.TemporaryFile() as spool:
                yield (writer := WorkbookWriter(draft, columns, wide, spool, guide))
                writer.close()
        elif kind == ".parquet":
            from setsc.files.write.parquet import ParquetWriter

            yield (writer := ParquetWriter(draft, columns, types))
            writer.close()
        else:
            with draft.open("w", encoding="utf-8", errors="replace", newline="") as stream:
                if kind in JSON_FORMATS:
                    writer = JsonWriter(stream, array=kind == ".json")
                else:
                    writer = DelimitedWriter(stream, columns, "\t" if kind == ".tsv" else ",")
                yield writer
                writer.close()
