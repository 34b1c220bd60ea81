import json
import math
import re
import shutil
from pathlib import Path

import openpyxl
import pytest

from tests.support import EXAMPLES, edit_json, flags, read_csv, write_csv

pytestmark = pytest.mark.usefixtures("labelled", "tiny_default_embedder")
RECORD = "setsc_record"
DEV = ["dev.csv", "--labels", "labels.txt"]


@pytest.fixture
def profile(on_cpu, model):
    on_cpu("calibrate", *DEV, *model, "--prompt", "topic", "-o", "p.json")
    return ["--profile", "p.json"]


@pytest.mark.parametrize("more", [[], ["--few-shot"], ["--corpus", "test.csv", "--within", "5m"]])
def test_eleven_labels_take_thirty_lines_at_most(on_cpu, tiny, more):
    shutil.copytree(EXAMPLES, "examples")
    shutil.copytree(tiny("embedder"), "model")
    on_cpu("classify", "--text", "The first use checks the model.", "-l", "a", "--model", "model")
    asked = ["examples/dev.csv", "--labels", "examples/labels.txt", "--limit", 60]
    asked += flags(["spam", "security", "press"])
    result = on_cpu("calibrate", *asked, "--model", "model", *more)
    lines = (result.stdout + result.stderr).splitlines()
    assert sum(math.ceil(max(len(line), 1) / 120) for line in lines) <= 30
    assert len(re.findall("good|fair|poor|unknown", result.stdout)) >= 11
    assert "Prompts tried" not in result.stdout


def test_quiet_leaves_only_warnings_and_errors(on_cpu, model):
    fitted = on_cpu("calibrate", *DEV, *model, "--limit", 8, "--quiet")
    assert "were right" in fitted.stdout
    assert {line.split()[0] for line in fitted.stderr.splitlines()} == {"Warning:"}
    assert not on_cpu("classify", "--text", "Hi", "-l", "a", *model, "--quiet").stderr
    assert on_cpu("classify", "gone.csv", "-l", "a", "--quiet", code=1).stderr.startswith("Error")


def test_one_text_gets_no_table_of_shares(on_cpu, model):
    asked = ["classify", "-l", "a", *model, "--text", "Hi"]
    assert "Share" not in on_cpu(*asked).stderr
    assert "Share" in on_cpu(*asked, "--text", "Ho").stderr


def test_what_verbose_prints(on_cpu, model):
    result = on_cpu("calibrate", *DEV, *model, "--limit", 8, "--verbose")
    for expected in ("Prompts tried", "Out-of-fold F1 on 8", "temperature", "pooled", "Threshold"):
        assert expected in result.stdout
    assert "Too few positives" in result.stderr
    assert "add --random" in result.stderr
    assert json.loads(Path("profile.json").read_text())["format_version"] == 5


def test_few_shot_learns_from_the_texts_and_stores_none(as_json, model):
    assert as_json("calibrate", *DEV, *model, "--few-shot")["method"] == "few-shot"
    assert as_json("eval", "test.csv", "--profile", "profile.json")["micro_f1"] > 0.9
    assert "refund and crash" not in Path("profile.json").read_text()


def test_refitting_scores_nothing(as_json, model, monkeypatch):
    as_json("calibrate", *DEV, *model, "--few-shot")
    monkeypatch.delattr("setsc.models.transformer.Transformer.forward")
    assert (
        as_json("calibrate", *DEV, *model, "--few-shot", "--objective", "macro")["documents"] == 40
    )


def test_costs_set_the_threshold(as_json, model):
    found = as_json("calibrate", *DEV, *model, "--cost-fp", 3, "--cost-fn", 1)
    assert {row["threshold"] for row in found["labels"]} == {0.75}


def test_a_target_that_dev_cannot_support_is_named(on_cpu, model):
    said = on_cpu("calibrate", *DEV, *model, "--min-precision", 1, "--min-recall", 1).stderr
    assert "cannot support the precision or recall target for: " in said


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (["-l", "new"], "other labels"),
        (["--prompt", "feeling"], "another prompt"),
        (["--max-tokens", 5], "--max-tokens"),
    ],
)
def test_a_profile_refuses_what_would_void_it(on_cpu, profile, more, said):
    assert said in on_cpu("classify", "test.csv", *profile, *more, code=2).stderr


def test_a_profile_follows_its_weights_and_no_others(on_cpu, classify, copy_of, tiny):
    folder = copy_of("llada")
    on_cpu("calibrate", *DEV, "--model", folder)
    asked = ["test.csv", "--profile", "profile.json"]
    before = classify(*asked)
    shutil.move(folder, "moved")
    assert "Give --model" in on_cpu("classify", *asked, "--no-cache", code=1).stderr
    assert classify(*asked, "--model", "moved") == before
    assert (
        "does not hold the weights"
        in on_cpu("classify", *asked, "--model", tiny("dream"), code=2).stderr
    )


def test_another_precision_warns(setsc, profile):
    assert (
        "calibrated in float32"
        in setsc("classify", "test.csv", *profile, "--dtype", "bfloat16").stderr
    )


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"format_version": 99}, "newer setsc"),
        ({"thresholds": [0.5]}, "threshold"),
        ({"scorers": 3}, "scorers"),
        ({"treshold": 0.5}, "treshold: unknown key"),
    ],
)
def test_a_damaged_profile_is_explained(on_cpu, profile, change, said):
    edit_json(Path("p.json"), **change)
    assert said in on_cpu("classify", "test.csv", *profile, code=1).stderr


def test_a_summary_with_a_profile_has_expected_counts(classify, profile):
    total = sum(
        r["probabilities"]["refund"] for r in classify("test.csv", *profile, "--summary", "s.csv")
    )
    assert float(read_csv(Path("s.csv"))[0]["expected_count"]) == pytest.approx(total, abs=0.01)


def test_from_a_sample_sheet_to_a_profile(setsc, as_json, model):
    asked = ["sample", "dev.csv", "--labels", "labels.txt", "--limit", 20, "-o", "sheet.xlsx"]
    setsc(*asked)
    book = openpyxl.load_workbook("sheet.xlsx")
    header, *rows = book.active.rows
    assert [cell.value for cell in header] == ["id", "text", "your_labels", "labels", RECORD]
    assert len(rows) == 20
    for row in rows[:12]:
        row[2].value = row[3].value or "none"
    book.save("sheet.xlsx")
    assert as_json("calibrate", "sheet.xlsx", "--labels", "labels.txt", *model)["documents"] == 12
    assert "would be lost" in setsc(*asked, code=2).stderr


def test_a_label_may_have_the_name_of_the_gold_column(as_json, model):
    write_csv(
        Path("d.csv"), [["text", "gold"], *([f"t{n}", ("gold", "oil")[n % 2]] for n in range(8))]
    )
    found = as_json("eval", "d.csv", "-l", "gold", "-l", "oil", *model)
    assert [label["support"] for label in found["labels"]] == [4, 4]


@pytest.mark.parametrize("name", ["disappointment", "an_uncommonly_long_name_of_a_label"])
def test_names_stay_whole_at_80_columns(on_cpu, model, labelled, monkeypatch, name):
    monkeypatch.setattr("setsc.cli.terminal.out._width", 80)
    shown = on_cpu("calibrate", "dev.csv", "--labels", "labels.txt", "-l", name, *model).stdout
    assert f"\n{name}  " in shown
    assert "Precision" in shown
