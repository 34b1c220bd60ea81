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
    real_score, real_embed = Host.score, Host.embed

    def score(host, spec, texts, labels, wanted, states):
        counts.update((spec.key, texts[row], label) for row, label in np.argwhere(wanted).tolist())
        return real_score(host, spec, texts, labels, wanted, states)

    def embed(host, spec, texts, *more, **options):
        counts.update((spec.key, text) for text in texts if text[0].isdigit())
        return real_embed(host, spec, texts, *more, **options)

    monkeypatch.setattr("setsc.fit.runtime.ScoreCache", lambda path: NoCache())
    monkeypatch.setattr("setsc.fit.timing.tokens_a_second", lambda *_: 1e4)
    monkeypatch.setattr(Host, "score", score)
    monkeypatch.setattr(Host, "embed", embed)
    monkeypatch.setattr(Host, "check", lambda *_: None)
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
