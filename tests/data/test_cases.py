"""Small inputs as real tools and people write them. The texts are model-written."""

import json
import re
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from setsc.data.read.cleaning import cleaned, needs_cleaning
from setsc.data.read.documents import Corpus
from setsc.data.table import MAX_ROW_CHARACTERS, ReadOptions
from setsc.messages import SetscError
from setsc.report.groups import trial_of
from tests.support import CASES, read_csv

FIVE = ["Charged twice", "It crashes", "Lovely design", "Nice colours", "Cannot log in"]


def texts(path, content=None, **options):
    if content is not None:
        Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    corpus = Corpus([str(path)], ReadOptions(**options))
    corpus.announce()
    return [document.text for document in corpus]


@pytest.mark.parametrize(
    ("name", "options", "count", "first", "said"),
    [
        ("one-column-cell-feedback.csv", {}, 5, FIVE[0], "header on line 1"),
        (
            "header-unknown-cell-comment.csv",
            {"text_columns": ["verbatim"]},
            5,
            FIVE[0],
            "'verbatim'",
        ),
        (
            "headerless-with-category.csv",
            {"header_row": 0, "text_columns": ["2"]},
            5,
            FIVE[0],
            "no header",
        ),
        (
            "title-row-feedback-padded.csv",
            {"text_columns": ["verbatim"]},
            2,
            FIVE[0],
            "over 1 row above",
        ),
        ("pandas-index.csv", {}, 5, FIVE[0], "text from 'text' (--text-column)"),
        ("xlsx-codebook-sheet.xlsx", {}, 3, FIVE[0], "passing over 'Codebook' (--sheet)"),
        ("description-vs-review.csv", {}, 2, "A steel", "could also be 'review'"),
        ("json-columns-of-lists.json", {}, 4, "I was charged", "rows from its columns"),
        ("api-wrapper-with-message.json", {}, 2, FIVE[0], "rows from 'data'"),
        ("qualtrics.csv", {"text_columns": ["Q2"]}, 2, "Great app", "2 header rows"),
        ("stray-quote-then-inch-mark.csv", {}, 2, FIVE[0], "lines 2 to 5 look like rows"),
        ("one-column-empty.csv", {}, 2, "My card", "passed over 1 blank row"),
        ("cp1250-polish.csv", {}, 2, "Zap", "assumed to be Windows-1252 (--encoding)"),
        ("cp1250-polish.csv", {"encoding": "cp1250"}, 2, "Zapłaciłem", "CP1250"),
        ("last-byte-accent.txt", {}, 1, "Un bon café", "Windows-1252"),
    ],
)
def test_it_is_read_right_and_the_run_says_how(caplog, name, options, count, first, said):
    caplog.set_level("INFO", "setsc")
    found = texts(CASES / name, **options)
    assert (len(found), found[0][: len(first)]) == (count, first)
    assert said in caplog.text


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("header-unknown-cell-comment.csv", "'id', 'verbatim', 'type'"),
        ("headerless-with-category.csv", "'1', 'Charged twice'"),
        ("title-row-feedback-padded.csv", "'id', 'verbatim', 'score'"),
    ],
)
def test_where_the_text_is_in_doubt_it_asks(name, columns):
    with pytest.raises(SetscError, match=f"--text-column.*--header-row.*{columns}"):
        texts(CASES / name)


@pytest.mark.parametrize(
    "content",
    [
        "Exported by,Ann\nOn,Monday\n\nname,text\nx,one\ny,two\n",
        "Exported by,Ann\nid,text\n1,one\n2,two\n",
        "Description:,March export\nid,text,team\n1,one,a\n2,two,b\n",
        "Survey export\n\ntext\none\ntwo\n",
        "Title\nSecond title\nThird title\nFourth title\nid,text\n1,one\n2,two\n",
        "text,,\none,a,b\ntwo,c,d\n",
        ",text\n0,one\n1,two\n",
        "id,verbatim,,\n1,one,comment,a\n2,two,praise,b\n",
        "```csv\nid,text\n1,one\n2,two\n```\n",
        "Comment,,\nid,text,note\n,one,\n,two,\n",
        "text,2025,2026\none,1,2\ntwo,3,4\n",
    ],
)
def test_titles_and_notes_above_the_header_are_passed_over(content):
    assert texts("a.csv", content) == ["one", "two"]


