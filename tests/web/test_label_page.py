"""The labelling page, in a real browser."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.browser import PROGRAMS, assert_readable_on_a_phone, browser_page, look
from tests.servers import running
from tests.support import read_csv, write_csv

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context.browser


@pytest.fixture
def opened(browser):
    """A phone's page on a sheet with these answers, and with 100 labels."""
    labels = [["T06", "trade policy"], ["free trade", ""], ["T16", "trade"], ["billing", ""]]
    labels += [[f"topic {n}", ""] for n in range(96)]
    write_csv(Path("labels.csv"), [["name", "description"], *labels])

    def open_sheet(*answers, text="Text"):
        rows = [[f"{text} {n + 1}", answer] for n, answer in enumerate(answers)]
        write_csv(Path("s.csv"), [["text", "your_labels"], *rows])
        asked = ["label", "s.csv", "--labels", "labels.csv", "--no-browser"]
        _, address = stack.enter_context(running(*asked))
        phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True}
        page = stack.enter_context(browser.new_page(**phone))
        page.goto(address)
        expect(page.locator("#where")).to_contain_text("Document")
        look(page)
        return page

    with ExitStack() as stack:
        yield open_sheet


def answers():
    return [row["your_labels"] for row in read_csv(Path("s.csv"))]


def press(page, *keys, then=None):
    for key in keys:
        page.wait_for_selector("body[aria-busy=false]")
        page.keyboard.press(key)
    if then:
        expect(page.locator("#where")).to_contain_text(f"Document {then} of")
        look(page)


def at_once(page, *keys):
    """With no time between them, however busy the machine is."""
    page.evaluate(
        """(keys) => keys.forEach(([key, code]) => document.activeElement.dispatchEvent(
            new KeyboardEvent("keydown", { key, code, bubbles: true })))""",
        [key if isinstance(key, list) else [key, ""] for key in keys],
    )


def test_a_sheet_is_labelled_by_keyboard_across_a_kill(setsc, browser, as_json, model):
    Path("labels.csv").write_text(
        "name,parent,at_most_one_of\nbilling,,\nrefund,billing,\nglad,,mood\nsad,,mood\n"
    )
    write_csv(Path("all.csv"), [["text"], *([f"{MARKUP} {letter * 9}"] for letter in "abcdefgh")])
    sampled = setsc("sample", "all.csv", "--labels", "labels.csv", "-o", "dev.xlsx")
    printed = shlex.split(re.search("setsc (label .*)", sampled.stderr)[1])
    with browser.new_page() as page:
        with running(*printed, "--no-browser") as (process, address):
            page.goto(address)
            press(page, then=1)
            assert page.inner_text("#text").startswith(MARKUP)
            steps = (["2", "Enter"], ["3", "4", "Enter"], "n", "u", ["1", "Enter"])
            for following, keys in enumerate(steps, 2):
                press(page, *keys, then=following)
            press(page, "z", then=5)
            assert_readable_on_a_phone(page)
            process.kill()
            process.wait()
            press(page, "n")
            expect(page.get_by_role("alert")).to_contain_text("has stopped")
        saved = [row[1] for row in openpyxl.load_workbook("dev.xlsx").active.values][1:6]
        assert saved == ["billing; refund", "sad", "none", "?", None]

        with running("label", "dev.xlsx", "--no-browser") as (process, address):
            page.goto(address)
            press(page, then=5)
            press(page, "/", *"gla", "Enter", "Enter", then=6)
            press(page, "b", "b", then=4)
            press(page, "2", "1", "3", "Enter", then=6)
            expect(page.locator("#done")).to_have_text("5 of 8 answered")
            expect(page.locator("#few")).to_contain_text(": billing, refund, glad, sad.")
            process.terminate()
            assert "give dev.xlsx to `setsc calibrate`" in process.stderr.read()
            assert process.wait() == 0
    found = as_json("calibrate", "dev.xlsx", "--labels", "dev.xlsx", *model)
    assert (found["documents"], [row["support"] for row in found["labels"]]) == (5, [1, 1, 2, 1])


def test_search_takes_the_exact_match_and_shows_what_it_took(opened):
    page = opened("", "", "")
    press(page, "/", *"trade")
    expect(page.locator("#labels b")).to_have_text(["T16", "T06", "free trade"])
    expect(page.locator(".highlighted b")).to_have_text("T16")
    press(page, "Enter", *"trade", "ArrowDown", "ArrowDown", "Enter")  # A letter starts it too.
    expect(page.locator("#chosen")).to_contain_text("free trade; T16 (trade)")
    expect(page.locator("#chosen")).to_be_in_viewport()
    press(page, "/", *"bil")
    page.tap("#save")
    press(page, then=2)
    expect(page.locator("#labels li")).to_have_count(100)
    assert answers() == ["free trade; T16", "", ""]
    assert_readable_on_a_phone(page)


