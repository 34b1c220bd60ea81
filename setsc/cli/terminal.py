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
_logger = logging.getLogger("setsc")


def say(message: str, style: str = "", console: Console = err) -> None:
    console.print(Text(visible(message), style), soft_wrap=True)


def complain(message: str, style: str = "red") -> None:
    """For errors and warnings, which `--quiet` does not hide."""
    was_quiet = err.quiet
    err.quiet = False
    try:
        say(message, style)
    finally:
        err.quiet = was_quiet


class _Notices(logging.Handler):
    """Shows each of the library's messages once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message in self.said:
            return
        self.said.add(message)
        if record.levelno >= logging.WARNING:
            complain(f"Warning: {message}", "yellow")
        else:
            say(message)


@contextmanager
def notices(quiet: bool) -> Iterator[None]:
    """The library logs routine steps at DEBUG, and what the user should notice at INFO."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    handler = _Notices()
    level = _logger.level
    _logger.addHandler(handler)
    _logger.setLevel(logging.WARNING if quiet else logging.DEBUG)
    err.quiet = quiet
    if quiet:
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
    try:
        with warnings.catch_warnings():
            # It speaks of what it would lose on saving, which --keep-format names in its own words.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(level)
        err.quiet = False


def hide_routine() -> None:
    _logger.setLevel(max(_logger.level, logging.INFO))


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
