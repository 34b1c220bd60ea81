from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.feature_extraction.text import HashingVectorizer

from setsc.data.dataset import Dataset
from setsc.fit.choosing import zero_shot_method
from setsc.heads.decisions import Goal
from setsc.heads.evidence import Evidence, sigmoid
from setsc.heads.head import Head, cross_validate, out_of_fold
from setsc.heads.pooled import fit_pooled, regress
from setsc.heads.ridge import ridge
from setsc.heads.texts import alike, count_grams
from setsc.heads.trust import micro_macro
from setsc.report.metrics import calibration_error

PHRASES = [f"label {n}" for n in range(8)]


def head(method, **options):
    return Head.unfitted(PHRASES, method=method, **options)


def rated(method, evidence, gold, **options):
    return out_of_fold(cross_validate(head(method, **options), evidence, gold))


def world(seed, size):
    """Scores with a large bias for each label, and texts that give half of the labels away."""
    random = np.random.default_rng(seed)
    logits = 2.5 * random.normal(size=(size, 8)) - 2.5
    gold = random.random(logits.shape) < expit(logits)
    words = np.array(["apple", "bridge", "candle", "dolphin"])
    grams = count_grams([" ".join(["some text", *words[row[:4]]]) for row in gold])
    scores = logits + np.linspace(-8, 8, 8)
    return Evidence(
        {"model1": scores}, {}, scores, random.normal(size=(size, 16)), grams
    ), Dataset.of(gold)


def noise(seed, size):
    """Every text and state is unlike the others, and none says anything of the gold."""
    random = np.random.default_rng(seed)
    scores, states = random.normal(size=(size, 8)), random.normal(size=(size, 8, 64))
    grams = count_grams([str(n) for n in random.integers(10**15, size=size)])
    evidence = Evidence(
        {"model1": scores}, {"model1": states}, scores, random.normal(size=(size, 64)), grams
    )
    return evidence, Dataset.of(random.random((size, 8)) < 0.2)


def skill(gold, p):
    return abs(p[gold.truth].mean() - p[~gold.truth].mean())


def held_out(method, make=world):
    fit, (evidence, gold) = head(method).fit(*make(0, 200)), make(1, 1500)
    p = fit.calibrator.probabilities(evidence)
    return np.mean(micro_macro(gold, p >= fit.thresholds)), calibration_error(gold, p)


def test_pooled_removes_a_bias_that_temperature_cannot_and_few_shot_adds_to_it():
    temperature, pooled, few_shot = map(held_out, ("temperature", "pooled", "few-shot"))
    assert pooled[0] > temperature[0] + 0.05
    assert few_shot[0] > pooled[0] + 0.1
    assert max(pooled[1], few_shot[1]) < 0.025


@pytest.mark.parametrize("most", [500, 0], ids=["leaving one out", "in folds"])
def test_the_probe_learns_what_only_the_states_know(monkeypatch, most):
    monkeypatch.setattr("setsc.heads.probe._MOST_LEFT_OUT_SINGLY", most)

    def knowing(seed, size):
        evidence, gold = noise(seed, size)
        evidence.states["model1"][..., 0] += 5 * gold.targets
        return evidence, gold

    assert held_out("few-shot", knowing)[0] > 0.9 > 0.4 > held_out("pooled", knowing)[0]


def test_few_shot_drops_what_cross_validation_does_not_support():
    def useless(seed, size):
        evidence, gold = world(seed, size)
        return replace(noise(seed + 9, size)[0], scores=evidence.scores), gold

    assert held_out("few-shot", useless)[0] == pytest.approx(
        held_out("pooled", useless)[0], abs=0.002
    )


def test_the_differences_between_alike_learned_features_count_for_little():
    def pairs(seed, size):
        random = np.random.default_rng(seed)
        signal = random.normal(size=(size, 4))
        truth = random.random(signal.shape) < sigmoid(signal - 3)
        return {str(n): signal + random.normal(0, 0.5, signal.shape) for n in range(13)}, truth

    features, truth = pairs(99, 2000)

    def loss(learned):
        fits = (regress(x, y.astype(float), learned) for x, y in (pairs(n, 100) for n in range(8)))
        logits = np.array([fit.logits(features) for fit in fits])
        return (np.logaddexp(0, logits) - truth * logits).mean()

    assert loss(13) < 0.98 * loss(0)


def test_cross_validation_picks_the_better_method():
    evidence, gold = world(0, 200)
    temperature = rated("temperature", evidence, gold)
    pooled = rated("pooled", evidence, gold)
    assert zero_shot_method(temperature, pooled, gold, Goal()) == "pooled"
    perfect = replace(temperature, chosen=gold.truth)
    assert zero_shot_method(perfect, pooled, gold, Goal()) == "temperature"


def test_shuffled_gold_gives_chance():
    evidence, gold = noise(0, 150)
    found = rated("few-shot", evidence, gold)
    assert skill(gold, found.probabilities) < 0.03
    assert micro_macro(gold, found.chosen)[0] < 0.37  # Saying yes to everything gives 0.33.


def test_near_duplicates_are_held_out_together():
    evidence, gold = noise(0, 60)
    rows = np.tile(np.arange(60), 3)
    copies = evidence.take(rows), gold.take(rows)
    assert skill(copies[1], rated("few-shot", *copies).probabilities) < 0.05
    apart = rated("few-shot", copies[0], Dataset.of(copies[1].targets))
    assert skill(copies[1], apart.probabilities) > 0.5


