"""A train and a test slice, embedded once, on which many dev sets can be fitted quickly."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import has_train, points_of, split
from setsc.calibration.evidence import Evidence, Gold, scorer_name
from setsc.calibration.goal import Goal
from setsc.calibration.selection import Fit, Fitter
from setsc.evaluation.benchmarks import DEV_ROWS, benchmarks
from setsc.pipeline.dev_sets import gold_of
from setsc.pipeline.predicting import with_embedder
from setsc.runtime import Runtime
from setsc.settings import Settings


class Slice:
    def __init__(self, runtime: Runtime, data_dir: Path, name: str) -> None:
        self.name = name
        self.runtime = runtime
        self.train, self.test = (split(data_dir, name, part) for part in ("train", "test"))
        self.plain = runtime.start(self.test.labels)
        self.fitter = Fitter(self.plain.phrases, Goal())
        (spec,) = self.plain.scorers
        self.seen, self.unseen = (
            with_embedder(runtime.runner, spec, self.plain.phrases, part.texts).cheap(
                scorer_name(0)
            )
            for part in (self.train, self.test)
        )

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
        return self.seen.take(rows), gold_of(labelled, labelled.texts)

    def points(self, fit: Fit) -> np.ndarray:
        """Micro and macro F1 on the test slice."""
        return points_of(self.test, fit.calibrator.probabilities(self.unseen) >= fit.thresholds)


def slices(data_dir: Path) -> Iterator[Slice]:
    """Each benchmark that has a train slice, under MiniLM with the default prompt."""
    with Runtime(Settings(["minilm"])) as runtime:
        for name in benchmarks():
            if has_train(data_dir, name):
                yield Slice(runtime, data_dir, name)
