"""The report, as a manager uses it, and the flags that feed it."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from setsc.report.corpus import CorpusReport
from setsc.report.figures import findings_json
from setsc.report.keywords import words_in
from tests.browser import PROGRAMS, assert_readable_on_a_phone, browser_page
from tests.chat_server import completion
from tests.planted import Model, months
from tests.support import CASES, downloaded, json_lines, read_csv, write_csv

MARKUP = "</script><img src=x onerror=alert(1)><!--documents-->"


@pytest.fixture
def page_of():
    def written(result):
        report = CorpusReport(MARKUP, result)
        Path("report.html").write_text(report.page(), "utf-8")
        return report, Path("report.html").resolve().as_uri()

    return written


@pytest.fixture
def spike():
    """In 2026-03, the first label has 600 more documents, which speak of vouchers."""
    random = np.random.default_rng(0)
    model = Model(random, [0.05, 0.3], skill=7, names=[MARKUP, "شكر"])
    month = np.arange(24_000) % 6
    more = (month == 2) & (random.random(len(month)) < 0.15)
    truth = model.truth(len(month))
    truth[more, 0] = True
    words = map("".join, random.choice(list("abcdefg"), (len(month), 6)))
    texts = [f"{w} {'voucher' * new} {MARKUP}" for w, new in zip(words, more.tolist(), strict=True)]
    return model.classified(
        truth, texts, month=months(month), region=random.choice(["A", "B"], len(month))
    )


def test_each_link_leads_to_a_fair_sample_of_its_own_documents(page_of, spike):
    report, address = page_of(spike)
    (finding,) = findings_json(report)
    assert (finding["kind"], finding["group"], finding["words"]) == (
        "spike",
        "2026-03",
        ["voucher"],
    )
    assert all(int(name[1:]) % 6 == 2 for name in finding["documents"])
    count = spike.splits[0].groups["2026-03"].count(0)
    with browser_page() as page:
        faults = []
        page.on("pageerror", lambda event: faults.append(event))
        page.on("dialog", lambda event: faults.append(event))
        page.goto(address)

        def listed():
            said = page.inner_text("#count")
            total = re.search(r"(?:for|about|all) ([\d,]+) doc", said)[1].replace(",", "")
            return int(total), page.locator("#documents .facts").all_inner_texts()

        page.click(".answers [data-finding]")
        total, facts = listed()
        assert total == count and all("2026-03-15" in each and MARKUP in each for each in facts)
        assert_readable_on_a_phone(page)
        page.get_by_label("Word").fill("VOUCHER")
        assert listed()[0] == pytest.approx(600, rel=0.1)
        page.get_by_label("region").select_option("B")
        assert listed()[0] == pytest.approx(300, rel=0.25)
        page.get_by_role("button", name="Close").click()

        page.locator("svg.plot a").nth(4).click()
        total, facts = listed()
        assert total == spike.splits[0].groups["2026-05"].count(0) and "2026-05" in facts[0]
        page.get_by_role("button", name="Close").click()
        page.locator(".overall a", has_text="(no label)").click()
        assert listed()[0] == spike.summary.total.count(2)
        assert not faults and not page.locator("img").count()


@pytest.mark.parametrize("browser", PROGRAMS)
def test_a_word_a_complaint_and_the_browsers_back(page_of, browser):
    random = np.random.default_rng(0)
    model = Model(random, [0.1, 0.3], skill=9)
    month = np.arange(1200) % 4
    has_rice = (month == 1) & (np.arange(1200) < 400)
    truth = model.truth(1200) | np.c_[has_rice, np.zeros(1200, bool)]
    words = map("".join, random.choice(list("abcdefg"), (1200, 6)))
    texts = [
        f"{w} price {'. ' * 600}{'Rice!' * new}"
        for w, new in zip(words, has_rice.tolist(), strict=True)
    ]
    tones = (truth * random.choice([-1, 1], truth.shape)).astype(np.int8)
    stars = 3 + 2 * tones[:, 1].clip(-1, 0) + random.integers(2, size=1200)
    result = model.classified(truth, texts, tones=tones, month=months(month), stars=stars)
    _, address = page_of(result)
    with browser_page(browser) as page:
        page.goto(address)
        assert re.search(
            r"label 1 at [\d.]+% \([\d.]+–[\d.]+\).* 95% interval", page.inner_text(".answers li")
        )
        page.locator(".finding a", has_text="rice").click()
        assert page.inner_text("#count") == "These are all 100 documents."
        assert page.locator("#documents mark").all_inner_texts() == ["Rice"] * 30
        if browser == "chromium":
            assert "Rice" in PdfReader(io.BytesIO(page.pdf())).pages[1].extract_text()
        page.get_by_label("Word").fill("pric")
        assert not page.locator("#documents li").count()

        page.evaluate("history.back()")
        expect(page.locator("dialog")).to_be_hidden()
        page.locator(".answers a", has_text="A complaint about").click()
        assert f"{(tones[:, 1] < 0).sum()} documents" in page.inner_text("#count")
        for facts in page.locator("#documents .facts").all_inner_texts():
            assert "label 1 (negative)" in facts and re.search("stars: [12]", facts)
        page.get_by_role("button", name="Close").click()
        expect(page.locator("dialog")).to_be_hidden()
        assert page.url == address


def test_paper_and_a_browser_without_scripts_get_three_documents_a_finding(page_of):
    random = np.random.default_rng(0)
    result = Model(random, [0.05]).by("region", [0.05] * 9 + [0.5] * 7, size=200)
    report, address = page_of(result)
    assert len(report.entries) == 7
    with browser_page(java_script_enabled=False) as page:
        page.goto(address)
        assert "2 smaller findings" in page.inner_text(".answers")
        sheets = PdfReader(io.BytesIO(page.pdf())).pages
    printed = " ".join(sheet.extract_text() for sheet in sheets)
    for finding in findings_json(report):
        assert all(re.search(rf"\b{name}\b", printed) for name in finding["documents"][:3])


def test_a_page_stays_under_five_megabytes_and_every_mark_keeps_a_document(page_of):
    random = np.random.default_rng(0)
    model = Model(random, [0.1] * 100)
    days = (np.datetime64("2024-01-01") + random.integers(250, size=6000)).astype(str)
    regions = np.char.add("x" * 150, random.integers(60, size=6000).astype(str))
    texts = [f"{n} " + "<注文>" * 250 for n in range(6000)]
    page_of(model.classified(model.truth(6000), texts, day=days, region=regions))
    assert Path("report.html").stat().st_size < 5e6
    data = json.loads(
        re.search('id="data">(.*?)</script>', Path("report.html").read_text("utf-8"))[1]
    )
    assert all(end for *_, count, end in data["views"] if count)
    names = [name for name, _ in data["splits"][1]["choices"]]
    assert len(set(names)) == len(names)


@pytest.fixture
def asked(on_cpu, server):
    """Labels and tones come from the mock, which finds them by their words."""

    def tone(body, document):
        question = re.search(r"writer (\w+) about (\w+)\?", body["messages"][0]["content"])
        p = 0.9 if question and " ".join(question.groups()) in document else 0.05
        return question and (200, {}, completion({"yes": p, "no": 1 - p}))

    server.fault = tone
    flags = ["-l", "food", "-l", "room", "--endpoint", server.url, "--model", "m"]
    return lambda *more, **options: on_cpu("classify", "in.csv", *flags, *more, **options)


def test_tone_is_asked_only_of_the_labels_given(asked, server):
    texts = ["positive food, negative room", "the food", "nothing"]
    write_csv(Path("in.csv"), [["text"], *zip(texts)])
    assert "for tone" in asked("--tone", "--dry-run").stdout
    found = json_lines(asked("--tone", "--summary", "s.csv", "--report", "r").stdout)
    assert [row["tones"] for row in found] == [
        {"food": "positive", "room": "negative"}, {"food": "unclear"}, {}
    ]  # fmt: skip
    assert sum("writer" in str(body) for body in server.asked) == 6
    assert [(r["positive"], r["negative"]) for r in read_csv(Path("s.csv"))] == [
        ("1", "0"),
        ("0", "1"),
    ]
    assert "Tone is not calibrated" in Path("r/report.html").read_text("utf-8")
    assert " 0 pairs scored" in asked("--tone", "--one-hot", "-o", "out.csv").stderr
    columns = [(r["has_room"], r["tone_room"]) for r in read_csv(Path("out.csv"))]
    assert columns == [("1", "negative"), ("0", ""), ("0", "")]


def test_an_embedder_hands_tone_to_the_default_model(on_cpu, tiny, monkeypatch):
    monkeypatch.setattr("setsc.fit.specs.DEFAULT_MODEL", str(tiny("llada")))
    flags = ["-l", "a", "--model", tiny("embedder"), "--threshold", 0, "--tone"]
    done = on_cpu("classify", "--text", "Hi", *flags)
    assert "cannot judge tone" in done.stderr and list(json_lines(done.stdout)[0]["tones"]) == ["a"]


def test_weights_and_outcomes_reach_the_summary_and_the_figures(asked):
    rows = [["food", 3, 1], ["room", "1,0", 4], ["nothing", 1, 4], ["nothing", 0, "N/A"]] * 10
    write_csv(Path("in.csv"), [["text", "w", "stars"], *rows])
    said = asked(
        "--weight", "w", "--outcome", "stars", "--summary", "s.csv", "--report", "r"
    ).stderr
    assert "food goes with lower stars" in said and "leave out 10 rows" in said
    food, room = read_csv(Path("s.csv"))
    assert (food["count"], food["share"], food["outcome_mean"]) == ("10", "0.6", "1")
    assert float(food["outcome_high"]) < -3 and float(room["outcome_effect"]) == pytest.approx(
        0, abs=1e-6
    )
    figures = {(r["figure"], r["label"]): r["value"] for r in read_csv(Path("r/figures.csv"))}
    assert (figures["share", "food"], figures["share", "(no label)"]) == ("0.6", "0.2")
    assert float(figures["outcome_effect", "food"]) == pytest.approx(
        float(food["outcome_effect"]), abs=1e-4
    )
    assert "association, and not cause" in Path("r/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flag", "cells", "expected"),
    [
        ("--weight", ["1", "", "2"], "line 3: 'n', for --weight, is empty"),
        ("--weight", ["1", "2", "-1"], "line 4: 'n', for --weight, holds '-1'"),
        ("--weight", ["1", "inf", "2"], "line 3"),
        ("--weight", ["0", "0", "0"], "every weight"),
        ("--weight", ["1", "1,250", "2"], "thousands or decimals"),
        ("--weight", ["1,5", "1.250", "2"], "thousands or decimals"),
        ("--outcome", ["good", "bad", ""], "line 2: 'n', for --outcome, holds 'good'"),
        ("--outcome", ["2", "3", "5 - very good"], "holds '5 - very good'"),
        ("--outcome", ["2", "2", ""], "no two different numbers"),
    ],
)
def test_a_bad_number_is_refused_before_any_scoring(asked, server, flag, cells, expected):
    write_csv(Path("in.csv"), [["text", "n"], *(["food", cell] for cell in cells)])
    assert expected in asked(flag, "n", "--summary", "s.csv", code=1).stderr
    assert not server.asked


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ("week", ["2026-W01", "2026-W14", "2026-W53"]),
        ("quarter", ["2025-Q4", "2026-Q2", "2027-Q1"]),
    ],
)
def test_weeks_and_quarters(asked, period, expected):
    days = ["2025-12-29", "2026-04-01", "2027-01-03"]
    write_csv(Path("in.csv"), [["text", "on"], *(["food", day] for day in days)])
    asked("--by", f"on:{period}", "--summary", "s.csv", "--report", "r")
    assert [row["on"] for row in read_csv(Path("s.csv"))][::2] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask @help_desk: https://t.co/abc or www.x.de/y &amp;amp; me@example.com", {"ask"}),
        ("<p class=big>Refund</p> didn't at example.com/portal&nbsp;u/someone", {"refund"}),
        ("मेरा भुगतान कटा", {"मेरा", "भुगतान", "कटा"}),
        ("快递太慢，アプリ", {"快递", "递太", "太慢", "アプリ"}),
    ],
)
def test_words_are_whole_and_none_is_from_a_link(text, expected):
    assert words_in(text) == expected


@pytest.mark.hub
def test_themes_get_names_that_tell_them_apart(on_cpu):
    downloaded("minilm")

    def found(case):
        done = on_cpu("discover", CASES / f"themes-{case}.csv", "--json")
        themes = [theme["keywords"] for theme in json.loads(done.stdout)["themes"]]
        assert all(themes)
        return themes, {word for words in themes for word in words}, done.stderr

    assert found("links")[1].isdisjoint(["com", "example", "https", "www", "amp", "portal"])
    assert found("german")[1].isdisjoint(["das", "ist", "und"])
    assert found("marks")[1] <= set(
        (CASES / "themes-marks.csv").read_text("utf-8").replace(",", " ").split()
    )
    _, words, said = found("cjk")
    assert max(map(len, words)) <= 4 and "not in English" not in said
    themes, words, _ = found("nonanswers")
    assert {"invoice", "courier"} <= words and len(themes) <= 6
