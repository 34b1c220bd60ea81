import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support import write_csv

pytestmark = pytest.mark.usefixtures("labelled", "tiny_default_embedder")
CALIBRATE = ["calibrate", "dev.csv", "--labels", "labels.txt", "--prompt", "default"]
REPORTED = {"speed_up", "decisions_changed", "micro_f1_change", "macro_f1_change"}


def recorded(file):
    return json.loads(Path(file).read_text())["shortcuts"]


def test_a_cascade_scores_few_pairs_and_ignores_the_other_documents(tiny, on_cpu, classify):
    said = on_cpu(*CALIBRATE, "--model", tiny("llada"), "--cascade", 0.25, "--verbose").stdout
    assert re.search(r"Speed-up.*×", said)
    assert recorded("profile.json")["cascade"].keys() >= REPORTED
    rows = classify("dev.csv", "--profile", "profile.json", "--scores")
    skipped = [
        row["probabilities"][n] for row in rows for n, s in row["scores"].items() if s is None
    ]
    assert len(skipped) == pytest.approx(0.75 * 120, abs=2)
    assert min(skipped) > 0
    (alone,) = classify("--text", "1: refund", "--profile", "profile.json", "--no-cache")
    assert alone["probabilities"] == pytest.approx(rows[1]["probabilities"], abs=1e-3)


def test_eight_bit_weights_are_compared_with_the_full_ones(tiny, on_cpu):
    on_cpu(*CALIBRATE, "--model", tiny("llada"), "--int8")
    report = recorded("profile.json")["int8"]
    assert report.keys() >= REPORTED
    assert 0 < report["mean_distance"] < 0.05


def test_a_student_is_an_ordinary_profile_that_needs_no_teacher(tiny, on_cpu, as_json):
    on_cpu(*CALIBRATE, "--model", tiny("llada"), "--few-shot")
    asked = ["--profile", "profile.json", "--student", tiny("embedder"), "--dev", "test.csv"]
    report = as_json("distill", "dev.csv", *asked)
    assert report.keys() >= REPORTED
    assert report["held_out"] == 8
    assert report["micro_f1_against_exact"] > 0.9
    assert recorded("student.json") == {"distillation": report}
    saved = json.loads(Path("student.json").read_text())
    assert str(tiny("llada")) not in json.dumps(saved | {"call": None})
    assert as_json("eval", "test.csv", "--profile", "student.json")["micro_f1"] > 0.9


def test_the_student_of_an_uncalibrated_teacher_is_uncalibrated(tiny, on_cpu):
    asked = ["--labels", "labels.txt", "--model", tiny("dream"), "--student", tiny("embedder")]
    on_cpu("distill", "dev.csv", *asked)
    assert "uncalibrated" in on_cpu("classify", "test.csv", "--profile", "student.json").stderr


def test_reading_once_is_compared_with_exact_scoring(tiny, as_json):
    report = as_json(*CALIBRATE, "--model", tiny("deberta"), "--read-once")["shortcuts"][
        "read_once"
    ]
    assert report.keys() >= REPORTED
    assert report["mean_distance"] > 0


def test_a_teacher_gets_no_credit_for_dev_rows_that_it_learned(tiny, on_cpu, as_json):
    random = np.random.default_rng(0)
    texts = [
        " ".join("".join(random.choice(list("abcdefghij"), 6)) for _ in range(3)) for _ in range(90)
    ]
    write_csv(
        Path("noise.csv"),
        [["text", "labels"], *([t, random.choice(["a", "b"])] for t in texts[:60])],
    )
    write_csv(Path("more.csv"), [["text"], *zip(texts[60:])])
    on_cpu("calibrate", "noise.csv", "--model", tiny("embedder"), "--few-shot")
    asked = ["--profile", "profile.json", "--student", tiny("embedder"), "--dev", "noise.csv"]
    result = on_cpu("distill", "more.csv", *asked, "--json")
    assert "compared out of fold" in result.stderr
    assert abs(json.loads(result.stdout)["micro_f1_change"]) < 0.1


def test_too_many_texts_are_refused_before_any_is_scored(tiny, on_cpu):
    write_csv(Path("big.csv"), [["text", "labels"], *([f"text {n}", "a"] for n in range(10_001))])
    for command in (["calibrate", "--few-shot"], ["distill", "-l", "a"]):
        said = on_cpu(
            *command, "big.csv", "--limit", 20_000, "--model", tiny("llada"), code=1
        ).stderr
        assert "10,000 at most" in said
    assert not Path("cache/scores.sqlite").exists()
