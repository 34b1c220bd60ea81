"""Mail, from an .eml file or an mbox: a row for each message."""

import email
import email.policy
import mailbox
import re
from collections.abc import Iterator
from contextlib import closing
from email.message import EmailMessage
from pathlib import Path
from typing import IO, Any

from setsc.errors import SetscError, first_line
from setsc.files.read.decoding import encoding_of, flaw, reading
from setsc.files.read.markup import without_markup
from setsc.files.table import ReadOptions, Row, Table

COLUMNS = ("sender", "date", "subject", "text", "attachments")
MAX_MESSAGE_BYTES = 100_000_000


def is_mbox(path: Path) -> bool:
    """Thunderbird and Apple Mail give a mailbox no extension."""
    return path.suffix.lower() in (".mbox", ".mbx") or _starts_with(path, rb"From \S.*\n[\w-]+: ")


def is_message(path: Path) -> bool:
    """Nor does a Maildir give its messages one."""
    delivered = rb"(Return-Path|Received|Delivered-To): .*\n(\s|[\w-]+: )"
    return path.suffix.lower() == ".eml" or _starts_with(path, delivered)


def read_message(path: Path, shown: str) -> Table:
    """`shown` is the document's id."""

    def rows() -> Iterator[Row]:
        with reading(path), path.open("rb") as stream:
            row = _row(1, stream)
        yield Row(1, {"id": shown, **row.cells}, row.error)

    return Table(str(path), rows, ["id", *COLUMNS], "message")


def read_mbox(path: Path) -> Table:
    with reading(path), path.open("rb") as stream:
        if stream.read(5) != b"From ":
            raise SetscError(
                f"{path} is no mbox, since it does not start with a From line. Export it again, "
                "and do not compress it."
            )

    def rows() -> Iterator[Row]:
        with reading(path), closing(mailbox.mbox(path, create=False)) as box:
            for number, key in enumerate(box.iterkeys(), 1):
                yield _row(number, box.get_file(key))

    return Table(str(path), rows, COLUMNS, "message")


def _starts_with(path: Path, pattern: bytes) -> bool:
    if path.suffix.lower() == ".txt":
        return False
    with reading(path), path.open("rb") as stream:
        return re.match(pattern, stream.read(1000)) is not None


def _row(number: int, stream: IO[bytes] | Any) -> Row:
    raw = stream.read(MAX_MESSAGE_BYTES + 1)
    if len(raw) > MAX_MESSAGE_BYTES:
        return Row(number, {}, "the message is over the limit of 100 MB; remove its attachments")
    try:
        message = email.message_from_bytes(
            raw.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default
        )
        date = getattr(message["date"], "datetime", None)
        cells = {
            "sender": str(message["from"] or ""),
            "date": date.isoformat() if date else "",
            "subject": str(message["subject"] or ""),
            "text": _text_of(message),
            "attachments": "; ".join(_attachments(message)),
        }
    except Exception as error:  # The header parser raises many kinds on damaged mail.
        return Row(number, {}, f"it is not readable mail ({first_line(error)}); export it again")
    return Row(number, cells, flaw(cells["text"]))


def _text_of(message: EmailMessage) -> str:
    """The subject and the body, and those of any mail that is forwarded as an attachment."""
    plain = _body(message, "plain")
    pieces = [str(message["subject"] or ""), plain or without_markup(_body(message, "html"))]
    for part in message.iter_attachments():
        if part.get_content_type() == "message/rfc822":
            pieces += ["Forwarded message", _text_of(part.get_content())]
    return "\n\n".join(filter(None, pieces))


def _body(message: EmailMessage, kind: str) -> str:
    part = message.get_body((kind,))
    data = part.get_payload(decode=True) if part is not None else None
    if part is None or not isinstance(data, bytes):
        return ""
    declared = part.get_content_charset("us-ascii")
    if declared == "us-ascii":  # The default, which many senders leave in place for any text.
        declared = encoding_of([data], "its text", ReadOptions()) if not data.isascii() else "ascii"
    return data.decode(declared, "setsc-mark").replace("\r\n", "\n").strip()


def _attachments(message: EmailMessage) -> Iterator[str]:
    """The names of the parts that are not read."""
    for part in message.walk():
        if part.get_content_maintype() not in ("multipart", "message") and part.is_attachment():
            yield part.get_filename() or part.get_content_type()
