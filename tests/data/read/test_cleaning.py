"""`--clean` removes what is surely not the customer's, and nothing else."""

import pytest

from setsc.data.read.cleaning import cleaned, needs_cleaning
from tests.support import CASES, read_csv

OWN = "You took the yearly fee from my card twice."
OLD = "Your parcel ships tomorrow."
FORWARDED = {row["id"]: row["text"] for row in read_csv(CASES / "forwarded.csv")}
FIELDS = "From: {}\nSent: Monday, 2 March 2026\nTo: Kim\nSubject: {}\n\n"
CUSTOMER = FIELDS.format("A Customer <c@example.org>", "Hello")
PASSED_ON = {
    "its own header": f"From: A Customer\nDate: Monday\nSubject: Hello\n\n{OWN}",
    "a long note": f"Morning Kim, this arrived in the wrong inbox on Friday.\n\n{CUSTOMER}{OWN}",
    "old outlook": f"Could somebody answer?\n\n-----Original Message-----\n{CUSTOMER}{OWN}",
    "a signature above": f"For the desk.\n\n-- \nSam\n\n{CUSTOMER}{OWN}",
    "a colleague added": f"Kim, can you take this?\n\nOn Monday, A Customer wrote:\n> {OWN}",
    "only a quote": f"> {OWN}\n> Please help.",
    "apple": f'<p>Hm.</p><p>Begin forwarded message:</p><blockquote type="cite">{OWN}</blockquote>',
    "gmail's html": (
        f'<div>Hm.</div><div class="gmail_quote">----- Forwarded message -----<br>{OWN}</div>'
    ),
    "german": f"Bitte prüfen und antworten, danke.\n\nVon: Kunde\nGesendet: Montag\n\n{OWN}",
    "dashes": f"Order 1234 from last week\n--\n{OWN}",
}
REPLIES = {
    "quoted": f"{OWN}\n\nOn Monday, Shop wrote:\n> {OLD}\n>\n> Thanks",
    "a wrapped attribution": f"{OWN}\n\nOn Monday, Shop <\nshop@example.com> wrote:\n\n> {OLD}",
    "unmarked": f"{OWN}\n\nOn Monday, Shop wrote:\n{OLD}",
    "outlook": f"{OWN}\n\n{'_' * 32}\n{FIELDS.format('Shop Support', 'Your order')}{OLD}",
    "old outlook": f"{OWN}\n\n-----Original Message-----\n{FIELDS.format('help@x.org', 'Hi')}{OLD}",
    "below": f"On Monday, Shop wrote:\n> {OLD}\n\n{OWN}",
    "signed": f"{OWN}\n\n-- \nA. Person\nParcel delivery\n\nOn Monday, Shop wrote:\n> {OLD}",
    "gmail's html": (
        f'<div>{OWN}</div><div class="gmail_quote"><div>On Monday, Shop wrote:</div>'
        f'<blockquote class="gmail_quote"><div>{OLD}</div></blockquote></div>'
    ),
}


@pytest.mark.parametrize("name", [*FORWARDED, *PASSED_ON])
def test_the_customers_words_stay(name):
    assert OWN in cleaned((FORWARDED | PASSED_ON)[name])


@pytest.mark.parametrize("name", REPLIES)
def test_what_was_replied_to_goes(name):
    assert cleaned(REPLIES[name]) == OWN


def test_a_subject_shows_that_outlooks_fields_are_a_reply():
    text = f"Re: Hello\n\n{OWN}\n\n{FIELDS.format('Kim', 'Hello')}{OLD}"
    assert cleaned(text) == f"Re: Hello\n\n{OWN}"


def test_the_flag_is_not_suggested_for_what_it_would_keep():
    assert not needs_cleaning(FORWARDED["gmail-forward"])
    assert needs_cleaning(FORWARDED["inline"])


def test_a_signature_under_dashes_goes():
    plain, _, signed = (row["text"] for row in read_csv(CASES / "footer.csv"))
    assert cleaned(signed) == plain


def test_deep_nesting_and_unclosed_tags_are_read():
    assert cleaned("<div>" * 10_000 + OWN + "</div>" * 10_000) == OWN
    assert cleaned(f"<p>{OWN}</p>" + "<a " * 10_000).startswith(OWN)
