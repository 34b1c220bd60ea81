"""Exports as helpdesks make them: nested, a row for each message, overlapping, or piped in."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from setsc.data.read.documents import Corpus
from setsc.data.table import ReadOptions
from tests.support import CASES, json_lines, read_csv, write_csv

FIRST = "I was charged twice on my last invoice."
AWKWARD = ['She said "no", twice', "Two\nlines", "=1+1", "Où\test-il ?"]
MESSAGES = [
    ["Ticket", "Subject", "Body", "team"],
    ["a", "Hello", "refund", "x"],
    ["b", "Oops", "crash", "y"],
    ["", "Alone", "thanks", "y"],
    ["a", "Again", "now", "z"],
    ["b", "", "", "z"],
]
JOINING = ["--join", "ticket", "--text-column", "Subject", "--text-column", "Body"]
JOINED = ["Hello\n\nrefund\n\nAgain\n\nnow", "Oops\n\ncrash", "Alone\n\nthanks"]


@pytest.fixture
def run(on_cpu, model):
    return lambda *more, **options: on_cpu("classify", *more, "-l", "a", *model, **options)


def texts(*files, **options):
    return [each.text for each in Corpus(list(map(str, files)), ReadOptions(**options))]


@pytest.mark.parametrize(
    ("file", "path", "first"),
    [
        ("nested-path.json", "source.body", f"<p>{FIRST}</p>"),
        ("conversation.jsonl", "comments.body", f"Hello, is anyone there?\n\n{FIRST}"),
        ("text-object.json", "fields.description.content.content.text", FIRST),
    ],
)
def test_a_path_leads_to_the_text_and_an_error_offers_it(run, file, path, first):
    found = texts(CASES / file, text_columns=[path])
    assert (len(found), found[0]) == (6, first)
    assert repr(path) in run(CASES / file, code=2).stderr


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_paths_serve_ids_and_splits_and_a_real_column_wins(run, name):
    rows = [
        {
            "m": {"id": n, "at": f"2026-0{n}-05", "x": "inner"},
            "m.x": "outer",
            "c": [{"b": "t"}][: n % 2],
        }
        for n in (1, 2, 3)
    ]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    assert texts(name, text_columns=["m.x", "c.b"]) == ["outer\n\nt", "outer", "outer\n\nt"]
    flags = ["--text-column", "c.b", "--id-column", "m.id", "--by", "m.at:month"]
    found = json_lines(run(name, *flags, "--summary", "s.csv").stdout)
    assert [(row["id"], bool(row["probabilities"])) for row in found] == [
        ("1", True), ("2", False), ("3", True)
    ]  # fmt: skip
    assert [row["m.at"] for row in read_csv(Path("s.csv"))] == ["2026-01", "2026-02", "2026-03"]


def test_rich_text_is_read_at_any_depth():
    deeper = {"content": [{"content": [{"text": "two"}]}]}
    Path("in.jsonl").write_text(json.dumps({"content": [{"content": [{"text": "one"}, deeper]}]}))
    assert texts("in.jsonl", text_columns=["content.content.text"]) == ["one\n\ntwo"]


@pytest.mark.parametrize("file", ["date-month.csv", "date-js.csv", "date-serial.xlsx", "words.csv"])
def test_dates_as_exports_spell_them(run, file):
    months = ["January 2026", "Jan 2026", "02/2026", "Feb-2026", "March 2026", "2026/03"]
    write_csv(Path("words.csv"), [["opened", "text"], *([month, "Hi"] for month in months)])
    run(file if file == "words.csv" else CASES / file, "--by", "opened:month", "--summary", "s.csv")
    found = [(row["opened"], row["documents"]) for row in read_csv(Path("s.csv"))]
    assert found == [("2026-01", "2"), ("2026-02", "2"), ("2026-03", "2")]


def test_dates_that_cannot_be_read_say_why(run):
    asked = ["--summary", "s.csv", "--by"]
    assert "English" in run(CASES / "date-local.csv", *asked, "opened:month", code=1).stderr
    assert "has no day" in run(CASES / "date-month.csv", *asked, "opened:week", code=1).stderr


@pytest.mark.parametrize("sheet", ["dev.csv", "dev.xlsx"])
def test_every_command_sees_the_same_joined_text(run, setsc, monkeypatch, sheet):
    write_csv(Path("in.csv"), MESSAGES)
    assert texts("in.csv", text_columns=["Subject", "Body"], join="ticket") == JOINED
    assert len(texts(CASES / "row-per-message.csv", join="Ticket ID")) == 3
    said = setsc("sample", "in.csv", *JOINING, "-l", "a", "-o", sheet).stderr
    shown = []

    def answer(session, *_):
        shown.extend(each.text for each in session.store.documents)
        for place in session.open_places:
            session.save(place, "a", session.cell(place))

    monkeypatch.setattr("setsc.cli.label._serve", answer)
    setsc(*said.partition("Next: setsc ")[2].replace("--labels FILE", "-l a").split())
    assert sorted(shown) == sorted(JOINED)
    run("in.csv", *JOINING, "--corrections", sheet, "-o", "out.csv")
    found = [(row["Ticket"], row["team"], row["corrected"]) for row in read_csv(Path("out.csv"))]
    assert found == [("a", "x", "true"), ("b", "y", "true"), ("", "y", "true")]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_each_row_that_is_kept_gets_its_tickets_labels(run, kind):
    write_csv(Path("in.csv"), MESSAGES)
    book = openpyxl.Workbook()
    for row in MESSAGES:
        book.active.append(row)
    book.save("in.xlsx")
    run(f"in.{kind}", *JOINING, "--keep-format", "-o", f"out.{kind}")
    rows = list(Corpus([f"out.{kind}"], ReadOptions(["Body"])))
    assert [row.text for row in rows] == [row[2] for row in MESSAGES[1:]]
    a, b, alone, *later = (row.typed("p_a") for row in rows)
    assert later == [a, b] and len({a, b, alone, ""}) == 4


def test_overlapping_exports_count_once_or_are_refused(run):
    write_csv(Path("jan.csv"), [["id", "text"], [1, "Same"], [2, "Old"], [3, "Kept"], ["", "Same"]])
    write_csv(Path("feb.csv"), [["text", "id"], ["New", 2], ["Kept", 3], ["Same", 4], ["Same", ""]])
    said = run("jan.csv", "feb.csv", code=2).stderr
    assert "'2' has one text in jan.csv and another in feb.csv" in said and "--unique" in said
    run("jan.csv", "feb.csv", "--unique", "-o", "out.csv")
    found = [(row["id"], row["text"]) for row in read_csv(Path("out.csv"))]
    assert found == [
        ("1", "Same"),
        ("", "Same"),
        ("2", "New"),
        ("3", "Kept"),
        ("4", "Same"),
        ("", "Same"),
    ]

    write_csv(Path("mar.csv"), [["id", "text"], [1, "Numbered"], [2, "afresh"]])
    assert "numbers its own rows" in run("jan.csv", "mar.csv", code=2).stderr
    for name in ("a.csv", "b.csv"):
        write_csv(Path(name), [["text"], ["Same"]])
    assert "Warning: An earlier" not in run("a.csv", "b.csv").stderr
    assert "--id-column" in run("a.csv", "b.csv", "--unique", code=2).stderr


def test_a_joined_ticket_is_taken_from_the_last_file_that_has_it(run):
    write_csv(Path("jan.csv"), [["t", "text"], [1, "a"], [2, "b"], [1, "c"]])
    write_csv(Path("feb.csv"), [["t", "text"], [1, "a"], [3, "d"], [1, "c"], [1, "e"]])
    assert texts("jan.csv", "feb.csv", join="t", unique=True) == ["b", "a\n\nc\n\ne", "d"]
    assert texts("jan.csv", "feb.csv", join="t") == ["b", "a\n\nc\n\ne", "d"]


@pytest.mark.parametrize("taken", ["csv", "tsv", "jsonl"])
@pytest.mark.parametrize("given", ["csv", "tsv", "jsonl"])
def test_tables_go_through_pipes_with_all_their_columns(run, taken, given):
    rows = [{"id": str(n), "text": text, "labels": "theirs"} for n, text in enumerate(AWKWARD)]
    piped = io.StringIO()
    if taken == "jsonl":
        piped.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        table = csv.DictWriter(piped, list(rows[0]), delimiter="\t" if taken == "tsv" else ",")
        table.writeheader()
        table.writerows(rows)
    out = run("-", "--input-format", taken, "--output-format", given, input=piped.getvalue()).stdout
    if given == "jsonl":
        found = [(row["id"], row["text"], row["input_labels"]) for row in json_lines(out)]
    else:
        table = csv.DictReader(io.StringIO(out), delimiter="\t" if given == "tsv" else ",")
        found = [(row["id"], row["text"], row["labels"]) for row in table if row["p_a"]]
        rows[2]["text"] = "'=1+1"
    assert found == [tuple(row.values()) for row in rows]


def test_a_pipe_may_be_empty_and_its_faults_name_it(run):
    assert run("-", "--input-format", "csv", "--unique", input="").stdout == ""
    said = run("-", "--input-format", "jsonl", input='{"text": "a"}\n{oops\n', code=3).stderr
    assert "standard input, line 2" in said


def test_a_database_gets_the_pipe_that_reads_it(run):
    with closing(sqlite3.connect("help.db")) as database:
        database.execute("CREATE TABLE tickets (text)")
    assert "sqlite3 -csv -header help.db" in run("help.db", code=2).stderr
    Path("help.duckdb").write_bytes(b"\x01" * 8 + b"DUCK" + bytes(100))
    assert "| setsc classify - --input-format csv" in run("help.duckdb", code=2).stderr
    assert "secret" not in run("postgresql://me:secret@localhost/help", code=2).stderr
