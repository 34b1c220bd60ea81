"""From a raw export to a report, by the commands that each step suggests."""

import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from tests.afternoon import TAGS, fill, suggested, truth
from tests.support import CASES, edit_json, read_csv, write_csv

pytestmark = pytest.mark.usefixtures("tiny_default_embedder")


def test_two_rounds_end_in_a_report(setsc, on_cpu, tiny, export):
    fit = ["--labels", "labels.csv", "--few-shot", "--corpus", *export]
    setsc("sample", *export, "--labels", "labels.csv", "--limit", 210, "-o", "dev.xlsx")
    drawn, small = fill("dev.xlsx"), ["--model", tiny("embedder"), "--json"]
    assert json.loads(on_cpu("calibrate", "dev.xlsx", *fit, *small).stdout)["documents"] == 210

    on_cpu(
        "sample",
        *export,
        "--profile",
        "profile.json",
        "--skip",
        "dev.xlsx",
        "--labels",
        "labels.csv",
        "-o",
        "more.xlsx",
    )
    chosen = fill("more.xlsx")
    assert (len(chosen), chosen & drawn) == (100, set())
    result = on_cpu("calibrate", "dev.xlsx", "more.xlsx", *fit, *small, "--report", "fit")
    found = json.loads(result.stdout)
    assert (found["fitted_on"], found["documents"]) == (310, 210)
    assert {row["verdict"] for row in found["labels"]} == {"good"}
    assert "of the labels given were right" in Path("fit/report.html").read_text("utf-8")

    on_cpu(
        *suggested(result, "classify"),
        *export[1:],
        "--corrections",
        "dev.xlsx",
        "--corrections",
        "more.xlsx",
        "-o",
        "labelled.xlsx",
        "--keep-format",
        "--report",
        "report",
        "--risk",
        "--summary",
        "s.csv",
        "--by",
        "opened:month",
    )
    header, *rows = list(openpyxl.load_workbook("labelled.xlsx").active.values)[1:]
    rows = [dict(zip(header, row, strict=True)) for row in rows]
    assert {row["id"] for row in rows if row["corrected"]} == drawn | chosen
    for row in rows:
        assert (row["risk"] == 0) == row["corrected"]
        if row["corrected"]:
            assert set(filter(None, (row["predicted_labels"] or "").split("; "))) == set(
                truth(row["verbatim"])
            )
    for line in read_csv(Path("s.csv")):
        truths = [
            line["label"] in truth(r["verbatim"])
            for r in rows
            if r["opened"][0] == line["opened"][-1]
        ]
        assert float(line["share_low"]) < np.mean(truths) < float(line["share_high"])
    page = Path("report/report.html").read_text("utf-8")
    assert all(part in page for part in ("&lt;b&gt;thanks", "2026-03", "occur together", "Typical"))
    assert not any(part in page for part in ("<b>thanks", "src=", "<link"))


@pytest.fixture
def within(setsc, on_cpu, tiny, export):
    setsc("sample", *export, "--limit", 40, "-o", "dev.xlsx")
    fill("dev.xlsx")
    asked = [
        "dev.xlsx",
        "--corpus",
        "tickets.xlsx",
        "--model",
        tiny("deberta"),
        "--prompt",
        "topic",
        "--json",
    ]
    return lambda limit: on_cpu("calibrate", *asked, "--within", limit)


def test_within_rules_out_what_is_too_slow_and_says_when_nothing_fits(within, timed):
    timed(1)
    result = within("1s")
    routes = json.loads(result.stdout)["routes"]
    assert [route["name"] for route in routes if route["micro_f1"] is not None] == ["embedding"]
    assert [route["name"] for route in routes if route["chosen"]] == ["embedding"]
    assert {"exact", "cascade", "student"} <= {route["name"] for route in routes}
    assert re.search("will take about.*No route fits 1 s.*too long", result.stderr, re.S)


