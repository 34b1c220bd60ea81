"""Results on standard output, and notices on standard error. No text is read as markup."""

import io
import logging
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path

from rich import box
from rich import progress as bars
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from setsc.messages import INTERVAL, duration, log, visible
from setsc.report.sections import Section
from setsc.scoring.matrix import Progress

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
_LONGEST_WORD = 60
LONG_RUN_SECONDS = 3600
_SETTLED_SECONDS = 15
_LINE_EVERY_SECONDS = 30
FASTER_ROUTES = (
    "Calibrating with --corpus and --within 30m finds the best faster route, such as "
    "--read-once, --cascade or --model minilm."
)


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
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.DEBUG)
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
        log.removeHandler(handler)
        log.setLevel(level)
        err.quiet = False


def hide_notices(below: int = logging.ERROR) -> None:
    """By default all, for what follows a command's own work and only reads its files again."""
    log.setLevel(max(log.level, below))


def table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    text_columns: int = 1,
    console: Console = out,
) -> None:
    cells = [[visible(cell) for cell in row] for row in rows]
    columns = list(zip_longest(header, *cells, fillvalue=""))
    gaps = 2 * (len(columns) - 1)
    widths = _widths(columns, console.width - gaps)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, (name, width) in enumerate(zip(header, widths, strict=True)):
        justify: JustifyMethod = "left" if index < text_columns else "right"
        grid.add_column(Text(name), justify=justify, width=width, overflow="fold")
    for row in cells:
        # An interval goes on a line of its own, and is not broken in the middle.
        fitted = (
            cell if cell_len(cell) <= room else re.sub(r" (?=\([-+\d])", "\n", cell)
            for cell, room in zip(row, widths, strict=False)
        )
        grid.add_row(*map(Text, fitted))
    grid.width = sum(widths) + gaps
    console.print(grid, crop=False)


def _widths(columns: Sequence[Sequence[str]], room: int) -> list[int]:
    """Cells wrap between words, the names in the first column last. No word is broken."""
    widths = [max(map(cell_len, column)) for column in columns]
    words = (re.findall(rf"{INTERVAL.pattern}|\S+", " ".join(column)) for column in columns)
    least = [min(max(map(cell_len, each), default=1), _LONGEST_WORD) for each in words]
    for places in (range(1, len(columns)), [0]):
        while sum(widths) > room and (loose := [p for p in places if widths[p] > least[p]]):
            widths[max(loose, key=lambda place: widths[place] - least[place])] -= 1
    return widths


def show(section: Section) -> None:
    say(section.title, "bold", out)
    if section.rows:
        table(section.header, section.rows, section.text_columns)
    for line in section.note.splitlines():
        say(line, "dim", out)
    out.print()


class TerminalProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self.bar: bars.Progress | None = None
        self.warned = False
        self.last_line = 0.0

    def hide(self) -> None:
        """Take the bar away, so that results can be printed. It returns with the next batch."""
        if self.bar:
            self.bar.stop()
            self.bar = None

    def show(self) -> None:
        if not self.title:
            return
        if not self.pairs:
            self.last_line = 0
            self._draw(self.title, "starting")
            return
        rate = self.pairs / self.elapsed
        of_all = f" of {self.total:,}" if self.total else ""
        shown = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        state = f"{self.done:,.0f}{of_all} documents, {shown} pairs/s"
        state += f", {duration(self.seconds_left)} left" if self.total else ""
        is_long = self.elapsed > _SETTLED_SECONDS and self.seconds_left > LONG_RUN_SECONDS
        if is_long and not self.warned:
            log.warning(f"This run will take about {duration(self.seconds_left)}. {FASTER_ROUTES}")
            self.warned = True
        self._draw(self.title, state)
        if not err.is_terminal and self.elapsed - self.last_line > _LINE_EVERY_SECONDS:
            log.debug(f"{self.title}: {state}")
            self.last_line = self.elapsed

    def _draw(self, title: str, state: str) -> None:
        if err.quiet or not err.is_terminal:
            return
        if not self.bar:
            columns = (title, bars.BarColumn(20), bars.TextColumn("{task.description}"))
            self.bar = bars.Progress(*columns, console=err, transient=True, redirect_stdout=False)
            self.bar.add_task(state, total=self.total)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=state, completed=self.done)


def next_step(*words: object) -> None:
    """A path that starts with a dash would be taken for a flag."""
    typed = (f"./{w}" if isinstance(w, Path) and str(w)[0] == "-" else str(w) for w in words)
    say(f"Next: setsc {shlex.join(typed)}")
