"""Label lists, and the gold labels of a dev or test file."""

import pytest

from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.sampling import seeded_sample
from setsc.data.table import ReadOptions
from setsc.messages import SetscError

NAMES = ["billing", "bugs, crashes", "账户"]
LABELS = tuple(Label(name, name) for name in NAMES)
GOLD = [[True, True, False], [False, False, False], [False, False, True]]


def saved(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


def labelled(tmp_path, name, text, labels=LABELS, **more):
    return read_labelled(Corpus([str(saved(tmp_path, name, text))], ReadOptions()), labels, **more)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "café = a place: {x}\nsize>=10\n"),
        ("l.txt", "\r\n  café=a place: {x} \r\n\r\nsize>=10"),
        ("l.txt", "café = a place: {x}\rsize>=10\r"),
        ("l.json", '[{"name": "café", "description": "a place: {x}"}, "size>=10"]'),
    ],
)
def test_label_files(tmp_path, name, text, encoding):
    expected = Label("café", "a place: {x}"), Label("size>=10", "size>=10")
    assert read_labels(saved(tmp_path, name, text, encoding)) == expected


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("l.txt", "a\nb\na = again", "line 3.*repeated"),
        ("l.txt", "\n \n", "no labels"),
        ("l.txt", "\n".join(map(str, range(10_001))), "more than 10,000 labels"),
        ("l.json", '["a",\n', "line 2"),
        ("l.json", '["a", {"description": "x"}]', "item 2"),
    ],
    ids=range(5),
)
def test_bad_label_files(tmp_path, name, text, said):
    with pytest.raises(SetscError, match=f"{name}.*{said}"):
        read_labels(saved(tmp_path, name, text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.csv", 'text,labels\na,"billing; bugs, crashes"\nb,\nc,账户\n'),
        ("d.csv", 'text,Tags\na,"Bugs, Crashes,BILLING"\nb,none\nc, 账户 \n'),
        ("d.csv", "text;labels\na;billing|bugs, crashes\nb;\nc;账户\n"),
        ("d.csv", "text,labels\na,\"['billing', 'bugs, crashes']\"\nb,[]\nc,['账户']\n"),
        ("d.csv", 'text,账户,billing,"bugs, crashes"\na,0,1,TRUE\nb,0,0,\nc,1,0,0\n'),
        (
            "d.jsonl",
            '{"text": "a", "labels": ["billing", "bugs, crashes"]}\n'
            '{"text": "b", "labels": []}\n{"text": "c", "labels": "账户"}',
        ),
    ],
)
def test_gold_as_a_list_a_delimited_cell_or_flags(tmp_path, name, text):
    assert labelled(tmp_path, name, text).truth.tolist() == GOLD


def test_without_a_list_the_labels_are_those_in_the_data(tmp_path):
    found = labelled(
        tmp_path, "d.csv", 'text,labels\na,"billing; bugs, crashes"\nb,\nc,账户\n', None
    )
    assert (found.labels, found.truth.tolist()) == (LABELS, GOLD)


def test_an_unknown_gold_label_suggests_the_nearest(tmp_path):
    with pytest.raises(SetscError, match=r"d\.csv, line 3: 'biling'.*Did you mean 'billing'"):
        labelled(tmp_path, "d.csv", "text,labels\na,billing\nb,biling\n")


def test_a_flag_that_is_not_0_or_1_is_an_error(tmp_path):
    with pytest.raises(SetscError, match=r"line 2.*'billing' holds '0\.5'"):
        labelled(tmp_path, "d.csv", "text,billing\na,0.5\n", LABELS[:1])


def test_in_the_sample_sheet_empty_means_not_yet_labelled(tmp_path):
    found = labelled(tmp_path, "d.csv", "text,your_labels\na,billing\nb,\nc,None\n")
    assert (found.texts, found.truth.sum(axis=1).tolist()) == (["a", "c"], [1, 0])


def test_a_sample_is_seeded_and_in_order():
    drawn = seeded_sample(range(1000), 50, seed=1)
    assert drawn == sorted(set(drawn)) == seeded_sample(range(1000), 50, seed=1)
    assert drawn != seeded_sample(range(1000), 50, seed=2)
    assert 400 < sum(drawn) / 50 < 600
