"""An answer is saved and nothing else changes, or the sheet is refused before any answer."""

import csv
import io
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from openpyxl.worksheet.formula import ArrayFormula

from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.sheets.labelling import Session
from setsc.data.sheets.store import DelimitedEditor, SheetStore
from setsc.data.sheets.workbook import WorkbookEditor
from setsc.data.table import ReadOptions
from setsc.messages import SetscError
from tests.support import CASES


def store_of(path):
    return SheetStore(Corpus([str(path)], ReadOptions()))


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("space-before-quote.csv", '"late, and broken", \n', '"late, and broken",a; b\n'),
        ("stray-quote.csv", "plan is broken,\n", "plan is broken,a; b\n"),
        ("break-in-answer.csv", '"bug\nbilling"', "a; b"),
    ],
)
def test_only_the_answers_own_bytes_change_and_undo_brings_them_back(name, old, new):
    path = Path(shutil.copy(CASES / "sheets" / name, "."))
    before = path.read_text()
    store = store_of(path)
    first = store.answers[0]
    store.save(0, "a; b")
    assert path.read_text() == before.replace(old, new) != before
    store.save(0, first)
    assert path.read_text() == before
    store.save(1, "c")
    assert store_of(path).answers[:2] == [first, "c"]


def test_quotes_with_backslashes_stay():
    Path("s.csv").write_text('text,your_labels\n"a \\"pro\\" plan",\n')
    store_of("s.csv").save(0, "a, b")
    assert Path("s.csv").read_text() == 'text,your_labels\n"a \\"pro\\" plan","a, b"\n'


def test_a_text_that_ran_over_into_the_answer_is_refused():
    Path("s.csv").write_text('text,your_labels\nfine,a,\n"a \\"pro\\", plan",\n')
    with pytest.raises(SetscError, match=r"^s.csv, line 3: the row has more cells"):
        Session(store_of("s.csv"), [Label("a", "a")])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_csv_sheet_keeps_its_bytes(encoding, ending):
    lines = [
        "text;your_labels;x",
        '"Le café\nest déjà froid";;1',
        "",
        '"Très bien, merci";;2',
        "Voilà",
    ]
    Path("s.csv").write_bytes(ending.join(lines).encode(encoding))
    store = store_of("s.csv")
    for row, answer in ((0, "a"), (2, "b"), (0, "a; b")):
        store.save(row, answer)
    lines[1] = lines[1].replace(";;", ';"a; b";')
    assert Path("s.csv").read_bytes() == (ending.join(lines) + ";b").encode(encoding)


def test_all_else_in_a_workbook_stays_as_it_was():
    def parts():
        with zipfile.ZipFile("s.xlsx") as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    workbook("s.xlsx", [["text", "your_labels", "note"], ["one", None, "=1+1"], ["two"]])
    before = parts()
    store_of("s.xlsx").save(0, "=a & <b>")
    after = parts()
    sheet = "xl/worksheets/sheet1.xml"
    assert after | {sheet: re.sub(rb'<c r="B2".*?</c>', b"", after[sheet])} == before
    assert store_of("s.xlsx").answers == ["=a & <b>", ""]


def test_merged_answers_are_refused():
    with pytest.raises(SetscError, match=r"row 2: the cell for your_labels is merged"):
        store_of(shutil.copy(CASES / "sheets/merged-answers.xlsx", "."))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda sheet: sheet.merge_cells("A3:B3"), "row 3: .* is merged"),
        (lambda sheet: sheet.__setitem__("B2", '=IF(A2="","","bug")'), "row 2: .* formula"),
        (lambda sheet: sheet.__setitem__("B2", ArrayFormula("B2:B3", "=A2:A3")), "formula"),
    ],
)
def test_an_answer_that_is_not_a_cell_of_its_own_is_refused(change, said):
    book = workbook("s.xlsx", [["text", "your_labels"], ["one"], ["two"]])
    change(book.active)
    book.save("s.xlsx")
    with pytest.raises(SetscError, match=said):
        store_of("s.xlsx")


def test_a_read_only_sheet_is_refused_at_the_start_or_later():
    path = Path("s.csv")
    path.write_text("text,your_labels\none,\n")
    store = store_of(path)
    path.chmod(0o444)
    for attempt in (lambda: store.save(0, "a"), lambda: store_of(path)):
        with pytest.raises(SetscError, match="read-only"):
            attempt()
    assert path.read_text() == "text,your_labels\none,\n"


