"""`fit`, `predict` and `cross_validate`, on arrays alone."""

from dataclasses import replace

import numpy as np
import pytest

from setsc.data.dataset import Dataset, Origin
from setsc.data.labels import Label
from setsc.heads.decisions import Constraints, Decision
from setsc.heads.evidence import Evidence
from setsc.heads.head import Head, cross_validate, out_of_fold
from setsc.heads.trust import micro_macro

PHRASES = ["a", "b", "c"]


def world(seed, size):
    random = np.random.default_rng(seed)
    truth = random.random((size, 3)) < 0.3
    return Evidence(
        {"model1": 4 * truth + random.normal(size=truth.shape) + [5, 0, -5]}
    ), Dataset.of(truth)


def test_an_unfitted_head_gives_a_label_from_a_score_of_0():
    found = Head.unfitted(PHRASES).predict(Evidence({"model1": np.array([[-2.0, 0, np.nan]])}))
    np.testing.assert_allclose(found.masked, [[1 / (1 + np.e**2), 0.5, np.nan]])
    assert found.chosen.tolist() == [[False, True, False]]
    assert found.probabilities[0, 2] == 0


def test_a_fit_returns_a_new_head_that_finds_the_labels():
    unfitted = Head.unfitted(PHRASES, method="pooled")
    fitted = unfitted.fit(*world(0, 200))
    evidence, truth = world(1, 1000)
    assert micro_macro(truth, fitted.predict(evidence).chosen)[0] > 0.93
    assert micro_macro(truth, unfitted.predict(evidence).chosen)[0] < 0.6
    assert fitted.predict_proba(evidence).mean() == pytest.approx(0.3, abs=0.02)


def test_predict_obeys_the_constraints_the_decision_and_the_failures():
    labels = [Label("a", "a", parent="b"), Label("b", "b"), Label("c", "c")]
    head = Head.unfitted(PHRASES, constraints=Constraints(labels))
    evidence = Evidence({"model1": np.array([[3.0, -3, 1]])})
    assert head.predict(evidence).chosen.tolist() == [[True, True, True]]
    assert head.predict(evidence, Decision(threshold=0.9)).chosen.tolist() == [[True, True, False]]
    failed = np.array([[False, False, True]])
    assert head.predict(evidence, None, failed).chosen.tolist() == [[True, True, False]]


@pytest.mark.parametrize("method", ["temperature", "pooled"])
def test_no_rows_gold_reaches_what_is_said_of_it(method):
    evidence, dev = world(0, 60)
    head = Head.unfitted(PHRASES, method=method)
    folds = cross_validate(head, evidence, dev)
    assert np.sum([fold.rows for fold in folds], axis=0).tolist() == [1] * 60
    own = folds[0].rows
    flipped = replace(dev, targets=np.where(own[:, None], 1 - dev.targets, dev.targets))
    before, after = out_of_fold(folds), out_of_fold(cross_validate(head, evidence, flipped))
    assert (before.probabilities[own] == after.probabilities[own]).all()
    assert (before.chosen[own] == after.chosen[own]).all()
    assert (before.probabilities[~own] != after.probabilities[~own]).any() or method != "pooled"


def test_sought_rows_are_never_held_out_and_a_sample_keeps_them():
    _, dev = world(0, 30)
    dev = replace(dev, origins=np.repeat([Origin.RANDOM, Origin.SOUGHT], [20, 10]))
    assert not np.any(dev.folds(), axis=0)[20:].any()
    assert np.bincount(dev.sampled(8, seed=0).origins).tolist() == [8, 0, 0, 10]