def test_a_bad_byte_flags_only_its_row_wherever_it_is():
    rows = b"id,text\n" + b"1,plain\n" * 50_000 + b"2,bad \xe9\n" + "3,déjà\n".encode()
    assert texts("a.csv", rows)[-2:] == ["", "déjà"]
    assert texts("b.csv", b"text\n" + b"plain\n" * 100_000 + b"caf\xe9\n")[-1] == "café"


@pytest.mark.parametrize(
    "value",
    [
        {"text": {"0": "one", "1": "two"}, "id": {"0": 1, "1": 2}},
        {"columns": ["text"], "index": [0, 1], "data": [["one"], ["two"]]},
        {"count": 2, "tickets": [{"description": "one"}, {"description": "two"}]},
        [{"id": 1, "data": {"text": "one"}}, {"id": 2, "data": {"text": "two"}}],
    ],
)
def test_other_shapes_of_json(value):
    assert texts("a.json", json.dumps(value)) == ["one", "two"]


def test_one_json_document_with_replies_stays_one():
    assert texts("a.json", json.dumps({"text": "post", "replies": [{"text": "reply"}]})) == ["post"]


def test_a_parquet_cell_has_the_limit_of_any_row():
    pq.write_table(pa.table({"text": ["a", "x" * (MAX_ROW_CHARACTERS + 1), "c"]}), "a.parquet")
    assert [bool(d.error) for d in Corpus(["a.parquet"], ReadOptions())] == [False, True, False]


def test_an_input_that_is_rewritten_is_an_error():
    Path("a.csv").write_text("text\none\ntwo\n")
    documents = iter(Corpus(["a.csv"], ReadOptions()))
    next(documents)
    Path("a.csv").write_text("text\nsomething else\n")
    with pytest.raises(SetscError, match=r"a\.csv changed"):
        list(documents)


def test_the_columns_that_may_be_ids_are_named(on_cpu, model):
    Path("a.csv").write_text("product_id,tweet_id,text\n1,5,one\n1,6,two\n")
    said = on_cpu("classify", "a.csv", "-l", "a", *model).stderr
    assert "--id-column may name 'product_id', 'tweet_id'" in said


def test_every_copy_of_a_text_column_is_read_in_the_sheet_too(setsc):
    found = texts(CASES / "repeated-comment.csv", text_columns=["Comment"])
    assert found[0].endswith(
        "this?\n\n05/Jan/26 9:30 AM;u100;I was charged twice on my last invoice."
    )
    setsc("sample", CASES / "repeated-comment.csv", "--text-column", "Comment", "-o", "dev.csv")
    assert sorted(texts("dev.csv")) == sorted(found)
    named = ["Comment", "Comment (2)"]
    assert texts(CASES / "repeated-comment.csv", text_columns=named) == found


@pytest.mark.parametrize(
    ("name", "by", "code", "said"),
    [
        ("repeated-group.csv", "Component/s", 2, "2 columns called 'Component/s'"),
        ("date-excel-swapped.xlsx", "opened:month", 1, r"is text, but .* \d date cells"),
        ("row-per-message.csv", "Author", 0, "9 rows have 3 ids in .* shares are of rows"),
        ("report-footer.csv", "Origin", 0, "after a gap, the table goes on at line 10 with 5 more"),
    ],
)
def test_what_may_be_misread_is_named(on_cpu, model, name, by, code, said):
    asked = [CASES / name, "-l", "a", *model, "--summary", "s.csv", "--by", by]
    assert re.search(said, on_cpu("classify", *asked, code=code).stderr)


@pytest.mark.parametrize(
    ("by", "groups"), [("semicolon", "A B"), ("comma", "A B"), ("name", "Li|Li, Ann|Ng, Bo")]
)
def test_a_cell_is_split_only_where_its_parts_are_groups(on_cpu, model, by, groups):
    Path("joined.csv").write_text(
        'text,semicolon,comma,name\nx,A;B,"A, B","Li, Ann"\ny,A,A,Li\nz,B,B,"Ng, Bo"\n'
    )
    on_cpu("classify", "joined.csv", "-l", "a", *model, "--summary", "s.csv", "--by", by)
    found = sorted(row[by] for row in read_csv(Path("s.csv")))
    assert found == groups.split("|" if "|" in groups else " ")


