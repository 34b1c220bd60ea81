import json
from pathlib import Path

import pytest

from tests.support import EXAMPLES, downloaded, json_lines, shared, write_csv

pytestmark = pytest.mark.usefixtures("labelled", "tiny_default_embedder")
RUN = ["eval", "test.csv", "--dev", "dev.csv", "--labels", "labels.txt"]


@pytest.mark.parametrize(
    ("names", "more"),
    [
        (["llada-tiny"], []),
        (["dream-tiny"], ["--few-shot"]),
        (["llada"], ["--method", "temperature", "--mode", "all-masked"]),
        (["masked"], ["--mode", "permuted", "--shortlist", 2]),
        (["qwen2"], ["--min-recall", 0.9]),
        (["deberta"], ["--cascade", 0.3, "--few-shot"]),
        (["dream", "embedder"], ["--few-shot"]),
        (["embedder"], ["--long", "max", "--max-tokens", 16]),
    ],
    ids=str,
)
def test_classify_with_the_profile_repeats_evals_predictions(tiny, on_cpu, classify, names, more):
    folders = [shared("checkpoints", n) if n.endswith("-tiny") else tiny(n) for n in names]
    options = [*(part for folder in folders for part in ("--model", folder)), *more]
    on_cpu(*RUN, *options, "--report", "direct")
    on_cpu("calibrate", "dev.csv", "--labels", "labels.txt", *options)
    on_cpu("eval", "test.csv", "--profile", "profile.json", "--report", "saved")
    expected = classify("test.csv", "--profile", "profile.json")
    for folder in ("direct", "saved"):
        assert json_lines(Path(folder, "predictions.jsonl").read_text()) == expected


def test_one_run_compares_methods_prompts_and_members(as_json, tiny):
    models = ["--model", tiny("llada"), "--model", tiny("deberta")]
    found = as_json(*RUN, *models, "--few-shot", "--prompt", "topic", "--prompt", "feeling")
    methods = found["methods"]
    assert list(methods) == ["uncalibrated", "temperature", "pooled", "few-shot"]
    assert [method["few_shot"] for method in methods.values()] == [False, False, False, True]
    for key in ("documents", "micro_f1", "macro_f1", "ece"):
        assert found[key] == methods["few-shot"][key]
    gap = methods["few-shot"]["micro_f1"] - methods["temperature"]["micro_f1"]
    assert methods["few-shot"]["against_temperature"]["micro_f1"] == pytest.approx(gap)
    assert list(found["prompts"]) == ["topic", "feeling"]
    assert list(found["members"]) == list(map(str, models[1::2]))


def test_a_shortlist_reports_its_ceilings(as_json, tiny):
    found = as_json(*RUN, "--model", tiny("llada"), "--shortlist", 1)
    assert found["micro_f1"] <= found["shortlist"]["micro_f1"] < 1
    assert len(found["shortlist"]["labels"]) == 3


def test_dev_cannot_measure_its_own_fit(on_cpu, tiny):
    said = on_cpu("eval", "dev.csv", "--dev", "dev.csv", "--model", tiny("embedder"), code=1).stderr
    assert "has learned every row" in said


def test_the_report_is_self_contained_and_escaped(on_cpu, tiny):
    write_csv(
        Path("odd.csv"), [["text", "labels"], ["<script>alert(1)</script> | *x*", "<i>a</i>"]]
    )
    on_cpu("eval", "odd.csv", "--model", tiny("llada"), "--threshold", 1, "--report", "report")
    page, markdown = (
        Path("report", name).read_text("utf-8") for name in ("report.html", "report.md")
    )
    assert "&lt;script&gt;alert(1)" in page
    assert "<svg" in page
    assert not any(part in page for part in ("<script", "<i>", "src=", "<link"))
    assert r"&lt;/script&gt; \| \*x\*" in markdown
    assert json.loads(Path("report/report.json").read_text())["micro_f1"] == 0


def test_a_named_benchmark_stands_beside_the_published_figures(on_cpu, tiny):
    asked = ["--data-dir", shared("data", "jigsaw"), "--limit", 20, "--max-tokens", 20]
    said = on_cpu("eval", "jigsaw", *asked, "--model", tiny("embedder")).stdout
    assert "F1 on 20 documents" in said
    assert "45.1" in said


@pytest.mark.hub
def test_on_the_examples_each_method_improves_on_the_last(as_json):
    downloaded("minilm")
    files = [
        EXAMPLES / "test.csv",
        "--dev",
        EXAMPLES / "dev.csv",
        "--labels",
        EXAMPLES / "labels.txt",
    ]
    methods = as_json("eval", *files, "--model", "minilm", "--few-shot")["methods"]
    plain, pooled, few_shot = (methods[m] for m in ("uncalibrated", "pooled", "few-shot"))
    assert 0.3 < plain["micro_f1"] < pooled["micro_f1"] < few_shot["micro_f1"]
    assert pooled["ece"] < plain["ece"]
