"""Standard input: lines as they arrive, or a whole table."""

import atexit
import logging
import os
import queue
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from setsc.files.read.decoding import decoded, encoding_note, encoding_of
from setsc.files.read.delimited import read_delimited
from setsc.files.read.json_files import read_json
from setsc.files.read.lines import line_rows
from setsc.files.table import ReadOptions, Row, Table

log = logging.getLogger(__name__)

NAME = "standard input"
_PAUSE_SECONDS = 0.2


def read_standard_input(options: ReadOptions) -> Table:
    return _table(options) if options.input_format else _lines(options)


def _table(options: ReadOptions) -> Table:
    """It waits in a file, since every row is checked before any is scored."""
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
            encoding = encoding_of([peek(1 << 16)], NAME, options)
            if not encoding.startswith("utf"):
                log.info("Reading %s: %s.", NAME, encoding_note(encoding, options))
            for row in line_rows(decoded(stream, encoding), NAME, options.lines):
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
