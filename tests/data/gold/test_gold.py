"""Dataset as other tools write it, and label lists with rules."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.table import ReadOptions
from setsc.messages import SetscError
from tests.support import CASES, write_csv

LABELS = read_labels(CASES / "labels.txt")
NAN = np.nan


def read(path, labels=LABELS, text=(), **options):
    return read_labelled(Corpus([str(path)], ReadOptions(text)), labels, GoldOptions(**options))


def records(*rows, labels=LABELS, **options):
    lines = (json.dumps({"text": f"text {n}"} | row) for n, row in enumerate(rows))
    Path("a.jsonl").write_text("\n".join(lines))
    return read("a.jsonl", labels, **options).targets


def table(text):
    Path("labels.csv").write_text(text)
    return read_labels(Path("labels.csv"))


NAMED = [
    "classlabel.parquet",
    "spacy-cats.jsonl",
    "doccano-hash.csv",
    "labelstudio.csv",
    "tuple-repr.csv",
    "brackets-unquoted.csv",
]


@pytest.mark.parametrize(
    ("name", "labels"),
    [("multi-hot.jsonl", LABELS), *((name, given) for name in NAMED for given in (LABELS, None))],
)
def test_each_tools_export_has_the_right_support(name, labels):
    found = read(CASES / name, labels)
    assert [label.name for label in found.labels] == ["billing", "bug", "delivery"]
    assert (len(found.texts), found.targets.sum(axis=0).tolist()) == (20, [7, 7, 7])


@pytest.mark.parametrize(
    "value",
    [
        *([0, 2], [1, 0, 1], [True, False, True], "[1. 0. 1.]", "0 2", "[ True False  True]"),
        *("['billing' 'delivery']", "{'billing', 'delivery'}", "{billing,delivery}"),
        *("array(['billing', 'delivery'], dtype=object)", 'c("billing", "delivery")'),
        "[np.str_('billing'), np.str_('delivery')]",
        "{'billing': 1.0, 'bug': 0.0, 'delivery': 1.0}",
    ],
    ids=str,
)
def test_ways_of_writing_one_set(value):
    assert records({"labels": value}).tolist() == [[1, 0, 1]]


def choices(*names):
    return {
        "result": [{"from_name": "topic", "type": "choices", "value": {"choices": list(names)}}]
    }


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"annotations": [choices("bug")]}, {"annotations": []}], [[0, 1, 0]]),
        ([{"annotations": [choices("bug"), choices("bug", "billing")]}], [[NAN, 1, 0]]),
        (
            [{"accept": ["bug"], "answer": "accept"}, {"accept": [], "answer": "ignore"}],
            [[0, 1, 0]],
        ),
        (
            [{"responses": {"topics": [{"value": ["bug"], "user_id": "u"}]}}, {"responses": {}}],
            [[0, 1, 0]],
        ),
        ([{"topics.responses": [["bug"]]}, {"topics.responses": None}], [[0, 1, 0]]),
        ([{"cats": {"bug": 1.0, "billing": 0.0}}], [[0, 1, NAN]]),
        ([{"billing": "?", "bug": 1, "delivery": 0}], [[NAN, 1, 0]]),
        (
            [{"id": 1, "text": "a", "label": "bug"}, {"id": 1, "text": "a", "label": "billing"}],
            [[1, 1, 0]],
        ),
    ],
    ids=[
        "label studio",
        "split votes",
        "prodigy",
        "argilla",
        "argilla flat",
        "spacy",
        "unknown",
        "long",
    ],
)
def test_nested_partial_and_long_forms(rows, expected):
    np.testing.assert_array_equal(records(*rows), expected)


def offering(*names):
    return {"options": [{"id": n, "text": name} for n, name in enumerate(names, 1)]}


NOTE = {"from_name": "note", "type": "textarea", "value": {"text": ["ask Kim"]}}
EXPORTS = {
    "label studio, with a note beside the choices": (
        [{"annotations": [{"result": [*choices("bug")["result"], NOTE]}]}],
        [[0, 1, 0]],
    ),
    "label studio, with a label that came in with the text": (
        [{"label": "billing", "annotations": [choices("bug")]}],
        [[0, 1, 0]],
    ),
    "label studio's json-min, with no choice and with no answer": (
        [
            {"topic": {"choices": ["bug", "billing"]}, "annotation_id": 4},
            {"annotation_id": 5},
            {"annotation_id": None},
        ],
        [[1, 1, 0], [0, 0, 0]],
    ),
    "prodigy, with numbered options": (
        [offering("delivery", "bug", "billing") | {"accept": [1, 2], "answer": "accept"}],
        [[0, 1, 1]],
    ),
    "prodigy, with a label that was not offered": (
        [offering("bug", "billing") | {"label": "billing", "accept": [1], "answer": "accept"}],
        [[0, 1, NAN]],
    ),
    "prodigy, with three people": (
        [
            {"text": "a", "label": label, "answer": answer, "_annotator_id": who}
            for who, answers in {"ann": "ar", "bo": "ra", "cy": "ai"}.items()
            for label, letter in zip(("bug", "billing"), answers, strict=True)
            for answer in [{"a": "accept", "r": "reject", "i": "ignore"}[letter]]
        ],
        [[NAN, 1, NAN]],
    ),
    "prodigy, with every row accepted": (
        [{"label": name, "answer": "accept"} for name in ("bug", "billing")],
        [[0, 1, 0], [1, 0, 0]],
    ),
    "spacy, with only what applies": ([{"cats": {"bug": 1.0}}], [[0, 1, 0]]),
    "spacy, as a list": (
        [{"cats": [{"label": "bug", "value": 1.0}, {"label": "billing", "value": 0.0}]}],
        [[0, 1, NAN]],
    ),
    "doccano": ([{"id": 3, "label": ["billing", "bug"], "Comments": ["check"]}], [[1, 1, 0]]),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_what_an_export_says_beside_the_labels(name):
    rows, expected = EXPORTS[name]
    np.testing.assert_array_equal(records(*rows), expected)


@pytest.mark.parametrize("first", ["annotation_id", "Annotation ID"])
def test_label_studios_csv_has_a_row_for_each_answer_and_for_each_task_without_one(first):
    rows = [
        [first, "annotator", "id", "text", "topic"],
        [11, "ann", 1, "charged twice", "billing"],
        [12, "bo", 1, "charged twice", '{"choices": ["billing", "bug"]}'],
        ["", "", 2, "nobody saw this", ""],
        [13, "ann", 3, "hello", ""],
    ]
    found = read(write_csv(Path("a.csv"), rows))
    assert found.texts == ["charged twice", "hello"]
    np.testing.assert_array_equal(found.targets, [[1, NAN, 0], [0, 0, 0]])


def test_an_export_with_two_questions_asks_which():
    with pytest.raises(SetscError, match=r"'topics.responses', 'mood.responses'.*--gold-column"):
        records({"topics.responses": [["bug"]], "mood.responses": ["sad"]})


def test_numbers_without_names_are_never_fitted_as_labels():
    with pytest.raises(SetscError, match=r"holds numbers.*--labels"):
        read(CASES / "multi-hot.jsonl", None)
    with pytest.raises(SetscError, match=r"line 1.*places from 0 to 2"):
        records({"labels": [1, 3]})


def test_a_rejected_label_is_a_no_and_the_rest_are_unknown():
    targets = read(CASES / "prodigy-binary.jsonl").targets
    assert [(targets == 1).sum(), (targets == 0).sum(), np.isnan(targets).sum()] == [12, 8, 40]


def test_one_error_lists_every_unknown_label():
    with pytest.raises(SetscError) as error:
        read(CASES / "unknown-labels.csv")
    for said in (
        "line 4",
        "'returns'",
        "'Bugs' is not one of the labels. Did you mean 'bug'",
        "'warranty'",
    ):
        assert said in str(error.value)


def test_jiras_repeated_columns_are_one_list():
    found = read(CASES / "jira-repeated-labels.csv", None, ["Description"])
    names = np.array([label.name for label in found.labels])
    assert [set(names[row]) for row in found.truth] == [
        {"billing", "refund"},
        {"bug"},
        {"login", "bug"},
    ]


def test_na_is_not_labelled_unless_it_is_a_label():
    assert len(read(CASES / "r-write-csv.csv").texts) == 2
    assert read(CASES / "r-write-csv.csv", (*LABELS, Label("NA", "NA"))).truth[2, 3]


def test_a_table_of_labels_in_any_format():
    assert read_labels(CASES / "labels-with-header.csv")[1] == Label("bug", "a software bug")
    rows = [
        ["Name", "Parent", "One of", "was"],
        ["a", "", "g", "x; y"],
        ["b", "", "G", ""],
        ["c", "A", "", ""],
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("l.xlsx")
    expected = (
        Label("a", "a", one_of="g", was=("x", "y")),
        Label("b", "b", one_of="g"),
        Label("c", "c", "a"),
    )
    assert read_labels(Path("l.xlsx")) == read_labels(write_csv(Path("l.csv"), rows)) == expected
    assert [label.name for label in table("billing\nbugs, crashes\n")] == [
        "billing",
        "bugs, crashes",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name,parent\na,b\nb,a\n", "line 2.*cycle"),
        ("name,parent\nbilling,\nb,biling\n", "line 3.*Did you mean 'billing'"),
        ("name,parent,one_of\na,,g\nb,a,g\n", "line 3.*allows only one"),
        ("name,was\na,b\nb,\n", "line 2.*already stands for 'b'"),
        ("name,one_of,at_most_one_of\na,g,\nb,,g\n", "line 3.*both"),
        ("billing,a charge\nbug,a fault\n", "needs a header row"),
    ],
)
def test_a_bad_table_names_its_row(text, said):
    with pytest.raises(SetscError, match=said):
        table(text)


def test_gold_follows_the_rules_of_the_list():
    labels = table(
        "name,parent,one_of,was\ngood,,mood,\nbad,,mood,\nangry,bad,,cross;mad\nnew,,,\n"
    )
    found = records({"labels": "Mad"}, {"labels": "good"}, labels=labels, new_labels=["new"])
    np.testing.assert_array_equal(found, [[0, 1, 1, NAN], [1, 0, 0, NAN]])
    for value, has in (("good; angry", "good and bad"), ("", "none")):
        with pytest.raises(SetscError, match=f"line 1: the group 'mood'.*has {has}"):
            records({"labels": value}, labels=labels)
    assert not records({"labels": "Other"}, otherwise="other").any()


def test_a_label_called_name_is_no_header():
    assert [label.name for label in table("address\nname\nphone\n")] == ["address", "name", "phone"]