@pytest.mark.parametrize(
    ("name", "editor"), [("s.csv", DelimitedEditor), ("s.xlsx", WorkbookEditor)]
)
def test_a_faulty_edit_never_reaches_the_file(monkeypatch, name, editor):
    Path("s.csv").write_text("text,your_labels\none,\n")
    workbook("s.xlsx", [["text", "your_labels", "n"], ["one", None, 77]])
    before = Path(name).read_bytes()
    store = store_of(name)
    right = editor.answered
    monkeypatch.setattr(
        editor, "answered", lambda *given: right(*given).replace("one", "1").replace("77", "7")
    )
    with pytest.raises(SetscError, match="not saved"):
        store.save(0, "a")
    with pytest.raises(SetscError, match="without harm"):
        store_of(name)
    assert Path(name).read_bytes() == before


PIECES = ["late", "é", " ", ",", ";", "\t", '"', '\\"', "\n", "\r\n", "=", "'", "<", "_x0041_", "7"]
WORDS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
ANSWERS = st.sampled_from(["a", "a; b", "a, b", 'the "x"', "=é", "-", "?", "a\nb", "'@", "<&>", ""])
ROWS = st.lists(st.tuples(WORDS.map("word {}".format), ANSWERS, WORDS), min_size=1, max_size=5)
# A row and its new answer, or None to undo the last.
STEPS = st.lists(st.none() | st.tuples(st.integers(0, 4), ANSWERS), min_size=1, max_size=8)
ORDERS = st.permutations([0, 1, 2])
HEADER = ("text", "your_labels", "note")


def spelt(cell, style, delimiter):
    if style == "bare":
        return cell
    if style == "backslashes":
        return '"' + cell.replace('"', '\\"') + '"'
    written = io.StringIO()
    quoting = csv.QUOTE_ALL if style == "always" else csv.QUOTE_MINIMAL
    csv.writer(written, delimiter=delimiter, quoting=quoting).writerow([cell])
    return written.getvalue().removesuffix("\r\n")


def awkward_csv(draw):
    delimiter = draw(st.sampled_from(",;\t"))
    gap = delimiter + draw(st.sampled_from(["", "", " "]))
    order = draw(ORDERS)
    lines = [*draw(st.sampled_from([[], ["Export"], [f"sep={delimiter}"]]))]
    lines.append(gap.join(HEADER[column] for column in order))
    for row in draw(ROWS):
        style = draw(st.sampled_from(["needed", "needed", "always", "bare", "backslashes"]))
        line = gap.join(spelt(row[column], style, delimiter) for column in order)
        lines += draw(st.sampled_from([[line], [line], ["", line], [line.rstrip(gap)]]))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = ending.join(lines) + draw(st.sampled_from(["", ending]))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


def awkward_workbook(draw):
    order = draw(ORDERS)
    book = openpyxl.Workbook()
    for row in [HEADER, *draw(ROWS)]:
        book.active.append([row[column].replace("\r", "") or None for column in order])
        if draw(st.booleans()):
            book.active.append([])
    for area in draw(st.lists(st.sampled_from(["A3:A4", "B3:C3", "D1:D9"]), max_size=1)):
        book.active.merge_cells(area)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def other_cells(path):
    rows = (document.cells for document in Corpus([str(path)], ReadOptions()))
    return [{k: v for k, v in cells.items() if v and k != "your_labels"} for cells in rows]


def play(path, steps):
    original = path.read_bytes()
    try:
        store = store_of(path)
    except SetscError:
        event("refused")
        assert path.read_bytes() == original
        return
    others = other_cells(path)
    answers = list(store.answers)
    undos = []
    for step in steps:
        if step:
            row, answer = step[0] % len(answers), step[1]
            undos.append((row, answers[row]))
        elif undos:
            row, answer = undos.pop()
        else:
            continue
        before = path.read_bytes()
        try:
            store.save(row, answer)
        except SetscError as error:  # A broken quote may reach into the next row once it changes.
            assert "not saved" in str(error) and path.read_bytes() == before
            return
        answers[row] = answer
        assert (store_of(path).answers, other_cells(path)) == (answers, others)
    for undo in reversed(undos):
        store.save(*undo)
    assert path.read_bytes() == original


def test_a_sheets_header_is_found_above_rows_that_are_wider():
    Path("s.csv").write_text("text;your_labels;note\nword;a;b;late in the day;c\nword;a;b;late;c\n")
    assert Corpus(["s.csv"], ReadOptions()).columns == list(HEADER)


@settings(max_examples=250)
@given(st.composite(awkward_csv)(), STEPS)
def test_any_answers_to_an_awkward_csv_file_read_back(content, steps):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "s.csv")).write_bytes(content)
        play(path, steps)


@settings(max_examples=25)
@given(st.composite(awkward_workbook)(), STEPS)
def test_any_answers_to_an_awkward_workbook_read_back(content, steps):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "s.xlsx")).write_bytes(content)
        play(path, steps)