def test_within_prefers_the_faster_of_two_that_it_cannot_tell_apart(within, timed):
    timed(100)
    routes = {route["name"]: route for route in json.loads(within("2h").stdout)["routes"]}
    assert routes["exact"]["micro_f1"] > 0.9
    assert (
        routes["exact"]["seconds"] > routes["cascade"]["seconds"] > routes["embedding"]["seconds"]
    )
    assert routes["embedding"]["chosen"]


def test_within_weighs_the_larger_embedder_alone_and_as_a_partner(
    within, timed, monkeypatch, copy_of
):
    timed(100)
    larger = copy_of("embedder")
    edit_json(larger / "config.json", layer_norm_eps=1e-5)
    monkeypatch.chdir(larger.parent)
    monkeypatch.setattr("setsc.fit.specs.LARGER_EMBEDDER", larger.name)
    rated = {r["name"] for r in json.loads(within("2h").stdout)["routes"] if r["micro_f1"]}
    assert {
        "embedding",
        larger.name,
        f"exact with {larger.name}",
        f"cascade with {larger.name}",
    } <= rated
    assert larger.name not in within("1s").stdout  # It could not be in time, so it is not fetched.


def test_within_teaches_a_student_where_that_fits_the_comparison(within, timed, monkeypatch):
    timed(100)
    monkeypatch.setattr("setsc.fit.timing._LEAST_BUDGET", 450)
    routes = {route["name"]: route for route in json.loads(within("20s").stdout)["routes"]}
    assert routes["exact"]["micro_f1"] is None
    assert routes["student"]["micro_f1"] > 0.7


@pytest.mark.parametrize(
    ("more", "said"), [(["--within", "1h"], "--corpus"), (["--within", "soon"], "such as 90s")]
)
def test_within_needs_a_corpus_and_a_time(setsc, labelled, more, said):
    assert said in setsc("calibrate", "dev.csv", *more, code=2).stderr


def test_copies_do_not_raise_the_reported_f1_and_conflicts_are_named(on_cpu, as_json, tiny):
    lines = (CASES / "duplicates.csv").read_text().splitlines()
    Path("once.csv").write_text("\n".join(lines[:21]))
    asked = ["--model", tiny("embedder"), "--few-shot", "--prompt", "default"]
    once, thrice = (as_json("calibrate", f, *asked) for f in ("once.csv", CASES / "duplicates.csv"))
    assert thrice["micro_f1"] == pytest.approx(once["micro_f1"])
    Path("odd.csv").write_text("\n".join([*lines[:21], lines[1].replace("billing", "bug")]))
    assert "Check odd.csv, line 2 and line 22" in on_cpu("calibrate", "odd.csv", *asked).stderr


def test_a_new_label_is_scored_alone_and_its_verdict_is_unknown(
    setsc, on_cpu, as_json, tiny, labelled
):
    asked = [
        "calibrate",
        "dev.csv",
        "--labels",
        "labels.txt",
        "--model",
        tiny("deberta"),
        "--few-shot",
        "--prompt",
        "topic",
    ]
    before = as_json(*asked)
    assert "no dev row has late" in on_cpu(*asked, "-l", "late").stderr
    assert "160 pairs" in setsc("cache").stdout
    after = as_json(*asked, "-l", "late", "--new-label", "late")
    assert after["labels"][-1]["verdict"] == "unknown"
    assert after["macro_f1"] == pytest.approx(before["macro_f1"], abs=0.1)


def test_otherwise_names_the_rest_and_is_never_scored(classify, model):
    asked = ["--text", "Hi", "-l", "a", "-l", "rest", *model, "--threshold", 1]
    (row,) = classify(*asked, "--otherwise", "rest")
    assert (row["labels"], list(row["probabilities"])) == (["rest"], ["a"])


def test_a_group_holds_without_a_profile_and_under_a_shortlist(on_cpu, classify, model, labelled):
    Path("l.csv").write_text("name,one_of\ngood,mood\nbad,mood\nrefund,\ncrash,\n")
    for row in classify("test.csv", "--labels", "l.csv", *model, "--shortlist", 1):
        assert len({"good", "bad"} & set(row["labels"])) == 1
        assert row["probabilities"]["good"] + row["probabilities"]["bad"] == pytest.approx(1)


