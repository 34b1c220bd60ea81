"""What each format version stored must open whole in every later release.

Never regenerate a file of stored/: add a folder for the new version. The first test takes every
score from the stored cache, and the second from the stored weights.
"""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from setsc import Classifier
from setsc.jobs.cache import default_path
from setsc.profile.format import load_profile
from tests.support import json_lines, spec_for

STORED = Path(__file__).parent.parent / "stored"
KINDS = STORED / "v1/kinds"
PROFILES = sorted(
    path.with_suffix(".json")
    for path in STORED.rglob("*.jsonl")
    if path.with_suffix(".json").exists()
)
WITH_WEIGHTS = [path for path in PROFILES if path.parent != STORED / "v1"]


def name(path):
    return f"{path.parent.name}-{path.stem}"


def weights(profile):
    folders = {KINDS / "models" / Path(spec.model).name for spec in load_profile(profile).specs}
    return [part for folder in folders for part in ("--model", folder)]


def check(classify, profile, used, *more, gap=1e-5):
    """Compare with the stored predictions, and return how far each score has moved."""
    expected = json_lines(profile.with_suffix(".jsonl").read_text("utf-8"))
    extras = ["--scores", "--risk"] if "risk" in expected[0] else ["--scores"]
    documents = profile.with_name("documents.txt")
    found = classify(documents, "--lines", "--profile", used, *extras, *more)
    for row, stored in zip(found, expected, strict=True):
        assert list(row) == list(stored)
        assert (row["labels"], row.get("passages")) == (stored["labels"], stored.get("passages"))
        for key in stored.keys() & {"probabilities", "scores", "risk"}:
            assert row[key] == pytest.approx(stored[key], abs=gap)
    return [
        abs(row["scores"][label] - score)
        for row, stored in zip(found, expected, strict=True)
        for label, score in stored["scores"].items()
        if score is not None
    ]


@pytest.mark.parametrize("profile", PROFILES, ids=name)
def test_a_stored_profile_and_cache_give_the_stored_predictions(classify, profile, monkeypatch):
    default_path().parent.mkdir()
    with closing(sqlite3.connect(default_path())) as db:
        db.executescript(profile.with_name("scores.sql").read_text())
    monkeypatch.delattr("setsc.scoring.local.LocalBackend._loaded")
    # Windows are cut by the tokenizer, which is in the model's folder.
    check(classify, profile, profile, *(weights(profile) if "long" in profile.stem else []))


@pytest.mark.parametrize("profile", WITH_WEIGHTS, ids=name)
def test_the_stored_weights_give_them_too_after_saving_anew(classify, profile):
    Classifier.load(profile, model=weights(profile)[1::2], device="cpu").save("new.json")
    if any(spec.int8_arithmetic for spec in load_profile(profile).specs):
        # On another processor, a float's last bit can tip the odd activation to the next level.
        moves = check(classify, profile, "new.json", gap=0.1)
        assert sum(move > 1e-3 for move in moves) <= len(moves) / 4
    else:
        check(classify, profile, "new.json", gap=1e-3)


def test_cache_keys_are_the_released_ones(tiny):
    for stored in json_lines((KINDS / "cache-keys.jsonl").read_text()):
        spec = spec_for(tiny(stored["model"]), **stored["options"])
        assert replace(spec, revision=stored["revision"]).key == stored["key"]


def test_an_old_profile_leaves_the_estimated_shares_empty_and_says_so(on_cpu):
    asked = ["--profile", KINDS / "pooled.json", *weights(KINDS / "pooled.json")]
    said = on_cpu("classify", "--text", "Hi", *asked, "--summary", "s.csv").stderr
    assert "estimated shares are left empty" in said
    assert Path("s.csv").read_text().splitlines()[1].endswith(",,,")
