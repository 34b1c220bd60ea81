"""The hub's schemas, on local Parquet files that `datasets` loads in the hub's place."""

from dataclasses import replace

import datasets
import pytest

from setsc.data.read.label_files import read_labels
from setsc.messages import SetscError
from setsc.report.benchmarks import benchmarks
from tests.support import shared


@pytest.fixture
def from_hub(tmp_path, monkeypatch):
    real = datasets.load_dataset

    def load(name, splits, classes=None, **changes):
        for split, columns in splits.items():
            data = datasets.Dataset.from_dict(columns)
            for column, names in (classes or {}).items():
                data = data.cast_column(column, datasets.List(datasets.ClassLabel(names=names)))
            data.to_parquet(tmp_path / f"{split}.parquet")

        def local(path, config):
            assert ":".join(filter(None, [path, config])) == benchmarks()[name].hub
            files = {split: str(tmp_path / f"{split}.parquet") for split in splits}
            return real("parquet", data_files=files, cache_dir=str(tmp_path / "datasets"))

        monkeypatch.setattr(datasets, "load_dataset", local)
        monkeypatch.setattr("huggingface_hub.dataset_info", lambda *_, **__: None)
        return replace(benchmarks()[name], **changes).load(None)

    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return load


def given(data):
    return [
        [label.name for label, has in zip(data.labels, row, strict=True) if has]
        for row in data.truth
    ]


def test_goemotions_takes_the_first_rows(from_hub):
    rows = {"text": [f"t{n}" for n in range(250)], "labels": [[0, 2], [1]] * 125}
    names = {"labels": ["joy", "anger", "neutral"]}
    dev, test = from_hub("goemotions", {"validation": rows, "test": rows}, names, test_rows=2)
    assert dev.texts == rows["text"][:200]
    assert given(test) == [["joy", "neutral"], ["anger"]]


def test_reuters_keeps_stories_with_a_top_topic(from_hub):
    rows = {"title": ["A", "B", "C"], "body": ["a", "b", None], "topics": [[0, 1], [1], [2]]}
    _, test = from_hub(
        "reuters", {"train": rows, "test": rows}, {"topics": ["earn", "cocoa", "acq"]}
    )
    assert (test.texts, given(test)) == (["A\n\na", "C"], [["earn"], ["acq"]])
    assert len(test.labels) == 20
    assert test.labels[0].description == "corporate earnings"


def test_jigsaw_draws_dev_and_test_apart_from_one_split(from_hub):
    flags = {name: [0] * 300 for name in benchmarks()["jigsaw"].gold} | {"insult": [1] * 300}
    rows = {"comment_text": [f"t{n}" for n in range(300)], **flags}
    dev, test = from_hub("jigsaw", {"train": rows}, test_rows=50)
    assert len({*dev.texts, *test.texts}) == 250
    assert given(test) == [["insult"]] * 50


def test_ecthr_joins_paragraphs_and_cuts_them(from_hub):
    names = list(benchmarks()["ecthr"].phrases)
    rows = {"text": [["one", "two"], ["x" * 5000]], "labels": [[1], []]}
    _, test = from_hub("ecthr", {"validation": rows, "test": rows}, {"labels": names})
    assert test.texts == ["one\ntwo", "x" * 4000]
    assert given(test) == [[names[1]], []]


def test_eurlex_ids_become_phrases(from_hub):
    names = list(benchmarks()["eurlex"].phrases)
    rows = {"text": ["a regulation"], "labels": [[0, 99]]}
    _, test = from_hub("eurlex", {"validation": rows, "test": rows}, {"labels": names})
    assert test.truth.sum() == 2
    assert not any(label.description.isdigit() for label in test.labels)


@pytest.mark.parametrize("name", ["reuters", "aapd"])
def test_without_the_hub_the_error_shows_the_way_round(name, monkeypatch, tmp_path):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.dataset_info", offline)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path)
    with pytest.raises(SetscError, match=r"--data-dir.*setsc eval examples/test\.csv"):
        benchmarks()[name].load(None)


@pytest.mark.parametrize("name", benchmarks())
def test_a_data_folder_or_its_parent_gives_the_papers_slice(name):
    dev, test = benchmarks()[name].load(shared("data"))
    assert (len(dev.texts), len(test.texts)) == (200, benchmarks()[name].test_rows)
    assert test.labels == read_labels(shared("data", name, "labels.json"))
    assert benchmarks()[name].read_split(shared("data", name), "dev").texts == dev.texts
