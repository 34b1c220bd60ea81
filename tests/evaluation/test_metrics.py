import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from setsc.evaluation import metrics

GOLD = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0]], bool)
PREDICTED = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0]], bool)


def test_the_papers_metrics_on_a_case_worked_by_hand():
    found = metrics.measure(GOLD, PREDICTED, np.where(PREDICTED, 0.9, 0.1))
    expected = {
        "micro_f1": 2 / 3,
        "macro_f1": 1 / 3,
        "samples_f1": 4 / 9,
        "jaccard": 1 / 3,
        "exact_match": 1 / 3,
        "hamming_loss": 2 / 9,
        "ece": (3 * abs(0.9 - 2 / 3) + 6 * abs(0.1 - 1 / 6)) / 9,
        "brier": (7 * 0.01 + 2 * 0.81) / 9,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_one_label_is_not_taken_for_two_classes():
    gold, predicted = np.array([[1], [0], [0], [0]], bool), np.array([[1], [1], [0], [0]], bool)
    found = metrics.measure(gold, predicted, predicted * 1.0)
    assert found["micro_f1"] == found["macro_f1"] == pytest.approx(2 / 3)


def test_a_paired_interval_is_narrower_than_a_plain_one():
    random = np.random.default_rng(0)
    gold = random.random((200, 3)) < 0.3
    worse = gold ^ (random.random(gold.shape) < 0.2)
    better = np.r_[gold[:15], worse[15:]]
    plain, paired = (
        metrics.measure(gold, better, better * 1.0),
        metrics.paired_difference(gold, better, worse),
    )
    low, high = plain["micro_f1_interval"]
    assert low < plain["micro_f1"] < high
    assert paired["micro_f1_interval"][0] > 0
    assert np.ptp(paired["micro_f1_interval"]) < (high - low) / 2


@given(st.integers(0, 1000))
def test_a_shortlist_caps_recall_at_rho_and_f1_at_its_harmonic_form(seed):
    gold, kept, guess = np.random.default_rng(seed).random((3, 60, 3)) < 0.5
    ceilings, rho = metrics.shortlist_ceilings("abc", gold, kept), kept[gold].mean()
    assert ceilings["recall"] == pytest.approx(rho)
    assert ceilings["micro_f1"] == pytest.approx(2 * rho / (1 + rho))
    reached = metrics.by_label("abc", gold, guess & kept)
    for most, found in zip(ceilings["labels"], reached, strict=True):
        assert found["f1"] <= most["f1"] == pytest.approx(2 * most["recall"] / (1 + most["recall"]))


def test_confusions_pair_a_missed_label_with_a_wrong_one():
    gold, predicted = np.eye(3, dtype=bool)[[0, 0, 2]], np.eye(3, dtype=bool)[[1, 1, 2]]
    assert metrics.confusions("abc", gold, predicted) == [
        {"missed": "a", "given": "b", "documents": 2}
    ]
