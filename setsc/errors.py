"""Faults that the user can mend. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable, Sequence


class SetscError(Exception):
    """A run failed for a reason that its message explains."""

    exit_code = 1


class UsageError(SetscError, ValueError):
    """The call itself is wrong: a missing argument, or options that exclude each other."""

    exit_code = 2


class Faults(SetscError):
    """Several faults in the user's data, all found in one run. Each is a sentence of its own."""

    MOST_LISTED = 100

    def __init__(self, faults: Sequence[str]) -> None:
        self.faults = list(faults)
        self.lines = self.faults[: self.MOST_LISTED]
        if unlisted := len(self.faults) - len(self.lines):
            self.lines.append(f"There are {unlisted:,} more.")
        super().__init__("\n".join(self.lines))

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return Faults, (self.faults,)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest known word, or nothing when none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def first_line(error: BaseException) -> str:
    """The gist of another library's exception, short enough for a one-line message."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__
