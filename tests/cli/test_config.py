"""setsc.toml, and the check of whether a profile is still good."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from setsc.cli import app
from setsc.data.dataset import Dataset
from setsc.heads.trust import trust_in_labels
from setsc.report.metrics import drift_of
from tests.support import json_lines, read_csv, write_csv

SETTINGS = Path("setsc.toml")


@pytest.fixture
def profile(labelled, on_cpu, tiny):
    fit = ["--model", tiny("embedder"), "--few-shot", "--prompt", "default", "--random"]
    on_cpu("calibrate", "dev.csv", "--labels", "labels.txt", *fit)


def test_a_table_wins_over_the_top_and_a_flag_over_both(labelled, classify, on_cpu, tiny):
    top = f'\ufefflimit = 3\nlabels = "labels.txt"\nmodel = "{tiny("llada")}"'
    SETTINGS.write_text(f"{top}\n[classify]\nlimit = 2\n")
    said = on_cpu("classify", "test.csv")
    assert len(json_lines(said.stdout)) == 2
    assert 'From setsc.toml: limit = 2; labels = "labels.txt"' in said.stderr
    (row,) = classify("test.csv", "--limit", 1, "-l", "other name")
    assert list(row["probabilities"]) == ["other name"]
    assert json.loads(on_cpu("eval", "test.csv", "--json").stdout)["documents"] == 3
    assert "Give the labels" in on_cpu("classify", "test.csv", "--no-config", code=2).stderr


def test_paths_are_relative_to_the_file(profile, on_cpu, monkeypatch):
    SETTINGS.write_text(
        '[classify]\nprofile = "profile.json"\ncorrections = "dev.csv"\noutput = "out.csv"\n'
    )
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    on_cpu("classify", "../dev.csv", "--config", "../setsc.toml")
    assert {row["corrected"] for row in read_csv(Path("../out.csv"))} == {"true"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('text_colum = "a"', "text_colum is unknown there. Did you mean 'text-column'?"),
        ("[clasify]\nunique = true", "Did you mean 'classify'?"),
        ("[sample]\nrisk = true", "Move it under [classify]"),
        ('[classify]\nunique = "often"', "unique under [classify]: "),
        ("[calibrate]\nlimit = 0", "limit under [calibrate]: "),
        ('profile = ["a", "b"]', "profile must be one value"),
        ("profile = profile.json", "line 1"),
        ('profile = "gone.json"', 'setsc.toml has profile = "gone.json"'),
        ('long = "all"', "long: 'all' is not one of"),
        ('endpoint = "http://localhost:1"', "type --endpoint on the command line"),
        ('[serve]\nhost = "0.0.0.0"', "a file cannot set it"),
        ('scheduler = "tcp://localhost:1"', "a file cannot set it"),
        ("workers = 2", "a file cannot set it"),
    ],
)
def test_a_fault_names_the_file_the_key_and_the_remedy(content, expected):
    SETTINGS.write_text(content)
    done = CliRunner().invoke(app, ["classify", "--text", "Hi", "-l", "a", "--quiet"])
    assert done.exit_code in (1, 2)
    assert "setsc.toml" in done.stderr and expected in done.stderr


def test_the_file_repeats_a_run(profile, on_cpu, setsc):
    flags = ["--profile", "profile.json", "--corrections", "dev.csv", "--unique", "--risk"]
    on_cpu("classify", "test.csv", *flags, "-o", 'o "1".csv')
    first = Path('o "1".csv').read_bytes()
    SETTINGS.write_text(
        'profile = "profile.json"\ncorrections = ["dev.csv"]\nunique = true\nrisk = true\n'
        'device = "cpu"\n[classify]\noutput = \'o "1".csv\'\n'
    )
    again = setsc("classify", "dev.csv", 'o "1".csv', "test.csv").stderr
    assert Path('o "1".csv').read_bytes() == first
    assert "Passed over setsc's own" in again
    assert json_lines(setsc("classify", "--text", "a crash").stdout)[0]["risk"]
    assert Path('o "1".csv').read_bytes() == first


def test_a_second_export_is_not_refused_for_the_files_keep_format(profile, setsc):
    SETTINGS.write_text('profile = "profile.json"\nkeep-format = true\noutput = "out.csv"')
    assert "one plain table" in setsc("classify", "dev.csv", "test.csv").stderr
    assert len(read_csv(Path("out.csv"))) == 64
    setsc("classify", "dev.csv", "test.csv", "--keep-format", code=2)


def test_a_check_of_an_unlike_corpus_finds_the_fall(profile, on_cpu, setsc, monkeypatch):
    write_csv(Path("new.csv"), [["text"], *([f"{n}: crash"] for n in range(100, 180))])
    said = on_cpu("classify", "new.csv", "--profile", "profile.json", "-o", "out.csv").stderr
    assert "look unlike" in said
    drawing = ["sample", "new.csv", "--labels", "profile.json", "-o", "check.xlsx"]
    checking = ["eval", "check.xlsx", "--profile", "profile.json"]

    def all_are_thanks(session, *_):
        for place in session.open_places:
            session.save(place, "thanks", session.cell(place))

    monkeypatch.setattr("setsc.cli.label._serve", all_are_thanks)
    setsc(*drawing)
    setsc("label", "check.xlsx")
    fell = "was made: crash (precision), thanks (recall)"
    assert fell in setsc(*checking, "--report", "check").stdout
    assert all(fell in Path(f"check/report.{kind}").read_text("utf-8") for kind in ("md", "html"))
    labels = json.loads(setsc(*checking, "--json").stdout)["labels"]
    assert [label["fell"] for label in labels] == [False, True, True]
    assert labels[1]["stored"]["precision"] > 0.9 > labels[1]["precision"]


def falls(rows, rate, recall):
    """In 60 trials with 6 labels, which are found to have fallen from a recall of 0.9."""
    random = np.random.default_rng(0)

    def figures(size, recall):
        truth = random.random((size, 6)) < rate
        given = random.random(truth.shape) < np.where(truth, recall, rate / 5)
        return dict(enumerate(trust_in_labels(Dataset.of(truth), given)))

    found = (drift_of(figures(200, 0.9), figures(rows, recall)) for _ in range(60))
    return np.array([[bool(drift.fell) for drift in each.values()] for each in found])


@pytest.mark.parametrize(("rows", "rate"), [(200, 0.2), (200, 0.02), (30, 0.1), (2000, 0.05)])
def test_a_fall_is_seldom_found_where_there_is_none(rows, rate):
    assert falls(rows, rate, recall=0.9).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize(("rows", "rate"), [(200, 0.2), (2000, 0.05)])
def test_a_large_fall_is_found_given_enough_examples(rows, rate):
    assert falls(rows, rate, recall=0.3).mean() > 0.8


@pytest.mark.parametrize(
    ("line", "is_clean"),
    [("no-clean = true", False), ("no-clean = false", True), ("clean = false", False)],
)
def test_either_spelling_of_a_switch_serves(labelled, on_cpu, tiny, line, is_clean):
    SETTINGS.write_text(line)
    on_cpu("calibrate", "dev.csv", "--model", tiny("embedder"), "--prompt", "default")
    assert json.loads(Path("profile.json").read_text())["clean"] == is_clean
