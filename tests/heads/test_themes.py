"""What a corpus teaches without any labels."""

import numpy as np
from sklearn.metrics import roc_auc_score

from setsc.data.dataset import Dataset
from setsc.heads.evidence import Evidence
from setsc.heads.texts import count_grams

PHRASES = ["first", "second", "third"]


def world(seed, size):
    """A label has many words and one faint direction. Each view also has noise of its own."""
    random = np.random.default_rng(seed)
    truth = random.random((size, 3)) < 0.3
    vectors = random.normal(size=(size, 48))
    vectors[:, :3] += 2 * truth
    words = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (4, 80, 4))

    def text(labels):
        drawn = (words[topic, random.integers(80)] for topic in [*np.flatnonzero(labels), 3] * 4)
        return " ".join(map("".join, drawn))

    scores, grams = random.normal(size=(size, 3)), count_grams(list(map(text, truth)))
    return Evidence({"model1": scores}, {}, scores, vectors, grams), Dataset.of(truth)


def test_themes_learn_from_fewer_examples_than_either_view():
    model, _ = Unlabelled(world(1, 800)[0], PHRASES).fit(*world(2, 30))
    evidence, gold = world(3, 500)
    features = model.features(evidence)
    skill = {n: roc_auc_score(gold.truth, features[n]) for n in ("themes", "embedding", "grams")}
    assert skill["themes"] > max(skill["embedding"], skill["grams"]) + 0.02


def test_a_corpus_of_one_wording_gives_finite_features():
    corpus, dev = world(1, 20)[0], world(2, 30)
    same = corpus.take(np.zeros(20, int))
    model, held_out = Unlabelled(same, PHRASES).fit(*dev)
    for features in (held_out, model.features(dev[0])):
        assert all(np.isfinite(feature).all() for feature in features.values())
