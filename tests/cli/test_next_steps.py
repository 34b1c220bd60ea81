"""Each printed command can be run as it is, forgets nothing and overwrites nothing."""

import re
from itertools import pairwise
from pathlib import Path

import pytest

from setsc.fit.start import save_profile
from setsc.profile.format import load_profile
from setsc.scoring.endpoint import Call
from tests.afternoon import fill, suggested

pytestmark = pytest.mark.usefixtures("tiny_default_embedder")


def flags_in(words):
    return {(flag, value) for flag, value in pairwise(words) if flag.startswith("-")}


@pytest.fixture
def page_fills(monkeypatch):
    """`setsc label` as if someone had answered every row on its page."""
    monkeypatch.setattr("setsc.cli.label._serve", lambda session, *_: fill(session.store.path))


def test_the_whole_afternoon_can_be_pasted_and_overwrites_nothing(setsc, export, tiny, monkeypatch):
    monkeypatch.setattr("setsc.fit.specs.choose_model", lambda *_: str(tiny("embedder")))
    for name in ("profile.json", "questions.xlsx", "labelled.xlsx"):
        Path(name).write_text("The user's own.")
    earlier = {}

    def paste(result, command):
        words = suggested(result, command)
        assert "FILE" not in words
        earlier.update({p: p.read_bytes() for p in Path().rglob("*.*") if "cache" not in p.parts})
        done = setsc(*words)
        assert all(path.read_bytes() == content for path, content in earlier.items())
        return done

    first = setsc("sample", *export, "--limit", 12, "-o", "dev.xlsx")
    fill("dev.xlsx")
    fitted = paste(first, "calibrate")
    paste(fitted, "classify")
    second = paste(fitted, "sample")
    fill("questions-2.xlsx")
    last = paste(paste(second, "calibrate"), "classify")
    assert int(re.search(r"(\d+) documents got your own", last.stderr)[1]) > 100
    assert Path("profile-3.json").exists()
    assert Path("report-2/report.html").exists()


def test_the_labels_and_ids_are_carried_into_a_second_round(setsc, on_cpu, tiny, export):
    asked = [*export, "--id-column", "id", "--labels", "labels.csv", "--limit", 12]
    first = setsc("sample", *asked, "-o", "dev.xlsx")
    fill("dev.xlsx")
    fitted = on_cpu(*suggested(first, "calibrate"), "--model", tiny("embedder"))
    again = " ".join(suggested(on_cpu(*suggested(fitted, "sample")), "calibrate"))
    assert again.startswith("calibrate dev.xlsx questions.xlsx --labels labels.csv")
    assert "--id-column id" in again


@pytest.mark.usefixtures("page_fills")
def test_whatever_is_printed_can_be_run_and_forgets_nothing(setsc, tiny, export, timed):
    timed(100)
    model = ["--model", str(tiny("embedder")), "--device", "cpu"]
    first = setsc(
        "sample", *export, "--labels", "labels.csv", *model, "--limit", 12, "-o", "dev.xlsx"
    )
    labelled = setsc(*suggested(first, "label"))
    assert suggested(labelled, "calibrate") == suggested(first, "calibrate")
    mine = ["--prompt", "About {label}", "--within", "2h", "--min-recall", "0.5", "--clean"]
    fitted = setsc(*suggested(labelled, "calibrate"), *mine)
    second = setsc(*suggested(fitted, "sample"))
    again = suggested(setsc(*suggested(second, "label")), "calibrate")
    assert again == suggested(second, "calibrate")
    assert again[1:3] == ["dev.xlsx", "questions.xlsx"]
    assert flags_in([*model, *mine[:-1], "--corpus", *export]) <= flags_in(again)
    assert {"--clean", "labels.csv"} <= set(again)
    last = setsc(*suggested(setsc(*again), "classify"))
    assert int(re.search(r"(\d+) documents got your own", last.stderr)[1]) > 100


@pytest.mark.usefixtures("page_fills")
def test_label_prints_no_command_that_it_cannot_know(setsc, export):
    setsc("sample", *export, "--labels", "labels.csv", "--limit", 3, "--no-cache", "-o", "dev.xlsx")
    assert "setsc calibrate" not in setsc("label", "dev.xlsx").stderr


@pytest.mark.usefixtures("page_fills")
def test_a_copy_of_a_sheet_and_an_added_label_are_followed(setsc, export):
    setsc("sample", *export, "--labels", "labels.csv", "--limit", 3, "-o", "dev.xlsx")
    Path("dev.xlsx").rename("anna.xlsx")
    words = suggested(setsc("label", "anna.xlsx", "-l", "late"), "calibrate")
    assert words[:4] == ["calibrate", "anna.xlsx", "--labels", "anna.xlsx"]
    assert ("--corpus", "tickets.xlsx") in flags_in(words)


@pytest.mark.parametrize("flag", ["--profile", "--labels"])
@pytest.mark.parametrize("says_its_call", [True, False])
def test_a_second_round_keeps_the_first_ones_choices(on_cpu, tiny, labelled, flag, says_its_call):
    asked = ["--model", str(tiny("deberta")), "--prompt", "topic", "--max-tokens", "30"]
    chosen = ["--otherwise", "the rest", "--min-recall", "0.5"]
    on_cpu("calibrate", "dev.csv", "--labels", "labels.txt", *asked, *chosen)
    if not says_its_call:
        path = Path("profile.json")
        save_profile(load_profile(path).with_record(call=None), path)
    more = on_cpu("sample", "test.csv", flag, "profile.json", "-o", "more.csv")
    assert flags_in([*asked, *chosen]) <= flags_in(suggested(more, "calibrate"))


def test_a_strangers_profile_cannot_name_a_server_or_a_missing_file(on_cpu, tiny, labelled):
    on_cpu("calibrate", "dev.csv", "--model", tiny("embedder"))
    flags = {"endpoint": ["http://localhost:1"], "labels": ["gone.csv"], "output": ["dev.csv"]}
    path = Path("profile.json")
    save_profile(load_profile(path).with_record(call=Call(("gone.xlsx",), flags)), path)
    words = suggested(on_cpu("sample", "test.csv", "--profile", path, "-o", "m.csv"), "calibrate")
    assert words[:4] == ["calibrate", "m.csv", "--labels", "profile.json"]
    assert not {"--endpoint", "dev.csv"} & set(words)


def test_sample_warns_of_a_language_that_the_model_does_not_know(setsc):
    Path("in.txt").write_text("Meine Bestellung ist leider immer noch nicht angekommen\n")
    asked = ["sample", "in.txt", "--lines", "-o", "dev.csv"]
    assert "not in English" in setsc(*asked, "--model", "deberta").stderr
    assert "not in English" not in setsc(*asked).stderr
