import numpy as np
import pytest

from setsc.scoring.runner import Runner
from tests.support import flags

pytestmark = pytest.mark.usefixtures("labelled")


def test_it_finds_a_first_slot_that_always_says_yes(tiny, as_json, monkeypatch):
    real = Runner.scores

    def biased(self, spec, *given, **more):
        found = real(self, spec, *given, **more)
        found.scores[:] = np.where((np.arange(3) == 0) & spec.joint, 5, -5)
        return found

    monkeypatch.setattr(Runner, "scores", biased)
    report = as_json("diagnose", "dev.csv", *flags(), "--model", tiny("llada"), "--limit", 4)
    assert [(s["all_masked"], s["per_label"]) for s in report["slots"]] == [(1, 0), (0, 0), (0, 0)]
    found = " ".join(finding["found"] for finding in report["findings"])
    assert "slot 1 says yes to 100%" in found
    assert "Given to none of the 4 documents: billing" in found
    assert all(finding["try"] for finding in report["findings"])


def test_it_shows_the_answer_mass_and_a_plot(tiny, on_cpu):
    asked = ["dev.csv", *flags(), "--model", tiny("dream"), "--mode", "jsr", "--limit", 2]
    said = on_cpu("diagnose", *asked).stdout
    for expected in ("would most like to say", "Yes rate of each slot", "pseudo-likelihood", "█"):
        assert expected in said


@pytest.mark.parametrize("name", ["deberta", "qwen2", "embedder"])
def test_it_finds_near_duplicates_with_any_model(tiny, as_json, name):
    labels = flags(["refund request", "Refund requests", "zoo"])
    report = as_json("diagnose", "dev.csv", *labels, "--model", tiny(name), "--limit", 5)
    assert report["near_duplicates"] == [["refund request", "Refund requests"]]
    assert ("answers" in report) == (name == "qwen2")
