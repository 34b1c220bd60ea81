from email.message import EmailMessage
from pathlib import Path

import pytest

from setsc.errors import SetscError
from setsc.files.read.documents import Corpus
from setsc.files.table import ReadOptions
from tests.support import CASES, read_csv


def documents(path):
    return list(Corpus([str(path)], ReadOptions()))


def saved(message, name="a.eml"):
    Path(name).write_bytes(bytes(message))
    return name


def mail(subject, body, **how):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(body, **how)
    return message


@pytest.mark.parametrize("name", ["mail", "inbox.mbox"])
def test_each_message_is_a_document_with_its_sender_and_date(classify, model, name):
    found = documents(CASES / name)
    assert [document.text for document in found] == [
        "My visit\n\nFar too expensive for a small coffee.",
        "My visit\n\nThe barista was rude to my mother.",
        "My visit\n\nWe waited half an hour for two teas.",
    ]
    assert found[1].cells["sender"] == "visitor1@example.org"
    classify(CASES / name, "-l", "a", *model, "--summary", "s.csv", "--by", "date:month")
    assert [(r["date"], r["documents"]) for r in read_csv(Path("s.csv"))] == [("2026-03", "3")]


def test_a_mailbox_needs_no_extension():
    Path("Inbox").write_bytes((CASES / "inbox.mbox").read_bytes().replace(b"\n", b"\r\n"))
    assert [d.text for d in documents("Inbox")] == [d.text for d in documents(CASES / "inbox.mbox")]


def test_html_charsets_and_attachments(caplog):
    caplog.set_level("INFO", "setsc")
    message = mail("Größe", "<p>Zu <b>groß</b></p>", subtype="html", charset="latin-1")
    message.add_attachment(b"%PDF", "application", "pdf", filename="bill.pdf")
    message.add_attachment(mail("First", "Charged twice"))
    (document,) = documents(saved(message))
    assert document.text == "Größe\n\nZu groß\n\nForwarded message\n\nFirst\n\nCharged twice"
    assert document.cells["attachments"] == "bill.pdf"
    assert "attachments of 1 message are named, but not read" in caplog.text


def test_text_with_no_charset_is_decoded_and_an_unknown_one_is_an_error():
    Path("a.eml").write_bytes("Subject: Hi\n\nDéjà vu".encode())
    assert documents("a.eml")[0].text == "Hi\n\nDéjà vu"
    Path("b.eml").write_bytes(b"Content-Type: text/plain; charset=nonsense\n\nHi")
    assert "message 1: it is not readable mail" in documents("b.eml")[0].error


def test_what_is_no_mbox_is_refused():
    Path("a.mbox").write_text("Hello")
    with pytest.raises(SetscError, match="no mbox"):
        documents("a.mbox")