def periods(values, by="when:month"):
    Path("a.jsonl").write_text("\n".join(json.dumps({"text": "x", "when": v}) for v in values))
    corpus = Corpus(["a.jsonl"], ReadOptions())
    trial = trial_of(by, corpus.columns)
    corpus.survey(watchers=[trial.add])
    return [period for (period,) in map(trial.verdict("a.jsonl", corpus.columns).of, corpus)]


@pytest.mark.parametrize(
    "values",
    [
        ["2/18/2015 15:13", "3/4/2015 9:00 PM"],
        ["18/02/15", "04/03/15"],
        ["01.02.2015", "04.03.2015"],
        ["2015/2/18", "20150304"],
        ["Wed Feb 18 15:13:00 +0000 2015", "4-Mar-2015"],
        ["18/Feb/15 3:13 PM", "March 4, 2015"],
        [1424272380, 1425480000000],
    ],
)
def test_dates_as_exports_spell_them(values):
    assert periods(values) == ["2015-02", "2015-03"]


def test_it_asks_about_dates_only_where_the_order_matters_and_is_in_doubt():
    with pytest.raises(SetscError, match="when:month:dmy"):
        periods(["2/3/2015"])
    assert periods(["2/3/2015"], "when:month:dmy") == ["2015-03"]
    assert periods(["2/3/2015"], "when:year") == ["2015"]
    with pytest.raises(SetscError, match="line 2"):
        periods(["13/3/2015", "3/13/2015"])


def test_merged_cells_count_for_each_of_their_rows(classify, model):
    classify(
        CASES / "xlsx-merged-group.xlsx", "-l", "a", *model, "--summary", "s.csv", "--by", "team"
    )
    assert [(r["team"], r["documents"]) for r in read_csv(Path("s.csv"))] == [
        ("North", "2"),
        ("South", "2"),
    ]


def test_its_own_output_reads_back_unchanged_and_holds_no_formula(classify, model):
    Path("in.csv").write_bytes((CASES / "ordinary-signs.csv").read_bytes() + b"c,'=typed,,,\r\n")
    classify("in.csv", "-l", "a", *model, "-o", "out.csv")
    for before, after in zip(
        *(Corpus([n], ReadOptions()) for n in ("in.csv", "out.csv")), strict=True
    ):
        assert before.cells.items() <= after.cells.items()
    assert read_csv(Path("out.csv"))[0]["'=1+1"] == "'=2+2"


def test_markup_and_quotes_are_removed(classify, model):
    asked = [CASES / "html-and-quotes.csv", "-l", "a", *model, "--scores"]
    assert len({row["scores"]["a"] for row in classify(*asked, "--no-clean")}) == 5
    scores = [row["scores"]["a"] for row in classify(*asked)]
    assert scores[0] == scores[1] == scores[2] != scores[3] == scores[4]
    classify(*asked, "-o", "out.csv")
    assert "<style>" in read_csv(Path("out.csv"))[2]["text"]


@pytest.mark.parametrize(
    "text", ["If a < b and b > c, write to <ann@example.org>.", "One.\n\nTwo:\n>5 items"]
)
def test_cleaning_leaves_plain_text_alone(text):
    assert (cleaned(text), needs_cleaning(text)) == (text, False)


def test_an_english_model_warns_of_other_languages(copy_of, on_cpu, as_json, tmp_path, labelled):
    model = ["-l", "a", "--model", copy_of("embedder").rename(tmp_path / "all-MiniLM-L6-v2")]
    assert "multilingual-minilm" in on_cpu("classify", CASES / "non-english.csv", *model).stderr
    assert "not in English" in str(
        as_json("diagnose", CASES / "non-english.csv", *model)["findings"]
    )
    for english in (CASES / "pandas-index.csv", CASES / "duplicates.csv", "dev.csv"):
        assert "not in English" not in on_cpu("classify", english, *model).stderr


