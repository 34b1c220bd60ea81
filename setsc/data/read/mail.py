"""Mail, from an .eml file or an mbox: a row for each message."""

import email
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import MessageError
from email.header import decode_header
from email.message import Message
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, Any

import webencodings

from setsc.data.read.cleaning import without_markup
from setsc.data.read.decoding import encoding_of, extension, flaw, open_bytes
from setsc.data.table import ReadOptions, Row, Table
from setsc.messages import SetscError, first_line

COLUMNS = ("sender", "date", "subject", "text", "attachments")
MAX_MESSAGE_BYTES = 100_000_000
_FORWARD = "message/rfc822"
_ENCODED_FORWARD = "application/x-encoded-message"
# Thunderbird leaves a deleted message in its mailbox, with one of these bits set.
_DELETED = {"x-mozilla-status": 0x8, "x-mozilla-status2": 0x200000}


def is_mbox(path: Path) -> bool:
    """Thunderbird and Apple Mail give a mailbox no extension."""
    return extension(path) in (".mbox", ".mbx") or _starts_with(path, rb"From \S.*\n[\w-]+: ")


def is_message(path: Path) -> bool:
    """Nor does a Maildir give its messages one."""
    delivered = rb"(Return-Path|Received|Delivered-To): .*\n(\s|[\w-]+: )"
    return extension(path) == ".eml" or _starts_with(path, delivered)


def read_message(path: Path, shown: str) -> Table:
    """`shown` is the document's id."""

    def rows() -> Iterator[Row]:
        with open_bytes(path) as stream:
            row = _row(1, stream.read(MAX_MESSAGE_BYTES + 1), is_in_mailbox=False)
        yield Row(1, {"id": shown, **row.cells}, row.error)

    return Table(str(path), rows, ["id", *COLUMNS], "message")


def read_mbox(path: Path) -> Table:
    if not _starts_with(path, b"From "):
        fault = f"{path} is no mbox, since it does not start with a From line."
        raise SetscError(f"{fault} Export it again.")

    def rows() -> Iterator[Row]:
        with open_bytes(path) as stream:
            for number, raw in enumerate(_messages(stream), 1):
                yield _row(number, raw, is_in_mailbox=True)

    return Table(str(path), rows, COLUMNS, "message")


def _messages(stream: IO[bytes]) -> Iterator[bytes]:
    """Python's `mailbox` cannot read a compressed file. One past the limit is cut there."""
    stream.readline()
    message = bytearray()
    while line := stream.readline(MAX_MESSAGE_BYTES + 1):
        if line.startswith(b"From "):
            yield bytes(message)
            message.clear()
        elif len(message) <= MAX_MESSAGE_BYTES:
            message += line
    yield bytes(message)


def _starts_with(path: Path, pattern: bytes) -> bool:
    if extension(path) == ".txt":
        return False
    with open_bytes(path) as stream:
        return re.match(pattern, stream.read(1000)) is not None


class _Part(Message):
    def get_content_type(self) -> str:
        """The parser would take an encoded forward for mail without decoding it first."""
        kind = super().get_content_type()
        encoding = str(self["content-transfer-encoding"]).strip().lower()
        is_encoded = encoding in ("base64", "quoted-printable")
        return _ENCODED_FORWARD if kind == _FORWARD and is_encoded else kind


def _parsed(raw: bytes) -> Message:
    """With the older policy, which leaves headers unparsed, so a damaged one spoils nothing."""
    return email.message_from_bytes(raw.removeprefix(b"\xef\xbb\xbf"), _Part)


def _row(number: int, raw: bytes, is_in_mailbox: bool) -> Row:
    if len(raw) > MAX_MESSAGE_BYTES:
        return Row(number, {}, "the message is over the limit of 100 MB; remove its attachments")
    try:
        message = _parsed(raw)
        if is_in_mailbox and _is_deleted(message):
            return Row(number, {}, passed_over="deleted")
        cells = {
            "sender": _header_text(message["from"]),
            "date": _date_of(message),
            "subject": _header_text(message["subject"]),
            "text": _text_of(message),
            "attachments": "; ".join(_attachments(message)),
        }
    except Exception as error:  # The parser raises many kinds on damaged mail.
        return Row(number, {}, f"it is not readable mail ({first_line(error)}); export it again")
    return Row(number, cells, flaw(cells["text"]))


def _is_deleted(message: Message) -> bool:
    with suppress(ValueError):
        return any(int(str(message.get(name, 0)), 16) & bit for name, bit in _DELETED.items())
    return False


def _date_of(message: Message) -> str:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(str(message["date"])).isoformat()
    return ""


def _header_text(value: Any) -> str:
    if isinstance(value, str):
        value = re.sub(r"[\r\n]", "", value)
    try:
        words = decode_header(value or "")
        text = "".join(w if isinstance(w, str) else _decoded(w, charset) for w, charset in words)
    except (MessageError, SetscError):
        text = str(value)
    return re.sub(r"[\r\n]", "", text).encode(errors="replace").decode()


def _text_of(message: Message) -> str:
    """The subject and the body, and those of any mail that it forwards."""
    pieces = [_header_text(message["subject"]), *_bodies(message)]
    for forward in _forwards(message):
        pieces += ["Forwarded message", _text_of(forward)]
    return "\n\n".join(filter(None, pieces))


def _bodies(part: Message) -> list[str]:
    """Every inline text, in order. A picture between two lines cuts a body into parts."""
    kind = part.get_content_type()
    if _is_attachment(part):
        return []
    if kind in ("text/plain", "text/html"):
        text = _decoded(_payload(part), part.get_content_charset()).replace("\r\n", "\n")
        text = without_markup(text) if kind == "text/html" else text.strip()
        return [text] if text else []
    if kind == "multipart/alternative":
        plain_first = sorted(_children(part), key=lambda p: p.get_content_type() != "text/plain")
        return next(filter(None, map(_bodies, plain_first)), [])
    return [text for child in _children(part) for text in _bodies(child)]


def _forwards(part: Message) -> Iterator[Message]:
    if part.get_content_type() == _FORWARD:
        yield from _inner(part)
    elif part.get_content_type() == _ENCODED_FORWARD:
        yield _parsed(_payload(part))
    for child in _children(part):
        yield from _forwards(child)


def _attachments(message: Message) -> Iterator[str]:
    """The names of the parts that are not read."""
    for part in message.walk():
        is_read = part.is_multipart() or part.get_content_type() == _ENCODED_FORWARD
        if _is_attachment(part) and not is_read:
            yield _header_text(part.get_filename()) or part.get_content_type()


def _is_attachment(part: Message) -> bool:
    return part.get_content_disposition() == "attachment"


def _children(part: Message) -> list[Message]:
    return _inner(part) if part.get_content_maintype() == "multipart" else []


def _inner(part: Message) -> list[Message]:
    payload = part.get_payload()
    return [each for each in payload if isinstance(each, Message)] if part.is_multipart() else []


def _payload(part: Message) -> bytes:
    data = part.get_payload(decode=True)
    return data if isinstance(data, bytes) else b""


def _decoded(data: bytes, charset: str | None) -> str:
    """A charset's name means what it does to a browser, which is often a larger set."""
    if charset and charset != "us-ascii":  # Many senders leave that default in place for any text.
        known = webencodings.lookup(charset)
        codec = known.codec_info.name if known and known.name != "replacement" else charset
        with suppress(LookupError):
            return data.decode(codec, "setsc-mark")
    codec = "ascii" if data.isascii() else encoding_of([data], "its text", ReadOptions())
    return data.decode(codec, "setsc-mark")
