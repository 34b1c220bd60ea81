"""The static student, from `distill` to `export`."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import onnxruntime
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from setsc import Classifier
from setsc.fit import students
from setsc.fit.specs import Helpers
from setsc.models import hub, static_training
from setsc.models.static import Splitter
from setsc.models.tokenizer import load_tokenizer
from setsc.settings import Settings
from tests.servers import running
from tests.support import flags, read_csv, spec_for, write_csv

NAMES = ["refund", "crash", "thanks"]
ODD_TEXTS = ["A refund", "[CLS] crash [SEP]", "Où est 注文?", "thanks " * 900, "\u200b"]


@pytest.fixture
def teacher(labelled, on_cpu, tiny):
    rows = [
        [f"{n}: " + " and ".join(x for b, x in enumerate(NAMES) if n >> b & 1)]
        for n in range(100, 148)
    ]
    write_csv(Path("corpus.csv"), [["text"], *rows])

    def fit(*more):
        model = ["--model", tiny("embedder"), "--few-shot", "--prompt", "default", "--random"]
        on_cpu("calibrate", "dev.csv", "--labels", "labels.txt", *model, *more)
        return ["distill", "corpus.csv", "--profile", "profile.json", "--student", "static"]

    return fit


@pytest.fixture
def student(teacher, on_cpu):
    on_cpu(*teacher())
    return ["--profile", "student.json"]


def test_it_learns_and_is_rated_on_rows_that_it_never_learned(teacher, as_json, monkeypatch):
    learned = []
    trained, out_of_fold = static_training.trained, students.out_of_fold

    def training(vocabulary, texts, *more):
        learned.append(set(texts))
        return trained(vocabulary, texts, *more)

    def assembling(folds):
        dev = np.array([row["text"] for row in read_csv(Path("dev.csv"))])
        for fold, texts in zip(folds, learned[-5:], strict=True):
            assert texts.isdisjoint(dev[fold.rows]) and texts.issuperset(dev[~fold.rows])
        return out_of_fold(folds)

    monkeypatch.setattr(static_training, "trained", training)
    monkeypatch.setattr(students, "out_of_fold", assembling)
    cost = as_json(*teacher(), "--dev", "dev.csv")
    assert len(learned) == 7 and cost["documents"] == 48 and "macro_f1_change" in cost
    saved = json.loads(Path("student.json").read_text())
    assert list(saved["trust"]) == list(saved["residuals"]) == NAMES
    assert as_json("eval", "test.csv", "--profile", "student.json")["micro_f1"] > 0.85


def test_using_it_needs_no_torch_no_model_and_no_cache(student, tmp_path):
    saved = Path("student.json").read_text()
    Path("student.json").write_text(
        saved.replace(json.loads(saved)["scorers"][0]["model"], "/gone")
    )
    script = """
import sys
from typer.testing import CliRunner
from setsc.cli import app
for line in sys.argv[1:]:
    done = CliRunner().invoke(app, [*line.split(), "--profile", "student.json", "--device", "cpu"])
    assert done.exit_code == 0, done.stderr