@pytest.mark.parametrize("name", PROGRAMS)
def test_typing_a_name_only_searches_and_every_change_can_be_undone_and_redone(name):
    names = ["fisheries", "budget", "natural", "zoo", "urban", "2006"]
    Path("labels.txt").write_text("\n".join([*names, *(f"topic {n}" for n in range(94))]))
    write_csv(Path("s.csv"), [["text", "your_labels"], *([f"Text {n}", ""] for n in range(3))])
    asked = ["label", "s.csv", "--labels", "labels.txt", "--no-browser"]
    with (
        running(*asked) as (_, address),
        ThreadPoolExecutor() as run,
    ):  # Playwright runs once a thread.

        def use():
            with browser_page(name) as page:
                page.goto(address)
                press(page, then=1)
                press(page, *"zoo", "Enter", "Enter", then=2)
                press(page, *(key for each in names for key in (*each, "Enter")), "Enter", then=3)
                assert answers() == ["zoo", "; ".join(names), ""]

                page.dblclick("#undo")
                press(page, then=2)
                assert answers() == ["zoo", "", ""]
                expect(page.locator("#status")).to_contain_text("2006 → no answer")
                press(page, "Control+y")
                expect(page.locator("#status")).to_contain_text("Redone for document 2")
                press(page, then=2)
                page.click("#none")
                expect(page.locator("#notice")).to_contain_text("would replace")
                press(page, "Enter", then=3)
                expect(page.locator("#status")).to_contain_text("Changed for document 2")
                assert answers() == ["zoo", "none", ""]

        run.submit(use).result()


def test_settling_shows_both_answers_and_starts_from_what_they_share(browser):
    write_csv(Path("l.csv"), [["name", "description"], ["A1", "fees"], ["B2", "bugs"], ["C3", ""]])
    for name, answer in (("ann.csv", "A1; B2"), ("bob.csv", "A1; C3")):
        write_csv(Path(name), [["text", "your_labels"], ["line\n" * 300, answer]])
    asked = ["label", "ann.csv", "bob.csv", "--labels", "l.csv", "-o", "s.csv", "--no-browser"]
    size = {"width": 1366, "height": 650}
    with running(*asked) as (_, address), browser.new_page(viewport=size) as page:
        page.goto(address)
        press(page, then=1)
        expect(page.locator("#opinions mark")).to_have_text(["B2 (bugs)", "C3"])
        last = page.locator("#opinions li").last.bounding_box()
        assert last["y"] + last["height"] < page.locator("footer").bounding_box()["y"]
        assert page.locator("#save").bounding_box()["height"] >= 44
        press(page, "3", "Enter")
        expect(page.locator("#done")).to_have_text("1 of 1 answered")
    assert answers() == ["A1; C3"]


def test_no_row_is_answered_or_changed_before_it_is_seen(opened):
    page = opened("", "", "")
    # The second tap comes just after the next row has appeared.
    page.evaluate(
        """new MutationObserver((_, observer) => {
            observer.disconnect();
            setTimeout(() => document.getElementById("none").click());
        }).observe(document.getElementById("text"), { childList: true })"""
    )
    page.tap("#none")
    press(page, then=2)
    expect(page.locator("#notice")).to_contain_text("ignored")
    press(page, "ArrowLeft", then=1)
    press(page, "?")
    expect(page.locator("#notice")).to_contain_text("would replace none")
    assert answers() == ["none", "", ""]
    press(page, "Enter", then=2)
    assert answers() == ["?", "", ""]


def test_nothing_is_dropped_in_silence(opened):
    page = opened("", "")
    press(page, "1", "ArrowRight")
    expect(page.locator("#notice")).to_contain_text("not saved")
    Path(".~lock.s.csv#").touch()
    press(page, "Enter")
    expect(page.locator("#problem")).to_contain_text("open in a spreadsheet")
    press(page, "2")
    expect(page.locator("#chosen")).to_contain_text("T06 (trade policy); free trade")
    expect(page.locator("#problem")).to_contain_text("Not saved")
    Path(".~lock.s.csv#").unlink()
    press(page, "Enter", then=2)
    expect(page.locator("#problem")).to_be_empty()
    press(page, "3")
    page.tap("#discard")
    expect(page.locator("#chosen")).to_contain_text("nothing yet")
    assert answers() == ["T06; free trade", ""]


def test_mistyped_rows_come_up_and_any_row_is_a_step_away(opened):
    page = opened("billing", "biling; lost cause", "T06; mistake", *["none"] * 27)
    expect(page.locator("#done")).to_have_text("28 of 30 answered")
    press(page, "4", "Enter", then=3)
    page.locator("#strays input").uncheck()
    press(page, "Enter", then=2)
    assert answers()[1:3] == ["billing; lost cause", "T06"]
    page.fill("#number", "25")
    press(page, "Enter", then=25)
    page.tap("summary")
    page.locator("#answered button", has_text="T06").tap()
    press(page, then=3)


def test_an_arabic_keyboard_and_a_long_mixed_text(opened):
    page = opened("", "", text="Subject: hello\nمرحبا!\n" + "line\n" * 200)
    mark, first = page.evaluate(
        """["!", "م"].map((letter) => {
            const node = document.getElementById("text").firstChild;
            const range = new Range();
            range.setStart(node, node.data.indexOf(letter));
            range.setEnd(node, node.data.indexOf(letter) + 1);
            return range.getBoundingClientRect().left;
        })"""
    )
    assert mark < first
    press(page, "PageDown")
    assert page.evaluate("document.getElementById('text').scrollTop") > 100
    at_once(page, ["٤", "Digit4"], "Enter")
    press(page, then=2)
    at_once(page, "-")
    expect(page.locator("#done")).to_have_text("2 of 2 answered")
    assert answers() == ["billing", "none"]
