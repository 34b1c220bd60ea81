"""What setsc tells its user: errors that name a cause and a remedy, notices, and their wording."""

import difflib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

log = logging.getLogger("setsc")
INTERVAL = re.compile(r"\([-+\d][^()]*\)")  # No line is broken within one.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an exception class for it; MPS and the CPU only say so."""
    wordings = (
        "out of memory|(can't|cannot) allocate memory|not enough memory|paging file is too"
        "|_STATUS_ALLOC_FAILED|_ALLOCATION_FAILED"  # cuBLAS's and cuDNN's own
    )
    said = re.search(wordings, str(error), re.IGNORECASE)
    return isinstance(error, MemoryError) or bool(said) or "OutOfMemory" in type(error).__name__


@contextmanager
def explained(what: str, remedy: str, *kinds: type[Exception]) -> Iterator[None]:
    """Another library's failure becomes our error, with its gist as the cause.

    Many have no base class for theirs, so any is taken unless some `kinds` are named. A lack of
    memory passes, since the caller may be able to make room.
    """
    try:
        yield
    except Exception as error:
        is_named = isinstance(error, kinds or Exception)
        if not is_named or isinstance(error, SetscError) or is_out_of_memory(error):
            raise
        raise SetscError(f"{what} ({first_line(error)}). {remedy}".strip()) from None


@dataclass(frozen=True)
class Sentence:
    """Our wording, with places for a user's names, which a page must keep apart from it."""

    wording: str
    names: Sequence[str] = ()

    def __str__(self) -> str:
        return self.wording.format(*self.names)


def percentages(first: float, second: float) -> tuple[str, str]:
    """With as many digits as it takes to show how far apart they are."""
    digits = next((n for n in range(3) if 100 * abs(first - second) * 10**n >= 5), 3)
    return f"{first:.{digits}%}", f"{second:.{digits}%}"


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e7 else f"{size / 1e6:.1f} MB"


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def some(items: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def excerpt(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def visible(text: str) -> str:
    """The text on one line, with each control character spelled out."""
    line = re.sub(r"[\t\n\r\u2028\u2029]+", " ", text)
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], line)


def encodable(text: str) -> str:
    """With ? for half of an emoji, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
