"""What each format version stored must open whole in every later release.

Never regenerate a folder of stored/: add one for the new version. The models that made the files
are gone, so every score has to come from the stored cache.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from setsc.jobs.cache import default_path
from tests.support import json_lines

PROFILES = sorted(Path(__file__).parent.glob("stored/*/*.json"))


@pytest.mark.parametrize("profile", PROFILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_profile_and_cache_give_the_stored_predictions(classify, profile):
    default_path().parent.mkdir()
    with closing(sqlite3.connect(default_path())) as db:
        db.executescript(profile.with_name("scores.sql").read_text())
    found = classify(
        profile.with_name("documents.txt"), "--lines", "--profile", profile, "--scores"
    )
    for row, stored in zip(
        found, json_lines(profile.with_suffix(".jsonl").read_text()), strict=True
    ):
        assert row["labels"] == stored["labels"]
        for key in ("probabilities", "scores"):
            assert row[key] == pytest.approx(stored[key], abs=1e-5)
