"""Results on standard output, and notices on standard error. No text is read as markup."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from setsc.visible import visible

if TYPE_CHECKING:
    from setsc.reports.sections import Section

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(message: str, style: str = "", console: Console = err) -> None:
    console.print(Text(visible(message), style), soft_wrap=True)


def complain(message: str) -> None:
    say(message, "red")


class _Notices(logging.Handler):
    """Shows each of the library's messages once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            is_warning = record.levelno >= logging.WARNING
            say(f"Warning: {message}" if is_warning else message, "yellow" if is_warning else "")


@contextmanager
def notices() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    logger = logging.getLogger("setsc")
    handler = _Notices()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            # It speaks of what it would lose on saving, which --keep-format names in its own words.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    text_columns: int = 1,
    console: Console = out,
) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        grid.add_column(
            Text(name), justify="left" if index < text_columns else "right", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(Text(visible(cell)) for cell in row))
    console.print(grid)


def show(section: "Section") -> None:
    say(section.title, "bold", out)
    if section.rows:
        table(section.header, section.rows, section.text_columns)
    if section.note:
        say(section.note, "dim", out)
    out.print()


def bar(share: float, width: int = 20) -> str:
    return "█" * round(share * width) + "·" * (width - round(share * width))
