"""A train and a test slice, on which many dev sets are fitted."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import common
from setsc.data.dataset import DEV_ROWS, Dataset
from setsc.fit.observing import Observer, observe
from setsc.fit.predicting import predict
from setsc.heads.evidence import Evidence
from setsc.heads.thresholds import Goal
from setsc.profile import Profile, narrowed
from setsc.report.benchmarks import benchmarks
from setsc.runtime import Runtime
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
        self.fitter = fitter_of(self.recipe, Goal(), seed=0)

    def draws(self, count: int) -> np.ndarray:
        """Seeded dev sets, as train rows. They do not overlap for as long as the rows last."""
        random = np.random.default_rng(0)
        rows = len(self.train.documents)
        order = [random.permutation(rows)[: rows // DEV_ROWS * DEV_ROWS] for _ in range(count)]
        return np.concatenate(order).reshape(-1, DEV_ROWS)[:count]

    def others(self, rows: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.train.documents)), rows)

    def dev(self, rows: np.ndarray, random_rows: int | None = None) -> tuple[Evidence, Dataset]:
        """Only the first `random_rows` count as random."""
        labelled = self.train.take(rows)
        labelled = replace(labelled, random=np.arange(len(rows)) < (random_rows or len(rows)))
        observer = Observer(self.runtime.runner, labelled.texts)
        return observe(observer, self.recipe).evidence, gold_of(labelled, labelled.texts)

    def profile(self, fit: Fit) -> Profile:
        return Profile(narrowed(self.recipe, fit), fit)

    def probabilities(self, fit: Fit, rows: Dataset) -> np.ndarray:
        return predict(self.runtime.runner, self.profile(fit), rows.texts).probabilities

    def points(self, fit: Fit) -> np.ndarray:
        """Micro and macro F1 on the test slice."""
        return common.points_of(self.test, self.probabilities(fit, self.test) >= fit.thresholds)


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
