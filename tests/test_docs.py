"""The docs' examples run, on tiny models and the top of each example file."""

import re
import shlex
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import httpx
import openpyxl
import pytest
import typer

from setsc.cli import app
from setsc.data.gold.reading import read_labelled
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.sheets.labelling import Quiz
from setsc.data.table import ReadOptions
from setsc.messages import SetscError
from setsc.models import hub
from tests.servers import running
from tests.support import EXAMPLES, ROOT, SETSC, json_lines, read_csv, write_csv

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PRINTED = {
    "--dry-run": r"Documents: +\d+|llada\S* +reuters +\d+",
    "add": r"The project has 50 documents",
    "init": "Wrote 20 rows to sheets/1-rows.xlsx",
    "status": r"1-rows.xlsx +20 +20",
    "cache": "scores.sqlite",
    "calibrate": "Precision.*Recall",
    "classify": r"\d+ documents?, ",
    "diagnose": "self-check|Self-check",
    "discover": r"Found \d+ theme",
    "distill": "Wrote student",
    "eval": "Micro-F1|micro-F1",
    "explain": "without: I was charged",
    "export": "Wrote .*model.onnx",
    "label": r"has answers for [1-9]|nothing to settle",
    "sample": r"Wrote [1-9]\d* (row|question)",
}
STAND_INS = {"deberta": "llada", "llada": "llada"}
STAND_INS |= dict.fromkeys(["minilm", "mpnet", "e5-base"], "embedder")


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    lines = (line for line in text.splitlines() if line.startswith("setsc "))
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.fixture
def small_checkout(tiny, monkeypatch):
    Path("examples").mkdir()
    for file in EXAMPLES.iterdir():
        Path("examples", file.name).write_bytes(b"\n".join(file.read_bytes().split(b"\n")[:19]))
    find = hub.find
    folders = {alias: str(tiny(name)) for alias, name in STAND_INS.items()}
    monkeypatch.setattr(hub, "find", lambda name, *more: find(folders.get(name, name), *more))


def answer_every_row(session, *_):
    """In place of the page, and of the person at it."""
    for place in session.open_places:
        if isinstance(session, Quiz):
            answer = ["yes", "no"][place % 2]
        else:
            answer = session.spelling(place, [place % len(session.labels)])
        session.save(place, answer, session.cell(place))


@pytest.fixture
def users_files(small_checkout, setsc, tiny, monkeypatch, page):
    """Makes those that the pages take to be the reader's own, as each is first named."""
    monkeypatch.setattr("setsc.cli.label._serve", answer_every_row)
    monkeypatch.setattr("setsc.fit.timing.tokens_a_second", lambda *_: 1e4)
    rows = [
        [f"T{n}", row["text"], f"2026-0{n // 20 + 1}-05", "NS"[n % 2], n % 5]
        for n, row in enumerate(read_csv(EXAMPLES / "test.csv")[:50])
    ]

    def export(name, rows):
        book = openpyxl.Workbook()
        for row in (["id", "text", "opened", "region", "stars"], *rows):
            book.active.append(row)
        book.save(name)

    export("tickets.xlsx", rows[:40])
    if page.name == "README.md":  # Its first sheet must leave rows to ask about.
        monkeypatch.setattr("setsc.project.DEV_ROWS", 20)
        monkeypatch.setattr("setsc.project._QUESTIONS", 8)

    def from_hub(benchmark):
        if benchmark.name != "reuters":
            raise SetscError("Offline.")
        files = (Corpus([f"examples/{name}.csv"], ReadOptions()) for name in ("dev", "test"))
        return [read_labelled(file, read_labels(EXAMPLES / "labels.txt")) for file in files]

    monkeypatch.setattr("setsc.report.benchmarks.Benchmark._from_hub", from_hub)
    labels = ["--labels", "labels.csv"]

    def make(name):
        if Path(name).exists():
            return
        if name == "labels.csv":
            write_csv(Path(name), [["name"], ["billing"], ["bug"]])
        elif name == "february.xlsx":
            export(name, rows[35:])
        elif name == "profile.json":
            make("dev.xlsx")
            setsc("calibrate", "dev.xlsx", *labels, "--model", "minilm", "--few-shot")
        elif name in ("dev.xlsx", "ann.xlsx", "bob.xlsx"):
            make("labels.csv")
            setsc("sample", "tickets.xlsx", *labels, "--limit", 20, "-o", name)
            setsc("label", name)

    return make


