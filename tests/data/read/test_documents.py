"""Files as people save them give the clean file's documents."""

import csv
import gzip
import io
import json

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from setsc.data.read.documents import Corpus
from setsc.data.table import MAX_ROW_CHARACTERS, ReadOptions
from setsc.messages import SetscError

ROWS = [("007", "NA"), ("1.10", 'Café, “quoted”; and "more"\nsecond line'), ("007", "null")]
RECORDS = [{"id": name, "text": text} for name, text in ROWS]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(header=("id", "text"), **dialect):
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n", **dialect).writerows([header, *ROWS])
    return stream.getvalue()


TEXT_FORMS = {
    "plain.csv": table(),
    "semicolons.csv": table(delimiter=";"),
    "tabs.tsv": table(delimiter="\t"),
    "declared.csv": "sep=;\n" + table(delimiter=";"),
    "quoted.csv": table(quoting=csv.QUOTE_ALL),
    "titled.csv": "Ticket export,\nMarch 2026,\n,\n" + table(),
    "blank-rows.csv": "\n" + table().replace("NA\n", "NA\n\n,\n") + ",\n\n",
    "headers.CSV": table((" ID", "Text ")),
    "other-names.csv": table(("Ticket ID", "Message")),
    "plain.jsonl": JSON_LINES,
    "gaps.jsonl": JSON_LINES.replace("}\n", "}\n\n").rstrip(),
    "keys.jsonl": JSON_LINES.replace('"text"', '"Text"', 1).replace('"1.10"', "1.10"),
    "array.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "lines.json": JSON_LINES,
}
SAVINGS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    def documents(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Corpus([name], ReadOptions(**options)))

    return documents


def pairs(documents):
    assert not any(document.error for document in documents)
    return [(document.id, document.text) for document in documents]


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_form_in_every_encoding(read, saving):
    for name, text in TEXT_FORMS.items():
        assert pairs(read(name + ".gz" * (saving == "gzip"), SAVINGS[saving](text))) == ROWS, name
    text = SAVINGS[saving]("Café\n\nNA\n")
    assert pairs(read("a.txt", text)) == [("a.txt", "Café\n\nNA")]
    assert pairs(read("a.txt", text, lines=True)) == [("1", "Café"), ("2", "NA")]


@pytest.mark.parametrize("above", [[], [["Ticket export"], []]])
def test_a_workbook(read, above):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tickets")
    for row in [*above, ["ID", " Text"], (7, "NA"), [], *ROWS[1:]]:
        sheet.append(row)
    sheet.cell(len(above) + 2, 1).number_format = "000"
    book.save("a.xlsx")
    assert pairs(read("a.xlsx")) == ROWS


def test_parquet_and_saved_data_sets(read):
    pq.write_table(pa.Table.from_pylist(RECORDS), "a.parquet")
    data = datasets.Dataset.from_list(RECORDS)
    datasets.DatasetDict(train=data.select([0]), test=data).save_to_disk("saved")
    assert pairs(read("a.parquet")) == pairs(read("saved", split="test")) == ROWS
    with pytest.raises(SetscError, match=r"train, test.*--split"):
        read("saved")


def test_a_folder_skips_and_reports_a_binary_file(read, tmp_path, caplog):
    (tmp_path / "mail/old").mkdir(parents=True)
    for name, content in {
        "b.txt": b"two",
        "old/a.md": b"three",
        "a.png": b"\x89PNG\0",
        ".x": b"no",
    }.items():
        (tmp_path / "mail" / name).write_bytes(content)
    assert pairs(read("mail")) == [("b.txt", "two"), ("old/a.md", "three")]
    assert "a.png is binary" in caplog.text


def test_an_empty_text_keeps_its_row_and_several_columns_are_joined(read):
    content = "id,subject,body\n1,Hi,there\n2,,\n"
    assert pairs(read("a.csv", content, text_columns=["subject", "body"])) == [
        ("1", "Hi\n\nthere"),
        ("2", ""),
    ]


def test_a_200_kb_cell_is_read_whole(read):
    assert pairs(read("a.csv", "text\n" + "word " * 40_000))[0][1].count("word") == 40_000


@pytest.mark.parametrize(
    ("name", "bad", "said"),
    [
        ("a.csv", b'2,"never closed', "quotation mark"),
        ("a.csv", b"2,one,too,many", "4 cells"),
        ("a.csv", b"2,bad \xff byte", "not valid"),
        ("a.jsonl", b'{"text": "cut of', "not valid JSON"),
        ("a.jsonl", b"[1, 2]", "not an object"),
        ("a.jsonl", b'{"id": 2}', "no 'text' field"),
        ("a.jsonl", b'{"text": "x", "y": ' + b"[" * 60 + b"]" * 60 + b"}", "nested"),
        ("a.jsonl", b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_row_keeps_its_place(read, name, bad, said):
    top, good = (b"id,text", "1,déjà vu") if name == "a.csv" else (b"", '{"text": "déjà vu"}')
    documents = read(name, b"\n".join([top, good.encode(), bad, good.encode()]))
    assert [document.text for document in documents] == ["déjà vu", "", "déjà vu"]
    assert documents[1].error.startswith("line 3: ")
    assert said in documents[1].error


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_a_row_beyond_the_limit_is_refused_and_the_rest_read(read, name):
    documents = read(name, f"text\n{'x' * (MAX_ROW_CHARACTERS + 5)}\nlast\n", lines=True)
    assert "over the limit" in documents[-2].error
    assert documents[-1].text == "last"


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "alpha,beta\n1,2\n", "--text-column.*'alpha', 'beta'"),
        ("a.csv", "body,message\n1,2\n", "more than one column"),
        ("a.csv", "text\nПривет, как дела сегодня\n".encode("cp1251"), "Save it again as UTF-8"),
        ("a.csv.gz", gzip.compress(b"text\n" + b"row\n" * 500)[:-12], "whole and readable"),
        ("a.json", '[{"text": "a"},\n{"text": }]', "line 2"),
        ("a.xlsx", "text\nhello\n", "not a readable xlsx"),
        ("a.parquet", "text\nhello\n", "not readable Parquet"),
        ("missing.csv", None, "No such file"),
        ("The app crashes on start", None, "use --text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(read, name, content, said):
    with pytest.raises(SetscError, match=said) as error:
        read(name, content)
    assert name in str(error.value)


def test_a_cached_data_set_with_capitals_in_its_name_needs_no_network(tmp_path, monkeypatch):
    import datasets

    (tmp_path / "PolyAI___banking77").mkdir()
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path)
    monkeypatch.setattr("huggingface_hub.dataset_info", lambda *_, **__: pytest.fail("online"))
    cached = datasets.Dataset.from_dict({"text": ["one"]})
    monkeypatch.setattr(datasets, "load_dataset", lambda *_: {"test": cached})
    assert [d.text for d in Corpus(["PolyAI/Banking77"], ReadOptions(split="test"))] == ["one"]
