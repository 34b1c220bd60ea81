from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from setsc.calibration.counts import micro_macro
from setsc.calibration.evidence import Evidence
from setsc.calibration.few_shot import fit_few_shot
from setsc.calibration.goal import Goal
from setsc.calibration.pooled import fit_pooled
from setsc.calibration.selection import Fitter
from setsc.evaluation.metrics import calibration_error

PHRASES = [f"label {n}" for n in range(8)]


def world(seed, size):
    """Scores with a large bias for each label, and texts that give half of the labels away."""
    random = np.random.default_rng(seed)
    logits = 2.5 * random.normal(size=(size, 8)) - 2.5
    gold = random.random(logits.shape) < expit(logits)
    words = np.array(["apple", "bridge", "candle", "dolphin"])
    texts = [" ".join(["some text", *words[row[:4]]]) for row in gold]
    scores = logits + np.linspace(-8, 8, 8)
    return Evidence((scores,), texts, random.normal(size=(size, 16))), gold


def held_out(method):
    fit = Fitter(PHRASES, Goal()).fit(method, *world(0, 200))
    evidence, gold = world(1, 1500)
    p = fit.calibrator.probabilities(evidence)
    return np.mean(micro_macro(gold, p >= fit.thresholds)), calibration_error(gold, p)


def test_pooled_removes_a_bias_that_temperature_cannot_and_few_shot_adds_to_it():
    temperature, pooled, few_shot = map(held_out, ("temperature", "pooled", "few-shot"))
    assert pooled[0] > temperature[0] + 0.05
    assert few_shot[0] > pooled[0] + 0.1
    assert max(pooled[1], few_shot[1]) < 0.025


def test_cross_validation_picks_the_better_method():
    evidence, gold = world(0, 200)
    fitter = Fitter(PHRASES, Goal())
    rated = {method: fitter.rate(method, evidence, gold) for method in ("temperature", "pooled")}
    assert fitter.choose(rated, gold) == "pooled"
    rated["temperature"] = replace(rated["temperature"], predicted=gold)
    assert fitter.choose(rated, gold) == "temperature"


def test_out_of_fold_figures_find_no_skill_in_noise():
    evidence, _ = world(0, 200)
    evidence = replace(evidence, texts=[f"{n * 7919} {n * 104729}" for n in range(200)])
    gold = np.random.default_rng(5).random((200, 8)) < 0.2
    p = Fitter(PHRASES, Goal()).rate("few-shot", evidence, gold).probabilities
    assert abs(p[gold].mean() - p[~gold].mean()) < 0.02


def test_a_dev_texts_features_do_not_hold_its_own_labels():
    evidence, gold = world(0, 200)
    flipped = gold.copy()
    flipped[0] = ~gold[0]
    before, after = (fit_few_shot(evidence, g.astype(float), PHRASES)[1] for g in (gold, flipped))
    assert max(np.abs(before[i][0] - after[i][0]).max() for i in (1, 4)) < 0.03


@pytest.mark.parametrize("phrases", [None, PHRASES])
def test_a_documents_probabilities_ignore_the_others(phrases):
    model, evidence = fit_pooled(*world(0, 60), phrases)[0], world(1, 30)[0]
    alone = model.probabilities(evidence.take(np.array([7])))
    np.testing.assert_allclose(alone[0], model.probabilities(evidence)[7], atol=1e-9)


def test_pairs_that_were_never_scored_do_not_distort_the_rest():
    def shortlisted(seed, size):
        evidence, gold = world(seed, size)
        kept = np.random.default_rng(seed).random(gold.shape) < 0.5
        return Evidence((np.where(kept, evidence.scores[0], np.nan),)), gold

    model, (evidence, gold) = fit_pooled(*shortlisted(0, 400))[0], shortlisted(1, 1500)
    p = model.probabilities(evidence)
    assert not p[~evidence.scored].any()
    assert calibration_error(gold[evidence.scored], p[evidence.scored]) < 0.03


def test_a_label_without_positives_gets_a_usable_threshold():
    evidence, gold = world(0, 100)
    gold[:, 3] = False
    fit = Fitter(PHRASES, Goal("macro")).fit("pooled", evidence, gold)
    assert ((fit.thresholds > 0) & (fit.thresholds <= 0.5)).all()


def test_a_label_that_dev_happens_to_lack_is_still_found():
    def sparse(seed, rates):
        random = np.random.default_rng(seed)
        gold = random.random((200, 8)) < rates
        return Evidence((5 * gold + random.normal(size=gold.shape),)), gold

    fit = Fitter(PHRASES, Goal()).fit("pooled", *sparse(0, [0.4, 0.2, 0.1, 0.05, 0.02, 0, 0, 0]))
    evidence, gold = sparse(1, 0.05)
    found = fit.calibrator.probabilities(evidence) >= fit.thresholds
    assert found[:, 5:][gold[:, 5:]].mean() > 0.7


def test_a_cascade_reads_the_large_model_only_where_the_cheap_one_is_unsure():
    evidence, gold = world(0, 200)
    (large,) = evidence.scores
    cheap = large + np.random.default_rng(2).normal(scale=2, size=large.shape)
    both = Evidence((large, cheap))
    cascade = Fitter(PHRASES, Goal(), cascade=0.2).fit("pooled", both, gold).calibrator
    unsure = cascade.unsure(both)
    assert unsure.mean() == pytest.approx(0.2, abs=0.01)
    p = cascade.probabilities(Evidence((np.where(unsure, large, np.nan), cheap)))
    assert (p == cascade.probabilities(both)).all()
    assert (p == cascade.cheap.probabilities(Evidence((cheap,))))[~unsure].all()
