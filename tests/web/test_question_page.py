"""The page of yes/no questions, in a real browser."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.sheets.formats import PairRecord, Question, label_digest, write_questions
from setsc.data.table import Document, ReadOptions
from tests.browser import assert_readable_on_a_phone, browser_page, look
from tests.servers import running

LABELS = [Label("refund", "wants <b>money</b> back"), Label("crash", "crash")]
PASSAGE = "Then the app crashed."
LONG = "😀 Nothing happened. " * 200


def write(path):
    """Sorted by hand, against the order of the draw."""
    rows = [(0, 1, "Known", "no"), (3, 1, LONG + PASSAGE + LONG, ""), (2, 0, "=Second", "yse")]
    questions = []
    for turn, label, text, answer in [*rows, (1, 0, "<img src=x> First", "")]:
        start = len(LONG) if PASSAGE in text else 0
        drawn = "d", 1, "c", 99, 99, "a", label_digest(LABELS[label].name), 20, 2
        record = PairRecord(
            *drawn, f"k{turn}", 1, 0.123, turn, start, start and start + len(PASSAGE)
        )
        questions.append(Question(Document(str(turn), text, {}, "in", 1), label, answer, record))
    write_questions(path, questions, LABELS)


@pytest.mark.parametrize("name", ["q.csv", "q.xlsx"])
def test_a_person_answers_by_key_and_touch_in_the_order_of_the_draw(name):
    write(Path(name))

    def answers():
        return [row.typed("your_answer") for row in Corpus([name], ReadOptions())]

    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
    with browser_page(**phone) as page, running("label", name, "--no-browser") as (_, address):
        page.goto(address)
        expect(page.locator("#text")).to_have_text("<img src=x> First")
        expect(page.locator("#description")).to_have_text("wants <b>money</b> back")
        assert "0.123" not in page.request.get(f"{address}rows/0").text()
        look(page)
        page.keyboard.type("yy")
        expect(page.locator("#text")).to_have_text("=Second")
        assert answers() == ["no", "", "yse", "yes"]

        look(page)
        page.tap("#unsure")
        expect(page.locator("#where")).to_contain_text("Now another label")
        expect(page.locator("#passage")).to_have_text(PASSAGE)
        expect(page.locator("#passage")).to_be_in_viewport()
        expect(page.locator("#yes")).to_be_in_viewport()
        assert_readable_on_a_phone(page)
        look(page)
        page.keyboard.press("n")
        expect(page.locator("#done")).to_have_text("3 of 3 answered")
        look(page)
        page.keyboard.press("y")
        assert answers() == ["no", "no", "?", "yes"]

        expect(page.locator("#notice")).to_contain_text("would change no to yes")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_contain_text("Changed for question 3: no → yes")
        for keys, said, now in (("zz", "Undone", "no"), (["Shift+Z"], "Redone", "yes")):
            look(page)
            for key in keys:
                page.keyboard.press(key)
            expect(page.locator("#status")).to_contain_text(said)
            assert answers() == ["no", now, "?", "yes"]
