"""`--by`, in the summary and in the report, on a corpus with a planted trend and outlier."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from pypdf import PdfReader

from tests.browser import assert_readable_on_a_phone, browser_page
from tests.support import read_csv, write_csv

NAMES = ["refund", "crash", "thanks"]
HEADER = ["text", "labels", "opened", "region"]


def ticket(random, month, region):
    rates = [0.3, 0.03 * (month - 1), 0.85 if region == "r13" else 0.15]
    given = [name for name, rate in zip(NAMES, rates, strict=True) if random.random() < rate]
    filler = "".join(random.choice(list("bdgjqvxz"), 12))
    start = "مرحبا " if "refund" in given else ""
    return [start + " ".join([*given, filler]), "; ".join(given), f"2026-{month:02}-15", region]


@pytest.fixture
def run(on_cpu, tiny):
    """crash rises from 0 to 15%, and the smallest of 14 regions has far more thanks."""
    random = np.random.default_rng(0)
    regions = [f"r{n % 13}" for n in range(1170)] + ["r13"] * 36
    rows = [ticket(random, 1 + n % 6, region) for n, region in enumerate(regions)]
    rows.append(["stray", "", "1999-01-01", "r0"])
    write_csv(Path("all.csv"), [HEADER, *rows])
    fit = ["--model", tiny("embedder"), "--few-shot", "--prompt", "default"]
    on_cpu("calibrate", "all.csv", *fit, "--random", "--limit", 200)
    return lambda *more, **options: on_cpu(
        "classify", "all.csv", "--profile", "profile.json", *more, **options
    )


def summary(run, *more):
    run("--summary", "s.csv", *more)
    return read_csv(Path("s.csv"))


def test_directions_and_two_splits(run):
    rows = summary(run, "--by", "region")
    assert [r["direction"] for r in rows if (r["region"], r["label"]) == ("r13", "thanks")] == [
        "higher"
    ]
    assert [r["direction"] for r in rows if r["label"] == "refund"].count("unclear") >= 12

    crossed = summary(run, "--by", "region", "--by", "opened:month")
    assert list(crossed[0])[:3] == ["region", "opened", "label"]
    assert sum(int(r["documents"]) for r in crossed) == 3 * 1207
    # Along the months, so the outlier's first has nothing to differ from.
    first = [r for r in crossed if (r["region"], r["opened"]) == ("r13", "2026-01")]
    assert {r["direction"] for r in first} == {"unclear"}
    assert (
        "twice at most"
        in run("--report", "r", "--by", "a", "--by", "b", "--by", "c", code=2).stderr
    )


def test_corrections_are_known_in_every_share(run):
    for more in ([], ["--by", "region"]):
        for row in summary(run, "--corrections", "all.csv", *more):
            assert row["share"] == row["estimated_share"] == row["share_low"] == row["share_high"]
            assert float(row["expected_count"]) == int(row["count"])


def test_a_slope_that_is_missing_or_unclear_is_explained(run):
    content = json.loads(Path("profile.json").read_text())
    content["residuals"]["crash"]["slope"]["error"] = 1
    del content["residuals"]["thanks"]["slope"]
    Path("profile.json").write_text(json.dumps(content))
    said = run("--summary", "s.csv", "--by", "region").stderr
    assert "understate a change" in said
    assert "no interval for the shares by group of: crash" in said
    widths = [
        (r["label"], float(r["share_high"]) - float(r["share_low"]))
        for r in read_csv(Path("s.csv"))
    ]
    assert {label for label, width in widths if width == 1} == {"crash"}


def test_the_users_own_direction_keeps_its_name(classify, model):
    write_csv(Path("in.csv"), [["text", "direction"], ["Hi", "in"], ["Ho", "out"]])
    classify("in.csv", "-l", "a", *model, "--summary", "s.csv", "--by", "direction")
    found = [(r["direction"], r["setsc_direction"]) for r in read_csv(Path("s.csv"))]
    assert found == [("in", "unclear"), ("out", "unclear")]


def test_the_page_finds_the_trend_and_the_outlier_on_a_phone_and_on_paper(run):
    run("--report", "report", "--by", "opened:month", "--by", "region")
    with browser_page() as page:
        page.goto(Path("report/report.html").resolve().as_uri())
        assert_readable_on_a_phone(page)
        answers = page.inner_text(".answers")
        printed = " ".join(
            sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages
        )
        for text in (answers, " ".join(printed.split())):
            assert re.search(r"crash rose from \d%", text)
            assert "r13 stands out: thanks is higher" in text
        assert "refund rose" not in answers
        assert all(part in printed for part in ("Recall", "F1", "Typical examples", "(36)"))

        line = page.locator("figure:has(polyline)", has_text="crash").locator("polyline")
        across, down = np.array(
            [point.split(",") for point in line.get_attribute("points").split()], float
        ).T
        assert down[0] - down[-1] > 50  # of a plot 110 high
        assert np.diff(across).min() > 40  # The date in 1999 does not squeeze the months.
        assert page.locator(".notable rect").first.bounding_box()["width"] > 30
        assert page.locator("li:dir(rtl)", has_text="مرحبا").count()


def test_the_page_says_what_its_shares_are_of_and_spares_another_report(on_cpu, model, labelled):
    Path("l.csv").write_text("name,parent\nrefund,\ncrash,refund\nthanks,\n")
    on_cpu("eval", "test.csv", "--labels", "l.csv", *model, "--report", "r", "--threshold", 0)
    rating = Path("r/report.html").read_text("utf-8")
    assert all(part in rating for part in ("Mistakes in thanks", "wrongly given", "Support is"))

    Path("in.jsonl").write_text(
        '{"text": "One"}\n{"id": 2, "text": ""}\n{broken\n{"text": "A long one"}\n{"text": "x"}'
    )
    asked = [
        "in.jsonl",
        "--labels",
        "l.csv",
        *model,
        "--limit",
        4,
        *("--max-tokens", 2, "--long", "cut"),
        "--threshold",
        0,
    ]
    assert "report-accuracy.html" in on_cpu("classify", *asked, "--report", "r", code=3).stderr
    assert Path("r/report-accuracy.html").read_text("utf-8") == rating
    page = Path("r/report.html").read_text("utf-8")
    assert all(
        part in page
        for part in ("first 4 rows", "1 unreadable row", "had no text", "cut for length")
    )
    cells = re.findall('data-column="(?:Label|With)"><div dir="auto">(.*?)<', page)
    assert sorted(cells) == [
        "crash",
        "refund",
        "thanks",
        "thanks",
    ]  # Never the child with its parent.
