"""No command loses someone's work, or shows what was hidden or private."""

import json
import os
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment

from setsc import Classifier, SetscError
from setsc.data.digests import digest
from setsc.models import hub
from setsc.models.tokenizer import load_tokenizer
from setsc.scoring.cache import ScoreCache, default_path
from tests.servers import running
from tests.support import ROOT, read_csv, write_csv

pytestmark = pytest.mark.usefixtures("labelled")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
ANSWERED = "id,text,your_labels\n1,late again,refund\n"


@pytest.fixture
def run(on_cpu, tiny):
    def with_a_model(command, *given, **more):
        asked = ["--labels", "labels.txt", "--model", tiny("embedder"), "--prompt", "default"]
        return on_cpu(command, *given, *asked, **more)

    return with_a_model


def former():
    return sorted(str(path) for path in Path().rglob("*-before*"))


@pytest.mark.parametrize(
    ("asked", "victim", "content"),
    [
        (["classify", "test.csv", "-o", "mine.csv"], "mine.csv", ANSWERED),
        (["classify", "test.csv", "-o", "mine.json"], "mine.json", '["refund", "crash"]'),
        (["classify", "test.csv", "--summary", "mine.csv"], "mine.csv", ANSWERED),
        (["classify", "test.csv", "--report", "."], "figures.csv", "a,b\n1,2\n"),
        (["classify", "test.csv", "--report", "."], "report.html", "<p>Mine</p>"),
        (["eval", "test.csv", "--report", "."], "report.md", "# Mine"),
        (["calibrate", "dev.csv"], "profile.json", '{"name": "Ann"}'),
        (["distill", "test.csv", "--student", "EMBEDDER"], "student.json", "[1]"),
    ],
)
def test_another_file_is_replaced_only_by_force(run, tiny, asked, victim, content):
    asked = [tiny("embedder") if word == "EMBEDDER" else word for word in asked]
    Path(victim).write_text(content)
    assert "--force" in run(*asked, code=2).stderr
    assert Path(victim).read_text() == content
    run(*asked, "--force")
    assert Path(victim).read_text() != content
    assert not former()


def test_an_export_does_not_replace_the_users_labels(setsc):
    pytest.importorskip("onnx")
    asked = ["export", ROOT / "tests/stored/v4/static.json", "-o", "."]
    Path("labels.json").write_text('[{"name": "refund"}]')
    setsc(*asked, code=2)
    assert not Path("model.onnx").exists()
    Path("labels.json").unlink()
    setsc(*asked)
    for path in default_path().parent.glob("written-v1/*"):
        path.unlink()
    setsc(*asked)
    assert len(former()) == 3


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet", "out.jsonl", "out.json"])
def test_a_nightly_job_replaces_its_own_files_and_never_stops(run, monkeypatch, tmp_path, name):
    asked = ["classify", "test.csv", "-o", name, "--summary", f"summary-{name}", "--report", "r"]
    Path(name).touch()
    run(*asked)
    run(*asked, "--limit", 3)
    assert not former()
    monkeypatch.setenv("SETSC_CACHE_DIR", str(tmp_path / "another machine"))
    run(*asked)
    assert len(former()) == 5


def test_an_edited_output_or_profile_is_kept_beside_the_new_one(run):
    run("classify", "test.csv", "-o", "out.csv")
    header, *rows = Path("out.csv").read_text().splitlines()
    Path("out.csv").write_text(edited := f"{header},your_labels\n{rows[0]},crash\n")
    assert "out-before.csv" in run("classify", "test.csv", "-o", "out.csv").stderr
    assert Path("out-before.csv").read_text() == edited

    run("calibrate", "dev.csv")
    profile = json.loads(Path("profile.json").read_text())
    profile["labels"][0]["threshold"] = 0.99
    Path("profile.json").write_text(json.dumps(profile, sort_keys=True))
    run("calibrate", "dev.csv")
    assert json.loads(Path("profile-before.json").read_text()) == profile


def test_the_python_api_keeps_the_same_rule(tiny):
    Path("mine.json").write_text("[1]")
    with pytest.raises(SetscError, match="there already"):
        Classifier(["a"], model=tiny("embedder")).save("mine.json")


@posix
@pytest.mark.parametrize(("given", "most"), [(0o600, 0o600), (0o640, 0o640), (0o644, 0o666)])
def test_no_output_is_more_open_than_an_input(run, setsc, given, most):
    Path("dev.csv").chmod(given)
    Path("out.csv").touch(0o644)
    run("calibrate", "dev.csv", "--report", "rating")
    run("classify", "dev.csv", "-o", "out.csv", "--report", "report")
    setsc("sample", "dev.csv", "-o", "sheet.xlsx")
    written = ["profile.json", "out.csv", "sheet.xlsx", *Path().glob("r*/*")]
    umask = os.umask(0)
    os.umask(umask)
    assert {stat.S_IMODE(Path(path).stat().st_mode) for path in written} == {most & ~umask}


@posix
def test_the_cache_is_private_and_holds_no_texts_tokens(run, tiny):
    secret = "card 4111 1111 1111 1234"
    Path("dev.csv").write_text(f"{Path('dev.csv').read_text()}T99,{secret},refund\n")
    run("calibrate", "dev.csv", "--few-shot")
    ids = load_tokenizer(hub.find(str(tiny("embedder")))).encode(secret)
    folder = default_path().parent
    for path in [folder, *folder.rglob("*")]:
        assert not path.stat().st_mode & 0o077
        assert path.is_dir() or np.array(ids, "<i4").tobytes() not in path.read_bytes()


