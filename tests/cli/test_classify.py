import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow.parquet as pq
import pytest
from scipy.special import expit

from setsc.cli import terminal
from tests.support import LABELS, SETSC, TEXTS, flags, json_lines, read_csv, write_csv

HOSTILE = "\x1b[31mred\x1b]0;title\x07 [bold]x[/nope] :smile:"


@pytest.fixture
def tickets(tmp_path):
    dates = ["2026-01-05", "2026-01-20", "2026-02-01", "2026-02-02"]
    rows = [[f"00{n}", text, date] for n, (text, date) in enumerate(zip(TEXTS, dates, strict=True))]
    return write_csv(tmp_path / "tickets.csv", [["id", "text", "opened"], *rows])


def test_the_record(classify, model):
    full, empty, cut = classify(
        *("--text", "Hi", "--text", " ", "--text", "x" * 50),
        *(*flags(), *model, "--scores", "--max-tokens", 9, "--long", "cut"),
    )
    assert list(full) == ["id", "labels", "probabilities", "scores"]
    p = full["probabilities"]
    assert p == pytest.approx({name: expit(s) for name, s in full["scores"].items()}, abs=1e-5)
    assert full["labels"] == sorted((name for name in p if p[name] >= 0.5), key=lambda n: -p[n])
    assert empty == {"id": "2", "labels": [], "probabilities": {}, "scores": {}}
    assert cut["truncated"] is True


def test_the_run_names_its_model_and_ends_with_counts(on_cpu, model, tickets):
    cut = ["--max-tokens", 9, "--long", "cut"]
    said = on_cpu("classify", tickets, *flags(), *model, "--threshold", 0, *cut).stderr
    assert f"Model: {model[1]}" in said
    assert "Prompt: Does this document express {label}?" in said
    assert re.search(r"billing +4 +100\.0%", said)
    assert "4 documents, 3 cut" in said
    assert "uncalibrated" in said


def test_every_way_in_gives_the_same_scores(classify, model, tickets):
    Path("lines.txt").write_text("\n".join(TEXTS), "utf-8")
    expected = [row["probabilities"] for row in classify(tickets, *flags(), *model)]
    for source in (["lines.txt", "--lines"], ["-"], [p for t in TEXTS for p in ("--text", t)]):
        found = classify(*source, *flags(), *model, input="\n".join(TEXTS))
        assert [row["probabilities"] for row in found] == expected


def test_every_way_out_gives_the_same_labels(classify, model, tickets):
    asked = [tickets, *flags(), *model, "--min-labels", 2]
    expected = [row["labels"] for row in classify(*asked)]
    for kind in ("csv", "tsv", "xlsx", "parquet", "json", "jsonl"):
        assert classify(*asked, "-o", f"out.{kind}") == []
    joined = ["; ".join(labels) for labels in expected]
    assert [row["predicted_labels"] for row in read_csv(Path("out.csv"))] == joined
    assert [row["predicted_labels"] for row in read_csv(Path("out.tsv"), "\t")] == joined
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["D"][1:]] == joined
    assert pq.read_table("out.parquet")["predicted_labels"].to_pylist() == expected
    assert json.loads(Path("out.json").read_text()) == json_lines(Path("out.jsonl").read_text())


def test_the_description_is_read_and_the_name_shown(classify, model):
    Path("labels.txt").write_text("bug = a software bug")
    (named,) = classify("--text", "Hi", "--labels", "labels.txt", *model)
    (typed,) = classify("--text", "Hi", "-l", "a software bug", *model)
    assert named["probabilities"] == {"bug": typed["probabilities"]["a software bug"]}


@pytest.mark.parametrize(
    "labels",
    [
        ["a, b", "c: d", "{label}", "[red]", "账户", "=1+1", "-"],
        [f"label {n}" for n in range(1000)],
    ],
    ids=["odd", "many"],
)
def test_odd_labels_and_a_thousand_labels(classify, model, labels):
    Path("labels.json").write_text(json.dumps(labels))
    (row,) = classify("--text", "word", "--labels", "labels.json", *model)
    assert list(row["probabilities"]) == labels


def test_reordering_the_labels_reorders_the_scores_and_nothing_else(classify, model, tickets):
    rows = [classify(tickets, *flags(o), *model, "--no-cache") for o in (LABELS, LABELS[::-1])]
    for first, second in zip(*rows, strict=True):
        assert first["labels"] == second["labels"]
        assert first["probabilities"] == pytest.approx(second["probabilities"], abs=1e-4)


def test_an_unreadable_row_keeps_its_place_and_the_exit_code_says_so(on_cpu, model):
    Path("in.jsonl").write_text('{"text": "a"}\n{oops\n{"text": "c"}\n')
    result = on_cpu("classify", "in.jsonl", *flags(), *model, "-o", "out.csv", code=3)
    rows = read_csv(Path("out.csv"))
    assert [(row["text"], row["error"][:7]) for row in rows] == [
        ("a", ""),
        ("", "line 2:"),
        ("c", ""),
    ]
    assert "in.jsonl, line 2" in result.stderr


