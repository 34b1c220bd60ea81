"""The right result with no flag."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from setsc.cli import app
from setsc.data.dataset import Dataset
from setsc.data.labels import Label, opposites
from setsc.data.table import Document
from setsc.fit import specs
from setsc.fit.timing import SECONDS_A_FIT, Budget, affordable_rows
from setsc.models.devices import detect
from setsc.profile.format import load_profile
from setsc.scoring.matrix import in_order
from setsc.settings import Settings
from tests.support import (
    CASES,
    EXAMPLES,
    downloaded,
    flags,
    json_lines,
    read_csv,
    spec_for,
    write_csv,
)

hub = pytest.mark.hub
QUOTING = "Thanks, that is all I needed."
QUOTING += "\n\nOn Monday, Support wrote:\n> You were charged twice.\n> Sorry."


@pytest.fixture
def small(tiny):
    return ["--model", tiny("embedder")]


@pytest.fixture
def labels_of(setsc):
    def run(*given):
        return [row["labels"] for row in json_lines(setsc("classify", *given).stdout)]

    return run


@pytest.fixture
def summary(on_cpu, small):
    def run(*given):
        on_cpu("classify", *given, *small, "--summary", "s.csv")
        return read_csv(Path("s.csv"))

    return run


def export(name, *rows):
    return write_csv(Path(name), [["id", "text"], *rows]).name


def test_an_overlap_counts_once_and_a_changed_text_is_refused(classify, on_cpu, small):
    january = export("jan.csv", [1, "late"], [2, "lost\nparcel"], [2, "second message"])
    february = export("feb.csv", [2, "lost\r\nparcel"], [2, "second message"], [3, "late"])
    asked = ["-l", "a", *small]
    assert [row["id"] for row in classify(january, february, *asked)] == ["1", "2", "2", "3"]
    assert len(classify(january, february, *asked, "--no-unique")) == 6
    march = export("mar.csv", [1, "a new ticket"])
    said = on_cpu("classify", january, march, *asked, code=2).stderr
    assert all(words in said for words in ("'1'", "jan.csv", "mar.csv", "--unique", "--no-unique"))


def test_a_glob_or_a_folder_passes_over_our_own_files(classify, on_cpu, setsc, small):
    Path("all").mkdir()
    export("all/jan.csv", [1, "late"], [2, "lost"])
    asked = ["-l", "a", *small]
    setsc("sample", "all/jan.csv", "-o", "all/dev.csv")
    for _night in range(2):
        on_cpu("classify", "all", *asked, "-o", "all/out.csv", "--summary", "all/summary.csv")
        assert len(read_csv(Path("all/out.csv"))) == 2
    assert len(classify(*Path("all").glob("*.csv"), *asked, "--no-unique")) == 2


def test_a_long_text_is_read_whole_and_its_later_windows_count_for_less(classify, runner, model):
    text = " ".join(f"word{n}" for n in range(40))
    asked = ["--text", text, "-l", "a", "-l", "b", *model, "--max-tokens", 60, "--scores"]
    (whole,), (cut,) = classify(*asked), classify(*asked, "--long", "cut")
    assert "truncated" in cut.keys() - whole.keys()
    spec = spec_for(model[1], max_tokens=60)
    windows = runner.scores(spec, runner.passages(spec, [text])[0], ["a", "b"]).scores
    odds = np.exp(windows) / np.arange(1, len(windows) + 1)[:, None]
    assert list(whole["scores"].values()) == pytest.approx(np.log(odds.max(axis=0)), abs=1e-4)


def test_markup_and_quotes_go_and_a_plain_text_scores_as_it_is(classify, runner, model):
    def score(text, *more):
        return classify("--text", text, "-l", "a", *model, "--scores", *more)[0]["scores"]["a"]

    own = QUOTING.partition("\n")[0]
    assert score(QUOTING) == score(f"<p>{own}</p>") == score(own) != score(QUOTING, "--no-clean")
    plain = " Two lines…\n  of 5 < 6 & more ½ "
    as_it_is = runner.scores(spec_for(model[1]), [plain], ["a"]).scores.item()
    assert score(plain) == pytest.approx(as_it_is, abs=1e-5)


@pytest.mark.parametrize("telling", ["quote", "reply"])
def test_calibrate_keeps_quotes_only_where_they_tell(setsc, small, telling):
    def text(n):
        parts = {
            "quote": "zzzz qqqq" if n % 3 else "hhhh",
            "reply": "zzzz qqqq" if n % 3 else "hhhh",
        }
        parts[telling] = "refund refund" if n % 2 else "crash crash"
        return f"Here is {chr(97 + n % 26) * 5} {parts['reply']}\n> {parts['quote']}\n> end"

    rows = ([text(n), "refund" if n % 2 else "crash"] for n in range(60))
    write_csv(Path("dev.csv"), [["text", "labels"], *rows])
    setsc("calibrate", "dev.csv", *small, "--prompt", "default")
    assert load_profile(Path("profile.json")).recipe.clean == (telling == "reply")


def test_calibrate_learns_from_the_texts_of_every_row(setsc, small, labelled):
    rows = ([f"{n} {labelled[n % 3]}", labelled[n % 3]] for n in range(301))
    write_csv(Path("dev.csv"), [["text", "labels"], *rows])

    def fitted(*more):
        asked = ["dev.csv", *small, "--prompt", "default", "--json", *more]
        found = json.loads(setsc("calibrate", *asked).stdout)
        return found["few_shot"], found["fitted_on"]

    assert fitted() == (True, 301)
    assert fitted("--zero-shot") == fitted("--method", "temperature") == (False, 301)


@pytest.mark.parametrize(("seconds", "rows"), [(0.1, 3000), (1, 800), (60, 200)])
def test_a_slow_model_gets_the_rows_that_the_time_allows(monkeypatch, seconds, rows):
    monkeypatch.setattr("setsc.fit.timing.seconds_a_document", lambda *_: seconds)
    dev = Dataset.of(np.zeros((3000, 1)), [Document("", "text", {}, "", 0)] * 3000)
    assert (affordable_rows(None, Settings(), None, dev) or 3000) == rows


@pytest.mark.usefixtures("tiny_default_embedder", "labelled")
@pytest.mark.parametrize("overrun", [1, 5])
def test_within_keeps_its_time_on_a_made_up_clock(as_json, model, monkeypatch, caplog, overrun):
    now, has_time_left = [0.0], Budget.has_time_left

    def slowly(budget, route):
        if allowed := has_time_left(budget, route):
            now[0] += overrun * SECONDS_A_FIT
        return allowed

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr(Budget, "has_time_left", slowly)
    monkeypatch.setattr("setsc.fit.timing.seconds_a_document", lambda *_: 0.01)
    monkeypatch.setattr(Budget, "is_faster", lambda *_: True)
    write_csv(Path("many.csv"), [["text"], *([f"text {n}"] for n in range(2200))])
    asked = ["--corpus", "many.csv", "--within", "2m", "--prompt", "default"]
    as_json("calibrate", "dev.csv", *model, *asked)
    assert 0 < now[0] <= 120 + (overrun - 1) * SECONDS_A_FIT


@pytest.mark.parametrize("content", ["id,text\n1,late\n", "text\nlate\n", '{"text": "late"}\n'])
def test_a_table_on_standard_input_is_refused(on_cpu, classify, small, content):
    asked = ["-", "-l", "a", *small]
    result = on_cpu("classify", *asked, input=content, code=2)
    assert all(flag in result.stderr for flag in ("--input-format", "--lines"))
    assert not result.stdout
    assert len(classify(*asked, "--lines", input=content)) == content.count("\n")


def test_other_is_never_scored_and_a_lone_number_is_blank(classify, small):
    asked = ["--text", "late", "--text", "-99", "-l", "a", "-l", "Other", *small]
    late, code = classify(*asked, "--threshold", 1)
    assert (late["labels"], list(late["probabilities"])) == (["Other"], ["a"])
    assert (code["labels"], code["probabilities"]) == ([], {})


def test_a_cell_with_several_values_counts_for_each(summary):
    regions = ["North; South", "north", '["South", "East"]', "North, East", "East", "North"]
    rows = (["late", region, '["a", "b"]'] for region in regions)
    write_csv(Path("in.csv"), [["text", "region", "team"], *rows])
    found = summary("in.csv", "-l", "x", "--by", "region", "--by", "team", "--report", "report")
    expected = {"East": "3", "North": "4", "South": "2"}
    assert {r["region"]: r["documents"] for r in found if r["team"] == "b"} == expected
    sizes = [row for row in read_csv(Path("report/figures.csv")) if row["figure"] == "documents"]
    assert {row["group"]: row["value"] for row in sizes} == expected | dict.fromkeys(
        ["", "a", "b"], "6"
    )


def test_a_column_of_ids_is_no_split(on_cpu, small):
    for rows in (150, 3000):
        export("in.csv", *([f"T{n}", "late"] for n in range(rows)))
        asked = ["in.csv", "-l", "a", *small, "--by", "id", "--summary", "s.csv"]
        assert "too many to compare" in on_cpu("classify", *asked, code=2).stderr


@pytest.mark.parametrize(
    ("file", "by", "rows"),
    [("weekday.csv", "received:month:dmy", "4"), ("oracle.csv", "created:month", "1")],
)
def test_dates_with_a_weekday_or_a_months_name(summary, file, by, rows):
    (found,) = summary(CASES / file, "-l", "a", "--by", by)
    assert (found[by.partition(":")[0]], found["documents"]) == ("2026-03", rows)


def test_one_line_of_labels_is_refused(on_cpu, small):
    for separator in ",;":
        Path("labels.txt").write_text(f"{separator} ".join(["billing", "delivery", "login"]))
        said = on_cpu("classify", "--text", "Hi", "--labels", "labels.txt", *small, code=1).stderr
        assert all(words in said for words in ("one label goes on each line", "name = description"))


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([1, 2, 3, 4, 5, 99], "1..5"),
        ([1, 3, 5, -99, 98], "1..5"),
        ([1, 2, 3, 4, 5, -1], "1..5"),
        ([*range(11), 999], "0..10"),
        ([*range(11), -1], "0..10"),
        ([*range(10)], None),
        ([-2, -1, 0, 1, 2], None),
        ([*range(0, 100, 11)], None),
        ([5, 20, 49, 99, 250.5], None),
    ],
)
def test_a_code_for_no_answer_is_not_taken_for_a_rating(on_cpu, small, values, scale):
    write_csv(Path("in.csv"), [["text", "stars"], *(["late", value] for value in values)])
    asked = ["in.csv", "-l", "a", *small, "--outcome", "stars"]
    said = on_cpu("classify", *asked, code=1 if scale else 0).stderr
    assert (f"--outcome stars:{scale}" in said) == bool(scale)


def test_parquet_columns_pass_through(on_cpu, small):
    def written(name, output="out.csv"):
        on_cpu("classify", CASES / name, "-l", "a", *small, "-o", output)
        return read_csv(Path(output)) if output == "out.csv" else pq.read_table(output)

    first = written("dup.parquet")[0]
    assert first["note"] != first["note (2)"]
    assert any(row["t"].startswith("9999-12-31") for row in written("int96.parquet"))
    for name, column in (("infinity.parquet", "t"), ("fardate.parquet", "until")):
        assert written(name, "out.parquet")[column] == pq.read_table(CASES / name)[column]
        assert any(row[column] for row in written(name))


@pytest.mark.parametrize("path", [[], ["--text-column", "tickets.description"]])
def test_a_zendesk_page_is_read_beside_its_groups(classify, small, path):
    page = {
        "groups": [{"id": 9, "description": "First line"}],
        "tickets": [{"id": n, "description": "late"} for n in (1, 2)],
        "next_page": None,
    }
    Path("page.json").write_text(json.dumps(page))
    assert [row["id"] for row in classify("page.json", "-l", "a", *small, *path)] == ["1", "2"]
    other = ["--text-column", "groups.description"]
    assert [row["id"] for row in classify("page.json", "-l", "a", *small, *other)] == ["9"]


@pytest.mark.parametrize("value", ["~nobody-at-all/p.json", "a\\u0000b"])
def test_a_bad_path_in_the_settings_file_is_named(setsc, value):
    Path("setsc.toml").write_text(f'profile = "{value}"')
    done = CliRunner().invoke(app, ["classify", "--text", "Hi"])
    assert done.exit_code and re.search("setsc.toml(:| has) profile", done.stderr)


def test_a_printed_command_names_a_file_with_a_dash_so_that_it_runs(setsc, labelled):
    said = setsc("sample", "test.csv", "-l", "a", "-o", "./-d.csv").stderr
    assert "setsc label ./-d.csv" in said


@pytest.mark.parametrize(
    ("first", "second", "are_opposite"),
    [
        ("would recommend", "would not recommend", True),
        ("urgent", "non-urgent", True),
        ("work", "doesn't work", True),
        ("notes", "es", False),
        ("no reply", "no refund", False),
    ],
)
def test_which_labels_are_opposites(first, second, are_opposite):
    assert bool(opposites([Label(first, first), Label(second, second)])) == are_opposite


def test_an_uncalibrated_embedder_refuses_opposites(on_cpu, small, model):
    asked = [CASES / "opposites.csv", *flags(["would recommend", "would not recommend"])]
    assert "--model deberta" in on_cpu("classify", *asked, *small, code=2).stderr
    on_cpu("classify", *asked, *model)


@hub
@pytest.mark.parametrize(
    ("texts", "labels", "is_multilingual"),
    [
        (["С меня дважды списали деньги за заказ.", "I was charged twice."], "billing", True),
        ([], "Abrechnung Lieferung Anmeldung Lob", True),
        ([], "facturation livraison connexion remboursement", True),
        ([], "оплата доставка", True),
        (
            ["I was charged twice."] * 30 + ["Où est ma commande, s'il vous plaît ?"],
            "billing",
            False,
        ),
        ([], "billing delivery login praise", False),
        ([], "oauth kubernetes webhooks sso ux", False),
        ([], "acq earn money-fx dlr oilseed gnp", False),
        ([], "onboarding upsell chargeback paywall", False),
    ],
)
def test_the_default_model_has_the_languages_that_are_needed(texts, labels, is_multilingual):
    downloaded("deberta")
    cpu = detect("cpu")
    (spec,) = specs.make_specs(Settings(), cpu, texts, labels.split())
    assert ("mDeBERTa" in spec.model) == is_multilingual
    (named,) = specs.make_specs(Settings(["deberta"]), cpu, texts, labels.split())
    assert "mDeBERTa" not in named.model


@hub
def test_a_rating_is_compared_on_its_own_scale_and_between_labels_that_split_the_rows(setsc):
    downloaded("deberta")

    def summary(file, outcome):
        asked = [CASES / file, "-l", "billing", "-l", "praise", "--summary", "s.csv"]
        said = setsc("classify", *asked, "--outcome", outcome).stderr
        return read_csv(Path("s.csv"))[0], said

    billing, _ = summary("rating-99.csv", "stars:1..5")
    assert float(billing["outcome_mean"]) == pytest.approx(1.43, abs=0.01)
    billing, said = summary("either-or.csv", "stars")
    assert -5 < float(billing["outcome_low"]) < -3.25 < float(billing["outcome_high"]) < -1.5
    assert "billing goes with lower stars" in said


@hub
def test_styled_letters_get_the_labels_of_plain_ones(setsc):
    downloaded("minilm")
    result = setsc(
        "classify", CASES / "styled.csv", *flags(["billing", "login"]), "--model", "minilm"
    )
    found = [row["labels"] for row in json_lines(result.stdout)]
    assert found[:4] == [["billing"], ["billing"], ["login"], ["login"]]
    assert all(found)
    assert "not in English" not in result.stderr


@hub
def test_e5_keeps_its_prefix_under_another_name():
    shutil.copytree(
        downloaded("e5").folder,
        "my-model",
        copy_function=lambda a, b: Path(b).symlink_to(Path(a).resolve()),
    )
    assert spec_for("./my-model").prefix == "query: "


@hub
def test_a_static_student_reads_whole_and_gives_nothing_to_unknown_pieces(
    setsc, labels_of, monkeypatch
):
    monkeypatch.setattr("setsc.models.static_training._FEWEST_STEPS", 400)

    def of_pieces_in_use(embedder):
        """The rest of the vocabulary would take half a minute."""
        files = [EXAMPLES / "test.csv", CASES / "long.csv", CASES / "unknown-pieces.csv"]
        used = np.unique(
            embedder.framer.tokenizer.encode(" ".join(f.read_text("utf-8") for f in files))
        )
        vectors = np.zeros((embedder.framer.tokenizer.size, 384), np.float32)
        vectors[used] = in_order(embedder._embed(used[:, None].tolist(), None, False))
        return vectors

    monkeypatch.setattr("setsc.scoring.embedder.SentenceEmbedder.piece_vectors", of_pieces_in_use)
    onnxruntime = pytest.importorskip("onnxruntime")
    from tokenizers import Tokenizer

    downloaded("minilm")
    asked = ["--labels", EXAMPLES / "labels.txt", "--model", "minilm", "--prompt", "topic"]
    setsc("calibrate", EXAMPLES / "dev.csv", *asked)
    setsc("distill", EXAMPLES / "test.csv", "--profile", "profile.json", "--student", "static")
    student = ["--profile", "student.json"]
    assert labels_of(CASES / "unknown-pieces.csv", *student) == [["cancellation"], [], [], []]
    (long,) = json_lines(setsc("classify", CASES / "long.csv", *student).stdout)[:1]
    assert "truncated" not in long
    assert "refund" in long["labels"]

    setsc("export", "student.json")
    ids = np.array([Tokenizer.from_file("exported/tokenizer.json").encode("🙏 🎉").ids])
    session = onnxruntime.InferenceSession("exported/model.onnx")
    (found,) = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
    assert found.max() < 1e-6
