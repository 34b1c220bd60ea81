import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

from setsc.data.dataset import Dataset
from setsc.heads.evidence import Evidence
from setsc.heads.head import best_rule, fit_temperature

GRID = [tau / 10 for tau in range(1, 10)]


def f1(gold, predicted):
    return 2 * (gold & predicted).sum() / max(gold.sum() + predicted.sum(), 1)


def the_papers_rules(p, gold):
    overall = max(GRID, key=lambda tau: f1(gold, p >= tau))
    own = [
        max(GRID, key=lambda tau: f1(truth, column >= tau)) if truth.sum() >= 3 else overall
        for column, truth in zip(p.T, gold.T, strict=True)
    ]
    matching = min(GRID, key=lambda tau: abs((p >= tau).sum() - gold.sum()))
    return [overall, np.array(own), matching]


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_the_best_of_the_papers_grid(seed):
    random = np.random.default_rng(seed)
    gold = random.random((100, 5)) < [0.4, 0.2, 0.1, 0.05, 0.01]
    scores = 2 * gold + random.normal(size=gold.shape) + random.normal(size=5)
    best = max(
        f1(gold, p >= rule)
        for p in (expit(scores / t) for t in (0.5, 0.75, 1, 1.25, 1.5, 2))
        for rule in the_papers_rules(p, gold)
    )
    fitted, thresholds = fit_temperature(Evidence({"a": scores}), Dataset.of(gold))
    predicted = fitted.probabilities(Evidence({"a": scores})) >= thresholds
    assert f1_score(gold, predicted, average="micro") == pytest.approx(best)
    assert set(thresholds) <= set(GRID)


def test_a_label_with_two_positives_takes_the_global_threshold():
    gold = np.arange(20)[:, None] < [10, 4, 2]
    p = np.where(gold, [0.85, 0.35, 0.15], [0.65, 0.25, 0.05])
    assert best_rule(p, Dataset.of(gold))[0].tolist() == [0.7, 0.3, 0.7]


def test_the_convex_mix_leans_on_the_better_model():
    random = np.random.default_rng(0)
    gold = random.random((200, 4)) < 0.3
    good, noise = 6 * gold - 3 + random.normal(size=gold.shape), 3 * random.normal(size=gold.shape)
    weights = fit_temperature(Evidence({"a": good, "b": noise}), Dataset.of(gold))[0].weights
    assert weights.sum() == pytest.approx(1)
    assert weights[0] >= 0.7