def test_a_threshold_can_be_edited_beside_its_label(on_cpu, classify, tiny, labelled):
    on_cpu("calibrate", "dev.csv", "--model", tiny("embedder"))
    first, *rest = json.loads(Path("profile.json").read_text())["labels"]
    edit_json(Path("profile.json"), labels=[first | {"threshold": 0}, *rest])
    assert all(
        "crash" in row["labels"] for row in classify("test.csv", "--profile", "profile.json")
    )
    edit_json(Path("profile.json"), labels=[first | {"threshold": 45}, *rest])
    assert (
        "'crash' is 45"
        in on_cpu("classify", "test.csv", "--profile", "profile.json", code=1).stderr
    )


def test_a_corpus_unlike_dev_gets_a_warning(on_cpu, tiny, labelled):
    on_cpu("calibrate", "dev.csv", "--random", "--model", tiny("embedder"), "--few-shot")
    Path("odd.txt").write_text("".join(f"{n}: refund\n" for n in range(100)))
    for source, warned in ((["test.csv"], False), (["odd.txt", "--lines"], True)):
        assert (
            "unlike the labelled sample"
            in on_cpu("classify", *source, "--profile", "profile.json").stderr
        ) == warned


def test_dev_and_test_may_be_two_sheets_of_one_workbook(as_json, tiny, labelled):
    book = openpyxl.Workbook()
    for name in ("dev", "test"):
        sheet = book.create_sheet(name)
        for row in Path(f"{name}.csv").read_text().splitlines():
            sheet.append(row.split(","))
    book.save("both.xlsx")
    model = ["--model", tiny("embedder")]
    assert as_json("eval", "both.xlsx", "--sheet", "test", "--dev-split", "dev", *model) == as_json(
        "eval", "test.csv", "--dev", "dev.csv", *model
    )


def test_a_sheet_works_beside_a_source_that_needs_flags(setsc, on_cpu, tiny):
    rows = (f"{n},Zapłaciłem {'abcdefg'[n % 7] * 5} {TAGS[n % 2]},x\n" for n in range(30))
    Path("in.csv").write_bytes("".join(rows).encode("cp1250"))
    how = ["--header-row", 0, "--text-column", 2, "--encoding", "cp1250"]
    setsc("sample", "in.csv", *how, "-l", "refund", "-l", "crash", "--limit", 20, "-o", "dev.csv")
    sheet = [row | {"your_labels": row["2"].split()[-1]} for row in read_csv(Path("dev.csv"))]
    write_csv(Path("dev.csv"), [list(sheet[0]), *(row.values() for row in sheet)])
    fitted = on_cpu("calibrate", "dev.csv", "--corpus", "in.csv", *how, "--model", tiny("embedder"))
    said = on_cpu(*suggested(fitted, "classify"), *how, "--corrections", "dev.csv").stderr
    assert "30 documents, 0 cut" in said
    assert re.search(r"[23]\d documents got your own labels", said)


def test_corrections_outrank_a_group_which_outranks_a_threshold(classify, model):
    Path("l.csv").write_text("name,one_of\ngood,mood\nbad,mood\n")
    Path("mine.csv").write_text("text,labels\nMixed,good; bad\n")
    asked = ["--labels", "l.csv", *model, "--corrections", "mine.csv", "--threshold", 1]
    rows = classify("--text", "Mixed", "--text", "Other", *asked)
    assert [(len(row["labels"]), row["corrected"]) for row in rows] == [(2, True), (1, False)]


def test_a_cascade_that_within_chooses_is_an_ordinary_profile(within, timed, monkeypatch, classify):
    timed(100)
    monkeypatch.setattr(
        "setsc.fit.choosing._winner",
        lambda budget, fits, ratings: next(route for route in fits if route.name == "cascade"),
    )
    assert json.loads(within("2h").stdout)["method"] == "cascade"
    rows = classify(
        "tickets.xlsx", "--text-column", "verbatim", "--profile", "profile.json", "--scores"
    )
    assert 0.6 < np.mean([score is None for row in rows for score in row["scores"].values()]) < 1