def test_which_texts_are_alike():
    texts = ["My card was charged twice for the blue kettle.", "The parcel is stuck at the depot."]
    texts += ["RE: my card was charged twice for the blue kettle (#4411)", "My card is lost."]
    assert alike([*texts, f"{texts[1]} Thanks"]).tolist() == [0, 1, 0, 2, 1]


def test_ridge_holds_out_whole_groups_and_ignores_unknown_targets():
    random = np.random.default_rng(0)
    x = random.normal(size=(12, 5))
    targets = random.normal(size=(12, 1))
    groups = np.arange(12) // 2
    targets[10:] = np.nan
    found = ridge(x @ x.T, targets, groups, 0.5)[1]
    for group in range(6):
        rest = (groups != group) & (groups < 5)
        weights = np.linalg.solve(x[rest].T @ x[rest] + 0.5 * np.eye(5), x[rest].T @ targets[rest])
        np.testing.assert_allclose(found[groups == group], x[groups == group] @ weights)


def test_a_precision_target_is_not_rated_on_the_rows_that_set_it():
    goal, reported, real = Goal(min_precision=0.95), [], []
    new, truth = world(9, 2000)
    for seed in range(4):
        evidence, gold = world(seed, 100)
        reported += gold.truth[rated("pooled", evidence, gold, goal=goal).chosen].tolist()
        real += truth.truth[
            head("pooled", goal=goal).fit(evidence, gold).predict(new).chosen
        ].tolist()
    assert np.mean(reported) < min(0.99, np.mean(real) + 0.04)


@pytest.mark.parametrize("method", ["pooled", "few-shot"])
def test_a_documents_probabilities_ignore_the_others(method):
    model, evidence = head(method).fit(*world(0, 60)).calibrator, world(1, 30)[0]
    alone = model.probabilities(evidence.take(np.array([7])))
    np.testing.assert_allclose(alone[0], model.probabilities(evidence)[7], atol=1e-9)


def test_pairs_that_were_never_scored_do_not_distort_the_rest():
    def shortlisted(seed, size):
        evidence, gold = world(seed, size)
        kept = np.random.default_rng(seed).random(gold.targets.shape) < 0.5
        return Evidence({"model1": np.where(kept, evidence.similar, np.nan)}), gold

    model, (evidence, gold) = fit_pooled(*shortlisted(0, 400))[0], shortlisted(1, 1500)
    p = model.probabilities(evidence)
    assert (np.isnan(p) != evidence.scored).all()
    assert calibration_error(Dataset.of(np.where(evidence.scored, gold.targets, np.nan)), p) < 0.03


def test_a_label_without_positives_gets_a_usable_threshold():
    evidence, gold = world(0, 100)
    gold.targets[:, 3] = 0
    fit = head("pooled", goal=Goal("macro")).fit(evidence, gold)
    assert ((fit.thresholds > 0) & (fit.thresholds <= 0.5)).all()


def test_a_label_that_dev_happens_to_lack_is_still_found():
    def sparse(seed, rates):
        random = np.random.default_rng(seed)
        gold = random.random((200, 8)) < rates
        return Evidence({"model1": 5 * gold + random.normal(size=gold.shape)}), Dataset.of(gold)

    fit = head("pooled").fit(*sparse(0, [0.4, 0.2, 0.1, 0.05, 0.02, 0, 0, 0]))
    evidence, gold = sparse(1, 0.05)
    found = fit.calibrator.probabilities(evidence) >= fit.thresholds
    assert found[:, 5:][gold.truth[:, 5:]].mean() > 0.7


@pytest.mark.parametrize("method", ["pooled", "few-shot"])
def test_a_label_that_is_unknown_throughout_keeps_most_of_its_f1(method):
    (evidence, gold), (new, truth), found = world(0, 200), world(1, 1500), []
    for _ in range(2):
        fit = head(method).fit(evidence, gold)
        given = fit.calibrator.probabilities(new) >= fit.thresholds
        found.append(micro_macro(Dataset.of(truth.targets[:, 5:6]), given[:, 5:6])[0])
        gold.targets[:, 5] = np.nan
    assert found[1] > 0.85 * found[0]


def test_a_cascade_reads_the_large_model_only_where_the_cheap_one_is_unsure():
    evidence, gold = world(0, 200)
    large = evidence.similar
    both = replace(
        evidence, similar=large + np.random.default_rng(2).normal(scale=2, size=large.shape)
    )
    cascade = head("pooled", cascade=0.2).fit(both, gold).calibrator
    unsure = cascade.unsure(both)
    assert unsure.mean() == pytest.approx(0.2, abs=0.01)
    p = cascade.probabilities(replace(both, scores={"model1": np.where(unsure, large, np.nan)}))
    assert (p == cascade.probabilities(both)).all()
    assert (p == cascade.cheap.probabilities(both.cheap()))[~unsure].all()


@given(st.lists(st.text() | st.text("aÉİß \n\x1c注", max_size=80), min_size=1, max_size=5))
def test_grams_have_the_hashes_that_stored_profiles_hold(texts):
    released = HashingVectorizer(
        analyzer="char_wb", ngram_range=(4, 4), n_features=1 << 22, alternate_sign=False, norm=None
    )
    found, expected = count_grams(texts), released.transform(texts)
    for part in ("data", "indices", "indptr"):
        assert getattr(found, part).tolist() == getattr(expected, part).tolist()
