import gzip
from email.message import EmailMessage
from pathlib import Path

import pytest

from setsc.data.read.documents import Corpus
from setsc.data.table import ReadOptions
from setsc.messages import SetscError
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


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("apple", "Hi, see this screenshot:\n\nYou charged me twice. Refund me."),
        ("applehtml", "Hi:\n\nYou charged me twice."),
        ("imgfirst", "You charged me twice. Sent from my iPhone"),
        ("signedfwd", "FYI\n\nForwarded message\n\nS\n\ninner refund"),
        ("fwd64", "FYI\n\nForwarded message\n\nS\n\ninner refund"),
        ("latin1_smart", "I can’t pay €20 – help"),
        ("gb2312_gbk", "退款 朱镕基 請"),
        ("sjis", "返金①㈱"),
        ("w874", "คืนเงิน"),
        ("emptycs", "refund"),
        ("unk8", "plain ascii refund"),
        ("badfrom", "refund"),
    ],
)
def test_the_whole_body_is_read(name, body):
    (document,) = documents(CASES / f"odd-mail/{name}.eml")
    assert (document.text, document.cells["attachments"]) == (f"S\n\n{body}", "")


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("Subject: Déjà\n\nvu à".encode(), "Déjà\n\nvu à"),
        (b"Subject: Re: =?iso-8859-1?q?can=92t?=\n pay\n\nHi", "Re: can’t pay\n\nHi"),
        (b"Subject: =?utf-8?b?x?=\nDate: soon\n\nHi", "=?utf-8?b?x?=\n\nHi"),
        (b"Content-Type: text/plain; charset=nonsense\n\nHi", "Hi"),
        (b"Content-Type: text/plain; charset=utf-7\n\n+IKw-5", "€5"),
    ],
)
def test_odd_headers_and_charsets(raw, text):
    Path("a.eml").write_bytes(raw)
    assert documents("a.eml")[0].text == text


def test_a_compressed_mailbox_without_what_was_deleted(caplog):
    caplog.set_level("INFO", "setsc")
    marks = ("Status: 0001", "Status: 0009", "Status2: 00200000", "Status2: 00800000")
    box = "".join(f"From - Mon\nX-Mozilla-{mark}\n\nText {n}\n\n" for n, mark in enumerate(marks))
    Path("inbox.mbox.gz").write_bytes(gzip.compress(box.encode()))
    assert [document.text for document in documents("inbox.mbox.gz")] == ["Text 0", "Text 3"]
    assert "passed over 2 deleted messages" in caplog.text


def test_what_is_no_mbox_is_refused():
    Path("a.mbox").write_text("Hello")
    with pytest.raises(SetscError, match="no mbox"):
        documents("a.mbox")
