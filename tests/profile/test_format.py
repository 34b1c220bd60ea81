import base64
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from setsc.messages import SetscError
from setsc.profile.format import FORMAT_VERSION, Unpacker, load_profile, profile_json
from tests.support import ROOT

BOMB = base64.b64encode(zlib.compress(bytes(10**7))).decode()


@pytest.fixture
def content():
    return json.loads(
        profile_json(load_profile(ROOT / "tests/stored/v1/kinds/cascade-few-shot.json"))
    )


def test_slopes_go_by_name_not_by_position(content):
    Path("a.json").write_text(json.dumps(content, sort_keys=True))
    assert json.loads(profile_json(load_profile(Path("a.json")))) == content
    assert "texts.label_match" in content["calibrator"]["cheap"]["regression"]["slopes"]


@pytest.mark.parametrize(
    ("place", "value", "said"),
    [
        ("labels.0.treshold", 0.5, "treshold: unknown key"),
        ("labels.0.threshold", "0.5", "number from 0 to 1"),
        ("labels.0.name", "crash", "repeated"),
        ("scorers.0.colour", 1, "colour: unknown key"),
        ("calibrator.cheap.colour", 1, "colour: unknown key"),
        ("calibrator.cheap.regression.biases", {"array": [0.0]}, "arrays differ in length"),
        ("calibrator.cheap.regression.slopes.colour", 1.0, "misspells 'colour'"),
        (
            "calibrator.cheap.support",
            {"dtype": "<f8", "shape": [3], "zlib_base64": BOMB},
            "does not unpack",
        ),
        (
            "calibrator.cheap.support",
            {"dtype": "<f8", "shape": [10**9], "zlib_base64": BOMB},
            "more than 1 GB",
        ),
        ("calibrator.cheap.learned.texts.rates", {"array": [0.1] * 7}, "not a usable profile"),
        ("embedder", None, "needs an embedder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_belong_is_refused(content, place, value, said):
    *path, key = place.split(".")
    part = content
    for step in path:
        part = part[int(step) if step.isdigit() else step]
    part[key] = value
    del content["fitted"]  # As in format 2, so that no digest shows the edit.
    content["format_version"] = 2
    Path("a.json").write_text(json.dumps(content))
    with pytest.raises(SetscError, match=rf"a\.json.*{said}"):
        load_profile(Path("a.json"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/v2/*.json")), ids=lambda p: p.stem)
def test_saving_format_2_anew_only_adds_a_record_of_the_fit(path):
    stored = json.loads(path.read_text("utf-8"), object_hook=Unpacker())
    saved = json.loads(profile_json(load_profile(path)), object_hook=Unpacker())
    assert (saved.pop("format_version"), stored.pop("format_version")) == (FORMAT_VERSION, 2)
    assert saved.pop("fitted")
    assert saved.pop("text_rules") == 1
    assert not saved.pop("dev")["sheets"]
    np.testing.assert_equal(only_keys_of(stored, saved), stored)


def only_keys_of(stored, saved):
    """Any key that format 2 lacked must be at its empty default."""
    if isinstance(stored, list):
        return [only_keys_of(*items) for items in zip(stored, saved, strict=True)]
    if not isinstance(stored, dict):
        return saved
    assert not any(saved[key] for key in saved.keys() - stored.keys())
    return {key: only_keys_of(value, saved[key]) for key, value in stored.items()}
