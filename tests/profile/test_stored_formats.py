"""What each format version stored must open whole in every later release.

Never regenerate a file of stored/: add a folder for the new version. The first test takes every
score from the stored cache, and the second from the stored weights.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest

from setsc import Classifier
from setsc.profile.format import Unpacker, load_profile, profile_json
from setsc.scoring.cache import default_path
from tests.servers import running
from tests.support import json_lines, read_csv, spec_for

STORED = Path(__file__).parent.parent / "stored"
KINDS = STORED / "v1/kinds"
PROFILES = sorted(
    path.with_suffix(".json")
    for path in STORED.rglob("*.jsonl")
    if path.with_suffix(".json").exists()
)
ON_A_SERVER = STORED / "v3/endpoint.json"
IN_FLOAT8 = STORED / "v5/float8/profile.json"
PROFILES.remove(ON_A_SERVER)
PROFILES.remove(IN_FLOAT8)
# On another processor, a float's last bit can tip an 8-bit activation to the next of 127 levels.
# Any number of scores may then move, by that share of their scale, which is 10.
ONE_LEVEL = 10 / 127
WITH_WEIGHTS = [path for path in PROFILES if path.parent.name not in ("v1", "any-model")]


def name(path):
    return f"{path.parent.name}-{path.stem}"


def weights(profile):
    specs = (spec for spec in load_profile(profile).recipe.specs if spec.kind != "static")
    folders = {KINDS / "models" / Path(spec.model).name for spec in specs}
    return [part for folder in folders for part in ("--model", folder)]


def restore_cache(profile):
    default_path().parent.mkdir()
    with closing(sqlite3.connect(default_path())) as db:
        db.executescript(profile.with_name("scores.sql").read_text())


def check(classify, profile, used, *more, gap=1e-5):
    expected = json_lines(profile.with_suffix(".jsonl").read_text("utf-8"))
    extras = ["--scores", "--risk"] if "risk" in expected[0] else ["--scores"]
    documents = profile.with_name("documents.txt")
    found = classify(documents, "--lines", "--profile", used, *extras, *more)
    for row, stored in zip(found, expected, strict=True):
        assert list(row) == list(stored)
        assert (row["labels"], row.get("passages")) == (stored["labels"], stored.get("passages"))
        for key in stored.keys() & {"probabilities", "scores", "risk"}:
            assert row[key] == pytest.approx(stored[key], abs=gap)


@pytest.mark.parametrize("profile", PROFILES, ids=name)
def test_a_stored_profile_and_cache_give_the_stored_predictions(classify, profile, monkeypatch):
    restore_cache(profile)
    monkeypatch.delattr("setsc.scoring.kinds.LocalBackend._loaded")
    # Windows are cut by the tokenizer, which is in the model's folder.
    has_windows = any(spec.long != "cut" for spec in load_profile(profile).recipe.specs)
    check(classify, profile, profile, *(weights(profile) if has_windows else []))


@pytest.mark.parametrize("profile", WITH_WEIGHTS, ids=name)
def test_the_stored_weights_give_them_too_after_saving_anew(classify, profile):
    Classifier.load(profile, model=weights(profile)[1::2], device="cpu").save("new.json")
    specs = load_profile(profile).recipe.specs
    is_rounded = any(spec.int8_arithmetic for spec in specs)
    check(classify, profile, "new.json", gap=ONE_LEVEL if is_rounded else 1e-3)


@pytest.mark.parametrize("is_cached", [True, False])
def test_a_stored_profile_knows_its_servers_model_again(classify, server, is_cached):
    if is_cached:
        restore_cache(ON_A_SERVER)
    check(classify, ON_A_SERVER, ON_A_SERVER, "--endpoint", server.url)
    assert any("commande" in str(body) for body in server.asked) != is_cached


def test_a_stored_float8_profile_is_scored_in_float8(setsc, monkeypatch):
    def classify(*asked):
        return json_lines(setsc("classify", *asked, "--device", "cpu").stdout)

    restore_cache(IN_FLOAT8)
    monkeypatch.delattr("setsc.scoring.kinds.LocalBackend._loaded")
    check(classify, IN_FLOAT8, IN_FLOAT8)
    assert "float8" in load_profile(IN_FLOAT8).record.shortcuts


@pytest.mark.parametrize("stem", ["key-words", "long-windows", "int8-embedding", "student"])
def test_format_3_opens_with_its_key_words(stem):
    stored = STORED / f"v3/{stem}.json"
    both = (stored.read_text(), profile_json(load_profile(stored)))
    theirs, ours = (
        json.loads(text, object_hook=Unpacker())["calibrator"]["learned"]["words"]["key_words"]
        for text in both
    )
    assert theirs
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_stored_sheets_keep_their_answers_and_can_be_finished(as_json, tiny, kind):
    dev, more = (shutil.copy(STORED / f"v3/sheets/{name}.{kind}", ".") for name in ("dev", "more"))
    labels = ["--labels", dev if kind == "xlsx" else STORED / "v3/key-words.json"]
    with running("label", dev, *labels, "--no-browser") as (_, address):
        assert httpx.get(f"{address}sheet").json()["empty"] == [10, 11]
        assert httpx.get(f"{address}rows/2").json()["text"].startswith('=" ')
        assert httpx.put(f"{address}rows/11", json={"was": "", "labels": [0]}).is_success
    found = as_json("calibrate", dev, more, *labels, "--model", tiny("embedder"))
    assert (found["documents"], found["fitted_on"]) == (10, 16)
    assert [row["support"] for row in found["labels"]] == [8, 6, 2]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_stored_sheet_of_questions_gives_the_stored_figures(as_json, kind):
    sheets = [STORED / "v4/sheets/dev.csv", STORED / f"v4/sheets/questions.{kind}"]
    stored = STORED / "v4/questions.json"
    fit = ["--labels", stored, *weights(stored), "--prompt", "default", "--few-shot"]
    found = as_json("calibrate", *sheets, *fit)["labels"]
    trust = load_profile(stored).record.trust.values()
    assert [(row["answers"], row["support"]) for row in found] == [
        (label.answers, label.support) for label in trust
    ]
    assert sum(label.answers for label in trust) == 12


def test_cache_keys_are_the_released_ones(tiny):
    for stored in json_lines((KINDS / "cache-keys.jsonl").read_text()):
        spec = spec_for(tiny(stored["model"]), **stored["options"])
        assert replace(spec, revision=stored["revision"]).key == stored["key"]


def test_an_old_profile_leaves_the_estimated_shares_empty_and_says_so(on_cpu):
    asked = ["--profile", KINDS / "pooled.json", *weights(KINDS / "pooled.json")]
    said = on_cpu("classify", "--text", "Hi", *asked, "--summary", "s.csv").stderr
    assert "estimated shares are left empty" in said
    assert Path("s.csv").read_text().splitlines()[1].endswith(",,,")


def test_a_stored_project_is_whole_and_goes_on(setsc, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v5/project", "moved"))
    found = json.loads(setsc("status", "--json").stdout)
    assert [each["answered"] for each in found["sheets"]] == [30, 12, 8, 30]
    assert found["out_of_date"] == ["The documents have not been labelled yet."]
    stored = read_csv(Path("expected.csv"))
    for command in ("classify", "calibrate", "classify"):
        setsc(command, *weights(Path("profile.json")))
        for ours, theirs in zip(read_csv(Path("summary.csv")), stored, strict=True):
            share = float(theirs["estimated_share"])
            assert float(ours["estimated_share"]) == pytest.approx(share, abs=0.002)
