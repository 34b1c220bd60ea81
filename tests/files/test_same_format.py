import datetime
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font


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
    (chart := BarChart()).add_data(Reference(sheet, 1, 3, 1, 5))
    book["Totals"].add_chart(chart)
    book.save("in.xlsx")
    return Path("in.xlsx").read_bytes()


def test_a_workbook_comes_back_whole(run, workbook):
    assert "--keep-format keeps them" in run("in.xlsx", "-o", "plain.xlsx")
    assert "has charts" in run("in.xlsx", "-o", "out.xlsx", "--keep-format", "--threshold", 0)
    book = openpyxl.load_workbook("out.xlsx")
    sheet = book["Sheet"]
    assert [cell.value for cell in sheet["E"]] == [None, "predicted_labels", "a", None, "a"]
    assert (sheet["D3"].value, book["Totals"]["A1"].value) == ("=A3*2", "=SUM(Sheet!A3:A5)")
    assert (sheet["C3"].number_format, sheet.column_dimensions["B"].width) == ("dd.mm.yyyy", 55)
    assert sheet["E2"].font.bold
    assert Path("in.xlsx").read_bytes() == workbook


def test_past_the_limit_only_values_are_kept(run, workbook, monkeypatch):
    monkeypatch.setattr("setsc.files.same_format.MOST_UNPACKED_BYTES", 10)
    assert "only its values" in run("in.xlsx", "-o", "out.xlsx", "--keep-format", "--threshold", 0)
    book = openpyxl.load_workbook("out.xlsx")
    assert book.sheetnames == ["Sheet", "Totals"]
    assert [cell.value for cell in book["Sheet"]["E"]] == [None, "predicted_labels", "a", None, "a"]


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
