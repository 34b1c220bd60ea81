"""From the names on a command line to tables: the extension decides the reader."""

import logging
import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

from setsc.errors import SetscError, UsageError, suggestion
from setsc.files.read import mail
from setsc.files.read.decoding import (
    decoded,
    encoding_note,
    encoding_of,
    extension,
    file_encoding,
    flaw,
    lines_of,
    open_text,
    read_whole,
)
from setsc.files.read.delimited import read_delimited
from setsc.files.read.json_files import read_json
from setsc.files.table import BLANK, TOO_LARGE, ReadOptions, Row, Table
from setsc.labels import fold

log = logging.getLogger(__name__)

STANDARD_INPUT = "standard input"
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (*_DELIMITERS, *_JSON, ".xlsx", ".xlsm", ".parquet")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_MANY_LINES = 10
_PAUSE_SECONDS = 0.2


def is_plain_folder(path: Path) -> bool:
    if not path.is_dir():
        return False
    if not any((path / name).exists() for name in ("state.json", "dataset_dict.json")):
        return True
    from setsc.files.read.arrow import is_saved_dataset

    return not is_saved_dataset(path)


def files_in(folder: Path) -> list[Path]:
    """Every file below the folder that is not hidden, in name order."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(f for f in files if not any(p[0] == "." for p in f.relative_to(folder).parts))


def given_texts(texts: Sequence[str]) -> Table:
    rows = [Row(n, {"text": text}) for n, text in enumerate(texts, 1)]
    return Table("--text", lambda: iter(rows), ["text"], unit="text")


def open_source(name: str, options: ReadOptions) -> Table:
    split = options.split
    if name == "-":
        return _standard_input(options)
    path = Path(name)
    try:
        exists = path.exists()
    except (OSError, ValueError):  # Too long for a file name: surely a sentence.
        exists = False
    if exists and path.is_file():
        return open_file(path, path.name, options)
    is_hub_id = re.fullmatch(r"[\w.-]+/[\w.-]+(:[\w.-]+)?", name) and split
    if (exists and path.is_dir()) or (is_hub_id and not exists and extension(path) not in _TABLES):
        from setsc.files.read.arrow import dataset_table, load_dataset

        return dataset_table(name, load_dataset(name, split))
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
    kind = extension(path)
    if kind in _DELIMITERS:
        return read_delimited(path, options, _DELIMITERS[kind])
    if kind in _JSON:
        return read_json(path, options)
    if kind in (".xlsx", ".xlsm"):
        from setsc.files.read.spreadsheet import read_workbook

        return read_workbook(path, options)
    if kind == ".parquet":
        from setsc.files.read.arrow import read_parquet

        return read_parquet(path)
    if kind in _OTHER_WORKBOOKS:  # Many an .xls is really a web page, or text with tabs.
        raise SetscError(
            f"{path} is not read as it is. Open it in a spreadsheet, and save it as xlsx."
        )
    if mail.is_mbox(path):
        return mail.read_mbox(path)
    if mail.is_message(path):
        return mail.read_message(path, shown)
    return _text_file(path, shown, options)


def _text_file(path: Path, shown: str, options: ReadOptions) -> Table:
    encoding = file_encoding(path, options)

    def each_line() -> Iterator[Row]:
        with open_text(path, encoding) as stream:
            yield from _line_rows(stream, str(path))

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


def _standard_input(options: ReadOptions) -> Table:
    """A thread reads ahead, so that a pause in the input shows, and need not hold up results."""

    def read(arrived: "queue.Queue[Any]") -> None:
        try:
            stream: Any = sys.stdin.buffer
            if sys.stdin is sys.__stdin__:  # Python cannot exit while a thread waits on its own.
                stream = os.fdopen(os.dup(stream.fileno()), "rb")
            peek: Callable[[int], bytes] = getattr(stream, "peek", lambda size: b"")
            encoding = encoding_of([peek(1 << 16)], STANDARD_INPUT, options)
            if not encoding.startswith("utf"):
                log.info("Reading %s: %s.", STANDARD_INPUT, encoding_note(encoding, options))
            for row in _line_rows(decoded(stream, encoding), STANDARD_INPUT):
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

    return Table(STANDARD_INPUT, rows, ["text"])


def _line_rows(stream: IO[str], source: str) -> Iterator[Row]:
    is_first = True
    for number, line in lines_of(stream):
        row = _text_row(number, line)
        if not row.error and not row.cells["text"]:
            yield replace(row, passed_over=BLANK)
            continue
        if is_first and (kind := _table_begun_by(line.strip()[:1000])):
            log.warning(
                "%s looks like %s, but each whole line is taken as a text. To read its fields, "
                "save it as a .%s file, and give that file's name.",
                source,
                kind,
                "jsonl" if kind == "JSON" else kind.lower(),
            )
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
    if len(cells) > 1 and (is_header or is_row or re.match(r'\w+[,;\t]"', line)):
        return "TSV" if "\t" in line else "CSV"
    return None


def _text_row(line: int, text: str) -> Row:
    error = flaw(text)
    trimmed = "\n".join(each.rstrip() for each in text.strip().split("\n"))
    return Row(line, {"text": "" if error == TOO_LARGE else trimmed}, error)
