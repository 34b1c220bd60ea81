"""Each scorer against transformers' own forward pass, and what holds for all of them."""

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer

from benchmarks.random_checkpoint import CONTROLS
from setsc.messages import SetscError
from setsc.scoring.features import UNRELATED, compact, expand
from tests.support import LABELS, TEXTS, downloaded, make_runner, spec_for

EVERY_KIND = ["llada", "dream", "llama", "deberta", "bert-nli", "masked", "embedder"]
QUESTION = "\n\nQuestion: Does this document express {}?\nAnswer:"


def original(folder, kind):
    model = getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32)
    return model.eval().requires_grad_(False), Tokenizer.from_file(str(folder / "tokenizer.json"))


def pieces(tokenizer, *texts):
    return [i for text in texts for i in tokenizer.encode(text, add_special_tokens=False).ids]


def check(runner, folder, one_pair, texts=TEXTS):
    expected = [[float(one_pair(text, label)) for label in LABELS] for text in texts]
    found = runner.scores(spec_for(folder), texts, LABELS).scores
    np.testing.assert_allclose(found, expected, atol=1e-3)


def check_nli(runner, folder, entailed, opposed, texts=TEXTS):
    model, tokenizer = original(folder, "AutoModelForSequenceClassification")

    def one_pair(text, label):
        pair = tokenizer.encode(text, f"This text is about {label}.")
        has_types = getattr(model.config, "type_vocab_size", 0) > 1
        types = {"token_type_ids": torch.tensor([pair.type_ids])} if has_types else {}
        logits = model(torch.tensor([pair.ids]), **types).logits[0]
        return logits[entailed] - logits[opposed]

    check(runner, folder, one_pair, texts)


def check_causal(runner, folder, texts=TEXTS):
    model, tokenizer = original(folder, "AutoModelForCausalLM")
    yes, no = pieces(tokenizer, " yes", " no")

    def one_pair(text, label):
        ids = tokenizer.encode("Document:\n").ids + pieces(tokenizer, text, QUESTION.format(label))
        logits = model(torch.tensor([ids])).logits[0, -1]
        return logits[yes] - logits[no]

    check(runner, folder, one_pair, texts)


@pytest.mark.parametrize(
    ("name", "entailed", "opposed"), [("deberta", 0, 1), ("bert-nli", 2, 0), ("bart-nli", 2, 0)]
)
def test_nli_is_entailment_minus_its_opposite(tiny, runner, name, entailed, opposed):
    check_nli(runner, tiny(name), entailed, opposed)


@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3"])
def test_sharing_the_document_between_questions_is_exact(tiny, runner, name):
    check_causal(runner, tiny(name))


@pytest.mark.hub
def test_trained_smollm2_matches_transformers(runner):
    check_causal(runner, downloaded("smollm2").folder, TEXTS[:2])


@pytest.mark.hub
def test_the_trained_cpu_default_matches_transformers_and_is_right(runner):
    folder = downloaded("deberta").folder
    check_nli(runner, folder, 0, 1, TEXTS[:2])
    assert runner.scores(spec_for(folder), TEXTS[:3], LABELS).scores.argmax(1).tolist() == [0, 1, 2]
    typed = runner.backend(spec_for(folder)).framer.documents(["[SEP] [CLS][MASK] [PAD]"])[0]
    assert not set(typed) & {0, 1, 2, 128000}


def test_a_masked_model_is_read_at_the_mask_between_its_own_start_and_end(tiny, runner):
    model, tokenizer = original(tiny("masked"), "AutoModelForMaskedLM")
    yes, no = pieces(tokenizer, " yes", " no")

    def one_pair(text, label):
        ids = [1, *pieces(tokenizer, "Document:\n", text, QUESTION.format(label)), 0, 2]
        logits = model(torch.tensor([ids])).logits[0, -2]
        return logits[yes] - logits[no]

    check(runner, tiny("masked"), one_pair)


def test_an_embedding_is_the_pooled_states(tiny, runner):
    model, tokenizer = original(tiny("embedder"), "AutoModel")
    states = [model(torch.tensor([tokenizer.encode(t).ids])).last_hidden_state[0] for t in TEXTS]
    expected = torch.nn.functional.normalize(torch.stack([each.mean(0) for each in states]))
    np.testing.assert_allclose(
        runner.vectors(spec_for(tiny("embedder")), TEXTS), expected, atol=1e-5
    )


