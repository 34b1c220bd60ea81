"""A train and a test slice, on which many dev sets are fitted."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import common
from setsc.data.dataset import DEV_ROWS
from setsc.fit.runtime import Runtime
from setsc.fit.training import Fitted, Trainer
from setsc.report.benchmarks import benchmarks
from setsc.settings import Settings


class Slice:
    def __init__(self, runtime: Runtime, data_dir: Path, name: str) -> None:
        self.name = name
        self.runtime = runtime
        self.train = common.split(data_dir, name, "train").as_dev(is_random=True)
        self.test = common.split(data_dir, name, "test")
        plain = runtime.start(self.test.labels).recipe
        (self.embedder,) = plain.scorers
        self.recipe = plain.in_one_pass(self.embedder)

    def draws(self, count: int) -> np.ndarray:
        """Seeded dev sets, as train rows. They do not overlap for as long as the rows last."""
        random = np.random.default_rng(0)
        rows = len(self.train.documents)
        order = [random.permutation(rows)[: rows // DEV_ROWS * DEV_ROWS] for _ in range(count)]
        return np.concatenate(order).reshape(-1, DEV_ROWS)[:count]

    def others(self, rows: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.train.documents)), rows)

    def fitted(self, rows: np.ndarray) -> Fitted:
        runtime = self.runtime
        return Trainer(runtime, self.recipe, self.train.take(rows)).fit(self.recipe)


def parser(description: str | None) -> argparse.ArgumentParser:
    made = common.parser(description)
    made.add_argument("--model", default="minilm", help="an embedding model")
    made.add_argument("--slices", nargs="+", default=list(benchmarks()))
    return made


def slices(options: argparse.Namespace) -> Iterator[Slice]:
    """Each benchmark that has a train slice, with the default prompt."""
    with Runtime(Settings([options.model], few_shot=True).for_benchmark()) as runtime:
        for name in options.slices:
            if common.has_train(options.data_dir, name):
                yield Slice(runtime, options.data_dir, name)
