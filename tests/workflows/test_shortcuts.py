import json
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("labelled", "tiny_default_embedder")
CALIBRATE = ["calibrate", "dev.csv", "--labels", "labels.txt", "--prompt", "default"]
REPORTED = {"speed_up", "decisions_changed", "micro_f1_change", "macro_f1_change"}


def recorded(file):
    return json.loads(Path(file).read_text())["shortcuts"]


def test_a_cascade_scores_few_pairs_and_ignores_the_other_documents(tiny, on_cpu, classify):
    said = on_cpu(*CALIBRATE, "--model", tiny("llada"), "--cascade", 0.25).stdout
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
    pytest.importorskip("torchao")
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
    assert str(tiny("llada")) not in Path("student.json").read_text()
    assert as_json("eval", "test.csv", "--profile", "student.json")["micro_f1"] > 0.9


def test_the_student_of_an_uncalibrated_teacher_is_uncalibrated(tiny, on_cpu):
    asked = ["--labels", "labels.txt", "--model", tiny("dream"), "--student", tiny("embedder")]
    on_cpu("distill", "dev.csv", *asked)
    assert "uncalibrated" in on_cpu("classify", "test.csv", "--profile", "student.json").stderr
