"""A train and a test slice, embedded once, on which many dev sets can be fitted quickly.

Every text's token states stay in the score cache, which takes 4 GB for MiniLM and 13 for e5-base.
Point SETSC_CACHE_DIR at a folder that you can delete afterwards.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import common
from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.goal import Goal
from setsc.calibration.selection import Fit
from setsc.engine.dev_sets import gold_of
from setsc.engine.fitting import fitter_of
from setsc.engine.observing import observe
from setsc.engine.predicting import predict
from setsc.engine.readings import Readings
from setsc.evaluation.benchmarks import DEV_ROWS, benchmarks
from setsc.files.gold.labelled import Labelled
from setsc.profile import Profile, narrowed
from setsc.runtime import Runtime
from setsc.settings import Settings

_TEXTS_AT_ONCE = 200


class Slice:
    def __init__(self, runtime: Runtime, data_dir: Path, name: str) -> None:
        self.name = name
        self.runtime = runtime
        self.train = common.split(data_dir, name, "train")
        self.test = common.split(data_dir, name, "test")
        plain = runtime.start(self.test.labels).recipe
        (self.embedder,) = plain.scorers
        self.recipe = plain.in_one_pass(self.embedder)
        self.fitter = fitter_of(self.recipe, Goal(), seed=0)
        self._kept: set[str] = set()

    def draws(self, count: int) -> np.ndarray:
        """Seeded dev sets, as train rows. They do not overlap for as long as the rows last."""
        random = np.random.default_rng(0)
        rows = len(self.train.documents)
        order = [random.permutation(rows)[: rows // DEV_ROWS * DEV_ROWS] for _ in range(count)]
        return np.concatenate(order).reshape(-1, DEV_ROWS)[:count]

    def others(self, rows: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.train.documents)), rows)

    def dev(self, rows: np.ndarray, random_rows: int | None = None) -> tuple[Evidence, Gold]:
        """Only the first `random_rows` count as random."""
        labelled = self.train.take(rows)
        labelled = replace(labelled, random=np.arange(len(rows)) < (random_rows or len(rows)))
        readings = Readings(self.runtime.runner, self.with_tokens_kept(labelled.texts))
        return observe(readings, self.recipe).evidence, gold_of(labelled, labelled.texts)

    def profile(self, fit: Fit) -> Profile:
        return Profile(narrowed(self.recipe, fit), fit)

    def probabilities(self, fit: Fit, rows: Labelled) -> np.ndarray:
        texts = self.with_tokens_kept(rows.texts)
        return predict(self.runtime.runner, self.profile(fit), texts).probabilities

    def points(self, fit: Fit) -> np.ndarray:
        """Micro and macro F1 on the test slice."""
        return common.points_of(self.test, self.probabilities(fit, self.test) >= fit.thresholds)

    def with_tokens_kept(self, texts: Sequence[str]) -> Sequence[str]:
        """Each fit has other anchors, for which the model would otherwise run again."""
        fresh = [text for text in texts if text not in self._kept]
        for start in range(0, len(fresh), _TEXTS_AT_ONCE):
            self.runtime.runner.parsed(self.embedder, fresh[start : start + _TEXTS_AT_ONCE])
        self._kept.update(fresh)
        return texts


def parser(description: str | None) -> argparse.ArgumentParser:
    made = common.parser(description)
    made.add_argument("--model", default="minilm", help="an embedding model")
    made.add_argument("--slices", nargs="+", default=list(benchmarks()))
    return made


def slices(options: argparse.Namespace) -> Iterator[Slice]:
    """Each benchmark that has a train slice, with the default prompt."""
    with Runtime(Settings([options.model])) as runtime:
        for name in options.slices:
            if common.has_train(options.data_dir, name):
                yield Slice(runtime, options.data_dir, name)
