import re
from pathlib import Path

import openpyxl
import pytest
from fastapi.testclient import TestClient

from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.sheets.labelling import Session
from setsc.data.sheets.store import SheetStore, sole_labeller
from setsc.data.table import ReadOptions
from setsc.messages import SetscError
from setsc.web.label_page import page_app
from tests.support import write_csv

LABELS = """name,description,parent,at_most_one_of
billing,a charge,,
refund,,billing,
glad,,,mood
sad,,,mood
"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def sheet(setsc):
    Path("labels.csv").write_text(LABELS)
    rows = ([n, f"{MARKUP} {'abcdefghijkl'[n] * 9}", "=1+1"] for n in range(12))
    write_csv(Path("all.csv"), [["id", "text", "note"], *rows])
    return setsc("sample", "all.csv", "--labels", "labels.csv", "-o", "dev.xlsx")


def column(name="dev.xlsx", index=2):
    return [row[index] for row in openpyxl.load_workbook(name).active.values][1:]


def store_of(name):
    return SheetStore(Corpus([name], ReadOptions()))


@pytest.fixture
def client(sheet):
    session = Session(store_of("dev.xlsx"), read_labels(Path("labels.csv")))
    app = page_app(session, "key")
    return TestClient(app, base_url="http://127.0.0.1:5")


def test_only_this_machines_page_with_the_secret_is_answered(client):
    assert client.get("/key/").status_code == client.get("/key/sheet").status_code == 200
    assert client.get("/key/sheet", headers={"Host": "localhost:9"}).is_success  # By a tunnel.
    for path in ("/", "/sheet", "/keys/sheet", "/docs", "/openapi.json", "/%C3%A9/"):
        assert client.get(path).status_code == 403
    for header in ({"Host": "example.test:5"}, {"Origin": "http://example.test"}):
        assert client.put("/key/rows/0", json={"was": ""}, headers=header).status_code == 403
    assert column()[0] is None


def test_nothing_is_overwritten(client):
    def refusal(**change):
        before = Path("dev.xlsx").read_bytes()
        reply = client.put("/key/rows/0", json={"was": "", "labels": [0]} | change)
        assert (reply.status_code, Path("dev.xlsx").read_bytes()) == (409, before)
        return reply.json()["detail"]

    assert "at most one for mood" in refusal(labels=[2, 3])
    assert "another tab" in refusal(was="glad")
    Path("~$dev.xlsx").touch()
    assert "open in a spreadsheet" in refusal()
    Path("~$dev.xlsx").unlink()
    openpyxl.load_workbook("dev.xlsx").save("dev.xlsx")
    assert "changed by another program" in refusal()
    with sole_labeller(Path("dev.xlsx")), pytest.raises(SetscError, match="another `setsc label`"):
        sole_labeller(Path("dev.xlsx")).__enter__()


def test_a_sheet_is_shuffled_and_offers_its_labels(sheet, setsc):
    ids = list(map(int, column(index=0)))
    assert ids != sorted(ids) == list(range(12))
    setsc("sample", "all.csv", "-o", "again.xlsx")
    assert column("again.xlsx", 0) == column(index=0)
    book = openpyxl.load_workbook("dev.xlsx")
    (rule,) = book.active.data_validations.dataValidation
    assert (str(rule.sqref), rule.showErrorMessage) == ("C2:C13", False)
    offered = book["How to label"][rule.formula1.split("!")[1].replace("$", "")]
    assert [cell.value for (cell,) in offered] == ["billing", "refund", "glad", "sad", "none"]


def test_every_fault_is_listed_at_once(sheet, setsc):
    write_csv(
        Path("a.csv"), [["text", "labels"], ["p", "biling"], ["q", "glad; sad"], ["r", "sad; glad"]]
    )
    write_csv(
        Path("b.csv"),
        [["text", "billing", "refund", "glad", "sad"], ["s", 7, 0, 0, 0], ["t", 0, 0, "z", 0]],
    )
    said = setsc("calibrate", "a.csv", "b.csv", "--labels", "labels.csv", code=1).stderr
    assert re.findall(r"^  (.)\.csv, line (.)", said, re.M) == [*zip("aaabb", "23423", strict=True)]


@pytest.fixture
def label(setsc, sheet, monkeypatch):
    """Runs the command, and gives its first row the labels with these names."""

    def run(*more, choose=()):
        def serve(session, *_):
            run.names = [each.name for each in session.labels]
            cell = session.spelling(0, list(map(run.names.index, choose)))
            session.save(0, cell, session.cell(0))

        monkeypatch.setattr("setsc.cli.label._serve", serve)
        return setsc("label", "dev.xlsx", *more).stderr

    return run


@pytest.mark.parametrize("more", [["-l", "late"], ["--labels", "longer.csv"]])
def test_a_workbook_keeps_a_label_that_is_added(label, more):
    Path("longer.csv").write_text(f"{LABELS}late,,,\n")
    label(choose=["glad"])
    label(*more, choose=["late"])
    label(choose=["late", "sad"])
    assert label.names == ["billing", "refund", "glad", "sad", "late"]
    assert (column()[0], set(column(index=3))) == ("sad; late", {"=1+1"})
    (rule,) = openpyxl.load_workbook("dev.xlsx").active.data_validations.dataValidation
    assert rule.formula1.endswith("$A$8")


def test_a_workbook_without_a_list_gets_one(setsc, label):
    setsc("sample", "all.csv", "-o", "dev.xlsx")
    label("-l", "a", "-l", "b")
    label()
    assert label.names == ["a", "b"]


def test_a_shorter_list_drops_no_label_from_a_row(label):
    label(choose=["glad"])
    Path("fewer.txt").write_text("billing\n")
    label("--labels", "fewer.txt", choose=["billing"])
    assert column()[0] == "billing; glad"