def check_output_of(arguments, result):
    """Each file that it names is written, and it prints what the command is for."""
    for flag, name in pairwise(arguments):
        if flag in ("-o", "--summary", "--report"):
            assert Path(name).stat().st_size
    command = "--dry-run" if "--dry-run" in arguments else arguments[0]
    if arguments == ["classify"]:
        assert all(Path(name).exists() for name in ("labelled.xlsx", "summary.csv", "report"))
    elif command == "classify" and not {"-o", "--summary", "--report"}.intersection(arguments):
        assert all(row["probabilities"] for row in json_lines(result.stdout))
    assert re.search(PRINTED[command], result.stdout + result.stderr)


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_the_commands_run(users_files, setsc, server, page):
    for arguments in commands(page):
        for flag, word in pairwise(arguments):
            if flag != "-o":
                users_files(word)
        arguments = [server.url if word.startswith("http") else word for word in arguments]
        if arguments[0] == "serve":
            with running(*arguments, "--port", 0) as (_, address):
                assert httpx.post(f"{address}/classify", json={"texts": ["Hi"]}).is_success
        else:
            check_output_of(arguments, setsc(*arguments))


@pytest.mark.parametrize(("program", "file"), [("sqlite3", "help.db"), ("duckdb", "help.duckdb")])
def test_a_nightly_job_labels_each_new_row_once(program, file, server):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    (job,) = (b for b in blocks(ROOT / "docs/big-jobs.md", "sh") if b.startswith(program))
    job = job.replace("--profile profile.json", f"-l refund --endpoint {server.url} --model m")
    job = f'set -eo pipefail\nsetsc() {{ {shlex.join(SETSC)} "$@"; }}\n{job}'

    def ask(query):
        return subprocess.check_output([program, "-csv", "-noheader", file, query], text=True)

    ask("CREATE TABLE tickets (id TEXT, text TEXT)")
    first = """('-a', '=1+1, "refund"'), ('2', 'two\nlines'), ('3', NULL)"""
    for rows in (first, "('@d', 'a refund')", ""):
        if rows:
            ask(f"INSERT INTO tickets VALUES {rows}")
        subprocess.run(["bash", "-c", job], check=True)
    stored = ask(
        "SELECT id, CAST(coalesce(labels, '') = 'refund' AS INT) FROM labelled ORDER BY id"
    )
    assert stored.split() == ["-a,1", "2,0", "3,0", "@d,1"]


def test_no_command_is_in_a_block_that_is_not_run():
    skipped = [block for page in PAGES for block in blocks(page, "bash")]
    assert all("#SBATCH" in block for block in skipped)


def test_the_python_examples_run(small_checkout):
    names = {}
    exec("\n".join(blocks(ROOT / "docs/python-and-serving.md", "python")), names)
    assert names["labelled"].column_names == ["text", "predicted_labels", "probabilities"]


def test_every_flag_is_documented():
    said = set(re.findall(r"--[\w-]+", "".join(page.read_text("utf-8") for page in PAGES)))
    for command in typer.main.get_command(app).commands.values():
        assert {flag for p in command.params for flag in p.opts if flag.startswith("--")} <= said


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub("['?]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("page", [ROOT / "docs/reference.md"])
def test_the_settings_are_a_project_that_can_go_on(users_files, setsc, page):
    for name in ("labels.csv", "february.xlsx"):
        users_files(name)
    Path("setsc.toml").write_text(blocks(page, "toml")[0])
    assert "Wrote 50 rows" in setsc("sample").stderr


def test_the_manual_stays_short():
    assert len(PAGES) <= 13
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES) <= 16_000
