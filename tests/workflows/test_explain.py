import pytest

from setsc.data.labels import Label
from setsc.fit.runtime import Runtime
from setsc.scoring.spec import redact
from setsc.settings import Settings
from setsc.workflows.explain import explain, spans_of
from tests.support import downloaded, spec_for

TEXT = "Good morning. I was charged twice on my invoice. See you at the park."


def test_sentences_and_words():
    text = " Dr. Lee paid $3.50 at\nnoon. Why?\n\nNo idea"
    found = [text[a:b] for a, b in spans_of(text, "auto")]
    assert found == ["Dr. Lee paid $3.50 at\nnoon.", "Why?", "No idea"]
    assert spans_of("two words", "auto") == [(0, 3), (4, 9)]


def test_a_mask_slot_model_sees_masks_in_place_of_the_part(tiny, runner):
    framer = runner.backend(spec_for(tiny("llada"))).framer
    (ids,) = framer.documents([redact("12 34 56", (3, 5))])
    assert framer.tokenizer.decode(ids) == "12 <mask><mask> 56"


def test_a_model_without_a_mask_has_the_part_removed(tiny, as_json, classify):
    asked = ["-l", "billing", "--model", tiny("deberta")]
    parts = as_json("explain", "--text", TEXT, *asked)["explanations"][0]["parts"]
    assert [part["drop"] for part in parts] == sorted(
        (part["drop"] for part in parts), reverse=True
    )
    (greeting,) = (part for part in parts if part["text"] == "Good morning.")
    rows = classify(
        "--text", TEXT, "--text", TEXT.removeprefix("Good morning. "), *asked, "--scores"
    )
    whole, without = (row["scores"]["billing"] for row in rows)
    assert greeting["drop"] == pytest.approx(whole - without, abs=1e-3)


@pytest.mark.parametrize(
    "more", [[], ["--mode", "all-masked"], ["--by", "word"], ["--long", "max"]]
)
def test_the_terminal_shows_each_predicted_label(tiny, on_cpu, more):
    asked = ["--text", TEXT, "-l", "a", "-l", "b", "--threshold", 0, "--model", tiny("dream")]
    assert on_cpu("explain", *asked, *more).stdout.count(TEXT) == 2


@pytest.mark.hub
def test_a_trained_model_points_at_the_right_sentence(as_json):
    downloaded("deberta")
    found = as_json("explain", "--text", TEXT, "-l", "billing", "--model", "deberta")
    assert found["explanations"][0]["parts"][0]["text"] == "I was charged twice on my invoice."


def test_explaining_a_long_document_scores_only_the_windows_that_change(tiny):
    def pairs_scored(sentences):
        text = " ".join(f"Item {n} is here." for n in range(sentences))
        with Runtime(
            Settings([str(tiny("deberta"))], long="max", max_tokens=60, no_cache=True)
        ) as runtime:
            (found,) = explain(runtime, runtime.start([Label("a", "a")]), text, "sentence")
            assert len(found.parts) == sentences
            return runtime.progress.scored

    assert pairs_scored(80) < 4.5 * pairs_scored(20)
