import re
import shlex
import zipfile
from pathlib import Path

import httpx
import openpyxl
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from sklearn.metrics import cohen_kappa_score

from setsc.errors import SetscError
from setsc.files.read.documents import Corpus
from setsc.files.read.label_files import read_labels
from setsc.files.table import ReadOptions
from setsc.files.write.sheet_store import SheetStore, sole_labeller
from setsc.web.labelling import labelling_app
from setsc.workflows.label import Session
from tests.browser import assert_readable_on_a_phone, browser_page
from tests.servers import running
from tests.support import flags, read_csv, write_csv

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


def press(page, *keys, then):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#where")).to_contain_text(f"Document {then} of")


def test_a_sheet_is_labelled_by_keyboard_across_a_kill(sheet, as_json, model):
    printed = shlex.split(re.search("setsc (label .*)", sheet.stderr)[1])
    with browser_page() as page:
        with running(*printed, "--no-browser") as (process, address):
            page.goto(address)
            press(page, then=1)
            assert page.inner_text("#text").startswith(MARKUP)
            press(page, "2", "Enter", "3", "4", "Enter", "n", "u", "1", "Enter", then=6)
            press(page, "z", then=5)
            assert_readable_on_a_phone(page)
            process.kill()
            process.wait()
            press(page, "n", then=5)
            expect(page.get_by_role("alert")).to_contain_text("has stopped")
        assert column()[:5] == ["billing; refund", "sad", "none", "?", None]

        with running("label", "dev.xlsx", "--no-browser") as (process, address):
            page.goto(address)
            press(page, then=5)
            press(page, "/", *"gla", "Enter", "Enter", then=6)
            press(page, "b", "b", then=4)
            press(page, "2", "1", "3", "Enter", *["1", "Enter"] * 4, then=10)
            expect(page.locator("#done")).to_have_text("9 of 12 answered")
            expect(page.locator("#few")).to_contain_text(": refund, glad, sad.")
            process.terminate()
            assert "setsc calibrate dev.xlsx --labels dev.xlsx" in process.stderr.read()
            assert process.wait() == 0
    found = as_json("calibrate", "dev.xlsx", "--labels", "dev.xlsx", *model)
    assert (found["documents"], [row["support"] for row in found["labels"]]) == (9, [5, 1, 2, 1])


@pytest.fixture
def client(sheet):
    app = labelling_app(Session(store_of("dev.xlsx"), read_labels(Path("labels.csv"))), "key", 5)
    return TestClient(app, base_url="http://127.0.0.1:5")


def test_only_this_machines_page_with_the_secret_is_answered(client):
    assert client.get("/key/").status_code == client.get("/key/sheet").status_code == 200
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


def test_all_else_in_a_workbook_stays_as_it_was(sheet):
    def parts():
        with zipfile.ZipFile("dev.xlsx") as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    before = parts()
    store = store_of("dev.xlsx")
    store.save(3, "=a & <b>")
    after = parts()
    assert [name for name in before if before[name] != after[name]] == ["xl/worksheets/sheet1.xml"]
    assert store_of("dev.xlsx").answers == ["", "", "", "=a & <b>", *[""] * 8]
    assert set(column(index=3)) == {"=1+1"}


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


def test_two_peoples_sheets_are_compared_and_settled(on_cpu, as_json, model):
    answers = {"ann.csv": "aabbabba-", "bob.csv": "aabbbbbba"}
    for name, given in answers.items():
        rows = [[f"text {'x' * n}", letter.strip("-")] for n, letter in enumerate(given)]
        write_csv(
            Path(name), [["text", "your_labels"], *(rows if name == "ann.csv" else rows[::-1])]
        )
    kappa = cohen_kappa_score(*(list(given[:8]) for given in answers.values()))
    asked = [*answers, *flags("ab")]
    agreement = as_json("calibrate", *asked, *model)["agreement"]
    assert agreement == {
        "rows": 8,
        "unsettled": 2,
        "kappa": pytest.approx({"a": kappa, "b": kappa}),
    }
    assert (
        f"with 2 unsettled. Agreement (Cohen's kappa): a {kappa:.2f}"
        in on_cpu("calibrate", *asked, *model).stderr
    )

    with running("label", *asked, "-o", "settled.csv", "--no-browser") as (_, address):
        assert httpx.get(f"{address}sheet").json()["rows"] == 2
        assert httpx.get(f"{address}rows/0").json()["opinions"] == {
            "ann.csv": ["a"],
            "bob.csv": ["b"],
        }
        httpx.put(f"{address}rows/0", json={"was": "", "labels": [1]})
    assert [row["your_labels"] for row in read_csv(Path("settled.csv"))] == [*"aabbbbb", "", "a"]