@posix
def test_an_older_cache_is_cleaned_on_opening_and_keeps_its_scores():
    default_path().parent.mkdir(0o755)
    with closing(sqlite3.connect(default_path())) as db:
        db.executescript((ROOT / "tests/stored/v3/scores.sql").read_text())
        query = "SELECT state FROM states JOIN names ON label = id WHERE digest = ?"
        tokens = [blob[:40] for (blob,) in db.execute(query, [digest("tokens")])]
        (pairs,) = db.execute("SELECT total(length(pairs)) / 9 FROM scores").fetchone()
    assert any(blob in default_path().read_bytes() for blob in tokens)
    with closing(ScoreCache(default_path())) as cache:
        assert cache.contents()[1] == pairs > 0
        stored = b"".join(path.read_bytes() for path in default_path().parent.iterdir())
    assert not any(blob in stored for blob in tokens)
    assert not (default_path().stat().st_mode | default_path().parent.stat().st_mode) & 0o077


@pytest.fixture
def salaries():
    book = openpyxl.Workbook()
    for row in [
        ["id", "salary", "text", "team"],
        *([n, 77_000, f"late {n}", "a"] for n in range(6)),
    ]:
        book.active.append(row)
    book.active.column_dimensions["B"].hidden = True
    book.save("staff.xlsx")
    return book


def test_a_hidden_column_stays_hidden_in_a_workbook_and_is_left_out_elsewhere(run, setsc, salaries):
    for more in ([], ["--keep-format"]):
        run("classify", "staff.xlsx", "-o", "out.xlsx", *more)
        sheet = openpyxl.load_workbook("out.xlsx").active
        hidden = [c.value for c in sheet[1] if sheet.column_dimensions[c.column_letter].hidden]
        assert (hidden, sheet["B2"].value) == (["salary"], 77_000)
    setsc("sample", "staff.xlsx", "-o", "sheet.xlsx")
    assert "salary" not in [cell.value for cell in openpyxl.load_workbook("sheet.xlsx").active[1]]
    run("classify", "staff.xlsx", "-o", "out.csv")
    assert read_csv(Path("out.csv"))[0].keys() & {"salary", "team"} == {"team"}
    assert "salary" not in run("classify", "staff.xlsx", "--output-format", "jsonl").stdout


def test_what_keep_format_cannot_keep_is_refused_before_any_model_starts(
    run, salaries, monkeypatch
):
    asked = ["classify", "staff.xlsx", "-o", "out.xlsx", "--keep-format"]
    with monkeypatch.context() as smaller:
        smaller.setattr("setsc.data.write.workbooks.MOST_UNPACKED_BYTES", 100)
        assert "too large" in run(*asked, code=2).stderr
    chart = BarChart()
    chart.add_data(Reference(salaries.active, 1, 2, 1, 7))
    salaries.active.add_chart(chart)
    salaries.save("staff.xlsx")
    said = run(*asked, code=2).stderr
    assert all(words in said for words in ("charts", "Leave out --keep-format"))
    assert "Model" not in said
    assert not Path("out.xlsx").exists()


def test_settling_again_keeps_tabs_comments_and_both_peoples_notes(setsc, monkeypatch):
    monkeypatch.setattr("setsc.cli.label._serve", lambda *_: None)

    def settle(*more_of_bobs):
        header = ["id", "text", "your_labels", "note"]
        write_csv(Path("ann.csv"), [header, [1, "one", "refund", "rude"], [2, "two", "crash", ""]])
        rows = [[1, "one", "crash", "unclear"], [2, "two", "crash", "sure"], *more_of_bobs]
        write_csv(Path("bob.csv"), [header, *rows])
        said = setsc("label", "ann.csv", "bob.csv", "--labels", "labels.txt").stdout
        return openpyxl.load_workbook("settled.xlsx"), said

    book, said = settle()
    assert "1 unsettled" in said
    book.create_sheet("Minutes")["A1"] = "We met on Monday."
    book.active["C2"] = "refund"
    book.active["B2"].comment = Comment("Ask Sue.", "Ann")
    book.save("settled.xlsx")
    book, said = settle([3, "three", "thanks", "new"])
    assert "0 unsettled" in said
    assert book["Minutes"]["A1"].value == "We met on Monday."
    assert book.active["B2"].comment.text == "Ask Sue."
    assert [row[2:4] for row in book.active.iter_rows(min_row=2, values_only=True)] == [
        ("refund", "rude | unclear"),
        ("crash", "sure"),
        ("thanks", "new"),
    ]


def test_a_server_on_loopback_answers_no_other_name_or_origin(tiny):
    with running("serve", "-l", "a", "--model", tiny("embedder"), "--port", 0) as (_, address):

        def status(**headers):
            body = {"texts": ["Hi"]}
            return httpx.post(f"{address}/classify", json=body, headers=headers).status_code

        assert status() == status(Host="localhost:8000") == 200
        assert status(Host="rebound.example") == status(Origin="http://other.example") == 403
