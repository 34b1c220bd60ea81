"""How far a job has come, and how long it has left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """Silent as it stands; the command line draws it."""

    def __init__(self) -> None:
        self.hint: str | None = None  # what to say if the job turns out to be slow
        self.scored = 0  # pairs that a model worked on, over all tasks
        self.reused = 0  # pairs that came from the cache
        self.left_to_a_server = 0  # pairs, cached or not
        self.unscored = 0  # those of them that it gave no score
        self.failed_documents = 0  # that had any of those
        self._begin(None, None, 1)

    def _begin(self, title: str | None, documents: int | None, passes: int) -> None:
        self.title = title
        self.total = documents
        self.passes = passes
        self.done = 0.0  # documents
        self.worked = 0.0  # those of them that took work
        self.pairs = 0
        self.elapsed = 0.0
        self.seconds_left = 0.0
        self.started: float | None = None

    @contextmanager
    def task(self, title: str, documents: int | None, passes: int = 1) -> Iterator[None]:
        """A stretch of work in which each document is scored `passes` times."""
        self._begin(title, documents, passes)
        try:
            yield
        finally:
            self.hide()
            self._begin(None, None, 1)

    def working(self) -> None:
        """The model is loaded, and what follows is scoring time."""
        self.started = self.started or time.monotonic()
        self.show()

    def advance(self, documents: float, pairs: int) -> None:
        """No pairs means that these documents took no work, as when they came from the cache."""
        self.done += documents / self.passes
        self.scored += pairs
        if pairs and self.started:
            self.worked += documents / self.passes
            self.pairs += pairs
            self.elapsed = max(time.monotonic() - self.started, 1e-3)
            if self.total and self.worked:
                self.seconds_left = max(self.total - self.done, 0) * self.elapsed / self.worked
            self.show()

    def show(self) -> None:
        pass

    def hide(self) -> None:
        """Make way for results that are about to be printed."""
