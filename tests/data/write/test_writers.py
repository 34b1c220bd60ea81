import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from setsc.data.predictions import Predictions
from setsc.data.read.documents import Corpus
from setsc.data.table import ReadOptions
from setsc.data.write.guard import check_writable, replacing
from setsc.data.write.outputs import Extras, prediction_file
from setsc.data.write.writers import write_table
from setsc.messages import SetscError
from tests.support import read_csv, write_csv

FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =HYPERLINK(1)", "\t=1"]
# A letter at each end keeps the formula guard, which is tested apart, out of the round trip.
_CHARACTERS = st.characters(min_codepoint=32, exclude_categories=["Cs", "Cc"]) | st.sampled_from(
    "\n\t,;|\"'\\"
)
cells = st.text(_CHARACTERS, max_size=12).map(lambda text: f"x{text}x")
tables = st.lists(st.fixed_dictionaries({"id": cells, "text": cells}), min_size=1, max_size=5)


def write(path, records):
    write_table(Path(path), {name: {str} for name in records[0]}, records)


def relabel(source, target):
    corpus = Corpus([source], ReadOptions())
    with prediction_file(Path(target), corpus.survey(), ["a", "b"], Extras(scores=True)) as put:
        both = np.ones((1, 2), bool)
        scores, probabilities = np.array([[[np.nan, 2.5]], [[0.6, 0.9]]])
        found = Predictions(probabilities, both, ["a", "b"], None, scores, ~both, np.zeros(1, bool))
        for document in corpus:
            put([document], found)


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx", "parquet", "jsonl", "json"])
@given(records=tables)
def test_what_is_written_reads_back_the_same(kind, records):
    write(f"a.{kind}", records)
    assert [document.cells for document in Corpus([f"a.{kind}"], ReadOptions())] == records


@pytest.mark.parametrize("kind", ["csv", "jsonl", "json", "txt"])
@given(
    content=st.binary(max_size=60) | st.text('{}[]",;:\n\r text1\\', max_size=60).map(str.encode)
)
def test_any_bytes_give_documents_or_an_error_that_names_the_file(kind, content):
    Path(f"a.{kind}").write_bytes(content)
    try:
        texts = [document.text for document in Corpus([f"a.{kind}"], ReadOptions())]
    except SetscError as error:
        assert f"a.{kind}" in str(error)
    else:
        assert all(isinstance(text, str) for text in texts)


def test_no_formula_comes_alive():
    records = [{"=head": text} for text in [*FORMULAS, "-3.5"]]
    write("a.csv", records)
    assert read_csv(Path("a.csv")) == [*({"'=head": f"'{t}"} for t in FORMULAS), {"'=head": "-3.5"}]
    write("a.xlsx", records)
    column = openpyxl.load_workbook("a.xlsx").active["A"]
    assert {cell.data_type for cell in column} == {"s"}
    assert [cell.value for cell in column[1:-1]] == FORMULAS


def test_control_characters_survive_xlsx_and_are_escaped_in_json():
    records = [{"text": "a\x1b[31m\x9b_x0041_\u2028b"}]
    write("a.xlsx", records)
    assert next(iter(Corpus(["a.xlsx"], ReadOptions()))).cells == records[0]
    write("a.jsonl", records)
    assert Path("a.jsonl").read_text().isascii()
    assert json.loads(Path("a.jsonl").read_text()) == records[0]


def test_a_table_keeps_its_columns_and_a_clash_takes_a_prefix(tmp_path):
    write_csv(tmp_path / "in.csv", [["id", "text", "error"], ["007", "NA", "mine"]])
    relabel("in.csv", "out.csv")
    kept = {"id": "007", "text": "NA", "error": "mine"}
    added = {
        "predicted_labels": "b; a",
        "p_a": "0.6",
        "p_b": "0.9",
        "score_a": "",
        "score_b": "2.5",
    }
    assert read_csv(tmp_path / "out.csv") == [
        kept | added | {"truncated": "false", "setsc_error": ""}
    ]


def test_parquet_keeps_its_types_and_has_a_list_of_labels():
    source = pa.table({"text": ["hi"], "n": pa.array([3], pa.int8()), "more": [{"x": [1.5]}]})
    pq.write_table(source, "in.parquet")
    relabel("in.parquet", "out.parquet")
    found = pq.read_table("out.parquet")
    assert found.select(source.column_names).equals(pq.read_table("in.parquet"))
    assert found["predicted_labels"].to_pylist() == [["b", "a"]]


def test_a_failed_write_leaves_the_earlier_file_and_no_draft(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(SetscError, match="No space left"), replacing(tmp_path / "out.csv") as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("out.csv", "earlier")
    ]


@pytest.mark.parametrize("output", ["in.csv", "link.csv", "folder", "nowhere/out.csv"])
def test_a_bad_output_path_is_refused(tmp_path, output):
    (tmp_path / "in.csv").touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "link.csv").symlink_to("in.csv")
    with pytest.raises(SetscError, match=re.escape(output)):
        check_writable(Path(output), [tmp_path / "in.csv"])


def test_an_output_that_excel_has_open_fails_before_scoring(on_cpu, model, monkeypatch):
    def as_windows_does(path, target):
        raise PermissionError(13, "The file is being used by another process", str(path))

    Path("out.xlsx").write_text("in use")
    monkeypatch.setattr(Path, "rename", as_windows_does)
    said = on_cpu("classify", "--text", "Hi", "-l", "a", *model, "-o", "out.xlsx", code=1).stderr
    assert "Close it if Excel" in said
    assert "Starting" not in said
