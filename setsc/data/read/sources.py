"""From the names on a command line to tables. The extension decides, and plain text is the rest."""

import atexit
import os
import queue
import re
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

from setsc.data.labels import fold
from setsc.data.read import decoding, mail
from setsc.data.read.delimited import read_delimited
from setsc.data.read.json_files import read_json
from setsc.data.table import BLANK, TOO_LARGE, ReadOptions, Row, Table
from setsc.messages import SetscError, UsageError, log, suggestion

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (*_DELIMITERS, *_JSON, ".xlsx", ".xlsm", ".parquet")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_QUERY = '"SELECT id, text FROM tickets"'
_MANY_LINES = 10
NAME = "standard input"
_PAUSE_SECONDS = 0.2


def is_plain_folder(path: Path) -> bool:
    """Not one that `datasets` saved."""
    marks = (("dataset_dict.json",), ("state.json", "dataset_info.json"))
    return path.is_dir() and not any(all((path / n).is_file() for n in mark) for mark in marks)


def files_in(folder: Path) -> list[Path]:
    """Every file below the folder that is not hidden, in name order."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(f for f in files if not any(p[0] == "." for p in f.relative_to(folder).parts))


def open_source(name: str, options: ReadOptions) -> Table:
    split = options.split
    if name == "-":
        return read_standard_input(options)
    if name.startswith(("postgres://", "postgresql://")):  # It may hold a password.
        raise _refusal("That is a database's address", f"psql ADDRESS --csv -c {_QUERY}")
    path = Path(name)
    try:
        exists = path.exists()
    except (OSError, ValueError):  # Too long for a file name: surely a sentence.
        exists = False
    if exists and path.is_file():
        return open_file(path, path.name, options)
    is_hub_id = re.fullmatch(r"[\w.-]+/[\w.-]+(:[\w.-]+)?", name) and split
    is_on_the_hub = is_hub_id and not exists and decoding.extension(path) not in _TABLES
    if is_on_the_hub or (exists and path.is_dir()):
        from setsc.data.arrow import dataset_table, load_split

        return dataset_table(name, load_split(name, split))
    if exists:
        raise UsageError(f"{name} is not a regular file. Save it first, or pipe lines into `-`.")
    if " " in name.strip() and not re.search(r"\.\w{2,7}$", name):
        raise SetscError(f"No such file: {name[:60]!r}. To classify this sentence, use --text.")
    neighbours = [p.name for p in islice(path.parent.glob("*"), 1000)] if len(name) < 255 else []
    hub = " For a data set on the hub, add --split." if "/" in name and not path.suffix else ""
    hint = suggestion(path.name, neighbours, 0.75) or hub or " Check the path."
    raise SetscError(f"No such file or folder: {name}.{hint}")


def open_file(path: Path, shown: str, options: ReadOptions) -> Table:
    """`shown` is the id that a plain text file's document gets."""
    kind = decoding.extension(path)
    if kind in _DELIMITERS:
        return read_delimited(path, options, _DELIMITERS[kind], str(path))
    if kind in _JSON:
        return read_json(path, options, str(path))
    if kind in (".xlsx", ".xlsm"):
        from setsc.data.read.spreadsheet import read_workbook

        return read_workbook(path, options)
    if kind == ".parquet":
        from setsc.data.arrow import read_parquet

        return read_parquet(path)
    if kind in _OTHER_WORKBOOKS:  # Many an .xls is really a web page, or text with tabs.
        fault = f"{path} is not read as it is."
        raise SetscError(f"{fault} Open it in a spreadsheet, and save it as xlsx.")
    if mail.is_mbox(path):
        return mail.read_mbox(path)
    if mail.is_message(path):
        return mail.read_message(path, shown)
    refuse_database_file(path)
    return read_text(path, shown, options)


def refuse_database_file(path: Path) -> None:
    with decoding.open_bytes(path) as stream:
        start = stream.read(16)
    name = shlex.quote(str(path))
    if start == b"SQLite format 3\0":
        raise _refusal(f"{path} is an SQLite database", f"sqlite3 -csv -header {name} {_QUERY}")
    if start[8:12] == b"DUCK" and b"\0" in start:
        raise _refusal(f"{path} is a DuckDB database", f"duckdb -readonly -csv {name} {_QUERY}")


