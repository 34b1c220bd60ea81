"""Yes/no questions, from their drawing to the figures that they give."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.afternoon import suggested
from tests.support import read_csv, write_csv

pytestmark = pytest.mark.usefixtures("tiny_default_embedder")
RATES = {"refund": 0.4, "crash": 0.3, "thanks": 0.06}
FIT = ["--labels", "labels.txt", "--few-shot", "--prompt", "default"]


def rewrite(name, rows):
    write_csv(Path(name), [list(rows[0]), *(row.values() for row in rows)])


def answer(name):
    rows = read_csv(Path(name))
    for row in rows:
        row["your_answer"] = row["your_answer"] or ("Yes" if row["label"] in row["text"] else "n")
    rewrite(name, rows)
    return rows


@pytest.fixture
def project(setsc, on_cpu, tiny):
    """in.csv, dev.csv and profile.json. A label applies if its word is in the text."""
    random = np.random.default_rng(0)

    def text():
        words = [name for name, rate in RATES.items() if random.random() < rate]
        return " ".join([*words, "".join(random.choice(list("bdgjqvxz"), 14))])

    write_csv(Path("in.csv"), [["id", "text"], *([f"T{n}", f"={text()}"] for n in range(240))])
    Path("labels.txt").write_text("\n".join(RATES))
    setsc("sample", "in.csv", "--limit", 40, "-o", "dev.csv")
    rows = read_csv(Path("dev.csv"))
    for row in rows:
        row["your_labels"] = "; ".join(name for name in RATES if name in row["text"]) or "none"
    rewrite("dev.csv", rows)
    return on_cpu("calibrate", "dev.csv", *FIT, "--model", tiny("embedder"))


@pytest.fixture
def ask(project, on_cpu):
    def draw(name, *more, count=60, code=0, corpus="in.csv"):
        asked = ["--profile", "profile.json", "--questions", count, *more, "-o", name]
        return on_cpu("sample", corpus, *asked, code=code)

    return draw


@pytest.fixture
def fit(on_cpu, tiny):
    model = ["--model", tiny("embedder"), "-o", "new.json"]
    return lambda *given, code=0: on_cpu("calibrate", *given, *FIT, *model, code=code)


def open_pairs(name):
    return [(row["id"], row["label"]) for row in read_csv(Path(name)) if not row["your_answer"]]


def test_answers_rate_a_label_that_dev_cannot_in_any_order_of_rows(ask, fit):
    assert suggested(ask("q.csv"), "label") == ["label", "q.csv"]
    asked = Counter(label for _, label in open_pairs("q.csv"))
    assert (next(iter(asked)), asked.total()) == ("thanks", 60)
    assert asked["thanks"] > 30
    rows = answer("q.csv")
    assert list(rows[0])[:4] == ["id", "text", "label", "your_answer"]
    assert all(column.startswith("setsc_") for column in list(rows[0])[4:])
    assert "What 60 answers bought" in fit("dev.csv", "q.csv").stdout
    found = json.loads(fit("dev.csv", "q.csv", "--json").stdout)
    assert found["documents"] == 40
    assert [found["questions"][when]["labels_rated"] for when in ("before", "after")] == [2, 3]

    for row in rows:  # As a German spreadsheet saves it.
        row["setsc_chance"] = row["setsc_chance"].replace(".", ",")
    rewrite("q.csv", sorted(rows, key=lambda row: row["text"]))
    assert json.loads(fit("q.csv", "dev.csv", "--json").stdout)["labels"] == found["labels"]


def test_a_later_round_never_repeats_a_question_even_one_left_open(ask, fit):
    ask("q.csv")
    first = set(open_pairs("q.csv"))
    assert "no answer yet" in ask("r.csv", "--skip", "q.csv", code=1).stderr
    rows = answer("q.csv")
    last = sum(label == "thanks" for _, label in first)
    rewrite(
        "q.csv",
        [row | {"your_answer": ""} if n in range(10, last) else row for n, row in enumerate(rows)],
    )
    ask("r.csv", "--skip", "q.csv", "--about", "Refund", count=30)
    second = set(open_pairs("r.csv"))
    assert len(second) == 30
    assert {label for _, label in second} == {"refund"}
    assert not first & second
    answer("r.csv")
    assert "only teach" not in fit("dev.csv", "r.csv", "q.csv").stderr
    assert "unlike" not in ask("s.csv", "--skip", "q.csv", "--skip", "r.csv").stderr


def test_a_round_that_did_not_know_of_another_only_teaches(ask, fit):
    ask("q.csv")
    ask("r.csv", "--seed", 1)
    answer("q.csv"), answer("r.csv")
    assert "only teach" in fit("dev.csv", "q.csv", "r.csv").stderr


def test_another_corpus_is_noticed(ask):
    ask("q.csv")
    answer("q.csv")
    write_csv(
        Path("odd.csv"),
        [["text"], *([f"refund crash {'bdgj'[n % 4] * (n % 7)}{n}"] for n in range(99))],
    )
    said = ask("r.csv", "--skip", "q.csv", corpus="odd.csv").stderr
    assert "too unlike the corpus" in said


def test_every_fault_names_its_row_and_many_unsure_answers_get_a_warning(ask, fit, on_cpu):
    ask("q.csv")
    rows = answer("q.csv")
    other = next(name for name in RATES if name != rows[4]["label"])
    edits = [
        {"your_answer": "yse"},
        {"label": "refnud"},
        {"setsc_chance": "7"},
        {"setsc_record": rows[3]["setsc_record"].replace("asked=", "asked=3")},
        {"label": other},
    ]
    rewrite("bad.csv", [row | edit for row, edit in zip(rows, edits, strict=False)])
    said = fit("dev.csv", "bad.csv", code=1).stderr
    causes = (
        "your_answer is 'yse'",
        "'refnud' is not",
        "setsc_chance",
        "setsc_record",
        "this question",
    )
    assert all(f"bad.csv, line {line}: {cause}" in said for line, cause in enumerate(causes, 2))
    rewrite("bad.csv", [rows[0] | {"text": rows[1]["text"]}, rows[1] | {"text": rows[0]["text"]}])
    assert "sort whole rows" in fit("dev.csv", "bad.csv", code=1).stderr
    assert "beside the dev rows" in fit("q.csv", code=2).stderr
    assert (
        "beside the dev rows" in on_cpu("eval", "q.csv", "--profile", "profile.json", code=2).stderr
    )
    rewrite("q.csv", [row | {"your_answer": "?"} for row in rows[:8]] + rows[8:])
    assert f"are ? for: {rows[0]['label']}" in fit("dev.csv", "q.csv").stderr


def test_corrections_take_just_the_pairs_that_were_answered(ask, classify):
    ask("q.csv", "--about", "crash", count=10)
    flipped = {pair[0] for pair in open_pairs("q.csv")}
    plain = {row["id"]: row for row in classify("in.csv", "--profile", "profile.json")}
    rows = [row for row in read_csv(Path("q.csv")) if row["id"] in flipped]
    for row in rows:
        row["your_answer"] = "no" if "crash" in plain[row["id"]]["labels"] else "yes"
    rewrite("q.csv", rows)
    for row in classify("in.csv", "--profile", "profile.json", "--corrections", "q.csv"):
        changed = set(row["labels"]) ^ set(plain[row["id"]]["labels"])
        assert changed == ({"crash"} if row["id"] in flipped else set())


def test_a_new_label_is_marked_until_questions_teach_it(project, on_cpu, tiny, setsc):
    rows = read_csv(Path("dev.csv"))
    for row in rows:
        row["your_labels"] = (
            "; ".join(n for n in ("refund", "thanks") if n in row["text"]) or "none"
        )
    rewrite("dev.csv", rows)
    asked = ["dev.csv", *FIT, "--model", tiny("embedder"), "--corpus", "in.csv"]
    fitted = on_cpu("calibrate", *asked, "--new-label", "crash")
    assert (
        "crash (never checked)"
        in setsc(*suggested(fitted, "classify"), "--report", "report").stderr
    )
    assert "never checked" in Path("report/report.html").read_text("utf-8")
    about = ["--profile", "profile.json", "--questions", 30, "--about", "crash"]
    on_cpu("sample", "in.csv", *about, "-o", "questions.csv")
    assert {row["label"] for row in answer("questions.csv")} == {"crash"}
    assert "Add --new-label 'crash'" in on_cpu("calibrate", *asked, "questions.csv", code=1).stderr
    taught = on_cpu("calibrate", *asked, "questions.csv", "--new-label", "crash", "--json")
    crash = json.loads(taught.stdout)["labels"][1]
    assert (crash["answers"], crash["recall"]) == (30, None)
    assert crash["verdict"] != "unknown"
    assert "never checked" not in setsc(*suggested(taught, "classify")).stderr.lower()


@pytest.mark.parametrize(
    ("model", "kind"),
    [("embedder", ["--few-shot", "--corpus", "in.csv"]), ("deberta", ["--cascade", 0.3])],
)
def test_splitting_a_label_leaves_every_other_as_it_was(ask, on_cpu, classify, tiny, model, kind):
    ask("q.csv", count=12)
    answer("q.csv")
    fit = ["dev.csv", "q.csv", "--model", tiny(model), "--prompt", "default", *kind]
    on_cpu("calibrate", *fit, "--labels", "labels.txt", "-o", "before.json")
    write_csv(Path("more.csv"), [["name", "parent"], ["b", "refund"], *([n, ""] for n in RATES)])
    fit += ["--labels", "more.csv", "--new-label", "b"]
    on_cpu("calibrate", *fit)
    ask("b.csv", "--about", "b", count=20)
    answer("b.csv")
    on_cpu("calibrate", "b.csv", *fit, "-o", "after.json")

    found = [classify("in.csv", "--profile", name) for name in ("before.json", "after.json")]
    assert any("b" in row["labels"] for row in found[1])
    for before, after in zip(*found, strict=True):
        assert set(after["labels"]) - {"b"} == set(before["labels"])
        assert "b" not in after["labels"] or "refund" in after["labels"]
        del after["probabilities"]["b"]
        assert after["probabilities"] == pytest.approx(before["probabilities"], abs=1e-5)
    before, after = (json.loads(Path(name).read_text()) for name in ("before.json", "after.json"))
    assert {name: after["residuals"][name] for name in RATES} == before["residuals"]


@pytest.mark.parametrize(
    "kind", [["--method", "temperature"], ["--cascade", 0.3], ["--few-shot", "--shortlist", 2]]
)
def test_other_kinds_of_profile_ask_and_learn(ask, on_cpu, tiny, kind):
    model = ["--model", tiny("deberta"), "--prompt", "default", "--labels", "labels.txt"]
    on_cpu("calibrate", "dev.csv", *model, *kind)
    ask("q.csv", count=12)
    answer("q.csv")
    found = json.loads(on_cpu("calibrate", "dev.csv", "q.csv", *model, *kind, "--json").stdout)
    assert found["questions"]["answers"] == 12


def test_a_periods_figures_stand_when_later_periods_are_added(project, on_cpu):
    texts = sorted((row["text"] for row in read_csv(Path("in.csv"))), key=lambda t: "crash" in t)
    rows = [[text, f"2026-0{n // 60 + 1}-15"] for n, text in enumerate(texts)]
    summaries = []
    for size in (120, 240):
        write_csv(Path("all.csv"), [["text", "day"], *rows[:size]])
        split = ["--by", "day:month", "--summary", "s.csv"]
        on_cpu("classify", "all.csv", "--profile", "profile.json", *split)
        summaries.append(read_csv(Path("s.csv")))
    assert summaries[0][0]["estimated_share"]
    assert summaries[0] == summaries[1][: len(summaries[0])]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["--questions", 5], "needs the --profile"),
        (["--about", "crash"], "Add --questions"),
        (["--profile", "profile.json", "--questions", 5, "--about", "crsh"], "mean 'crash'"),
    ],
)
def test_a_wrong_call_says_what_is_missing(project, setsc, given, said):
    assert said in setsc("sample", "in.csv", *given, "-o", "q.csv", code=2).stderr
