"""Each edit of a profile's file either works, or is refused with its cause."""

import json
import shutil
from pathlib import Path

import pytest

from setsc import Classifier
from setsc.heads.decisions import Decision
from setsc.messages import SetscError
from setsc.profile.format import load_profile, profile_json
from tests.support import ROOT

STORED = ROOT / "tests/stored/v2"
MODELS = ROOT / "tests/stored/v1/kinds/models"


def in_format_3(name):
    return json.loads(profile_json(load_profile(STORED / f"{name}.json")))


def written(content):
    Path("edited.json").write_text(json.dumps(content))
    return Path("edited.json")


@pytest.fixture
def content():
    return in_format_3("pooled")


@pytest.fixture
def probabilities(classify):
    def of(content):
        asked = ["--text", "A refund, please", "--model", MODELS / "llada"]
        (row,) = classify(*asked, "--profile", written(content))
        return row["probabilities"]

    return of


def test_moved_labels_keep_their_probabilities_and_thresholds(content, probabilities):
    before = probabilities(content)
    content["labels"].reverse()
    content["labels"][0]["threshold"] = 0.25
    assert probabilities(content) == before
    profile = load_profile(written(content))
    assert profile.head.thresholds[profile.names.index("thanks")] == 0.25


def test_a_renamed_label_keeps_its_probability_and_verdict(content, probabilities):
    before = probabilities(content)
    content["labels"][0]["name"] = "money"
    assert probabilities(content)["money"] == before["refund"]
    profile = load_profile(written(content))
    assert (
        profile.record.trust.keys()
        == profile.record.residuals.keys()
        == {"money", "crash", "thanks"}
    )


def test_a_moved_folder_and_a_tool_that_respells_numbers_do_no_harm(content, classify):
    content["scorers"][0]["model"] = str(shutil.copytree(MODELS / "llada", Path.cwd() / "moved"))
    text = json.dumps(content, sort_keys=True, indent=4).replace(".0,\n", ",\n")
    Path("edited.json").write_text(text, "utf-16")
    assert classify("--text", "Hi", "--profile", "edited.json")[0]["probabilities"]


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda c: c["labels"][0].update(description="cash"), "description of 'refund'"),
        (lambda c: c["labels"][1].update(name="bug", description="bug"), "'crash' was removed"),
        (lambda c: c["labels"].pop(), "'thanks' was removed"),
        (lambda c: c["labels"].append(c["labels"][0] | {"name": "late"}), "'late' was added"),
        (lambda c: c["labels"][0].update(parent="crash"), "parent or group of 'refund'"),
        (lambda c: c["scorers"][0]["prompt"].update(question="{label}?"), "scorers.0.prompt"),
        (lambda c: c["scorers"][0].update(max_tokens=5), "scorers.0.max_tokens"),
        (lambda c: c["scorers"][0].pop("read_once"), "scorers.0.read_once"),
        (lambda c: c.update(clean=True), "`clean`"),
        (lambda c: c["calibrator"]["regression"]["biases"]["array"].reverse(), "`calibrator`"),
        (lambda c: c.pop("fitted"), "record of its fit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_edit_that_would_change_a_probability_is_refused(content, edit, said):
    edit(content)
    with pytest.raises(SetscError, match=rf"edited\.json.*{said}.*calibrate"):
        load_profile(written(content))


def test_a_profile_with_nothing_fitted_takes_any_edit():
    Classifier(["a", "b"], model=MODELS / "llada", device="cpu").save("plain.json")
    content = json.loads(Path("plain.json").read_text())
    content["labels"][0]["description"] = "another"
    assert load_profile(written(content)).recipe.phrases == ["another", "b"]


def test_moved_labels_in_format_2_go_back_to_their_places():
    content = json.loads((STORED / "pooled.json").read_text("utf-8"))
    stored = profile_json(load_profile(written(content)))
    content["labels"].reverse()
    assert profile_json(load_profile(written(content))) == stored


def test_a_changed_threshold_outdates_the_verdicts_that_it_can_move():
    content = in_format_3("parents-and-groups")
    assert load_profile(written(content)).outdated_verdicts(Decision()) == []
    content["labels"][1]["threshold"] = 0.01
    saved_again = json.loads(profile_json(load_profile(written(content))))
    profile = load_profile(written(saved_again))
    assert profile.outdated_verdicts(Decision()) == ["problem", "refund", "crash"]
    assert profile.outdated_verdicts(Decision(max_labels=3)) == profile.names


@pytest.mark.parametrize(("flags", "marked"), [([], 1), (["--threshold", 0.9], 3)])
def test_the_report_and_the_terminal_mark_outdated_verdicts(content, on_cpu, flags, marked):
    content["labels"][0]["threshold"] = 0.9
    asked = ["--text", "Hi", "--profile", written(content), "--model", MODELS / "llada"]
    said = on_cpu("classify", *asked, *flags, "--report", "report").stderr
    assert "verdicts do not apply to: refund" in said
    assert Path("report/report.html").read_text("utf-8").count(">does not apply<") == marked
