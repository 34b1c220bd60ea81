"""Progress with rate and time left: a bar on a terminal, and a line now and then in a log."""

import logging

from rich import progress as bars

from setsc.cli.terminal import err
from setsc.jobs.progress import Progress
from setsc.wording import duration

log = logging.getLogger(__name__)

LONG_RUN_SECONDS = 3600
SLOW_RUN_SECONDS = 120
_SETTLED_SECONDS = 15
_LINE_EVERY_SECONDS = 30
FASTER_ROUTES = (
    "Calibrating with --corpus and --within 30m finds the best faster route, such as "
    "--read-once, --cascade or --model minilm."
)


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
        if self.elapsed > _SETTLED_SECONDS:
            if self.seconds_left > LONG_RUN_SECONDS and not self.warned:
                log.warning(
                    "This run will take about %s. %s", duration(self.seconds_left), FASTER_ROUTES
                )
                self.warned = True
            if self.hint and self.elapsed + self.seconds_left > SLOW_RUN_SECONDS:
                log.info("%s", self.hint)
                self.hint = None
        self._draw(self.title, state)
        if not err.is_terminal and self.elapsed - self.last_line > _LINE_EVERY_SECONDS:
            log.debug("%s: %s", self.title, state)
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
