import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from setsc.data.read import delimited
from tests.support import CASES, read_csv


@pytest.fixture
def run(on_cpu, model):
    return lambda *given, **more: on_cpu("classify", *given, "-l", "a", *model, **more).stderr


@pytest.fixture
def workbook():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (
        ["March"],
        ["id", "text", "day", "twice"],
        [1, "one", datetime.date(2026, 3, 1), "=A3*2"],
        [],
        [2, "two"],
    ):
        sheet.append(row)
    sheet["C3"].number_format, sheet["D2"].font = "dd.mm.yyyy", Font(bold=True)
    sheet.column_dimensions["B"].width = 55
    book.create_sheet("Totals").append(["=SUM(Sheet!A3:A5)"])
    book["Totals"].sheet_state = "hidden"
    book.save("in.xlsx")
    return Path("in.xlsx").read_bytes()


def test_a_workbook_comes_back_whole(run, workbook):
    assert "--keep-format keeps them" in run("in.xlsx", "-o", "plain.xlsx")
    run("in.xlsx", "-o", "out.xlsx", "--keep-format", "--threshold", 0)
    book = openpyxl.load_workbook("out.xlsx")
    sheet = book["Sheet"]
    assert [cell.value for cell in sheet["E"]] == [None, "predicted_labels", "a", None, "a"]
    assert (sheet["D3"].value, book["Totals"]["A1"].value) == ("=A3*2", "=SUM(Sheet!A3:A5)")
    assert (sheet["C3"].number_format, sheet.column_dimensions["B"].width) == ("dd.mm.yyyy", 55)
    assert sheet["E2"].font.bold
    assert Path("in.xlsx").read_bytes() == workbook


def test_a_chart_is_not_lost_in_silence(run, workbook):
    book = openpyxl.load_workbook("in.xlsx")
    (chart := BarChart()).add_data(Reference(book.active, 1, 3, 1, 5))
    book["Totals"].add_chart(chart)
    book.save("in.xlsx")
    assert "has charts" in run("in.xlsx", "-o", "out.xlsx", "--keep-format", code=2)


