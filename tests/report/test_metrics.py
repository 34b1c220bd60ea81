import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from setsc.data.dataset import Dataset
from setsc.data.predictions import Decisions
from setsc.heads.trust import trust_in_labels
from setsc.report import metrics
from setsc.report.metrics import f1_change

GOLD = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0]], bool)
PREDICTED = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0]], bool)


def decided(chosen, probabilities):
    return Decisions(probabilities, chosen)


def test_the_papers_metrics_on_a_case_worked_by_hand():
    found = metrics.measure(Dataset.of(GOLD), decided(PREDICTED, np.where(PREDICTED, 0.9, 0.1)))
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
    assert {key: getattr(found, key) for key in expected} == pytest.approx(expected)


def test_one_label_is_not_taken_for_two_classes():
    gold, predicted = np.array([[1], [0], [0], [0]], bool), np.array([[1], [1], [0], [0]], bool)
    found = metrics.measure(Dataset.of(gold), decided(predicted, predicted * 1.0))
    assert found.micro_f1 == found.macro_f1 == pytest.approx(2 / 3)


def test_a_paired_interval_is_narrower_than_a_plain_one():
    random = np.random.default_rng(0)
    gold = random.random((200, 3)) < 0.3
    worse = gold ^ (random.random(gold.shape) < 0.2)
    better = np.r_[gold[:15], worse[15:]]
    plain = metrics.measure(Dataset.of(gold), decided(better, better * 1.0))
    paired = f1_change(Dataset.of(gold), decided(better, better), decided(worse, worse))
    low, high = plain.micro_f1_interval
    assert low < plain.micro_f1 < high
    assert paired.micro_f1_interval[0] > 0
    assert np.ptp(paired.micro_f1_interval) < (high - low) / 2


@given(st.integers(0, 1000))
def test_a_shortlist_caps_recall_at_rho_and_f1_at_its_harmonic_form(seed):
    gold, kept, guess = np.random.default_rng(seed).random((3, 60, 3)) < 0.5
    ceilings, rho = metrics.shortlist_ceilings(Dataset.of(gold), kept), kept[gold].mean()
    assert ceilings.recall == pytest.approx(rho)
    assert ceilings.micro_f1 == pytest.approx(2 * rho / (1 + rho))
    reached = trust_in_labels(Dataset.of(gold), guess & kept)
    for most, found in zip(ceilings.labels, reached, strict=True):
        assert found.f1 <= most.f1 == pytest.approx(2 * most.recall / (1 + most.recall))


def test_confusions_pair_a_missed_label_with_a_wrong_one():
    gold, predicted = np.eye(3, dtype=bool)[[0, 0, 2]], np.eye(3, dtype=bool)[[1, 1, 2]]
    assert list(metrics.confusions(Dataset.of(gold), predicted)) == [(0, 1, 2, 2)]


def test_unknown_pairs_take_no_part():
    targets = np.c_[GOLD, np.full(3, np.nan)]
    p = np.where(PREDICTED, 0.9, 0.1)
    more = metrics.measure(
        Dataset.of(targets), decided(np.c_[PREDICTED, [True] * 3], np.c_[p, [1] * 3])
    )
    assert more == metrics.measure(Dataset.of(GOLD), decided(PREDICTED, p))


def test_copies_do_not_narrow_an_interval():
    truth, given = np.random.default_rng(0).random((2, 40, 2)) < 0.5
    once, copies = Dataset.of(truth), Dataset.of(truth).take(rows := np.tile(np.arange(40), 5))
    ours = metrics.measure(copies, decided(given[rows], given[rows] * 1.0))
    theirs = metrics.measure(once, decided(given, given * 1.0))
    assert ours.micro_f1_interval == pytest.approx(theirs.micro_f1_interval)
    ours, theirs = trust_in_labels(copies, given[rows]), trust_in_labels(once, given)
    assert ours[0].recall_interval == pytest.approx(theirs[0].recall_interval)


@pytest.mark.parametrize(
    ("hits", "missed", "wrong", "verdict"),
    [
        (38, 2, 3, "good"),
        (5, 0, 0, "fair"),
        (20, 2, 12, "fair"),
        (5, 15, 0, "poor"),
        (4, 0, 0, "unknown"),
    ],
)
def test_verdicts(hits, missed, wrong, verdict):
    truth, given = np.repeat([[1, 1, 0], [1, 0, 1]], [hits, missed, wrong], axis=1).astype(bool)
    (row,) = trust_in_labels(Dataset.of(truth[:, None]), given[:, None])
    assert row.verdict == verdict
    exact = binomtest(hits, hits + wrong).proportion_ci(method="wilson")
    assert row.precision_interval == pytest.approx(tuple(exact), abs=1e-4)
