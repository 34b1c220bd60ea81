"""`--examples`, `--compare`, and the commands that lead to them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from setsc import Classifier
from tests.support import read_csv, write_csv

RARE = ["zebra", "walrus", "parrot", "gecko", "otter", "llama"]


def rows(seed, count, rate):
    """`pet` has six words, of which a small dev set sees few."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        words = {"pet": random.choice(RARE), "crash": "crash"}
        given = [n for n, share in (("pet", rate), ("crash", 0.4)) if random.random() < share]
        filler = "".join(random.choice(list("bdfjqvxy"), 12))
        yield [" ".join([*(words[name] for name in given), filler]), "; ".join(given)]


@pytest.fixture
def asked(tiny):
    for seed, (name, count, rate) in enumerate(
        [("dev", 120, 0.08), ("sought", 30, 1), ("all", 500, 0.08)]
    ):
        write_csv(Path(f"{name}.csv"), [["text", "labels"], *rows(seed, count, rate)])
    model = ["--model", tiny("embedder"), "--prompt", "default"]
    return ["-l", "pet", "-l", "crash", *model, "--random"]


def share_of_pets(on_cpu, profile):
    on_cpu("classify", "all.csv", "--profile", profile, "--summary", "s.csv")
    row = read_csv(Path("s.csv"))[0]
    return [float(row[key]) for key in ("share_low", "estimated_share", "share_high")]


def test_examples_teach_and_count_in_no_figure(on_cpu, as_json, asked):
    before = as_json("calibrate", "dev.csv", *asked, "--few-shot", "-o", "old.json")
    after = as_json(
        "calibrate", "dev.csv", *asked, "--examples", "sought.csv", "--compare", "old.json"
    )
    assert (after["method"], after["documents"], after["fitted_on"]) == ("few-shot", 120, 150)
    assert after["labels"][0]["support"] == before["labels"][0]["support"]
    assert after["labels"][0]["f1"] > before["labels"][0]["f1"]
    assert after["labels"][0]["advice"] != "label more examples"
    for old, new, change in zip(
        before["labels"], after["labels"], after["comparison"], strict=True
    ):
        assert (change["before"]["f1"], change["after"]["f1"]) == (old["f1"], new["f1"])
    low, _, high = share_of_pets(on_cpu, "old.json")
    assert low < share_of_pets(on_cpu, "profile.json")[1] < high


def test_examples_given_as_dev_get_a_warning(on_cpu, asked):
    fit = [*asked, "--few-shot", "--corpus", "all.csv"]
    assert "too unlike the corpus" in on_cpu("calibrate", "dev.csv", "sought.csv", *fit).stderr
    assert (
        "unlike the labelled sample"
        in on_cpu("classify", "all.csv", "--profile", "profile.json").stderr
    )
    assert "unlike" not in on_cpu("calibrate", "dev.csv", "--examples", "sought.csv", *fit).stderr


def test_fit_takes_examples_as_the_command_does(on_cpu, asked, tiny):
    on_cpu("calibrate", "dev.csv", *asked, "--examples", "sought.csv")
    dev, sought = (tuple(zip(*rows(*each), strict=True)) for each in ((0, 120, 0.08), (1, 30, 1)))
    ours = Classifier(["pet", "crash"], model=tiny("embedder"), prompt="default", dtype="float32")
    theirs = Classifier.load("profile.json", dtype="float32")
    np.testing.assert_allclose(
        ours.fit(*dev, examples=sought).predict_proba(RARE), theirs.predict_proba(RARE), atol=1e-4
    )


def test_the_same_fit_again_shows_no_change(on_cpu, asked):
    fit = ["calibrate", "dev.csv", *asked, "--cost-fp", 50]
    on_cpu(*fit)
    shown = on_cpu(*fit, "--compare", "profile.json", "-o", "again.json").stdout
    assert re.findall(r"(\d+) → \1 +unclear", shown)
    assert Path("profile.json").read_bytes() == Path("again.json").read_bytes()


def test_an_older_profile_gets_no_credit_for_rows_that_it_learned(on_cpu, as_json, asked):
    as_json("calibrate", "dev.csv", *asked, "--few-shot", "-o", "old.json")
    content = json.loads(Path("old.json").read_text())
    del content["held_out"]
    Path("old.json").write_text(json.dumps(content))
    result = on_cpu("calibrate", "dev.csv", *asked, "--compare", "old.json", code=2)
    assert "kept no record of holding them out" in result.stderr


def test_rows_that_the_earlier_profile_never_saw_are_simply_predicted(as_json, asked):
    as_json("calibrate", "dev.csv", *asked, "--few-shot", "-o", "old.json")
    expected = as_json("eval", "all.csv", "--profile", "old.json")["labels"]
    found = as_json("calibrate", "all.csv", "--limit", 500, *asked, "--compare", "old.json")
    assert [each["before"]["f1"] for each in found["comparison"]] == [e["f1"] for e in expected]
