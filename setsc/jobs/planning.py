"""How much work a job is, in tokens, and how fast this machine gets through them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from setsc.jobs.cache import ScoreCache
from setsc.jobs.runner import Runner
from setsc.scoring.frames import Framer
from setsc.scoring.spec import DRAWS, ORDERS, SWEEPS, ScorerSpec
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
    spec = framer.spec
    wanted = np.ones((len(texts), len(labels)), bool) if wanted is None else wanted
    rows = [row for row, text in enumerate(texts) if text.strip() and wanted[row].any()]
    parts = passages(framer, [texts[row] for row in rows])
    documents = iter(framer.documents([text for part in parts for text in part]))
    frames = [framer.for_label(label) for label in labels]
    rooms = np.array([frame.room for frame in frames])
    questions = np.array([len(frame.after) for frame in frames])
    tokens = cut = 0
    for row, part in zip(rows, parts, strict=True):
        asked = wanted[row]
        sheet = (
            framer.for_list([labels[i] for i in np.flatnonzero(asked).tolist()])
            if spec.joint
            else None
        )
        for document in (next(documents) for _ in part):
            shared = len(frames[0].before) + np.minimum(len(document), rooms[asked])
            singly = (shared + questions[asked]).sum()
            if spec.kind == "embedding":
                tokens += frames[0].length(document)
            elif spec.kind == "causal":
                tokens += shared.max() + questions[asked].sum()
            elif sheet and spec.mode == "jsr":
                tokens += singly + SWEEPS * DRAWS * asked.sum() * sheet.length(document)
            elif sheet:
                tokens += sheet.length(document) * (ORDERS if spec.mode == "permuted" else 1)
            else:
                tokens += singly
            cut += len(document) > (sheet.room if sheet else rooms[asked].min())
    return Workload(int(wanted[rows].sum()), int(tokens), int(cut))


def tokens_a_second(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]
) -> float:
    """Timed on a few of the texts, with an empty cache and the model already warm."""
    texts = list(dict.fromkeys(text for text in texts if text.strip())) or ["text"]
    if spec.kind != "causal":  # Only there does the number of labels change a token's cost.
        labels = labels[:8]
    fresh = Runner(ScoreCache(None), runner.host)
    try:
        fresh.scores(spec, [f"{texts[0][:100]} ."], labels[:1] if spec.joint else labels)
        done, seconds, step = 0, 0.0, runner.host.workers
        while done < len(texts) and seconds < _SAMPLE_SECONDS:
            started = time.perf_counter()
            fresh.scores(spec, texts[done : done + step], labels)
            seconds += time.perf_counter() - started
            done, step = done + step, step * 2
    finally:
        fresh.cache.close()
    return workload(runner.framer(spec), texts[:done], labels).tokens / seconds
