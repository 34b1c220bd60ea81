import re
from pathlib import Path

import pytest
from sklearn.metrics import cohen_kappa_score

from tests.support import flags, read_csv, write_csv

BOTH = ["ann.csv", "bob.csv"]


def sheet(name, answers, step=1, text=lambda n: f"text {'x' * n}"):
    rows = [[n, text(n), letter.strip("_")] for n, letter in enumerate(answers)]
    write_csv(Path(name), [["id", "text", "your_labels"], *rows[::step]])


def settled():
    return [row["your_labels"] or "_" for row in read_csv(Path("out.csv"))]


@pytest.fixture
def settle(setsc, monkeypatch):
    """Runs the command, and gives these answers to the first rows that its page would show."""

    def run(answers="", labels="abc", **more):
        def serve(session, *_):
            run.disputes = list(session.disputes.values())
            for place, answer in zip(session.open_places, answers, strict=False):
                session.save(place, answer, "")

        monkeypatch.setattr("setsc.cli.label._serve", serve)
        return setsc("label", *BOTH, *flags(labels), "-o", "out.csv", **more).stderr

    return run


def test_two_peoples_sheets_are_compared_and_settled(on_cpu, as_json, model, settle):
    sheet("ann.csv", "aabbabba_")
    sheet("bob.csv", "aabbbbbba", step=-1)
    kappa = cohen_kappa_score(list("aabbabba"), list("aabbbbbb"))
    asked = ["calibrate", *BOTH, *flags("ab"), *model]
    kappas = pytest.approx({"a": kappa, "b": kappa})
    assert as_json(*asked)["agreement"] == {"rows": 8, "unsettled": 2, "kappa": kappas}
    assert f"with 2 unsettled. Agreement (Cohen's kappa): a {kappa:.2f}" in on_cpu(*asked).stderr
    assert "1 of 2 rows" in settle("b")
    assert settle.disputes[0] == {"ann.csv": ["a"], "bob.csv": ["b"]}
    assert settled() == list("aabbbbb_a")
    assert "is not read" not in on_cpu("calibrate", "out.csv", *asked[3:]).stderr


def test_the_output_follows_both_sheets_and_keeps_what_was_settled(settle):
    sheet("ann.csv", "aaaa__")
    sheet("bob.csv", "baaa__")
    settle("c")
    sheet("ann.csv", "aacaab")
    sheet("bob.csv", "bbca_a")
    assert "1 of 3 rows" in settle()
    assert settled() == list("c_caa_")
    assert not Path("out-before.csv").exists()


def test_a_settlement_that_the_sheets_outdate_is_set_aside_and_not_lost(settle):
    sheet("ann.csv", "aaa")
    sheet("bob.csv", "bba")
    settle("cc")
    sheet("bob.csv", "aca")
    assert re.search("2 rows.* kept in out-before.csv", settle())
    assert settled() == list("a_a")
    assert [row["your_labels"] for row in read_csv(Path("out-before.csv"))] == list("cca")


def test_a_released_settled_sheet_keeps_its_settlements(settle):
    sheet("ann.csv", "aab")
    sheet("bob.csv", "bab")
    sheet("out.csv", "ca")
    settle()
    assert settled() == list("cab")


def test_other_work_is_refused_even_with_nothing_to_settle(settle):
    for name in BOTH:
        sheet(name, "ab")
    sheet("out.csv", "cc", text=lambda n: f"another {n}")
    assert "holds other work" in settle(code=2)
    assert settled() == list("cc")


@pytest.mark.parametrize("has_ids", [True, False])
def test_rows_with_one_text_are_told_apart(settle, has_ids):
    sheet("ann.csv", "ab", text=lambda n: "Thanks")
    sheet("bob.csv", "cb", step=-1 if has_ids else 1, text=lambda n: "Thanks")
    for path in map(Path, () if has_ids else BOTH):
        path.write_text(path.read_text().replace("id,", "n,"))
    settle("a")
    assert settle.disputes == [{"ann.csv": ["a"], "bob.csv": ["c"]}]
    assert "1 of 1 row" in settle()
    assert settled() == list("ab")


def test_no_label_has_another_word_where_none_is_a_label(setsc, settle):
    for name in BOTH:
        sheet(name, ["-", "none", "a"])
    settle(labels=["a", "none"])
    assert settled() == ["(none)", "none", "a"]
    write_csv(Path("in.csv"), [["text"], ["Hi"]])
    assert "or (none) if" in setsc("sample", "in.csv", "-l", "none", "-o", "s.xlsx").stderr
    assert "answers for 0 of 1 row" in setsc("label", "s.xlsx").stderr
