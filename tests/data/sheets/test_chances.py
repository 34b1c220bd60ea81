"""Figures from weighted answers, against a planted truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from setsc.data.dataset import Dataset, Origin
from setsc.data.sheets.answers import Round, mixed
from setsc.fit.questions import chances, drawn, worth_of
from setsc.heads.residuals import Probabilities, residuals_of
from setsc.heads.trust import trust_in_labels

SIZE = 3000
DEV = 200


class World:
    """One label, of which the model overlooks the share `hidden` altogether."""

    def __init__(self, seed, rate, hidden):
        self.random = random = np.random.default_rng(seed)
        self.truth = random.random(SIZE) < rate
        shows = self.truth & (random.random(SIZE) >= hidden)
        self.p = expit(3.5 * (3.5 * (shows - 0.5) + random.normal(size=SIZE)) + np.log(rate))
        self.given = self.p > 0.4
        self.in_dev = np.arange(SIZE) < DEV
        self.weights = self.in_dev / DEV
        self.closed = self.in_dev.copy()
        self.stands_for = np.ones(SIZE)
        self.answers = 0

    def ask(self, count, answered_share, scored):
        copies = np.ones(SIZE)
        is_open = ~self.closed & (self.random.random(SIZE) < scored)
        chance = chances(worth_of(self.p, count, True), copies, is_open, count, DEV / SIZE, scored)
        asked = self.random.permutation(drawn(is_open * chance / scored, self.p, self.random))
        is_new = np.isin(np.arange(SIZE), asked[: round(len(asked) * answered_share)])
        latest = Round(chance * (is_new | (self.weights > 0)), copies, is_new, len(asked), SIZE)
        self.weights = mixed(self.weights, self.stands_for, DEV, self.answers, latest)
        self.stands_for[is_new] = 1 / latest.answered_share
        self.answers += is_new.sum()
        self.closed[asked] = True

    def holds(self):
        rows = self.weights > 0
        gold = replace(
            Dataset.of(self.truth[rows, None]),
            origins=np.where(self.in_dev[rows], Origin.RANDOM, Origin.ASKED),
            weights=self.weights[rows, None],
        )
        (found,) = trust_in_labels(gold, self.given[rows, None])
        (real,) = trust_in_labels(Dataset.of(self.truth[:, None]), self.given[:, None])
        (residuals,) = residuals_of(gold, self.p[rows, None])
        _, *share = residuals.share(Probabilities.of(self.p))
        intervals = found.precision_interval, found.recall_interval, share
        truths = real.precision, real.recall, self.truth.mean()
        return [low <= truth <= high for (low, high), truth in zip(intervals, truths, strict=True)]


def worlds(rounds, rate, hidden, scored=1.0, count=150):
    for seed in range(count):
        world = World(seed, rate, hidden)
        for answered_share in rounds:
            world.ask(24, answered_share, scored)
        yield world


@pytest.mark.parametrize(("rounds", "scored"), [([1], 1), ([0.5], 1), ([0.5, 1], 1), ([1, 1], 0.4)])
def test_the_weights_are_unbiased(rounds, scored):
    every = list(worlds(rounds, 0.015, 0, scored))
    ratios = [world.weights @ world.given / world.given.mean() for world in every]
    assert np.mean(ratios) == pytest.approx(1, abs=0.05)
    assert np.mean([world.weights.sum() for world in every]) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("rounds", [[1], [0.5, 1]])
@pytest.mark.parametrize(
    ("rate", "hidden"), [(0.01, 0), (0.01, 0.4), (0.04, 0.4), (0.03, 1), (0.3, 0.1)]
)
def test_the_intervals_hold_the_truth(rounds, rate, hidden):
    held = np.mean([world.holds() for world in worlds(rounds, rate, hidden, count=100)], axis=0)
    assert held.min() >= 0.9


def test_each_place_is_drawn_with_its_chance():
    random = np.random.default_rng(0)
    chance = np.array([0, 0.1, 1, 0.4, 0.5])
    draws = [drawn(chance, np.arange(5), random) for _ in range(4000)]
    assert {len(draw) for draw in draws} == {2}
    assert np.bincount(np.concatenate(draws)) / 4000 == pytest.approx(chance, abs=0.02)
