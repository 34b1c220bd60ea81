"""Intervals and tests, against a planted truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from setsc.data.dataset import Dataset, Origin
from setsc.heads.residuals import Probabilities, residuals_of
from setsc.report.difference import difference, sums_of


def draw(random, size, rate, skill, usual):
    """A label at this rate, and the probabilities of a model that was fitted at the usual one."""
    truth = random.random(size) < rate
    evidence = skill * (skill * (truth - 0.5) + random.normal(size=size))
    return truth, expit(evidence + np.log(usual / (1 - usual)))


def on_dev(random, *model):
    truth, p = draw(random, 200, *model)
    return residuals_of(Dataset.of(truth[:, None]), p[:, None])[0]


@pytest.mark.parametrize("rate", [0.02, 0.15, 0.6])
def test_an_overall_interval_holds_the_truth_though_the_model_is_biased(rate):
    random = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        model = (rate, 2, rate**0.8)
        truth, p = draw(random, 2000, *model)
        _, low, high = on_dev(random, *model).share(Probabilities.of(p))
        covered.append(low <= truth.mean() <= high)
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize("skill", [1, 2, 4])
@pytest.mark.parametrize(("size", "factor"), [(500, 0.5), (500, 2), (500, 4), (30, 1), (30, 3)])
def test_a_groups_interval_holds_the_truth_where_a_label_is_commoner(skill, size, factor):
    random = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        truth, p = draw(random, size, 0.12 * factor, skill, 0.12)
        found = on_dev(random, 0.12, skill, 0.12).share_in_group(Probabilities.of(p))
        if found.says_something:
            covered.append(found.low <= truth.mean() <= found.high)
    assert len(covered) > 200
    assert np.mean(covered) > 0.9


def test_a_model_that_knows_nothing_gives_no_estimate_for_a_group():
    random = np.random.default_rng(0)
    clear = []
    for _ in range(200):
        gold = Dataset.of(random.random((200, 1)) < 0.05)
        clear.append(residuals_of(gold, random.beta(1, 12, (200, 1)))[0].slope.is_clear)
    assert np.mean(clear) < 0.03


def test_only_random_rows_correct_a_share():
    gold = replace(
        Dataset.of(np.arange(40)[:, None] >= 20),
        origins=np.repeat([Origin.RANDOM, Origin.CHOSEN], 20),
    )
    (found,) = residuals_of(gold, np.full((40, 1), 0.25))
    assert (found.rows, found.mean) == pytest.approx((20, -0.25))


@pytest.mark.parametrize("sizes", [(500, 500), (8, 1000), (1, 300), (40, 40), (1000, 25)])
@pytest.mark.parametrize(("rate", "skill"), [(0.005, 6), (0.02, 6), (0.05, 2), (0.4, 1)])
def test_random_groups_are_seldom_called_different(sizes, rate, skill):
    random = np.random.default_rng(0)
    first, second = (sums_of(draw(random, (n, 1500), rate, skill, rate)[1]) for n in sizes)
    assert (difference(first, second).p_value < 0.05).mean() < 0.062


def test_a_doubling_is_found_in_the_right_direction():
    random = np.random.default_rng(0)
    more, usual = (sums_of(draw(random, (500, 200), rate, 4, 0.1)[1]) for rate in (0.2, 0.1))
    assert [difference(more, usual).direction(n) for n in range(200)].count("higher") > 180
    assert difference(usual, more).direction(0) == "lower"
