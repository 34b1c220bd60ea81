"""`--keep-format`: the input written back as it was laid out, with columns added."""

import re
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np

from setsc.data.read.decoding import extension, open_text
from setsc.data.read.documents import Corpus, Survey, Watcher
from setsc.data.read.header import RawRow
from setsc.data.table import Layout, Put
from setsc.data.write.guard import replacing
from setsc.data.write.writers import DelimitedWriter
from setsc.messages import UsageError, counted, log, some
from setsc.storage import Spool

_LINES_THAT_SHOW_THE_DECIMAL_SIGN = 1000

Add = Callable[[int, Sequence[Any]], None]  # takes a row's line, and the values to add to it


def kept_format(corpus: Corpus, output: Path | None, keep: bool) -> "KeptFormat | None":
    """If the input's format is not kept, say what the output will lack."""
    layout = corpus.layout
    source = extension(layout.path).replace(".xlsm", ".xlsx") if layout else None
    is_same = output is not None and source == output.suffix.lower()
    if keep and not is_same:
        raise UsageError(
            "--keep-format needs one CSV, TSV or xlsx input, and -o in the same format."
        )
    if keep and layout and layout.sheet:
        from setsc.data.write.workbooks import check_keepable

        check_keepable(layout.path)
    if layout and is_same and not keep:
        if layout.other_sheets:
            log.info("Hint: the output will lack the other sheets; --keep-format keeps them.")
        elif layout.delimiter not in (None, "\t" if source == ".tsv" else ","):
            log.info("Hint: the output will have another separator; --keep-format keeps this one.")
    return KeptFormat(corpus, layout) if keep and layout else None


def check_spelling(layout: Layout, names: Sequence[str]) -> None:
    for name in names:
        try:
            name.encode(layout.encoding)
        except UnicodeError:
            raise UsageError(
                f"{layout.path} is in {layout.encoding}, which cannot spell {name!r}. Save it as "
                "UTF-8 or as xlsx."
            ) from None


@contextmanager
def _in_order_of_lines(add: Add) -> Iterator[Add]:
    """A ticket's rows may lie anywhere, so the values wait on disk until all are there."""
    lines = array("q")
    waiting = Spool()

    def put_aside(line: int, values: Sequence[Any]) -> None:
        lines.append(line)
        waiting.append(values)

    yield put_aside
    for number in np.argsort(lines):
        add(lines[number], waiting[number])


class KeptFormat:
    """It takes the file's records from the survey and from the labelling, and makes no pass."""

    def __init__(self, corpus: Corpus, layout: Layout) -> None:
        self.layout = layout
        self._source = corpus
        self._to_copy = layout.records()
        self.corpus = corpus  # to be labelled once, while the output is written
        if not corpus.is_merged:
            self._to_copy, to_label = tee(self._to_copy)
            self.corpus = corpus.through(to_label)
        self._width = 0
        self._damaged: list[str] = []
        self._decimal_signs: Counter[str] = Counter()

    def survey(self, limit: int | None, watchers: Sequence[Watcher]) -> Survey:
        records = map(self._measured, self.layout.records())
        source = self._source if self._source.is_merged else self._source.through(records)
        survey = source.survey(limit, watchers)
        deque(records, maxlen=0)  # The rows beyond the limit are copied too.
        return survey

    @contextmanager
    def extended(self, path: Path, headers: Sequence[str]) -> Iterator[Add]:
        with replacing(path) as draft:
            if self.layout.sheet:
                from setsc.data.write.workbooks import extended_workbook

                writing = extended_workbook(self.layout, draft, headers)
            else:
                writing = self._extended_csv(draft)
            with writing as put:

                def add(line: int, values: Sequence[Any]) -> None:
                    while (record := next(self._to_copy)).line < line:
                        put(record, [])
                    put(record, values)

                if self.layout.header_line:
                    add(self.layout.header_line, headers)
                if self._source.is_merged:
                    with _in_order_of_lines(add) as later:
                        yield later
                else:
                    yield add
                for record in self._to_copy:
                    put(record, [])
        if self._damaged:
            log.warning(
                f"{self.layout.path}: the output has "
                f"{counted(len(self._damaged), 'unreadable row')} changed or blank (line "
                f"{some(self._damaged, 5)}). Only the input has that whole."
            )

    def _measured(self, record: RawRow) -> RawRow:
        self._width = max(self._width, len(record.cells))
        if record.error:
            self._damaged.append(str(record.line))
        if self.layout.delimiter and record.line <= _LINES_THAT_SHOW_THE_DECIMAL_SIGN:
            numbers = (re.fullmatch(r"-?\d+([.,])\d+", cell) for cell in record.cells)
            self._decimal_signs.update(number[1] for number in numbers if number)
        return record

    @property
    def _decimal_sign(self) -> str:
        """Excel separates by semicolons where the comma is the decimal sign."""
        commas, points = self._decimal_signs[","], self._decimal_signs["."]
        is_comma = commas > points or (self.layout.delimiter == ";" and not points)
        return "," if is_comma and self.layout.delimiter != "," else "."

    @contextmanager
    def _extended_csv(self, draft: Path) -> Iterator[Put]:
        layout = self.layout
        assert layout.delimiter
        with open_text(layout.path, layout.encoding) as original:
            mark = "\ufeff" if original.read(4096).startswith("\ufeff") else ""
            ending = original.newlines if isinstance(original.newlines, str) else "\r\n"
        decimal_sign = self._decimal_sign

        def shown(value: Any) -> Any:
            if not isinstance(value, float):
                return value
            return f"{value:.6f}".rstrip("0").rstrip(".").replace(".", decimal_sign)

        with draft.open("w", encoding=layout.encoding, errors="replace", newline="") as stream:
            stream.write(mark)
            writer = DelimitedWriter(stream, layout.delimiter, ending)
            yield lambda row, ours: writer.write_row(
                row.followed_by([*map(shown, ours)], self._width)
            )
        writer.close()