def test_a_new_workbook_is_fit_to_read(run, workbook):
    run("in.xlsx", "-o", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:H3")
    assert sheet["B2"].alignment.wrap_text
    assert sheet.column_dimensions["C"].width >= len("2026-03-01 00:00:00")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_csv_file_opens_in_the_same_excel(run, encoding):
    Path("in.csv").write_bytes("Titel\r\nid;text;preis\r\n1;Grüße;1,5\r\n".encode(encoding))
    assert "--keep-format" in run("in.csv", "-o", "plain.csv")
    run("in.csv", "-o", "out.csv", "--keep-format", "--threshold", 0)
    start = "Titel\r\nid;text;preis;predicted_labels;p_a;truncated;error\r\n1;Grüße;1,5;a;0,"
    assert Path("out.csv").read_bytes().startswith(start.encode(encoding))


def test_it_needs_the_same_format(run, workbook):
    assert "same format" in run("in.xlsx", "-o", "out.csv", "--keep-format", code=2)


@pytest.fixture
def sheet_of(run):
    """The first sheet of a workbook that went through --keep-format."""

    def through(path):
        run(path, "-o", "out.xlsx", "--keep-format", "--threshold", 0)
        return openpyxl.load_workbook("out.xlsx", rich_text=True).active

    return through


def test_an_excel_table_grows_to_hold_the_labels(sheet_of):
    sheet = sheet_of(CASES / "excel-table.xlsx")
    (table,) = sheet.tables.values()
    assert table.ref == table.autoFilter.ref == "A1:G7"
    assert table.column_names == [cell.value for cell in sheet[1]]
    assert len({column.id for column in table.tableColumns}) == 7


def test_a_totals_row_is_no_document(sheet_of):
    book = openpyxl.load_workbook(CASES / "excel-table.xlsx")
    book.active.append(["Total", "6 tickets", "=SUBTOTAL(109,Table1[amount])"])
    (table,) = book.active.tables.values()
    table.ref = "A1:C8"
    table.totalsRowCount = 1
    book.save("in.xlsx")
    sheet = sheet_of("in.xlsx")
    assert [cell.value for cell in sheet["D"]][-2:] == ["a", None]
    assert (sheet.tables["Table1"].ref, sheet.tables["Table1"].autoFilter.ref) == ("A1:G8", "A1:G7")


def test_a_table_that_cannot_grow_is_refused(run):
    book = openpyxl.load_workbook(CASES / "excel-table.xlsx")
    book.active["E3"] = "a note"
    book.save("in.xlsx")
    assert "beside the table Table1" in run("in.xlsx", "-o", "out.xlsx", "--keep-format", code=2)


@pytest.mark.parametrize("name", ["width-range", "hidden-right", "formatted-right", "merged-title"])
def test_the_new_columns_are_beside_the_data_visible_and_plain(sheet_of, name):
    sheet = sheet_of(CASES / f"{name}.xlsx")
    assert [cell.value for cell in sheet["D"]][-7:] == ["predicted_labels", *"aaaaaa"]
    assert {cell.number_format for cell in sheet["E"]} == {"General"}
    assert not sheet.data_validations.dataValidation
    spans = list(sheet.column_dimensions.values())
    covered = [column for span in spans for column in range(span.min, span.max + 1)]
    assert len(covered) == len(set(covered))
    assert [span.hidden for span in spans if 4 <= span.min <= 7] == [False] * 4


@pytest.mark.parametrize(
    ("name", "said"), [("dynamic-array", "dynamic arrays"), ("checkbox", "checkboxes")]
)
def test_what_cannot_be_kept_is_refused(run, name, said):
    assert said in run(CASES / f"{name}.xlsx", "-o", "out.xlsx", "--keep-format", code=2)


def test_a_formula_without_its_result_is_not_classified(run):
    run(CASES / "formula-text.xlsx", "-o", "out.xlsx", "--keep-format")
    assert "save it first" in run("out.xlsx", code=1)


def test_a_space_between_two_styles_survives(sheet_of):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    bold = InlineFont(b=True)
    book.active.append([CellRichText(TextBlock(bold, "very"), " ", TextBlock(bold, "late"))])
    book.save("in.xlsx")
    assert str(sheet_of("in.xlsx")["A2"].value) == "very late"
    xml = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert not re.search(r"<t>(\s|[^<]*\s<)", xml)


def test_guarded_cells_are_counted(run):
    assert "Put a ' before 8 cells" in run(CASES / "signs.csv", "-o", "out.csv", "--keep-format")


def test_one_column_comes_back_with_commas(run):
    run(CASES / "one-column.csv", "-o", "out.csv", "--keep-format")
    assert read_csv(Path("out.csv"))[0]["text"] == "charged twice, again"


def test_an_unreadable_row_and_an_unspellable_name_are_named(run):
    Path("in.csv").write_bytes("text,n\ndéjà vu, é\n".encode() + b"bad \xe9,1\n")
    said = run("in.csv", "-o", "out.csv", "--keep-format", code=3)
    assert "1 unreadable row changed or blank (line 3)" in said
    Path("in.csv").write_bytes("text\nGrüße\n".encode("cp1252"))
    asked = ["in.csv", "-o", "out.csv", "--keep-format", "--otherwise", "其他"]
    assert "cannot spell '其他'" in run(*asked, code=2)


def test_a_sensitivity_label_is_named_among_what_is_lost(on_cpu, model):
    Path("in.xlsx").write_bytes((CASES / "excel-table.xlsx").read_bytes())
    with zipfile.ZipFile("in.xlsx", "a") as archive:
        for part in ("docMetadata/LabelInfo.xml", "customXml/item1.xml"):
            archive.writestr(part, "<a/>")
    said = on_cpu(
        "classify", "in.xlsx", "-l", "a", *model, "-o", "out.xlsx", "--keep-format", code=2
    ).stderr
    assert "has a sensitivity label, custom XML data, which would be lost" in said


def test_the_input_is_read_once_to_survey_it_and_once_to_label_it(classify, model, monkeypatch):
    rows = (f"Text {n};2026-0{n % 3 + 1}-01;{n % 2}\n" for n in range(60))
    Path("in.csv").write_text("text;opened;team\n" + "".join(rows))
    parse = delimited._records
    passes = []

    def counting(*given):
        for record in parse(*given):
            passes.extend(record.cells[:1] if record.line == 61 else [])
            yield record

    monkeypatch.setattr(delimited, "_records", counting)
    splits = ["--by", "opened:month", "--by", "team", "--report", "report"]
    classify("in.csv", "-l", "a", *model, "-o", "out.csv", "--keep-format", *splits)
    assert passes == ["Text 59"] * 2
