"""The modes with one prompt for all labels, against one plain sequence at a time."""

from collections import Counter
from math import comb

import numpy as np
import pytest
from scipy.stats import chisquare

from benchmarks.reference import reference_logits, reference_model
from setsc.messages import UsageError
from setsc.scoring.joint import draw_masks, label_orders
from tests.support import LABELS, TEXTS, shared, spec_for


class Plain:
    """The definitions, on transformers' own layers."""

    def __init__(self, runner, folder):
        self.scorer = spec_for(folder, mode="jsr").backend().scorer(runner.host.hardware)
        engine, self.tokenizer = self.scorer.single.reader, self.scorer.single.framer.tokenizer
        shape = engine.model.shape
        self.model = reference_model(
            engine.model, engine.read_head(slice(0, shape.vocabulary)).float()
        )
        self.shift = shape.family.shift
        self.yes, self.no = self.tokenizer.encode(" yes") + self.tokenizer.encode(" no")

    def log_probabilities(self, text, labels, shown):
        """For each slot, of yes and no. `shown` holds each slot's answer, or None for a mask."""
        encode = self.tokenizer.encode
        listing = "\n".join(f"{n}. {label}" for n, label in enumerate(labels, 1))
        ids = encode("Say yes or no for each label, in order.\n\nDocument:\n") + encode(text)
        ids += encode(f"\n\nLabels:\n{listing}\n\nAnswers:")
        slots = []
        for answer in shown:
            ids += encode(";") if slots else []
            slots.append(len(ids) - self.shift)
            ids.append({None: self.tokenizer.mask, True: self.yes, False: self.no}[answer])
        logits = reference_logits(self.model, [ids])[0, slots]
        return logits.log_softmax(-1)[:, [self.yes, self.no]].numpy()

    def all_masked(self, text, labels):
        return self.log_probabilities(text, labels, [None] * len(labels)) @ [1, -1]

    def local(self, text, answers, slot, random):
        draws = []
        for _ in range(4):
            masked = draw_masks(len(LABELS), slot, random)
            shown = [None if m else bool(a) for m, a in zip(masked, answers, strict=True)]
            draws.append(self.log_probabilities(text, LABELS, shown)[slot])
        return np.mean(draws, axis=0)

    def sheet(self, text):
        return self.scorer.listings([text], LABELS, np.ones((1, len(LABELS)), bool))[0]


@pytest.fixture(params=["llada", "dream", "llada-tiny", "dream-tiny"])
def folder(request, tiny):
    name = request.param
    return shared("checkpoints", name) if name.endswith("-tiny") else tiny(name)


def test_all_masked(runner, folder):
    plain = Plain(runner, folder)
    found = runner.scores(spec_for(folder, mode="all-masked"), TEXTS, LABELS).scores
    np.testing.assert_allclose(found, [plain.all_masked(t, LABELS) for t in TEXTS], atol=1e-3)


def test_permuted_is_the_mean_over_four_orders(runner, folder):
    plain, expected = Plain(runner, folder), np.zeros(len(LABELS))
    for order in label_orders(len(LABELS), seed=0):
        expected[order] += plain.all_masked(TEXTS[0], [LABELS[i] for i in order]) / 4
    found = runner.scores(spec_for(folder, mode="permuted"), TEXTS, LABELS).scores
    np.testing.assert_allclose(found[0], expected, atol=1e-3)


def test_jsr_gives_the_last_sweeps_local_scores(runner, folder):
    plain, text = Plain(runner, folder), TEXTS[1]
    answers = runner.scores(spec_for(folder), [text], LABELS).scores[0] >= 0
    random, expected = plain.scorer.random(plain.sheet(text)), np.zeros(len(LABELS))
    for slot in [*range(len(LABELS))] * 2:
        expected[slot] = plain.local(text, answers, slot, random) @ [1, -1]
        answers[slot] = expected[slot] >= 0
    found = runner.scores(spec_for(folder, mode="jsr"), TEXTS, LABELS).scores
    np.testing.assert_allclose(found[1], expected, atol=1e-3)


def test_the_pseudo_likelihood_sums_the_local_log_probabilities(runner, folder):
    plain, answers = Plain(runner, folder), np.array([True, False, True])
    sheet = plain.sheet(TEXTS[0])
    random = plain.scorer.random(sheet)
    expected = sum(plain.local(TEXTS[0], answers, s, random)[1 - a] for s, a in enumerate(answers))
    assert plain.scorer.pseudo_likelihood(sheet, answers) == pytest.approx(expected, abs=1e-3)


def test_masks_have_a_uniform_count_and_uniform_places():
    random, draws = np.random.default_rng(0), 8000
    seen = Counter(tuple(draw_masks(4, 1, random)) for _ in range(draws))
    assert len(seen) == 8
    assert all(masked[1] for masked in seen)
    expected = [draws / 4 / comb(3, sum(masked) - 1) for masked in seen]
    assert chisquare(list(seen.values()), expected).pvalue > 0.01


def test_the_cache_knows_the_whole_ordered_list(tiny, runner):
    spec = spec_for(tiny("llada"), mode="all-masked")
    first = runner.scores(spec, TEXTS, LABELS).scores
    for other in (LABELS[::-1], LABELS[:2], [*LABELS, "one more"]):
        runner.scores(spec, TEXTS, other)
    assert runner.progress.reused == 0
    assert (runner.scores(spec, TEXTS, LABELS).scores == first).all()
    assert runner.progress.reused == first.size


@pytest.mark.parametrize("mode", ["permuted", "jsr"])
def test_the_seed_matters_and_the_neighbours_do_not(tiny, runner, mode):
    one, two = (spec_for(tiny("masked"), mode=mode, seed=seed) for seed in (1, 2))
    together = runner.scores(one, TEXTS, LABELS).scores
    runner.cache.clear()
    np.testing.assert_allclose(
        runner.scores(one, TEXTS[2:3], LABELS).scores[0], together[2], atol=1e-4
    )
    assert not np.allclose(runner.scores(two, TEXTS, LABELS).scores, together)


def test_a_mode_needs_a_mask(tiny):
    with pytest.raises(UsageError, match="mask slot"):
        spec_for(tiny("deberta"), mode="jsr")