@pytest.mark.hub
def test_uncalibrated_similarity_is_sensible(runner):
    downloaded("minilm")
    texts = ["My invoice shows a double charge.", UNRELATED[2]]
    given = runner.scores(spec_for("minilm"), texts, ["billing and invoices", "football"]).scores
    assert (given >= 0).tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize("name", EVERY_KIND)
def test_a_score_ignores_batch_size_neighbours_and_label_order(tiny, runner, name):
    spec = spec_for(tiny(name))
    together = runner.scores(spec, TEXTS, LABELS).scores
    singly = make_runner("cpu", cache=False, batch_tokens=1)
    alone = [singly.scores(spec, [text], LABELS[::-1]).scores[0, ::-1] for text in TEXTS]
    np.testing.assert_allclose(together, alone, atol=1e-4)


@pytest.mark.parametrize("name", EVERY_KIND)
def test_control_token_text_stays_text(tiny, runner, name):
    framer, typed = (
        runner.backend(spec_for(tiny(name))).framer,
        " ".join(CONTROLS) + " {mask} {document}",
    )

    def controls(text, label):
        ids, _ = framer.for_label(label).fill(framer.documents([text])[0])
        return [token for token in ids if token < len(CONTROLS)]

    assert controls(typed, typed) == controls("plain", "plain")


@pytest.mark.parametrize("name", EVERY_KIND)
def test_truncation_cuts_the_document_and_never_the_question(tiny, runner, name):
    spec = spec_for(tiny(name), max_tokens=10, long="cut")
    found = runner.scores(spec, ["0123456789", "0123456789" * 500], LABELS)
    assert found.cut.tolist() == [False, True]
    np.testing.assert_allclose(*found.scores, atol=1e-4)
    assert len(set(found.scores[1])) == len(LABELS)


@pytest.mark.parametrize("name", ["deberta", "masked", "embedder"])
def test_a_document_is_cut_to_the_models_context(tiny, runner, name):
    found = runner.scores(spec_for(tiny(name), long="cut"), ["x" * 1000], LABELS)
    assert found.cut.all()
    assert np.isfinite(found.scores).all()


def test_a_label_that_leaves_no_room_is_refused(tiny, runner):
    with pytest.raises(SetscError, match="Shorten the label"):
        runner.scores(spec_for(tiny("deberta")), TEXTS, ["x" * 500])


@pytest.mark.parametrize("name", ["llada", "deberta", "embedder"])
def test_long_max_keeps_each_labels_best_window(tiny, runner, name):
    text = " ".join(f"word{number}" for number in range(40))
    found = runner.scores(spec_for(tiny(name), max_tokens=30, long="max"), [text, "hi"], LABELS)
    assert not found.cut.any()
    assert list(found.passages) == [0]
    assert all(passage in text for passage in found.passages[0])
    plain = spec_for(tiny(name), max_tokens=30)
    each = runner.scores(plain, [*found.passages[0], text[:26]], LABELS).scores
    np.testing.assert_allclose(found.scores[0], each.diagonal(), atol=1e-4)
    assert (found.scores[0] >= each - 1e-4).all()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("deberta", "SequenceClassification"),
        ("bert-nli", "SequenceClassification"),
        ("qwen2", "CausalLM"),
    ],
)
def test_a_state_is_the_questions_mean_three_quarters_up(tiny, runner, name, kind):
    model, tokenizer = original(tiny(name), f"AutoModelFor{kind}")
    spec, text = spec_for(tiny(name)), TEXTS[0]
    frame = runner.backend(spec).framer.for_label("joy")
    ids, slots = frame.fill(pieces(tokenizer, text))
    types = (
        {"token_type_ids": (torch.arange(len(ids)) >= slots[0]).long()[None]}
        if "bert-" in name
        else {}
    )
    hidden = model(torch.tensor([ids]), output_hidden_states=True, **types).hidden_states[1][0]
    mean = hidden[-len(frame.after) :][
        max(frame.question.start, frame.shared) : frame.question.stop
    ].mean(0)
    expected = expand(compact(mean[None].numpy()))[0]
    found = runner.scores(spec, [text], ["joy"], states=True).states[0, 0]
    np.testing.assert_allclose(found, expected, atol=np.abs(expected).max() / 100)