def test_a_shortlist_leaves_the_other_pairs_unscored(
    classify, model, tickets, tiny_default_embedder
):
    rows = classify(tickets, *flags(), *model, "--shortlist", 2, "--scores", "--threshold", 0)
    for row, whole in zip(rows, classify(tickets, *flags(), *model, "--scores"), strict=True):
        kept = {name: score for name, score in row["scores"].items() if score is not None}
        assert set(row["labels"]) == set(kept)
        assert len(kept) == 2
        assert kept.items() <= whole["scores"].items()


def test_long_max_gives_the_passage(classify, model):
    text = " ".join(map(str, range(60)))
    asked = ["--long", "max", "--max-tokens", 30, "--threshold", 0]
    (row,) = classify("--text", text, *flags(), *model, *asked)
    assert "truncated" not in row
    assert all(0 < len(row["passages"][name]) <= 30 for name in LABELS)


def test_a_summary_by_month(classify, model, tickets):
    asked = ["--threshold", 0, "--summary", "s.csv", "--by", "opened:month"]
    classify(tickets, "-l", "billing", *model, *asked)
    assert list(csv.reader(Path("s.csv").read_text().splitlines())) == [
        ["opened", "label", "documents", "count", "share", "direction"],
        ["2026-01", "billing", "2", "2", "1", "unclear"],
        ["2026-02", "billing", "2", "2", "1", "unclear"],
    ]


def test_a_dry_run_counts_and_writes_nothing(on_cpu, model):
    asked = ["--text", "q12", "--text", "q123456789", "--max-tokens", 5, "-l", "yes", "-l", "no"]
    asked += ["--long", "cut"]
    said = on_cpu("classify", *asked, *model, "--dry-run", "-o", "out.csv").stdout
    assert re.search(r"Documents: +2, of which 1 will be cut\nPairs: +4\nTokens: +\d+\n", said)
    assert re.search(r"Time: +about", said)
    assert "Question: Does this document express yes?" in said
    assert not Path("out.csv").exists()


def test_a_dry_run_needs_no_weights(on_cpu, copy_of):
    for shard in (folder := copy_of("dream")).glob("*.safetensors"):
        shard.unlink()
    said = on_cpu("classify", "--text", "Hi", *flags(), "--model", folder, "--dry-run").stdout
    assert "unknown until the weights are here" in said
    assert "the folder lacks its weights" in said


def test_a_long_run_says_so_early_and_names_faster_routes(monkeypatch, caplog):
    clock = iter(range(20, 1000, 20))
    monkeypatch.setattr(
        "setsc.scoring.matrix.time", type("Clock", (), {"monotonic": lambda: next(clock)})
    )
    watcher = terminal.TerminalProgress()
    with watcher.task("Labelling", 1000):
        watcher.working()
        watcher.advance(1, 10)
    assert "about 5.5 hours" in caplog.text
    assert "--cascade" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["ticket.csv", "-l", "a"], 1, "Did you mean 'tickets.csv'"),
        (["tickets.csv"], 2, "Give the labels"),
        (["-l", "a"], 2, "Give a file"),
        (["tickets.csv", "-l", "a", "-l", "a"], 1, "repeated"),
        (["tickets.csv", "-l", "a", "--model", "nonesuch"], 1, "Unknown model"),
        (["tickets.csv", "-l", "a", "--prompt", "nonesuch"], 2, "setsc prompts"),
        (["tickets.csv", "-l", "a", "--device", "cuda:99"], 1, "--device cpu"),
        (["tickets.csv", "-l", "a", "--threshold", "50"], 2, "from 0 to 1"),
        (["tickets.csv", "-l", "a", "--text-column", "txt"], 2, "Did you mean 'text'"),
        (["tickets.csv", "-l", "a", "-o", "tickets.csv"], 2, "another name"),
        (["tickets.csv", "-l", "a", "-o", "out.doc"], 2, ".csv"),
        (["tickets.csv", "-l", "a", "-o", "no/out.csv"], 1, "no folder"),
        (["tickets.csv", "-l", "a", "--summary", "s.csv", "--by", "text:month"], 1, "line 2"),
        (["tickets.csv", "--profile", "tickets.csv"], 1, "not a usable profile"),
    ],
)
def test_a_mistake_gets_one_clear_line(setsc, tickets, arguments, code, said):
    result = setsc("classify", *arguments, code=code)
    (line,) = result.stderr.splitlines()
    assert said in line
    assert not result.stdout


def test_hints(on_cpu, model):
    Path("many.txt").write_text("line\n" * 20)
    said = on_cpu("classify", "many.txt", "-l", "billing,bug", *model).stderr
    assert "add --lines" in said
    assert "repeat -l" in said


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_table_in_which_text_stays_text(model):
    ours, theirs = os.openpty()
    asked = [*SETSC, "classify", "--text", HOSTILE, "-l", "[/b]", *model, "--device", "cpu"]
    subprocess.run(asked, stdout=theirs, check=True, env=os.environ | {"COLUMNS": "200"})
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert r"\x1b[31mred\x1b]0;title\x07 [bold]x[/nope] :smile:" in shown
    assert "[/b]" in shown


def test_help_imports_no_heavy_library():
    asked = [sys.executable, "-X", "importtime", "-m", "setsc", "classify", "--help"]
    done = subprocess.run(asked, capture_output=True, text=True, check=True)
    assert "Advanced" in done.stdout
    assert not re.search("<bool>|<list", done.stdout)
    assert not re.search(r"\| +(torch|transformers|sklearn|datasets|dask)$", done.stderr, re.M)
