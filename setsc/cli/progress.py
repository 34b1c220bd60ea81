"""Progress with rate and time left: a bar on a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars

from setsc.cli.terminal import duration, err, say
from setsc.jobs.progress import Progress

log = logging.getLogger(__name__)

LONG_RUN_SECONDS, _SETTLED_SECONDS, _LINE_EVERY_SECONDS = 3600, 15, 30
FASTER_ROUTES = (
    "Faster routes: --model minilm; a profile from `setsc calibrate --cascade 0.2` or "
    "`setsc distill`; a lower --max-tokens; --shortlist K; more GPUs with --workers."
)


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self.bar: bars.Progress | None = None
        self.warned = False
        self._begin(None, None, 1)

    def _begin(self, title: str | None, documents: int | None, passes: int) -> None:
        self.title, self.total, self.passes = title, documents, passes
        self.done = self.worked = self.pairs = 0.0
        self.started: float | None = None
        self.last_line = time.monotonic()

    @contextmanager
    def task(self, title: str, documents: int | None, passes: int = 1) -> Iterator[None]:
        self._begin(title, documents, passes)
        try:
            yield
        finally:
            self.hide()
            self.title = None

    def hide(self) -> None:
        """Take the bar away, so that results can be printed. It returns with the next batch."""
        if self.bar:
            self.bar.stop()
            self.bar = None

    def working(self) -> None:
        self.started = self.started or time.monotonic()
        self._draw("starting")

    def advance(self, documents: float, pairs: int) -> None:
        self.done += documents / self.passes
        if not pairs or not self.started or not self.title:
            return
        self.worked += documents / self.passes
        self.pairs += pairs
        now = time.monotonic()
        elapsed = max(now - self.started, 1e-3)
        of_all = f" of {self.total:,}" if self.total else ""
        rate = self.pairs / elapsed
        shown = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        state = f"{self.done:,.0f}{of_all} documents, {shown} pairs/s"
        if self.total and self.worked:
            left = max(self.total - self.done, 0) * elapsed / self.worked
            state += f", {duration(left)} left"
            if left > LONG_RUN_SECONDS and elapsed > _SETTLED_SECONDS and not self.warned:
                log.warning("This run will take about %s. %s", duration(left), FASTER_ROUTES)
                self.warned = True
        self._draw(state)
        if not err.is_terminal and now - self.last_line > _LINE_EVERY_SECONDS:
            say(f"{self.title}: {state}")
            self.last_line = now

    def _draw(self, state: str) -> None:
        if not err.is_terminal or not self.title:
            return
        if not self.bar:
            columns = (self.title, bars.BarColumn(20), bars.TextColumn("{task.description}"))
            self.bar = bars.Progress(*columns, console=err, transient=True, redirect_stdout=False)
            self.bar.add_task(state, total=self.total)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=state, completed=self.done)
