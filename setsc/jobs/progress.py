"""How a job tells whoever is watching how far it has come."""

from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """Silent as it stands; the command line draws it."""

    @contextmanager
    def task(self, title: str, documents: int | None, passes: int = 1) -> Iterator[None]:
        """A stretch of work in which each document is scored `passes` times."""
        yield

    def working(self) -> None:
        """The model is loaded, and what follows is scoring time."""

    def advance(self, documents: float, pairs: int) -> None:
        """No pairs means that these documents took no work, as when they came from the cache."""

    def hide(self) -> None:
        """Make way for results that are about to be printed."""
