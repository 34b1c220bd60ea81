"""Bytes to lines of text. chardet names the encoding, and decoding is strict."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from setsc.data.table import MAX_ROW_CHARACTERS, TOO_LARGE, ReadOptions
from setsc.messages import SetscError, UsageError, explained

# Short texts do not tell one legacy encoding from another, so only the commonest is on offer.
_OFFERED = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SAMPLE_BYTES = 1 << 18
_UNDECODED = re.compile("[\udc00-\udcff]")

# Like surrogateescape, which leaves a mark for each bad byte, but for UTF-16 too.
codecs.register_error("setsc-mark", lambda error: ("\udcff", error.end))


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    remedy = "Check that it is whole and readable, and that any --encoding is right."
    with explained(f"Could not read {path}", remedy, OSError, EOFError, UnicodeError, zlib.error):
        with path.open("rb") as stream:
            is_gzip = stream.read(2) == b"\x1f\x8b"
        with gzip.open(path) if is_gzip else path.open("rb") as stream:
            yield stream


def file_encoding(path: Path, options: ReadOptions, name: str = "") -> str:
    with open_bytes(path) as stream:
        return encoding_of(iter(lambda: stream.read(1 << 12), b""), name or str(path), options)


def encoding_of(chunks: Iterable[bytes], name: str, options: ReadOptions) -> str:
    if options.encoding and not options.borrowed:
        return _codec(options.encoding)
    import chardet

    sample = _telling(chunks)
    if not (found := chardet.detect(sample, include_encodings=_OFFERED)["encoding"]):
        raise SetscError(f"{name} is binary, not text. Save it as UTF-8 text, CSV or xlsx.")
    if (found := _codec(found)) != "cp1252":
        return "utf-8" if found == "ascii" else found
    if options.encoding:
        return _codec(options.encoding)
    if len(b"".join(re.findall(rb"[\x80-\xff]{4,}", sample))) > max(8, _accents(sample) / 2):
        raise SetscError(  # Western languages have no long runs of accents.
            f"{name} is not UTF-8, UTF-16 or Windows-1252. Save it again as UTF-8, or name its "
            "encoding, as in --encoding cp1251."
        )
    return found


def _telling(chunks: Iterable[bytes]) -> bytes:
    """The file's start, and the parts that are not ASCII, since its one accent may come last."""
    sample = b""
    follows = True
    for chunk in chunks:
        sample += chunk if follows or not chunk.isascii() else b""
        follows = not chunk.isascii()
        if len(sample) > _SAMPLE_BYTES:
            break
    # A few bad bytes should spoil their own rows, not the verdict; nor should a log's colours.
    sound = sample.decode(errors="ignore").encode()
    sample = sound if 2 * _accents(sound) >= _accents(sample) else sample
    return sample.replace(b"\x1b", b" ").replace(b"\x1a", b" ")


def _accents(data: bytes) -> int:
    return len(data) - len(data.decode("ascii", "ignore"))


def _codec(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise UsageError(f"Unknown --encoding {name!r}. Try utf-8, cp1250 or shift_jis.") from None
    return codecs.lookup(name).name


def encoding_note(encoding: str, options: ReadOptions) -> str:
    if encoding == "cp1252" and not options.encoding:
        return "not UTF-8, so assumed to be Windows-1252 (--encoding)"
    return f"{encoding.upper().removesuffix('-SIG')} (--encoding)"


def decoded(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """Every line ending becomes \\n, and each bad byte a mark that `flaw` finds."""
    return io.TextIOWrapper(stream, encoding, "setsc-mark")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    with open_bytes(path) as raw, decoded(raw, encoding) as stream:
        yield stream


def lines_of(stream: IO[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines. One beyond the size limit is cut just past it, not held in memory."""
    read = partial(stream.readline, MAX_ROW_CHARACTERS + 1)
    for number, line in enumerate(iter(read, ""), 1):
        rest = line
        while len(rest) > MAX_ROW_CHARACTERS and not rest.endswith("\n"):
            rest = read()
        # Joined files have a byte-order mark in the middle, and DOS ends a file with Ctrl-Z.
        yield number, "" if line == "\x1a" else line.removeprefix("\ufeff")


def flaw(text: str) -> str | None:
    """Why a row's raw text cannot be trusted, if it cannot."""
    if len(text) > MAX_ROW_CHARACTERS:
        return TOO_LARGE
    if not text.isascii() and _UNDECODED.search(text):
        remedy = "save as UTF-8, or give --encoding"
        return f"it holds bytes that are not valid in its encoding; {remedy}"
    return None


def read_whole(stream: IO[str]) -> str:
    return stream.read(MAX_ROW_CHARACTERS + 1).removesuffix("\x1a").removeprefix("\ufeff")
