"""How each row was drawn, which labels it was answered under, and what a profile has learned."""

import json
from pathlib import Path

import numpy as np
import pytest

from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.table import ReadOptions
from setsc.profile.format import load_profile
from tests.support import flags, read_csv, write_csv

OLD, ALL = ["refund", "crash"], ["refund", "crash", "thanks"]


def truth(text, names=ALL):
    return "; ".join(name for name in names if name in text) or "none"


@pytest.fixture(autouse=True)
def corpus():
    words = ["ant", "bee", "cow", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay", "kite"]

    def text(n):
        topics = [name for bit, name in enumerate(ALL) if n >> bit & 1]
        return " ".join([words[n % 11], *topics, words[n // 11 % 11]])

    write_csv(Path("corpus.csv"), [["id", "text"], *([n, text(n)] for n in range(120))])


@pytest.fixture
def fit(on_cpu, tiny):
    def fitted(*given):
        on_cpu("calibrate", *given, "--model", tiny("embedder"), "--prompt", "default")
        return load_profile(Path("profile.json"))

    return fitted


@pytest.fixture
def answer_in_the_page(setsc, monkeypatch):
    def answer(sheet, names, places):
        def person(session, *_):
            for place in places:
                text = session.store.documents[place].text
                session.save(place, truth(text, names), session.cell(place))

        monkeypatch.setattr("setsc.cli.label._serve", person)
        setsc("label", sheet, *flags(names))

    return answer


def edit(path, change):
    rows = change(read_csv(Path(path)))
    write_csv(Path(path), [list(rows[0]), *(row.values() for row in rows)])


def answered(rows, names=ALL):
    return [row | {"your_labels": truth(row["text"], names)} for row in rows]


def known(sheet, name="thanks"):
    found = read_labelled(Corpus([sheet], ReadOptions()), [Label(n, n) for n in ALL], GoldOptions())
    return np.flatnonzero(~np.isnan(found.targets[:, ALL.index(name)])).tolist()


def test_shares_come_only_from_rows_that_were_drawn_or_are_called_random(setsc, fit):
    picked = [row["text"] for row in read_csv(Path("corpus.csv")) if "refund" in row["text"]][:40]
    write_csv(Path("own.csv"), [["text", "labels"], *([t, truth(t)] for t in [*picked, "ok", "x"])])
    own = fit("own.csv", *flags(ALL))
    assert own.record.trust
    assert not own.record.residuals
    assert fit("own.csv", *flags(ALL), "--random").record.residuals["refund"].rate > 0.9

    setsc("sample", "corpus.csv", *flags(ALL), "--limit", 30, "-o", "dev.csv")
    edit("dev.csv", answered)
    rate = np.mean(["refund" in row["text"] for row in read_csv(Path("dev.csv"))])
    added = [{"id": "", "text": f"my refund {n}", "your_labels": "refund"} for n in "abcdef"]
    edit("dev.csv", lambda rows: rows + [row | {"setsc_record": ""} for row in added])
    found = fit("dev.csv", "own.csv", *flags(ALL)).record.residuals["refund"]
    assert (found.rows, found.rate) == (30, pytest.approx(rate))


@pytest.mark.parametrize("sheet", ["dev.csv", "dev.xlsx"])
def test_a_label_that_is_added_in_the_page_is_unknown_in_the_earlier_rows(
    setsc, answer_in_the_page, fit, sheet
):
    setsc("sample", "corpus.csv", *flags(OLD), "--limit", 40, "-o", sheet)
    answer_in_the_page(sheet, OLD, range(25))
    answer_in_the_page(sheet, ALL, [3, *range(25, 40)])
    assert known(sheet) == [3, *range(25, 40)]
    assert known(sheet, "crash") == list(range(40))
    texts = [document.text for document in Corpus([sheet], ReadOptions())]
    rate = np.mean(["thanks" in texts[row] for row in known(sheet)])
    assert fit(sheet, *flags(ALL)).record.residuals["thanks"].rate == pytest.approx(rate)


def test_a_released_workbook_gains_its_records_when_a_label_is_added(answer_in_the_page, setsc):
    import openpyxl

    setsc("sample", "corpus.csv", *flags(OLD), "--limit", 10, "-o", "dev.xlsx")
    book = openpyxl.load_workbook("dev.xlsx")
    book.active.delete_cols(4)
    book.save("dev.xlsx")
    answer_in_the_page("dev.xlsx", OLD, range(6))
    answer_in_the_page("dev.xlsx", ALL, range(6, 10))
    assert known("dev.xlsx") == [6, 7, 8, 9]


def test_in_a_spreadsheet_a_later_label_counts_from_its_first_use(setsc, fit):
    setsc("sample", "corpus.csv", *flags(OLD), "--limit", 40, "-o", "dev.csv")
    edit("dev.csv", lambda rows: answered(rows, OLD))
    profile = fit("dev.csv", *flags([*ALL, "login", "speed"]))
    assert profile.never_checked == ["thanks", "login", "speed"]
    edit("dev.csv", lambda rows: rows[:25] + answered(rows[25:]))
    rows = read_csv(Path("dev.csv"))
    first = next(n for n, row in enumerate(rows) if "thanks" in row["your_labels"])
    assert known("dev.csv") == list(range(first, 40))


@pytest.mark.parametrize("more", [[], ["--gold-column", "refund", "--gold-column", "crash"]])
def test_a_label_with_no_column_is_unknown(fit, more):
    texts = [row["text"] for row in read_csv(Path("corpus.csv"))]
    rows = ([text, *(int(name in text) for name in OLD)] for text in texts)
    write_csv(Path("own.csv"), [["text", *OLD], *rows])
    profile = fit("own.csv", *flags(ALL), "--random", *more)
    assert (profile.never_checked, list(profile.record.residuals)) == (["thanks"], OLD)


def test_a_check_leaves_out_what_the_profile_learned(setsc, on_cpu, fit):
    setsc("sample", "corpus.csv", *flags(ALL), "--limit", 40, "-o", "dev.csv")
    edit("dev.csv", answered)
    fit("dev.csv", *flags(ALL))
    setsc("sample", "corpus.csv", "--labels", "profile.json", "--limit", 40, "-o", "check.csv")
    edit("check.csv", answered)
    dev, check = (read_csv(Path(name)) for name in ("dev.csv", "check.csv"))
    assert {row["text"] for row in dev}.isdisjoint(row["text"] for row in check)

    def figures():
        found = json.loads(
            on_cpu("eval", "check.csv", "--profile", "profile.json", "--json").stdout
        )
        return found["documents"], found["micro_f1"]

    alone = figures()
    edit("check.csv", lambda rows: rows + dev)
    assert figures() == alone
    assert "every row" in on_cpu("eval", "dev.csv", "--profile", "profile.json", code=1).stderr


@pytest.fixture
def answers_that_measure(setsc, on_cpu, fit):
    """For a change to an answered sheet of questions, how many answers are in the figures."""
    setsc("sample", "corpus.csv", *flags(ALL), "--limit", 30, "-o", "dev.csv")
    edit("dev.csv", answered)
    fit("dev.csv", *flags(ALL))
    on_cpu("sample", "corpus.csv", "--profile", "profile.json", "--questions", 45, "-o", "q.csv")
    drawn = read_csv(Path("q.csv"))

    def count(change):
        def said(row):
            return row["your_answer"] or ("yes" if row["label"] in row["text"] else "no")

        rows = [row | {"your_answer": said(row), "is_new": not row["your_answer"]} for row in drawn]
        edit("q.csv", lambda _: change(rows))
        trust = fit("dev.csv", "q.csv", *flags(ALL)).record.trust
        return sum(label.answers for label in trust.values())

    return count


def test_answers_from_a_damaged_sheet_of_questions_measure_nothing(answers_that_measure):
    count = answers_that_measure
    whole = count(lambda rows: rows)
    assert whole >= 42
    assert count(lambda rows: [row for row in rows if row["is_new"]]) == 0
    assert (
        count(lambda rows: [r for r in rows if r["your_answer"] == "yes" or not r["is_new"]]) == 0
    )

    def only_yeses(row):
        return row | {"your_answer": ""} if row["is_new"] and row["your_answer"] == "no" else row

    assert count(lambda rows: list(map(only_yeses, rows))) == 0

    def stopped_early(rows):
        return rows[:20] + [
            row | {"your_answer": ""} if row["is_new"] else row for row in rows[20:]
        ]

    assert count(stopped_early) == 20

    def as_a_spreadsheet_saves_it(row):
        answer = {"yes": "1.0", "no": "0.0"}[row["your_answer"]]
        return row | {"your_answer": answer, "setsc_chance": f"{float(row['setsc_chance']):.1f}"}

    assert count(lambda rows: list(map(as_a_spreadsheet_saves_it, reversed(rows)))) == whole


def test_the_hint_names_every_label_that_may_be_new(on_cpu, tiny, labelled):
    asked = ["dev.csv", *flags([*labelled, "a", "b", "c"]), "--model", tiny("embedder")]
    assert "no dev row has a, b, c." in on_cpu("calibrate", *asked).stderr
