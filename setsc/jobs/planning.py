"""How much work a job is, in tokens, and how fast this machine gets through them."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from setsc.jobs.cache import ScoreCache
from setsc.jobs.runner import Runner
from setsc.scoring.frames import Framer
from setsc.scoring.spec import ScorerSpec
from setsc.scoring.windows import passages

_SAMPLE_SECONDS = 2.0


@dataclass(frozen=True)
class Workload:
    pairs: int = 0
    tokens: int = 0  # that pass through the model
    cut: int = 0  # documents

    def __add__(self, other: "Workload") -> "Workload":
        return Workload(self.pairs + other.pairs, self.tokens + other.tokens, self.cut + other.cut)


def workload(
    framer: Framer, texts: Sequence[str], labels: Sequence[str], wanted: np.ndarray | None = None
) -> Workload:
    wanted = np.ones((len(texts), len(labels)), bool) if wanted is None else wanted
    rows = [row for row, text in enumerate(texts) if text.strip() and wanted[row].any()]
    parts = passages(framer, [texts[row] for row in rows])
    documents = iter(framer.documents([text for part in parts for text in part]))
    total = Workload(int(wanted[rows].sum()))
    for row, part in zip(rows, parts, strict=True):
        asked = [labels[column] for column in np.flatnonzero(wanted[row]).tolist()]
        for _passage in part:
            total += Workload(0, *framer.cost(next(documents), asked))
    return total


def tokens_a_second(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]
) -> float:
    """Timed once a run, on a few of the texts, with an empty cache and the model already warm."""
    if spec.key in runner.rates:
        return runner.rates[spec.key]
    # A token costs more in a long text, so the sample starts at the length where half the work
    # is done, and spreads out from there.
    ranked = sorted({text for text in texts if text.strip()} or ["text"], key=lambda t: (len(t), t))
    work = np.minimum(list(map(len, ranked)), 4 * spec.max_tokens).cumsum()
    texts = [ranked[index] for index in np.argsort(np.abs(work - work[-1] / 2))]
    if not spec.shares_document:  # Only there does the number of labels change a token's cost.
        labels = labels[:8]
    with closing(ScoreCache(None)) as cache:
        fresh = Runner(cache, runner.host)
        fresh.scores(spec, [f"{texts[0][:100]} ."], labels if spec.kind.embeds else labels[:1])
        done = 0
        seconds = 0.0
        step = runner.host.workers * (16 if spec.kind.embeds else 2)
        while done < len(texts) and seconds < _SAMPLE_SECONDS:
            started = time.perf_counter()
            fresh.scores(spec, texts[done : done + step], labels)
            seconds += time.perf_counter() - started
            done = done + step
            step = step * 2
    runner.rates[spec.key] = workload(runner.framer(spec), texts[:done], labels).tokens / seconds
    return runner.rates[spec.key]
