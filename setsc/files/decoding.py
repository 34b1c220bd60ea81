"""Bytes to lines of text: gzip, byte-order marks, UTF-16 and Windows-1252."""

import codecs
import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from setsc.errors import SetscError, first_line
from setsc.files.table import MAX_ROW_CHARACTERS, TOO_LARGE

log = logging.getLogger(__name__)

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CONTROL_BYTE = re.compile(rb"[\x00-\x07\x0e-\x1a\x1c-\x1f]")
_BINARY_STARTS = (b"%PDF", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\xd0\xcf\x11\xe0")
_UNDECODED = re.compile("[\udc00-\udcff]")

# Like surrogateescape, which leaves a mark for each bad byte, but for UTF-16 too.
codecs.register_error("setsc-mark", lambda error: ("\udcff", error.end))


class NotText(SetscError):
    """A file holds binary data."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise SetscError(
            f"Could not read {name} ({first_line(error)}). Check that it is whole and readable."
        ) from None


def _open(path: Path) -> Any:
    with path.open("rb") as stream:
        is_gzip = stream.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")


def file_encoding(path: Path) -> str:
    with reading(path), _open(path) as stream:
        return encoding_of(iter(lambda: stream.read(1 << 16), b""), str(path))


def encoding_of(chunks: Iterable[bytes], name: str) -> str:
    """Judged on all the chunks: a file's only accented letter may be in its last row."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    valid = invalid = in_runs = 0
    for index, chunk in enumerate(chunks):
        if not index and (marked := _from_start(chunk, name)):
            return marked
        if not (text := decoder.decode(chunk)).isascii():
            bad = len(_UNDECODED.findall(text))
            invalid += bad
            valid += len(text) - len(text.encode("ascii", "ignore")) - bad
            in_runs += sum(map(len, re.findall("[\udc80-\udcff]{4,}", text)))
    # Other encodings almost never form valid UTF-8 by chance, so some of it means damaged UTF-8.
    if not invalid or (valid * 4 >= invalid and in_runs * 2 <= invalid) or valid >= invalid:
        return "utf-8-sig"
    if in_runs > 8 and in_runs * 2 > invalid:  # Western languages have no long runs of accents.
        raise SetscError(
            f"{name} is in an encoding that cannot be told for sure: it is not UTF-8, UTF-16 or "
            "Windows-1252. Save it again as UTF-8."
        )
    log.info("%s is not UTF-8; reading it as Windows-1252.", name)
    return "cp1252"


def _from_start(start: bytes, name: str) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    is_known_binary, most = start.startswith(_BINARY_STARTS), max(even, odd)
    if not is_known_binary and most > len(start) / 8 and min(even, odd) <= most / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    if is_known_binary or len(_CONTROL_BYTE.findall(start)) > 1 + len(start) / 50:
        raise NotText(f"{name} is binary, not text. Save it as UTF-8 text, CSV or xlsx.")
    return None


def decoded(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """Every line ending becomes \\n, and each bad byte a mark that `flaw` finds."""
    return io.TextIOWrapper(stream, encoding, "setsc-mark")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    with reading(path), decoded(_open(path), encoding) as stream:
        yield stream


def lines_of(stream: IO[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines. One beyond the size limit is cut just past it, not held in memory."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
        rest = line
        while len(rest) > MAX_ROW_CHARACTERS and not rest.endswith("\n"):
            rest = stream.readline(MAX_ROW_CHARACTERS + 1)
        # Joined files have a byte-order mark in the middle, and DOS ends a file with Ctrl-Z.
        yield number, "" if line == "\x1a" else line.removeprefix("\ufeff")


def flaw(text: str) -> str | None:
    """Why a row's raw text cannot be trusted, if it cannot."""
    if len(text) > MAX_ROW_CHARACTERS:
        return TOO_LARGE
    if not text.isascii() and _UNDECODED.search(text):
        return "it holds bytes that are not valid in the file's encoding; save the file as UTF-8"
    return None


def read_whole(stream: IO[str]) -> str:
    return stream.read(MAX_ROW_CHARACTERS + 1).removesuffix("\x1a")
