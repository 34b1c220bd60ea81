import numpy as np
import pytest

from setsc.data.labels import Label
from setsc.fit.runtime import Runtime
from setsc.messages import SetscError
from setsc.scoring.prompts import built_in, load_prompt
from setsc.settings import Settings
from tests.support import LABELS, TEXTS, edit_json, spec_for


def rendered(runner, spec, label="joy"):
    framer = runner.backend(spec).framer
    return framer.tokenizer.decode(framer.for_label(label).fill(framer.documents(["Hi"])[0])[0])


def test_the_default_is_the_papers(tiny, runner):
    expected = "Document:\nHi\n\nQuestion: Does this document express joy?\nAnswer:<mask>"
    assert rendered(runner, spec_for(tiny("llada"))) == expected


def test_the_chat_form_has_text_after_the_mask(tiny, runner):
    text = rendered(runner, spec_for(tiny("llada"), "chat"))
    assert text.startswith("<s>user\nDocument:\nHi")
    assert text.endswith("<s>assistant\nAnswer:<mask>.</s>")


@pytest.mark.parametrize("name", sorted(set(built_in()) - {"qwen3-reranker"}))
def test_every_template_has_a_description_and_scores(tiny, runner, name):
    assert load_prompt(name).about
    assert np.isfinite(runner.scores(spec_for(tiny("dream"), name), ["Hi"], ["joy"]).scores).all()


@pytest.mark.parametrize("given", ["Is it {label}?", "Is it {}?"])
def test_a_sentence_becomes_the_question_or_hypothesis(tiny, runner, given):
    assert "Question: Is it {a} [b]?\n" in rendered(
        runner, spec_for(tiny("llada"), given), "{a} [b]"
    )
    assert rendered(runner, spec_for(tiny("deberta"), given)) == "<s>Hi</s>Is it joy?</s>"


def test_a_template_sets_the_answer_words(tiny, runner, tmp_path):
    (tmp_path / "swapped.toml").write_text('answers = [" no", " yes"]\nchat = false')
    usual, swapped = (
        runner.scores(spec_for(tiny("llada"), prompt), TEXTS, LABELS).scores
        for prompt in ("default", "swapped.toml")
    )
    np.testing.assert_allclose(usual, -swapped, atol=1e-5)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('answers = [" certainly", " no"]', "must be a single token"),
        ('answers = [" yes"]', "two words"),
        ('qestion = "{label}?"', "Did you mean 'question'"),
        ('question = "Well?"', "holds {label}"),
        ("Is it {label}?", "not a prompt file"),
    ],
)
def test_a_bad_template_is_explained(tiny, runner, tmp_path, content, said):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(SetscError) as error:
        runner.scores(spec_for(tiny("llada"), "mine.toml"), TEXTS, LABELS)
    assert said in str(error.value)


def test_a_reranker_is_asked_in_the_frame_that_it_was_trained_in(copy_of, runner, tmp_path):
    folder = copy_of("qwen3").rename(tmp_path / "Qwen3-Reranker-tiny")
    (spec,) = Runtime(Settings([str(folder)], device="cpu")).start([Label("a", "a")]).recipe.scorers
    text = rendered(runner, spec)
    assert text.startswith("<s><|im_start|>system\nJudge whether the Document meets the require")
    assert "provided. Note that" in text
    assert "<Query>: Hi\n<Document>: This text is about joy.<|im_end|>\n" in text
    assert text.endswith("<|im_start|>assistant\n<think>\n\n</think>\n\n")
    assert spec.prompt.answers == ("yes", "no")


def test_chat_needs_the_turn_markers_in_the_tokenizer(copy_of, runner):
    template = "<|start_header_id|>{{ messages[0].content }}<|eot_id|>"
    edit_json((folder := copy_of("llada")) / "tokenizer_config.json", chat_template=template)
    with pytest.raises(SetscError, match=r"lacks the chat marker.*--prompt default"):
        runner.scores(spec_for(folder, "chat"), TEXTS, LABELS)
