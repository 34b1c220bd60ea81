"""Word features: what they learn, what they must not, and what they cost."""

import json
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel

from setsc.data.dataset import Dataset
from setsc.heads import words
from setsc.heads.evidence import Evidence
from setsc.heads.head import Head, cross_validate, out_of_fold
from setsc.models.encoder import Bert
from setsc.scoring.features import NEUTRAL
from tests.support import LABELS, TEXTS, downloaded, evidence_of, make_runner, spec_for, write_csv

HEAD = Head.unfitted(LABELS, method="few-shot")


def gibberish(seed, count, length=4):
    random = np.random.default_rng(seed)
    return [
        " ".join("".join(random.choice(list("bcdfghjklm"), 4)) for _ in range(length))
        for _ in range(count)
    ]


@pytest.fixture
def seen(runner, tiny):
    return lambda texts: evidence_of(runner, spec_for(tiny("embedder")), texts)


def test_answers_follow_the_recipe_on_transformers_own_states(runner, tiny):
    spec = spec_for(tiny("embedder"))
    model = AutoModel.from_pretrained(tiny("embedder"))
    framer = spec.backend().framer

    def middle(text):
        ids, _ = framer.for_label("").fill(framer.documents([text])[0])
        with torch.no_grad():
            return model(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0, 1:-1]

    centre = torch.cat(list(map(middle, NEUTRAL))).mean(0)

    def best(text, sought):
        ours, theirs = (torch.nn.functional.normalize(x - centre) for x in (middle(text), sought))
        return (ours @ theirs.T).amax(0).numpy()

    # The first two come from kept tokens, and the others from the model.
    found = evidence_of(runner, spec, TEXTS, TEXTS[:2]).words
    for row, text in enumerate(TEXTS):
        expected = [best(text, middle(label)).mean() for label in LABELS]
        np.testing.assert_allclose(found.scores[row, 0], expected, atol=2e-3)
        matches = best(text, torch.tensor(found.pool.states).float()).clip(0)
        np.testing.assert_allclose(found.matches[row] / 255, matches, atol=4e-3)


def test_no_held_out_row_supplies_an_anchor(seen, monkeypatch):
    evidence = seen(gibberish(0, 40))
    gold = Dataset.of(np.random.default_rng(0).random((40, 3)) < 0.3)
    suppliers = []
    real = words.anchors_from

    def watched(pool, keys):
        suppliers.append(set(pool.suppliers[real(pool, keys)]))
        return real(pool, keys)

    monkeypatch.setattr(words, "anchors_from", watched)
    rest = np.arange(10, 40)  # as in an outer fold
    words.fit_words(evidence.words.take(rest), gold.take(rest))
    keys = evidence.words.keys
    for fold, used in zip(gold.take(rest).folds(), suppliers, strict=False):
        assert used and used <= set(keys[rest][~fold])
    assert suppliers[-1] <= set(keys[rest])


def test_shuffled_gold_gives_chance(seen):
    gold = Dataset.of(np.random.default_rng(0).random((150, 3)) < 0.3)
    p = out_of_fold(cross_validate(HEAD, seen(gibberish(0, 150)), gold)).probabilities
    assert p[gold.truth].mean() - p[~gold.truth].mean() < 0.02


def test_words_are_kept_where_they_help_and_dropped_where_they_do_not(seen):
    random = np.random.default_rng(0)
    truth = random.random((150, 3)) < 0.3
    marks = np.array(["z", "q", "x"])
    marked = seen(
        [" ".join([*marks[row], text]) for row, text in zip(truth, gibberish(0, 150), strict=True)]
    )
    useless = seen(gibberish(1, 150))
    only_words = replace(useless, words=marked.words)
    assert "words" in HEAD.fit(only_words, Dataset.of(truth)).calibrator.learned
    good_scores = Evidence(
        {"model1": 2 * truth + random.normal(size=truth.shape)}, words=useless.words
    )
    assert list(
        replace(HEAD, method="pooled").fit(good_scores, Dataset.of(truth)).calibrator.moments
    ) == ["model1"]


@pytest.fixture
def passes(monkeypatch):
    """Every sequence that the embedder reads."""
    read = []
    real = Bert.embed

    def watched(self, sequences):
        read.extend(map(tuple, np.split(sequences.ids, sequences.bounds[1:-1])))
        return real(self, sequences)

    monkeypatch.setattr(Bert, "embed", watched)
    return read


def test_words_cost_no_second_pass_and_a_run_resumes(on_cpu, classify, tiny, labelled, passes):
    fit = ["calibrate", "dev.csv", "--model", tiny("embedder"), "--few-shot"]
    on_cpu(*fit)
    assert "words" in json.loads(Path("profile.json").read_text())["calibrator"]["learned"]
    passes.clear()
    first = classify("test.csv", "--profile", "profile.json")
    assert len(passes) == len(set(passes))
    on_cpu(*fit, "--objective", "macro", "-o", "refit.json")
    passes.clear()
    classify("test.csv", "--profile", "refit.json")
    assert classify("test.csv", "--profile", "profile.json") == first
    assert not passes
    (alone,) = classify("--text", "41: refund", "--profile", "profile.json", "--no-cache")
    assert alone["probabilities"] == pytest.approx(first[1]["probabilities"], abs=1e-3)


def test_workers_give_the_same_words(runner, tiny):
    spec = spec_for(tiny("embedder"))
    environment = dict(os.environ)
    with closing(make_runner(cache=False, workers=1)) as cluster:
        theirs = evidence_of(cluster, spec, TEXTS, TEXTS[:1]).words
    # A number of threads left there would split later processes' sums otherwise.
    assert os.environ == environment
    ours = evidence_of(runner, spec, TEXTS, TEXTS[:1]).words
    np.testing.assert_allclose(theirs.scores, ours.scores, atol=1e-3)
    np.testing.assert_allclose(theirs.matches, ours.matches.astype(int), atol=1)


@pytest.mark.hub
def test_a_long_document_is_read_whole_where_that_helps_unless_a_flag_says_otherwise(as_json):
    downloaded("minilm")
    filler = "The committee met and the minutes were read. " * 30
    filler += "x" * 20_000  # The 4-grams stop here too.
    endings = ["My poodle barked at the terrier.", "The volcano spewed lava and ash."]
    rows = [
        [f"{text} {filler} {endings[n % 2]}", "ab"[n % 2]]
        for n, text in enumerate(gibberish(0, 20, 1))
    ]
    write_csv(Path("d.csv"), [["text", "labels"], *rows])

    def fitted(*more):
        found = as_json("calibrate", "d.csv", "--model", "minilm", "--few-shot", *more)
        return found["micro_f1"], json.loads(Path("profile.json").read_text())

    f1, whole = fitted()
    assert (whole["scorers"][0]["long"], whole["embedder"]["long"]) == ("whole", "whole")
    cut_f1, cut = fitted("--long", "cut")
    assert cut["embedder"]["long"] == "cut"
    assert f1 > 0.9 > cut_f1
