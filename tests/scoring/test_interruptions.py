"""Real processes, stopped in the middle of a job."""

import json
import select
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from setsc.scoring.cache import ScoreCache, default_path
from tests.support import (
    LABELS,
    SETSC,
    flags,
    json_lines,
    make_runner,
    read_csv,
    spec_for,
    write_csv,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

DOCUMENTS = 600
# Another number of threads adds a product's terms in another order. Each of the hundred or so
# additions may then be off by float32's epsilon, on sums of about 1.
ROUNDING = 100 * np.finfo(np.float32).eps


@pytest.fixture
def job(tiny, tmp_path):
    rows = [[f"T{n}", f"n{n} " + "no " * (n % 20)] for n in range(DOCUMENTS)]
    write_csv(tmp_path / "in.csv", [["id", "text"], *rows])
    model = ["--model", str(tiny("llada")), "--device", "cpu", "--dtype", "float32"]
    return ["classify", "in.csv", *flags(), *model, "--scores", "--batch-tokens", "128"]


@pytest.fixture
def unbroken(job, setsc):
    return setsc(*job, "--no-cache").stdout


@contextmanager
def running(*command):
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.wait()
        process.stderr.close()


def wait_until(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def cached():
    with closing(ScoreCache(default_path())) as cache:
        return cache.contents()[1]


def assert_same_scores(found, expected, gap=1e-3):
    found, expected = json_lines(found), json_lines(expected)
    assert [row["id"] for row in found] == [f"T{n}" for n in range(DOCUMENTS)]
    scores = ([list(row["scores"].values()) for row in rows] for rows in (found, expected))
    np.testing.assert_allclose(*scores, atol=gap, rtol=0)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_the_same_command_finishes_a_stopped_job(job, setsc, unbroken, tmp_path, name):
    output = tmp_path / "out.jsonl"
    earlier = unbroken.splitlines()[0]
    output.write_text(earlier)
    # A process started in the background inherits an ignored SIGINT.
    listening = "import signal as s, setsc.cli as c; s.signal(2, s.default_int_handler); c.main()"
    with running(sys.executable, "-c", listening, *job, "-o", "out.jsonl") as process:
        wait_until(cached, process)
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate()[1]
    saved = cached()
    assert saved < 3 * DOCUMENTS
    assert output.read_text() == earlier
    assert f"{saved:,} from the cache" in setsc(*job, "-o", "out.jsonl").stderr
    assert_same_scores(output.read_text(), unbroken, ROUNDING)
    assert not list(tmp_path.glob(".*partial"))


def test_the_same_command_finishes_after_a_full_disk(job, setsc, unbroken, tmp_path):
    limited = subprocess.run(
        ["sh", "-c", 'ulimit -f 120 && exec "$@"', "-", *SETSC, *job, "-o", "out.jsonl"],
        capture_output=True,
        text=True,
    )
    assert limited.returncode == 1
    assert "space" in limited.stderr.splitlines()[-1]
    assert not (tmp_path / "out.jsonl").exists()
    setsc(*job, "-o", "out.jsonl")
    assert_same_scores((tmp_path / "out.jsonl").read_text(), unbroken, ROUNDING)


def test_a_local_cluster_stays_on_loopback_and_survives_a_killed_worker(job, unbroken, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "5s")  # for the dead one
    with running(*SETSC, *job, "--workers", "2", "-o", "out.jsonl") as process:
        wait_until(cached, process)
        children = process.children(recursive=True)
        sockets = [c for each in [process, *children] for c in each.net_connections()]
        assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} == {"127.0.0.1"}
        workers = [child for child in children if child.net_connections()]
        assert len(workers) == 2
        workers[0].kill()
        assert cached() < 3 * DOCUMENTS
        said = process.communicate(timeout=300)[1]
    assert process.returncode == 0, said
    assert "Traceback" not in said
    assert_same_scores(Path("out.jsonl").read_text(), unbroken)


def test_a_scheduler_started_separately(job, setsc, unbroken, tiny, tmp_path):
    pytest.importorskip("distributed")
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", str(file)]
    with (
        running(*dask, "scheduler", "--port", "0", *local) as scheduler,
        running(*dask, "worker", "--no-nanny", "--memory-limit", "0", *local),
    ):
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
        remote = ["--scheduler", json.loads(file.read_text())["address"]]
        assert_same_scores(setsc(*job, *remote).stdout, unbroken)
        embedding = ["classify", "in.csv", *flags(), "--model", tiny("embedder"), "--scores"]
        embedding += ["--dtype", "float32", "--no-cache"]
        assert_same_scores(setsc(*embedding, *remote).stdout, setsc(*embedding).stdout)
        spec, texts = spec_for(tiny("deberta"), read_once=True), ["word " * 20, "other " * 9]
        with closing(make_runner(cache=False, scheduler=remote[1])) as far:
            found = [r.scores(spec, texts, LABELS, states=True) for r in (far, make_runner())]
        np.testing.assert_allclose(found[0].scores, found[1].scores, atol=1e-3)
        np.testing.assert_allclose(found[0].states, found[1].states, atol=0.05)


def test_a_killed_workbook_leaves_no_file(job, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    with running(*SETSC, *job, "-o", "out.xlsx") as process:
        wait_until(cached, process)
        process.kill()
    assert not any(draft.stat().st_size for draft in tmp_path.glob("*out.xlsx*"))
    assert not [*tmp_path.glob("out.xlsx"), *tmp_path.glob("temporary/openpyxl*")]


def test_standard_input_streams_and_the_summary_outlasts_the_reader(job):
    asked = [*SETSC, "classify", "-", *job[2:], "--summary", "s.csv"]
    with subprocess.Popen(
        asked, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(b"first\n")
        assert select.select([process.stdout], [], [], 120)[0]
        assert json.loads(process.stdout.readline())["id"] == "1"
        process.stdout.close()
        process.stdin.write(b"second\nthird\n")
    assert process.returncode == 0
    assert read_csv(Path("s.csv"))[0]["documents"] == "3"
