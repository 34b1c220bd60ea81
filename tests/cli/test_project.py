"""A project, from an export to a report, with no file named twice."""

import json
import shutil
import subprocess
import tomllib
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from setsc.data.table import ReadOptions
from setsc.messages import SetscError
from setsc.project import Project
from tests.support import SETSC, read_csv, write_csv

pytestmark = pytest.mark.usefixtures("tiny_default_embedder")
RATES = {"refund": 0.4, "crash": 0.3, "thanks": 0.06, "late": 0.1}
LABELS = [["refund", "money back", ""], ["crash", "crash", ""], ["thanks", "thanks", ""]]


def text_of(number):
    random = np.random.default_rng(number)
    words = [name for name, rate in RATES.items() if random.random() < rate]
    words += ["card"] * ("refund" in words and random.random() < 0.5)
    return " ".join([*words, "".join(random.choice(list("bdgjqvxz"), 14))])


def export(name, numbers, edited=()):
    book = openpyxl.Workbook()
    book.active.append(["id", "text", "closed", "opened"])
    for n in numbers:
        day = datetime(2026, 1 + n // 240, 1 + n % 28)
        book.active.append([f"T{n}", text_of(n) + " edited" * (n in edited), day, day])
    book.save(name)


def list_labels(*rows):
    write_csv(Path("labels.csv"), [["name", "description", "parent"], *rows])


def table():
    return tomllib.loads(Path("setsc.toml").read_text())["project"]


def rows_of(name):
    header, *rows = openpyxl.load_workbook(name).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def answer(most=None):
    """The last sheet's open rows. Returns those that were answered."""
    name = table()["sheets"][-1]
    book = openpyxl.load_workbook(name)
    header, *rows = book.active.rows
    is_quiz = header[3].value == "your_answer"
    rows = [row for row in rows if not row[2 + is_quiz].value][:most]
    for row in rows:
        if is_quiz:
            row[3].value = "yes" if row[2].value in row[1].value else "no"
        else:
            row[2].value = "; ".join(n for n, *_ in LABELS if n in row[1].value) or "none"
    book.save(name)
    return [[cell.value for cell in row[:4]] for row in rows]


@pytest.fixture
def begun(setsc, tiny):
    export("jan.xlsx", range(240))
    list_labels(*LABELS)
    Path("setsc.toml").write_text("# Ours.\nseed = 0  # as agreed\n")
    model = ["--model", tiny("embedder"), "--prompt", "default", "--device", "cpu"]
    return setsc("init", "jan.xlsx", "--labels", "labels.csv", "--limit", 60, *model)


@pytest.fixture
def fitted(begun, setsc):
    answer()
    return setsc("calibrate")


@pytest.fixture
def status(setsc):
    return lambda: json.loads(setsc("status", "--json").stdout)


def share_of(label):
    rows = read_csv(Path("report/figures.csv"))
    wanted = "estimated_share", label, ""
    (row,) = (row for row in rows if (row["figure"], row["label"], row["split"]) == wanted)
    return float(row["low"]), float(row["high"])


def test_an_afternoon_and_the_next_month(begun, setsc, status, monkeypatch):
    assert Path("setsc.toml").read_text().startswith("# Ours.\nseed = 0  # as agreed\n")
    assert (table()["by"], table()["within"]) == (["opened:month"], "30m")
    assert "Finish it first" in setsc("sample").stderr
    assert "setsc label" in setsc("calibrate", code=1).stderr
    assert "setsc calibrate" in setsc("classify", code=1).stderr
    answer()
    assert status()["next"] == "setsc calibrate"
    assert "routes" in json.loads(setsc("calibrate", "--json").stdout)
    assert [each["verdict"] == "unknown" for each in status()["labels"]] == [False, False, True]

    setsc("sample")
    assert table()["sheets"] == ["sheets/1-rows.xlsx", "sheets/2-questions.xlsx"]
    asked = [label for _, _, label, _ in answer()]
    assert asked[0] == "thanks"
    assert asked.count("thanks") > len(asked) / 2
    first = Path("profile.json").read_bytes()
    for _ in range(2):
        again = json.loads(setsc("calibrate", "--json").stdout)
        assert "routes" not in again and "comparison" in again
        assert Path("profile-before.json").read_bytes() == first
    assert status()["next"] == "setsc classify"
    setsc("classify")
    january = read_csv(Path("summary.csv"))
    assert sum(row["corrected"] for row in rows_of("labelled.xlsx")) > 60
    assert not status()["out_of_date"]

    export("feb.xlsx", range(220, 420), edited={230})
    for _ in range(2):
        setsc("add", "feb.xlsx", "jan.xlsx", "labelled.xlsx")
    assert table()["documents"] == ["jan.xlsx", "feb.xlsx"]
    assert "labelled.xlsx is older" in status()["out_of_date"][0]
    shutil.copytree(".", "../moved", ignore=shutil.ignore_patterns("cache"), dirs_exist_ok=True)
    setsc("classify", "--config", "../moved/setsc.toml", "--no-cache")
    texts = {row["id"]: row["text"] for row in rows_of("../moved/labelled.xlsx")}
    assert (len(texts), texts["T230"][-6:]) == (420, "edited")
    both = read_csv(Path("../moved/summary.csv"))
    assert [row["documents"] for row in both] == ["240"] * 3 + ["180"] * 3
    assert len(january) == 3

    monkeypatch.setattr("setsc.project.WORTH_ASKING", 100)
    assert "check the profile on: feb.xlsx" in setsc("sample").stderr
    assert {int(name[1:]) >= 240 or name == "T230" for name, *_ in answer()} == {True}
    setsc("calibrate")
    assert status()["advice"] == "More questions would buy little."


def test_a_split_asks_only_the_parents_rows_and_gives_a_true_share(fitted, setsc, status):
    list_labels(*LABELS, ["card", "card", "refund"])
    assert "in: card. Run `setsc calibrate`" in setsc("classify", code=1).stderr
    setsc("sample")
    parents = {row["id"] for row in rows_of("sheets/1-rows.xlsx") if "refund" in row["text"]}
    true = np.mean(["card" in text_of(n) for n in range(240)])
    asked = []
    for most in (len(parents) // 2, None):
        asked += answer(most)
        setsc("calibrate")
        stored = json.loads(Path("profile.json").read_text())["residuals"]["card"]
        assert stored["rows"] == pytest.approx(60 * len(asked) / len(parents), abs=1)
        setsc("classify")
        low, high = share_of("card")
        assert low < true < high
    assert {(name, label) for name, _, label, _ in asked} == {(name, "card") for name in parents}


def test_a_new_label_gets_questions_and_then_devs_rows(fitted, setsc):
    list_labels(*LABELS, ["late", "late", ""])
    dev = {row["id"] for row in rows_of("sheets/1-rows.xlsx")}

    def after_a_sheet():
        setsc("sample")
        asked = answer()
        assert {label for _, _, label, _ in asked} == {"late"}
        done = setsc("calibrate", "--json")
        assert "only teach" not in done.stderr and "unlike" not in done.stderr
        return {name for name, *_ in asked}, json.loads(done.stdout)["labels"][3]

    asked, late = after_a_sheet()
    assert (len(asked), asked & dev, late["recall"]) == (60, set(), None)
    asked, late = after_a_sheet()
    assert (asked, late["answers"]) == (dev, 60)
    assert late["recall"] > 0.5
    setsc("classify")
    low, high = share_of("late")
    assert low < np.mean(["late" in text_of(n) for n in range(240)]) < high


def test_a_label_is_renamed_reworded_and_dropped_in_the_list(fitted, setsc, status):
    setsc("sample", "--questions", 12, "--about", "crash")
    answer()
    support = status()["labels"][0]["support"]
    list_labels(["repay", "money back", ""], *LABELS[1:])
    setsc("calibrate")
    list_labels(["repay", "a refund", ""], LABELS[2], ["other", "", ""])
    setsc("calibrate")
    assert status()["labels"][0].items() >= {"name": "repay", "support": support}.items()
    setsc("classify")
    assert {row["label"] for row in read_csv(Path("summary.csv"))} == {"repay", "thanks", "other"}

    list_labels(["repay", "a refund", ""], ["praise", "praise", ""])
    assert "no longer has thanks, and has gained praise" in setsc("calibrate", code=1).stderr


def test_what_is_missing_or_open_is_named(fitted, setsc, status):
    Path("sheets/~$1-rows.xlsx").touch()
    assert "open in a spreadsheet" in setsc("calibrate").stderr
    for name, key in (("sheets/1-rows.xlsx", "sheets"), ("jan.xlsx", "documents")):
        Path(name).rename(Path("cache", Path(name).name))
        said = f"{name} is missing. Put it back, or mend `{key}`"
        assert said in setsc("classify", code=1).stderr
        assert said in status()["out_of_date"][0]
    setsc("add", "cache/jan.xlsx")
    assert table()["documents"] == ["cache/jan.xlsx"]


def test_an_export_that_numbers_its_own_rows_replaces_nothing(begun, setsc):
    export("feb.xlsx", range(100), edited=range(100))
    assert "--no-unique" in setsc("add", "feb.xlsx", code=2).stderr
    assert table()["documents"] == ["jan.xlsx"]
    assert "340 documents" in setsc("add", "feb.xlsx", "--no-unique").stderr
    assert table()["unique"] is False


def test_init_drafts_the_labels_and_does_no_harm_twice(setsc):
    export("jan.xlsx", range(80))
    assert "Start one with" in setsc("status", code=2).stderr
    setsc("init", "jan.xlsx")
    assert len(read_csv(Path("labels.csv"))) > 1 and not table()["sheets"]
    list_labels(*LABELS)
    for _ in range(2):
        setsc("init", "jan.xlsx")
    assert table()["sheets"] == ["sheets/1-rows.xlsx"]
    assert len(read_csv(Path("labels.csv"))) == 3


def test_a_command_that_is_given_files_ignores_the_project(begun, classify, tiny):
    assert len(classify("jan.xlsx", "-l", "a", "--model", tiny("embedder"), "--limit", 2)) == 2
    assert not Path("summary.csv").exists()


def test_commands_at_once_lose_nothing(begun):
    names = [f"{n}.xlsx" for n in range(1, 4)]
    for n, name in enumerate(names, 1):
        export(name, range(240 * n, 240 * n + 5))
    late = Project(Path("setsc.toml"), ReadOptions())
    runs = [subprocess.Popen([*SETSC, "add", name, "--quiet"]) for name in names]
    assert [run.wait() for run in runs] == [0] * 3
    assert sorted(table()["documents"]) == [*names, "jan.xlsx"]

    with pytest.raises(KeyboardInterrupt), late.new_sheet("rows") as path:
        path.touch()
        raise KeyboardInterrupt
    with late.new_sheet("rows") as path:
        path.touch()
    with pytest.raises(SetscError, match="Another command"), late.new_sheet("rows"):
        pass
    assert table()["sheets"] == ["sheets/1-rows.xlsx", "sheets/3-rows.xlsx"]