@pytest.mark.parametrize("header", ["Your Labels", "my answers"])
def test_a_filled_sheet_is_never_overwritten(setsc, labelled, header):
    book = openpyxl.Workbook()
    book.active.append(["text", header])
    book.active.append(["Hi", "refund"])
    book.save("dev.xlsx")
    assert "would be lost" in setsc("sample", "dev.csv", "-o", "dev.xlsx", code=2).stderr
    for _again in range(2):
        setsc("sample", "dev.csv", "-o", "unfilled.xlsx")


def test_blanks_get_no_label_and_are_counted_everywhere(on_cpu, model):
    asked = [CASES / "blank-answers.csv", "-l", "a", "--otherwise", "Other", "--threshold", 1]
    outputs = ["-o", "out.csv", "--summary", "s.csv", "--report", "."]
    said = on_cpu("classify", *asked, *model, *outputs).stderr
    assert [row["predicted_labels"] for row in read_csv(Path("out.csv"))].count("Other") == 3
    other = read_csv(Path("s.csv"))[1]
    assert list(other.values()) == ["Other", "8", "3", "0.375", "5", "1"]
    for shown in (said, Path("report.html").read_text("utf-8")):
        assert "5 of the 8 documents had no text" in shown
        assert "Shares are of all 8" in shown


def test_texts_that_are_only_a_number_are_blank(classify, model):
    found = classify(CASES / "missing-code.csv", "-l", "a", *model)
    assert sum(not row["probabilities"] for row in found) == 4


def test_a_minority_in_another_language_gets_a_warning(copy_of, on_cpu, tmp_path):
    model = ["-l", "a", "--model", copy_of("embedder").rename(tmp_path / "all-MiniLM-L6-v2")]
    said = on_cpu("classify", CASES / "minority-language.csv", *model).stderr
    assert "About 15% of the documents are not in English" in said


def test_surveymonkeys_second_header_row_is_no_document():
    found = texts(CASES / "surveymonkey.csv", text_columns=["What could we do better?"])
    assert (len(found), found[0]) == (5, "Far too expensive for a small coffee.")


def test_a_web_page_called_xls_is_refused():
    with pytest.raises(SetscError, match="save it as xlsx"):
        texts(CASES / "html-table.xls")


@pytest.mark.parametrize("title", ["Comments", "Feedback"])
def test_a_title_that_is_named_like_a_text_column_is_asked_about(title):
    content = (CASES / "title-named-like-text.csv").read_text().replace("Comments", title)
    with pytest.raises(SetscError, match="--header-row 2 for the table"):
        texts("a.csv", content, text_columns=[title])
    assert len(texts("a.csv", text_columns=["answer"], header_row=2)) == 3
    assert len(texts("a.csv", header_row=1)) == 4


def test_a_short_year_that_seems_to_come_first_is_asked_about():
    dates = [row["opened"] for row in read_csv(CASES / "dates-year-first.csv")]
    assert periods(dates, "when:month:ymd") == ["2026-01", "2026-02", "2026-03"]
    assert periods(["26/01/2005"]) == ["2005-01"]
    with pytest.raises(SetscError, match=r"'26/01/05' may have the year first.*when:month:ymd"):
        periods(dates)


def test_a_row_without_a_date_is_undated_and_counted(caplog):
    caplog.set_level("INFO", "setsc")
    assert periods(["2026-01-05", "N/A", "", "0000-00-00"]) == ["2026-01", "", "", ""]
    assert "no date in 3 rows" in caplog.text
    with pytest.raises(SetscError, match="holds no date"):
        periods(["north", "south"])


@pytest.mark.parametrize(
    ("piped", "said"),
    [
        ('{"text": "one"}\n', "looks like JSON"),
        ("id, text\n1, one\n", "looks like CSV"),
        ('7,"Late, again"\n', "looks like CSV"),
        ("Hello, I paid 1,200 twice.\n", None),
    ],
)
def test_a_table_on_standard_input_is_refused(on_cpu, model, piped, said):
    asked = ["classify", "-", "-l", "a", *model]
    if said:
        assert said in on_cpu(*asked, input=piped, code=2).stderr
    found = on_cpu(*asked, *(["--lines"] if said else []), input=piped).stdout
    assert len(found.splitlines()) == len(piped.splitlines())
