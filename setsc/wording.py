"""Sizes, times, counts, lists and users' text, as messages give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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


@dataclass(frozen=True)
class Flag:
    """Marks a parameter or a field as an option of the command line."""

    panel: Literal["Input", "Labels", "Model", "Output", "Advanced", "Decision", "Calibration"]
    metavar: str | None
    help: str
    least: int | None = None
    most: int | None = None
    names: str = ""  # unless it is called as its parameter is
