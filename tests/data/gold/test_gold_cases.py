"""Dataset and label lists that were once misread without a word. The texts are model-written."""

import re
from pathlib import Path

import pytest

from setsc import Classifier
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.table import ReadOptions
from setsc.messages import SetscError
from tests.support import CASES, read_csv

CAFE = read_labels(CASES / "cafe.txt")


def saved(name, text):
    Path(name).write_text(text, "utf-8")
    return Path(name)


def support(path, labels=CAFE, columns=(), **options):
    found = read_labelled(
        Corpus([str(path)], ReadOptions()), labels, GoldOptions(columns, **options)
    )
    return found.truth.sum(axis=0).tolist()


def test_a_label_tables_codes_are_used_and_kept_in_the_profile(as_json, tiny):
    asked = [CASES / "codes-from-1.csv", "--model", tiny("embedder")]
    fitted = as_json("calibrate", *asked, "--labels", CASES / "code-frame.csv")
    Path("new.csv").write_text(re.sub(r'(?m)^(\d+,"?)', r"\1Now: ", asked[0].read_text()))
    tested = as_json("eval", "new.csv", "--profile", "profile.json")
    for found in (fitted, tested):
        assert [label["support"] for label in found["labels"]] == [5, 4, 4, 0]


@pytest.mark.parametrize(
    "table", ["ID,Label\n01,a\n02,b\n", "name\n01\n02\n", "code,name\n1,a\n2,b"]
)
def test_codes_go_by_their_value(table):
    labels = read_labels(saved("l.csv", table))
    assert support(saved("a.csv", "text,labels\nx,1\ny,01;2\nz,1.0\n"), labels) == [3, 1]
    with pytest.raises(SetscError, match="line 2: '99' is not one of the labels"):
        support(saved("b.csv", "text,labels\nx,99\n"), labels)


def test_numbers_that_could_count_from_0_or_1_are_refused():
    with pytest.raises(SetscError, match="could count from 0 or from 1"):
        support(CASES / "codes-from-1.csv", (*CAFE, Label("Parking", "")))
    with pytest.raises(SetscError, match="columns code and name"):
        support(CASES / "codes-from-1.csv")


@pytest.mark.parametrize("is_asked", [True, False])
@pytest.mark.parametrize("name", ["prefixed-columns.csv", "checked-columns.csv"])
def test_a_column_belongs_to_the_label_that_its_name_ends_in(name, is_asked):
    columns = list(read_csv(CASES / name)[0])[2:] if is_asked else ()
    assert support(CASES / name, read_labels(CASES / "slugs.txt"), columns) == [5, 4, 4]


@pytest.mark.parametrize("second", ["q2", "not_staff"])
def test_flags_whose_label_is_unclear_are_asked_about(second):
    path = saved("a.csv", f"text,q_price,{second}\nx,1,0\ny,0,1\n")
    with pytest.raises(SetscError, match=f"'{second}' holds a yes or no"):
        support(path, columns=["q_price", second])


def test_a_lone_0_or_1_still_chooses_between_two_labels():
    path = saved("a.csv", "text,is_good\nx,1\ny,0\nz,0\n")
    assert support(path, [Label("bad", ""), Label("good", "")], ["is_good"]) == [2, 1]


@pytest.mark.parametrize("labels", [CAFE, None])
@pytest.mark.parametrize("name", ["mention-columns.csv", "sheet-overflow.csv"])
def test_labels_that_go_on_in_more_columns_are_read(name, labels):
    assert support(CASES / name, labels) == [5, 4, 4]


def test_rs_na_in_a_later_mention_is_an_empty_cell():
    path = saved("a.csv", "text,label,label.1\nx,Price,NA\ny,Staff,Price\nz,NA,NA\n")
    assert support(path) == [2, 1, 0]


def test_a_column_of_label_names_that_is_not_read_is_named(caplog):
    assert support(CASES / "mention-columns.csv", columns=["label"]) == [5, 3, 3]
    assert "'label 2' has label names in 2 rows, and is not read" in caplog.text


def test_a_note_beside_the_labels_is_no_label():
    assert support(saved("a.csv", "text,your_labels,\nFar too dear,Price,ask Kim\n")) == [1, 0, 0]


def test_a_sheet_with_a_row_for_each_person_goes_by_majority():
    assert support(CASES / "annotators.csv") == [1, 1, 0]


def test_an_edited_output_is_asked_about(on_cpu, model):
    asked = [CASES / "tags.csv", "-l", "billing", "-l", "bug", "-l", "delivery", *model]
    edited = CASES / "tags-edited-output.csv"
    said = on_cpu("classify", *asked, "--corrections", edited, code=2).stderr
    assert "predicted_labels" in said
    saved("mine.csv", edited.read_text().replace("predicted_labels", "your_labels"))
    result = on_cpu("classify", *asked, "--corrections", "mine.csv")
    assert "come from 'your_labels'" in result.stderr
    assert result.stdout.count('"labels": ["billing"]') == 2


def test_corrections_that_match_nothing_are_counted(on_cpu, model):
    asked = [CASES / "emoji.csv", "-l", "billing", "-l", "bug", *model]
    said = on_cpu("classify", *asked, "--corrections", CASES / "emoji-sheet.csv").stderr
    assert "1 correction matched no document" in said
    assert "emoji-sheet.csv, line 2" in said


def test_a_table_in_a_text_file_is_a_table():
    assert read_labels(CASES / "labels-tabs.txt") == (
        Label("billing", "a charge"),
        Label("refund", "money back", "billing"),
    )


def test_na_is_no_group():
    assert [label.group for label in read_labels(CASES / "labels-na.csv")] == [
        None,
        None,
        *["mood"] * 2,
    ]


@pytest.mark.parametrize(
    ("name", "said"),
    [("labels-ragged.csv", "needs a header row: name"), ("same-child.csv", "different names")],
)
def test_a_label_table_in_doubt_is_asked_about(name, said):
    with pytest.raises(SetscError, match=said):
        read_labels(CASES / name)


def test_lines_with_cells_are_not_taken_for_labels_in_silence():
    with pytest.raises(SetscError, match="line 1 has a tab"):
        read_labels(saved("l.txt", "billing\ta charge\n"))
    with pytest.raises(SetscError, match="one label goes on each line"):
        read_labels(saved("l.csv", "billing,a charge, or invoice\nbug,a bug\nother\n"))


def test_one_rule_matches_a_name_everywhere(classify, tiny, model):
    (row,) = classify(
        "--text", "Hi", "-l", "a", "-l", "not_sure", "--otherwise", "not sure", *model
    )
    assert list(row["probabilities"]) == ["a"]
    labels = read_labels(saved("l.csv", "name,parent\nWaiting time,\nqueue,waiting_time\n"))
    assert labels[1].parent == "Waiting time"
    gold = saved("a.csv", "text,labels\nx,Not_Sure\n")
    assert support(gold, otherwise="not sure", new_labels=["WAITING-TIME"]) == [0, 0, 0]
    from_python = Classifier(model=tiny("embedder"), otherwise="not sure")
    assert list(from_python.fit(list("abcdef"), [["a"], ["Not_Sure"]] * 3).classes_) == ["a"]
