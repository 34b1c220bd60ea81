"""No step needs the cache to hand it what an earlier step found."""

from collections import Counter

import numpy as np
import pytest

from setsc.scoring.cache import NoCache
from setsc.scoring.hosts import Host

pytestmark = pytest.mark.usefixtures("labelled", "tiny_default_embedder")


@pytest.fixture
def passes(monkeypatch):
    """How often each model read each text or pair of the data, when the cache keeps nothing."""
    counts = Counter()
    real_scorer, real_embedder = Host.scorer, Host.embedder

    class Counting:
        def __init__(self, model, spec):
            self.model, self.spec = model, spec

        def score(self, texts, labels, wanted, states):
            pairs = np.argwhere(wanted).tolist()
            counts.update((self.spec.key, texts[row], label) for row, label in pairs)
            return self.model.score(texts, labels, wanted, states)

        def embed(self, texts, *more, **options):
            counts.update((self.spec.key, text) for text in texts if text[0].isdigit())
            return self.model.embed(texts, *more, **options)

    monkeypatch.setattr("setsc.runtime.ScoreCache", lambda path: NoCache())
    monkeypatch.setattr("setsc.fit.timing.tokens_a_second", lambda *_: 1e4)
    monkeypatch.setattr(Host, "scorer", lambda h, s, *_: Counting(real_scorer(h, s), s))
    monkeypatch.setattr(Host, "embedder", lambda h, s: Counting(real_embedder(h, s), s))
    return counts


@pytest.mark.parametrize(
    ("model", "command"),
    [
        ("embedder", "calibrate dev.csv --few-shot --corpus test.csv"),
        ("deberta", "calibrate dev.csv --few-shot --cascade 0.5"),
        ("deberta", "calibrate dev.csv --few-shot --shortlist 2"),
        ("deberta", "calibrate dev.csv --corpus test.csv --within 2h"),
        ("embedder", "eval test.csv --dev dev.csv --few-shot --prompt topic --prompt feeling"),
        ("deberta", "eval test.csv --dev dev.csv --few-shot"),
    ],
)
def test_a_model_reads_each_document_once(as_json, tiny, passes, model, command):
    as_json(*command.split(), "--model", tiny(model))
    # Each prompt's few-shot fit has the same anchors, so even those share a pass.
    assert set(passes.values()) == {1}
