"""The paper's named benchmarks, from a folder or from the hub."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from setsc.data.dataset import DEV_ROWS, Dataset
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.sampling import seeded_sample
from setsc.data.table import Document, ReadOptions
from setsc.messages import SetscError

_PAPER_SEED = 13
RECIPE_DIFFERENCES = (
    "Unlike the paper's code, setsc does not clean the texts, and its GPU default is float16, not "
    "bfloat16."
)
OFFLINE = (
    "Give --data-dir a folder with dev.jsonl, test.jsonl and labels.json, or try the examples in "
    "the setsc checkout: setsc eval examples/test.csv --dev examples/dev.csv "
    "--labels examples/labels.txt"
)


@dataclass(frozen=True)
class Benchmark:
    name: str
    test_rows: int
    prompt: str
    comparable: str
    hub: str | None = None
    text: list[str] = field(default_factory=list)
    gold: list[str] = field(default_factory=list)  # one column of classes, or one for each label
    dev_split: str = "validation"
    test_split: str = "test"
    labelled_only: bool = False  # leave out rows that have none of the labels
    characters: int | None = None
    phrases: dict[str, str] = field(default_factory=dict)
    published: list[dict[str, Any]] = field(default_factory=list)  # system, micro_f1 and macro_f1

    def in_part(self) -> "Benchmark":
        """For a run that leaves out test rows, or has its own dev."""
        note = " This run does not use the whole slice as it stands."
        return replace(self, comparable=self.comparable.removesuffix(note) + note)

    @property
    def caveats(self) -> str:
        return f"{self.comparable} {RECIPE_DIFFERENCES}"

    def load(self, data_dir: Path | None) -> tuple[Dataset, Dataset]:
        """The dev and test slices."""
        if data_dir is None:
            return self._from_hub()
        dev, test = (self.read_split(data_dir, split) for split in ("dev", "test"))
        return dev, test.take(slice(self.test_rows))

    def folder(self, data_dir: Path) -> Path:
        folder = data_dir / self.name if (data_dir / self.name).is_dir() else data_dir
        if folder.resolve().name in benchmarks().keys() - {self.name}:
            raise SetscError(f"{data_dir} holds another benchmark. Give the folder of {self.name}.")
        return folder

    def read_split(self, data_dir: Path, split: str) -> Dataset:
        folder = self.folder(data_dir)
        for name in (f"{split}.jsonl", "labels.json"):
            if not (folder / name).is_file():
                raise SetscError(f"{folder} has no {name} for {self.name}. {OFFLINE}")
        corpus = Corpus([str(folder / f"{split}.jsonl")], ReadOptions())
        return read_labelled(corpus, read_labels(folder / "labels.json"))

    def _from_hub(self) -> tuple[Dataset, Dataset]:
        from setsc.data.arrow import dataset_table, load_split

        if not self.hub:
            fault = f"{self.name} is not on the hub (it is Zenodo record 6344750)."
            raise SetscError(f"{fault} {OFFLINE}")
        try:
            splits = self.dev_split, self.test_split
            data = {split: load_split(self.hub, split) for split in splits}
        except SetscError as error:
            raise SetscError(f"{error} {OFFLINE}") from None
        if missing := {*self.text, *self.gold} - set(data[self.test_split].column_names):
            raise SetscError(f"{self.hub} has no column {min(missing)!r}. {OFFLINE}")
        labels = self._labels(data[self.test_split])

        def rows(split: str) -> Iterator[tuple[Document, list[bool]]]:
            for row in dataset_table(f"{self.hub} {split}", data[split]).rows():
                flagged = [name for name in self.gold if row.cells[name]]
                names = row.cells[self.gold[0]] if len(self.gold) == 1 else flagged
                truth = [label.name in names for label in labels]
                if any(truth) or not self.labelled_only:
                    yield self._document(row.cells, split, row.line), truth

        test = list(islice(rows(self.test_split), self.test_rows))
        dev = rows(self.dev_split)
        if self.dev_split == self.test_split:  # Only one split has labels: draw both from it.
            drawn = seeded_sample(dev, self.test_rows + DEV_ROWS, _PAPER_SEED)
            order = np.random.default_rng(_PAPER_SEED).permutation(len(drawn))
            chosen, test = ([drawn[i] for i in part] for part in np.split(order, [DEV_ROWS]))
        elif self.dev_split == "train":
            chosen = seeded_sample(dev, DEV_ROWS, _PAPER_SEED)
        else:
            chosen = list(islice(dev, DEV_ROWS))
        return _labelled(chosen, labels), _labelled(test, labels)

    def _labels(self, data: Any) -> tuple[Label, ...]:
        names = list(self.phrases)
        if len(self.gold) == 1 and not self.labelled_only:
            names = getattr(data.features[self.gold[0]].feature, "names", names)
        return tuple(Label(name, self.phrases.get(name, name)) for name in names)

    def _document(self, cells: dict[str, Any], split: str, row: int) -> Document:
        parts = (cells[column] or "" for column in self.text)
        text = "\n\n".join("\n".join(p) if isinstance(p, list) else p for p in parts).strip()
        name = str(cells.get("id") or f"{split}-{row}")
        return Document(name, text[: self.characters], {}, str(self.hub), row)


def _labelled(rows: list[tuple[Document, list[bool]]], labels: tuple[Label, ...]) -> Dataset:
    documents = [document for document, _ in rows]
    gold = np.array([truth for _, truth in rows], bool).reshape(len(rows), len(labels))
    return Dataset.of(gold, documents, labels)


@cache
def benchmarks() -> dict[str, Benchmark]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {name: Benchmark(name, **entry) for name, entry in entries.items()}
