import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from setsc.data.digests import digest
from setsc.messages import SetscError
from setsc.scoring.cache import ScoreCache, default_path
from tests.support import LABELS, TEXTS, make_runner, spec_for

WRITER = """
import sys, numpy as np
from setsc.data.digests import digest
from setsc.scoring.cache import ScoreCache, default_path
cache, score = ScoreCache(default_path()), np.full((1, 1), float(sys.argv[1]))
for n in range(300):
    cache.write_scores("scorer", [digest(str(n))], [sys.argv[1]], score, score < 0)
"""


def test_no_pair_is_scored_twice(tiny, runner):
    spec = spec_for(tiny("llada"))
    first = runner.scores(spec, TEXTS * 2, LABELS).scores[:4]
    assert runner.progress.scored == 12
    with closing(make_runner("cpu")) as later:
        second = later.scores(spec, TEXTS, ["new", *LABELS]).scores
    assert (later.progress.scored, later.progress.reused) == (4, 12)
    assert (second[:, 1:] == first).all()


def test_another_prompt_embeds_no_document_again(tiny, runner):
    for prompt in ("default", "About {label}"):
        runner.scores(spec_for(tiny("embedder"), prompt), TEXTS, LABELS)
    assert (runner.progress.scored, runner.progress.reused) == (12, 12)


def test_whatever_decides_a_score_is_in_the_key(tiny, monkeypatch):
    changes = [{}, {"dtype": "bfloat16"}, {"max_tokens": 9}, {"mode": "jsr"}, {"int8": True}]
    changes += [{"prompt": "topic"}, {"prompt": "chat"}, {"read_once": True}]
    keys = {spec_for(tiny("llada"), **change).key for change in changes}
    keys.add(spec_for(tiny("dream")).key)
    monkeypatch.setattr("setsc.scoring.spec.SCORING_VERSION", 99)
    assert len(keys | {spec_for(tiny("llada")).key}) == len(changes) + 2


def test_it_holds_no_text(tiny, runner):
    for name in ("llada", "embedder"):
        runner.scores(spec_for(tiny(name)), TEXTS, LABELS)
    stored = b"".join(file.read_bytes() for file in default_path().parent.glob("scores*"))
    assert stored
    assert not any(text.encode() in stored for text in TEXTS + LABELS)


def test_two_processes_share_it():
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, label]) for label in "12"]
    assert [writer.wait(120) for writer in writers] == [0, 0]
    with closing(ScoreCache(default_path())) as cache:
        scores, _ = cache.read_scores("scorer", [digest(str(n)) for n in range(300)], ["1", "2"])
    assert (scores == [1, 2]).all()


@pytest.mark.parametrize("start", [0, 4096])
def test_a_damaged_cache_is_set_aside(tiny, runner, caplog, start):
    spec = spec_for(tiny("llada"))
    first = runner.scores(spec, TEXTS, LABELS).scores
    runner.cache.close()
    whole = default_path().read_bytes()
    default_path().write_bytes(whole[:start].ljust(len(whole), b"\xaa"))
    np.testing.assert_allclose(runner.scores(spec, TEXTS, LABELS).scores, first)
    assert "damaged" in caplog.text
    assert default_path().with_suffix(".sqlite.damaged").exists()


def test_a_newer_cache_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "new.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(SetscError, match="newer setsc"):
        ScoreCache(tmp_path / "new.sqlite").contents()


def test_the_command_shows_and_clears_it_and_no_cache_bypasses_it(tiny, classify, setsc):
    asked = ["--text", "Hi", "-l", "a", "-l", "b", "--model", tiny("llada")]
    classify(*asked, "--no-cache")
    assert not default_path().exists()
    classify(*asked)
    assert "2 pairs" in setsc("cache").stdout
    assert "0 pairs" in setsc("cache", "--clear").stdout


def test_states_are_cached_and_cost_no_second_score(tiny, runner):
    spec = spec_for(tiny("deberta"))
    plain, first = (runner.scores(spec, TEXTS, LABELS, states=states) for states in (False, True))
    scored, again = runner.progress.scored, runner.scores(spec, TEXTS[::-1], LABELS, states=True)
    assert runner.progress.scored == scored
    assert (plain.scores == first.scores).all()
    assert (again.states[::-1] == first.states).all()


@pytest.mark.parametrize("error", [ValueError("a bug"), sqlite3.OperationalError("no such thing")])
def test_only_corruption_sets_the_cache_aside(error):
    def work(db):
        raise error

    with closing(ScoreCache(default_path())) as cache, pytest.raises((ValueError, SetscError)):
        cache._transaction(work)
    assert not list(default_path().parent.glob("*.damaged"))


def test_a_read_only_cache_is_called_that():
    with closing(ScoreCache(default_path())) as cache:
        cache._connect().execute("PRAGMA query_only = ON")
        with pytest.raises(SetscError, match=r"read-only.*--no-cache"):
            cache.write_vectors("scorer", {b"text": (np.ones(2), False)})


@pytest.mark.parametrize(("system", "journal"), [("nfs4", "delete"), ("ext4", "wal")])
def test_a_network_folder_gets_no_write_ahead_log(monkeypatch, tmp_path, system, journal):
    mounts = [("/", "xfs"), (str(tmp_path.resolve()), system)]
    made_up = [SimpleNamespace(mountpoint=at, fstype=kind, opts="") for at, kind in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: made_up)
    with closing(ScoreCache(default_path())) as cache:
        assert cache._connect().execute("PRAGMA journal_mode").fetchone() == (journal,)
