"""`--keep-format`: the input written back as it was laid out, with columns added."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from setsc.errors import UsageError
from setsc.files.formulas import FormulaGuard
from setsc.files.layout import Add, Layout, in_step
from setsc.files.read.decoding import extension, open_text
from setsc.files.write.atomic import replacing

log = logging.getLogger(__name__)


def kept_layout(layout: Layout | None, output: Path | None, keep: bool) -> Layout | None:
    """The layout to write in. If that is not the input's, say what the output will lack."""
    source = extension(layout.path).replace(".xlsm", ".xlsx") if layout else None
    is_same = output is not None and source == output.suffix.lower()
    if keep and not is_same:
        raise UsageError(
            "--keep-format needs one CSV, TSV or xlsx input, and -o in the same format."
        )
    if layout and is_same and not keep:
        if layout.other_sheets:
            log.info("Hint: the output will lack the other sheets; --keep-format keeps them.")
        elif layout.delimiter not in (None, "\t" if source == ".tsv" else ","):
            log.info("Hint: the output will have another separator; --keep-format keeps this one.")
    return layout if keep else None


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
def extended(layout: Layout, path: Path, headers: Sequence[str]) -> Iterator[Add]:
    with replacing(path) as draft:
        if layout.sheet:
            from setsc.files.write.same_workbook import extended_workbook

            writing = extended_workbook(layout, draft, headers)
        else:
            writing = _extended_csv(layout, draft)
        with writing as add:
            if layout.header_line:
                add(layout.header_line, headers)
            yield add


@contextmanager
def _extended_csv(layout: Layout, draft: Path) -> Iterator[Add]:
    assert layout.delimiter
    with open_text(layout.path, layout.encoding) as original:
        mark = "\ufeff" if original.read(4096).startswith("\ufeff") else ""
        ending = original.newlines if isinstance(original.newlines, str) else "\r\n"
    decimal_sign = _decimal_sign(layout)
    guard = FormulaGuard()

    def shown(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.6f}".rstrip("0").rstrip(".").replace(".", decimal_sign)
        return guard(value)

    with draft.open("w", encoding=layout.encoding, errors="replace", newline="") as stream:
        stream.write(mark)
        rows = csv.writer(stream, delimiter=layout.delimiter, lineterminator=ending)
        with in_step(layout, lambda own, ours: rows.writerow(map(shown, own + ours))) as add:
            yield add
    guard.report()


def _decimal_sign(layout: Layout) -> str:
    if layout.delimiter == ",":
        return "."
    cells = [cell for record in islice(layout.records(), 1000) for cell in record.cells]
    commas = sum(bool(re.fullmatch(r"-?\d+,\d+", cell)) for cell in cells)
    points = sum(bool(re.fullmatch(r"-?\d+\.\d+", cell)) for cell in cells)
    # Excel separates by semicolons where the comma is the decimal sign.
    return "," if commas > points or (layout.delimiter == ";" and not points) else "."