from setsc import Classifier
assert Classifier.load("student.json").predict(["a refund"]).shape == (1, 3)
assert "torch" not in sys.modules
"""
    lines = ["classify test.csv --report r", "classify test.csv --dry-run", "eval test.csv"]
    lines += ["explain test.csv --limit 1", "diagnose test.csv"]
    environment = {"SETSC_CACHE_DIR": str(tmp_path / "unused"), "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", script, *lines], check=True, env=environment)
    assert not list(tmp_path.glob("unused/scores*"))
    with running("serve", *student, "--port", 0) as (process, address):
        assert httpx.post(f"{address}/classify", json={"texts": ["Hi"]}).is_success
        other = {"inputs": "Hi", "parameters": {"candidate_labels": ["weather"]}}
        refusal = httpx.post(address, json=other)
        assert refusal.status_code == 422 and "only its own labels" in refusal.text
        maps = Path(f"/proc/{process.pid}/maps")
        assert not maps.exists() or "libtorch" not in maps.read_text()


def test_a_text_gets_the_same_alone_and_in_company_and_can_be_explained(student, setsc):
    model = Classifier.load("student.json")
    together = model.predict_proba(ODD_TEXTS)
    assert (together == np.vstack([model.predict_proba([text]) for text in ODD_TEXTS])).all()
    found = json.loads(setsc("explain", "--text", "7: crash", *student, "--json").stdout)
    assert found["explanations"][0]["parts"][0]["text"] == "crash"


def test_the_export_gives_the_same_probabilities_without_setsc(student, setsc, classify):
    setsc("export", "student.json", "-o", "out")
    expected = classify(*(word for text in ODD_TEXTS for word in ("--text", text)), *student)
    assert not any(row.get("truncated") for row in expected)
    labels = json.loads(Path("out/labels.json").read_text())
    wanted = [[row["probabilities"][label["name"]] for label in labels] for row in expected]
    tokenizer = tokenizers.Tokenizer.from_file("out/tokenizer.json")
    session = onnxruntime.InferenceSession("out/model.onnx")

    def run(texts):
        found = tokenizer.encode_batch(texts)
        inputs = {
            "input_ids": [e.ids for e in found],
            "attention_mask": [e.attention_mask for e in found],
        }
        return session.run(
            ["probabilities"], {k: np.array(v, np.int64) for k, v in inputs.items()}
        )[0]

    assert np.vstack([run([text]) for text in ODD_TEXTS]) == pytest.approx(
        np.array(wanted), abs=1e-3
    )
    assert run([""]) == pytest.approx(np.zeros((1, 3)), abs=1e-6)
    tokenizer.enable_padding(pad_id=7)
    found = run(ODD_TEXTS)
    assert found == pytest.approx(np.array(wanted), abs=1e-3)
    given = [
        {x["name"] for x, p in zip(labels, row, strict=True) if p >= x["threshold"]}
        for row in found
    ]
    assert given == [set(row["labels"]) for row in expected]


def test_rules_carry_over_and_some_cannot_be_exported(teacher, on_cpu, setsc, classify):
    listed = [{"name": "refund"}, {"name": "crash"}, {"name": "thanks"}]
    listed += [{"name": "cash", "parent": "refund", "at_most_one_of": "how"}]
    listed += [{"name": "card", "parent": "refund", "at_most_one_of": "how"}]
    Path("labels.json").write_text(json.dumps(listed))
    on_cpu(*teacher("--labels", "labels.json", "--clean"))
    texts = ["--text", "a crash", "--text", "<p>a <b>crash</b></p>"]
    plain, marked_up = classify(*texts, "--profile", "student.json", "--threshold", 0)
    assert plain["probabilities"] == marked_up["probabilities"]
    assert len({"cash", "card"} & set(plain["labels"])) == 1
    assert "cannot carry" in setsc("export", "student.json", code=2).stderr
    assert not Path("exported").exists()


def test_the_export_carries_the_rules(teacher, on_cpu, setsc):
    listed = [{"name": "refund"}, {"name": "cash", "parent": "refund"}]
    listed += [{"name": name, "at_most_one_of": "mood"} for name in ("angry", "glad")]
    listed += [{"name": "crash"}, {"name": "thanks"}]
    Path("labels.json").write_text(json.dumps(listed))
    on_cpu(*teacher("--labels", "labels.json", "--clean", "--otherwise", "rest"))
    setsc("export", "student.json")
    exported = json.loads(Path("exported/labels.json").read_text())
    assert all(0 <= label.pop("threshold") <= 1 for label in exported)
    assert exported == [label | {"otherwise": "rest", "clean": True} for label in listed]


def test_another_profile_gets_the_command_that_makes_it_exportable(teacher, setsc):
    teacher("--corpus", "corpus.csv")
    said = " ".join(setsc("export", "profile.json", code=2).stderr.split())
    setsc(*shlex.split(said.partition("with: setsc")[2].replace("FILES", "corpus.csv")))
    setsc("export", "student.json")


def test_a_plain_model_can_teach_and_questions_can_follow(
    teacher, on_cpu, tiny, tiny_default_embedder
):
    teacher()
    on_cpu("distill", "corpus.csv", *flags(NAMES), "--model", tiny("llada"), "--student", "static")
    assert not json.loads(Path("student.json").read_text())["calibrated"]
    asking = ["--profile", "student.json", "--questions", 6, "--skip", "dev.csv", "-o", "q.csv"]
    on_cpu("sample", "corpus.csv", *asking)
    assert sum(not row["your_answer"] for row in read_csv(Path("q.csv"))) == 6


def test_a_damaged_table_is_refused(student, setsc):
    saved = json.loads(Path("student.json").read_text())
    for part, other in (
        ("biases", "weights"),
        ("tokenizer", "features"),
        ("of_mean", "of_maximum"),
    ):
        table = saved["table"] | {part: saved["table"][other]}
        Path("bad.json").write_text(json.dumps(saved | {"table": table}))
        assert (
            "bad.json" in setsc("classify", "--text", "a", "--profile", "bad.json", code=1).stderr
        )


def test_within_takes_it_where_its_teacher_is_slow(teacher, as_json, tiny, monkeypatch):
    teacher()
    rows = [list(row.values()) for row in read_csv(Path("corpus.csv"))]
    write_csv(Path("corpus.csv"), [["text"], *rows * 100])

    def routes(rate):
        monkeypatch.setattr(
            "setsc.fit.timing.tokens_a_second",
            lambda _, spec, *more: 1e6 if spec.kind == "static" else rate,
        )
        fit = ["dev.csv", "--labels", "labels.txt", "--model", tiny("embedder")]
        found = as_json("calibrate", *fit, "--corpus", "corpus.csv", "--within", "2m")["routes"]
        return {route["name"]: route for route in found}

    assert routes(1e6)["static student"]["micro_f1"] is None
    static = routes(100)["static student"]
    assert static["chosen"] and static["seconds"] > 1.2  # Labelling alone would take 1.1.
    assert json.loads(Path("profile.json").read_text())["table"]


def test_a_multilingual_teacher_gets_a_multilingual_table(tiny, monkeypatch):
    monkeypatch.setattr("setsc.fit.specs.Helpers.embedder_named", lambda _, name: name)
    large = spec_for(tiny("llada"))

    def table_for(alias):
        teacher = type(large)(**vars(large) | {"model": hub.full_name(alias)})
        return Helpers(Settings(), None).embedder_for_table([teacher])

    assert [table_for("deberta"), table_for("mdeberta")] == ["minilm", "multilingual-minilm"]


@given(st.lists(st.text(st.characters() | st.sampled_from(" \t\nabe\u0301ΣΑ.[]"), max_size=30)))
def test_looking_words_up_gives_the_tokenizers_own_ids(texts):
    pieces = ["[UNK]", *"abeσα.[]", "##a", "##b", "##e", "##σ", "ab"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="[UNK]")
    )
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.enable_truncation(8)
    splitter = Splitter(tokenizer.to_str())
    assert splitter._stops_at_spaces
    expected = [tokenizer.encode(text.encode(errors="replace").decode()).ids for text in texts]
    for _ in range(2):
        assert [ids.tolist() for ids in splitter.split(texts).by_text()] == expected


@pytest.mark.parametrize("name", ["embedder", "llada"])
def test_the_tokenizer_that_stands_alone_finds_no_control_token(tiny, name):
    ours = load_tokenizer(hub.find(str(tiny(name))))
    alone = tokenizers.Tokenizer.from_str(ours.standing_alone(600))
    text = " a ".join(list(ours.controls)[:5])
    assert alone.encode(text).ids == ours.encode(text)