def _refusal(cause: str, export: str) -> UsageError:
    return UsageError(
        f"{cause}. Pipe its rows in, as in: {export} | setsc classify - --input-format csv "
        "--output-format csv --profile profile.json"
    )


def read_text(path: Path, shown: str, options: ReadOptions) -> Table:
    encoding = decoding.file_encoding(path, options)

    def each_line() -> Iterator[Row]:
        with decoding.open_text(path, encoding) as stream:
            yield from line_rows(stream, str(path))

    def whole() -> Iterator[Row]:
        with decoding.open_text(path, encoding) as stream:
            row = _text_row(1, decoding.read_whole(stream))
        yield Row(1, {"id": shown, **row.cells}, row.error)

    notes = [decoding.encoding_note(encoding, options)]
    if options.lines:
        return Table(str(path), each_line, ["text"], notes=notes)
    return Table(str(path), whole, ["id", "text"], "file", notes=notes)


def hint_at_lines(table: Table) -> None:
    if table.unit == "file":
        text = next(table.rows()).cells["text"]
        if (count := sum(bool(line.strip()) for line in text.split("\n"))) >= _MANY_LINES:
            notice = f"{table.name} is read as one document."
            log.info(f"{notice} If each of its {count} lines is one, add --lines.")


def line_rows(stream: IO[str], source: str, is_asked: bool = True) -> Iterator[Row]:
    """Unless lines are what `is_asked` for, a table is refused."""
    is_first = True
    for number, line in decoding.lines_of(stream):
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
            log.info(f"{source} looks like {kind}, but --lines takes each line as a text.")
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
    is_header = is_header and (len(cells) > 1 or fold(cells[0]) == "text")
    if is_header or is_row or re.match(r'\w+[,;\t]"', line):
        return "TSV" if "\t" in line else "CSV"
    return None


def _text_row(line: int, text: str) -> Row:
    error = decoding.flaw(text)
    trimmed = "\n".join(each.rstrip() for each in text.strip().split("\n"))
    return Row(line, {"text": "" if error == TOO_LARGE else trimmed}, error)


def read_standard_input(options: ReadOptions) -> Table:
    """A table waits in a file, since every row is checked before any is scored."""
    if not options.input_format:
        return _lines(options)
    folder = Path(tempfile.mkdtemp(prefix="setsc-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = folder / f"input.{options.input_format}"
    with path.open("wb") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
    if not path.stat().st_size:  # For no rows, SQLite prints not even the header.
        return Table(NAME, lambda: iter(()))
    if options.input_format == "jsonl":
        return read_json(path, options, NAME)
    return read_delimited(path, options, "\t" if options.input_format == "tsv" else ",", NAME)


def _lines(options: ReadOptions) -> Table:
    """A thread reads ahead, so that a pause in the input shows, and need not hold up results."""

    def read(arrived: "queue.Queue[Any]") -> None:
        try:
            stream: Any = sys.stdin.buffer
            if sys.stdin is sys.__stdin__:  # Python cannot exit while a thread waits on its own.
                stream = os.fdopen(os.dup(stream.fileno()), "rb")
            peek: Callable[[int], bytes] = getattr(stream, "peek", lambda size: b"")
            encoding = decoding.encoding_of([peek(1 << 16)], NAME, options)
            if not encoding.startswith("utf"):
                log.info(f"Reading {NAME}: {decoding.encoding_note(encoding, options)}.")
            for row in line_rows(decoding.decoded(stream, encoding), NAME, options.lines):
                arrived.put(row)
            arrived.put(None)
        except Exception as error:  # It is raised again in the main thread.
            arrived.put(error)

    def rows() -> Iterator[Row]:
        arrived: queue.Queue[Any] = queue.Queue(16)
        threading.Thread(target=read, args=[arrived], daemon=True).start()
        while True:
            try:
                row = arrived.get(timeout=_PAUSE_SECONDS)
            except queue.Empty:
                yield Row(0, {}, pause=True)
                row = arrived.get()
            if isinstance(row, Exception):
                raise row
            if row is None:
                return
            yield row

    return Table(NAME, rows, ["text"], is_stream=True)
