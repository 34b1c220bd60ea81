from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from setsc.data.dataset import Dataset
from setsc.heads.decisions import Decision, Goal, decide, expected_f1_thresholds, meet_targets

P = np.array([[0.9, 0.6, 0.2], [0.1, 0.3, 0.2], [np.nan] * 3])
costs = st.floats(0.1, 10)


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        (Decision(), [[1, 1, 0], [0, 0, 0]]),
        (Decision(threshold=0.2), [[1, 1, 1], [0, 1, 1]]),
        (Decision(min_labels=1), [[1, 1, 0], [0, 1, 0]]),
        (Decision(max_labels=1), [[1, 0, 0], [0, 0, 0]]),
        (Decision(min_labels=1, max_labels=1), [[1, 0, 0], [0, 1, 0]]),
    ],
)
def test_decisions_never_choose_an_unscored_pair(decision, expected):
    assert decide(P, np.full(3, 0.5), decision).tolist() == [*expected, [0, 0, 0]]


@given(costs, costs, st.lists(st.floats(0.01, 0.99), min_size=1, max_size=5))
def test_the_cost_threshold_minimises_weighted_hamming_loss(cost_fp, cost_fn, probabilities):
    p = np.array(probabilities)

    def loss(chosen):
        return np.where(chosen, cost_fp * (1 - p), cost_fn * p).sum()

    ours = decide(p[None], np.full(len(p), Goal(cost_fp=cost_fp, cost_fn=cost_fn).cost_threshold))
    assert loss(ours[0]) == pytest.approx(min(map(loss, product([0, 1], repeat=len(p)))))


def test_the_threshold_is_half_the_best_expected_f1():
    p = np.array([[0.9, 0.2], [0.1, 0.2]])
    micro, macro, balanced = (
        expected_f1_thresholds(p, Dataset.of(p > 1), Goal(name))
        for name in ("micro", "macro", "balanced")
    )
    np.testing.assert_allclose(micro, 0.9 / (1 + 1.4))
    np.testing.assert_allclose(macro, [0.9 / (1 + 1.0), 0.4 / (2 + 0.4)])
    np.testing.assert_allclose(balanced, (micro + macro) / 2)


@pytest.mark.parametrize("goal", [Goal(min_precision=0.8), Goal(min_recall=0.95)])
def test_targets_are_met_or_said_to_be_unsupported(goal):
    random = np.random.default_rng(0)
    p = random.random((300, 2)) * [1, 0.01]
    gold = random.random(p.shape) < p
    thresholds, unsupported = meet_targets(np.full(2, 0.4), p, Dataset.of(gold), goal)
    chosen, truth = p[:, 0] >= thresholds[0], gold[:, 0]
    assert truth[chosen].mean() >= (goal.min_precision or 0)
    assert chosen[truth].mean() >= (goal.min_recall or 0)
    assert unsupported == {1: "too few positives"}
