"""The paper's table, and the baseline that every `eval` shows."""

import json
from pathlib import Path

import pytest

from tests.support import shared, write_csv


@pytest.fixture
def data():
    """Two small benchmarks. Dev's commonest label is `often`, and the test slice's `later`."""
    for name in ("reuters", "jigsaw"):
        folder = Path("data", name)
        folder.mkdir(parents=True)
        (folder / "labels.json").write_text('["often", "later"]')
        for split, every in (("dev", 4), ("test", 1.25)):
            rows = (
                {"text": f"{name} {split} {n}", "labels": ["later" if n % every < 1 else "often"]}
                for n in range(20)
            )
            (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return ["--data-dir", "data"]


@pytest.fixture
def models(tiny):
    return ["--model", tiny("llada"), "--model", tiny("mistral")]


def test_each_model_has_a_row_of_the_papers_method(on_cpu, as_json, data, models, tiny):
    data = [*data, "--seed", 3]  # Both commands' intervals must follow it.
    table = as_json("eval", "all", *data, *models)["benchmarks"]
    assert list(table) == ["reuters", "jigsaw"]
    first, second = (each["methods"]["temperature"] for each in table["reuters"]["models"].values())
    alone = as_json("eval", "reuters", *data, "--model", tiny("mistral"))
    assert second["micro_f1"] == alone["methods"]["temperature"]["micro_f1"]
    change = table["reuters"]["models"][tiny("mistral").name]["against_first"]
    assert change["micro_f1"] == pytest.approx(second["micro_f1"] - first["micro_f1"])
    assert change["micro_f1_interval"][0] <= change["micro_f1"] <= change["micro_f1_interval"][1]

    together = as_json("eval", "reuters", *data, *models)["members"][str(tiny("mistral"))]
    assert (together["method"], together["against_first"]) == ("temperature", change)

    run = on_cpu("eval", "all", *data, *models)
    assert all(part in run.stdout for part in ("80.5", "45.1", "always often", "not use the whole"))
    assert "goemotions is left out" in run.stderr


def test_a_second_run_scores_nothing(as_json, data, model, monkeypatch):
    first = as_json("eval", "all", *data, *model)
    monkeypatch.setattr("setsc.scoring.hosts.Host.score", None)
    assert as_json("eval", "all", *data, *model) == first


def test_all_is_checked_before_anything_is_scored(on_cpu, data, model, copy_of, monkeypatch):
    monkeypatch.setattr("setsc.scoring.hosts.Host.score", None)
    bare = copy_of("mistral")
    (bare / "model.safetensors").unlink()
    assert "lacks model" in on_cpu("eval", "all", *data, *model, "--model", bare, code=1).stderr
    Path("data/jigsaw/test.jsonl").unlink()
    assert "no test.jsonl" in on_cpu("eval", "all", *data, *model, code=1).stderr
    Path("data/reuters").rename("mine")
    assert "No benchmark" in on_cpu("eval", "all", "--data-dir", "mine", *model, code=1).stderr


def test_a_dry_run_counts_the_work(on_cpu, as_json, data, models, model):
    runs = as_json("eval", "all", *data, *models, "--dry-run")["runs"]
    assert [run["pairs"] for run in runs] == [80] * 4
    assert "the time is about" in on_cpu("eval", "all", *data, *model, "--dry-run").stdout
    said = on_cpu("eval", "reuters", *data, *model, "--dry-run", "--report", "r").stdout
    assert "Is the main topic of this article often?" in said
    assert not Path("r").exists()


def test_the_baseline_is_chosen_on_dev(as_json, on_cpu, data, model):
    baseline = as_json("eval", "reuters", *data, *model)["baseline"]
    assert (baseline["labels"], baseline["micro_f1"]) == (["often"], pytest.approx(0.2))
    on_cpu("calibrate", "data/reuters/dev.jsonl", *model, "-o", "p.json")
    stored = as_json("eval", "data/reuters/test.jsonl", "--profile", "p.json")["baseline"]
    assert (stored["labels"], stored["micro_f1"]) == (["often"], pytest.approx(0.2))


def test_with_no_dev_no_row_chooses_its_own_baseline(as_json, model):
    write_csv(Path("in.csv"), [["text", "labels"], *([f"t{n}", "ab"[n % 2]] for n in range(20))])
    assert as_json("eval", "in.csv", *model)["baseline"]["micro_f1"] == 0


def test_random_weights_do_not_beat_always_saying_neutral(on_cpu, tiny):
    asked = ["--data-dir", shared("data"), "--model", tiny("embedder"), "--method", "temperature"]
    said = " ".join(on_cpu("eval", "goemotions", *asked).stdout.split())
    assert "beat the baseline of always giving neutral" in said
    assert "against 31.1" in said
