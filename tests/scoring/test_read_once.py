"""`--read-once` against transformers' own layers, under the equivalent attention mask."""

import numpy as np
import pytest
import torch
import transformers
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from benchmarks.reference import reference_model
from setsc.messages import UsageError
from setsc.models.transformer import Engine
from tests.support import LABELS, TEXTS, load, make_runner, shared, spec_for

LONG = [TEXTS[1] + " Nothing that I try makes any difference at all.", "word " * 70]


def test_deberta_matches_a_masked_plain_pass(tiny, runner):
    spec = spec_for(tiny("deberta"), read_once=True, long="cut")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tiny("deberta")).eval()
    encode = runner.backend(spec).framer.tokenizer.encode

    @torch.inference_mode()
    def one_pair(text, label):
        whole, opening = encode(f"This text is about {label}."), encode("This text is about ")
        document, own = [1, *encode(text)[:96], 2, *opening], [1, *whole[len(opening) :], 2]
        size = len(document)
        positions = torch.tensor([*range(size), 0, *range(size, size + len(own) - 1)])
        mask = torch.ones(1, len(positions), len(positions))
        mask[0, :size, size:] = mask[0, size:, 0] = 0
        distances = make_log_bucket_position(positions[:, None] - positions, 16, 160).long()
        x = model.deberta.embeddings(torch.tensor([document + own]))
        states = model.deberta.encoder(x, mask, relative_pos=distances[None])[0]
        entailed, opposed = model.classifier(model.pooler(states[:, size:]))[0]
        return float(entailed - opposed)

    expected = [[one_pair(text, label) for label in LABELS] for text in LONG]
    np.testing.assert_allclose(runner.scores(spec, LONG, LABELS).scores, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["llada", "dream", "illada", "qwen3-diffusion"])
def test_each_diffusion_family_matches_a_masked_plain_pass(runner, name):
    folder = shared("checkpoints", f"{name}-tiny")
    spec, engine = spec_for(folder, read_once=True), load(folder)
    shape, framer = engine.model.shape, runner.backend(spec).framer
    model = reference_model(engine.model, engine.read_head(slice(0, shape.vocabulary)).float())

    @torch.inference_mode()
    def one_pair(text, label):
        frame = framer.for_label(label)
        assert framer.tokenizer.decode(frame.after[frame.shared :]).lstrip().startswith(label)
        ids, (slot,) = frame.fill(framer.documents([text])[0])
        mask = torch.ones(1, 1, len(ids), len(ids), dtype=torch.bool)
        mask[..., : -len(frame.own_tokens), -len(frame.own_tokens) :] = False
        logits = model(torch.tensor([ids]), attention_mask=mask).logits[0]
        yes, no = logits[slot - shape.family.shift, framer.answers]
        return float(yes - no)

    expected = [[one_pair(text, label) for label in LABELS] for text in LONG]
    np.testing.assert_allclose(runner.scores(spec, LONG, LABELS).scores, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["deberta", "dream"])
def test_a_score_depends_on_its_own_document_and_label_alone(tiny, runner, name):
    spec, many = spec_for(tiny(name), read_once=True), [f"label {n}" for n in range(100)]
    together = runner.scores(spec, LONG + TEXTS, many + LABELS).scores[1, -2]
    alone = make_runner(cache=False).scores(spec, LONG[1:], LABELS[1:2]).scores.item()
    assert alone == pytest.approx(together, abs=1e-4)


def test_a_short_document_is_read_exactly(tiny, runner):
    exact, once = (
        runner.scores(
            spec_for(tiny("deberta"), read_once=once), ["Thanks!", LONG[0]], LABELS
        ).scores
        for once in (False, True)
    )
    assert np.isclose(exact, once, atol=1e-4).all(axis=1).tolist() == [True, False]


def test_a_thousand_labels_come_in_bounded_batches(tiny, runner, monkeypatch):
    sizes, real = [], Engine.read

    def read(self, sequences, tokens):
        sizes.append(len(sequences.ids))
        return real(self, sequences, tokens)

    monkeypatch.setattr(Engine, "read", read)
    runner.scores(spec_for(tiny("llada"), read_once=True), LONG[1:], list(map(str, range(1000))))
    assert max(sizes) < 2500
    assert sum(sizes) < 1000 * 20


def test_it_changes_nothing_where_it_is_so_already_and_is_refused_where_it_cannot_be(tiny):
    for name in ("qwen2", "embedder"):
        assert spec_for(tiny(name), read_once=True) == spec_for(tiny(name))
    for name in ("bert-nli", "masked"):
        with pytest.raises(UsageError, match="cannot read a document once"):
            spec_for(tiny(name), read_once=True)
