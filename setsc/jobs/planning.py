"""How much work a job is, in tokens, and how fast this machine gets through them."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from setsc.jobs.cache import ScoreCache
from setsc.jobs.runner import Runner
from setsc.scoring.kinds.static import Static
from setsc.scoring.scorer import Workload
from setsc.scoring.spec import EmbedderSpec, ScorerSpec

_SAMPLE_SECONDS = 2.0
_LABELS_TIMED = 8


def workload(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]
) -> Workload:
    texts = [text for text in texts if text.strip()]
    passages = [passage for each in runner.passages(spec, texts) for passage in each]
    work = runner.backend(spec).workload(passages, labels)
    return replace(work, pairs=len(texts) * len(labels))


def tokens_a_second(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]
) -> float:
    """Timed once a run, on a few of the texts, with an empty cache and the model already warm."""
    if spec.key in runner.rates:
        return runner.rates[spec.key]
    texts = _typical_first(texts, spec)
    if not spec.shares_document:  # Only there does the number of labels change a token's cost.
        labels = labels[:_LABELS_TIMED]
    warming_labels = labels[:1]
    step = 2 * runner.host.workers
    if isinstance(spec, EmbedderSpec):  # It reads the labels once a job, and a text costs little.
        warming_labels = labels
        step *= 8
    if isinstance(spec, Static):  # In a real job, it has met most words before.
        warming_texts = texts
        warming_labels = labels
        step = len(texts)
    else:  # A GPU checks its kernels again on a longer text, which must not count as scoring.
        warming_texts = [f"{texts[0][:100] if runner.host.hardware.is_cpu else texts[0]} ."]
    done = 0
    seconds = 0.0
    with closing(ScoreCache(None)) as cache:
        fresh = Runner(cache, runner.host)
        fresh.scores(spec, warming_texts, warming_labels)
        while done < len(texts) and seconds < _SAMPLE_SECONDS:
            started = time.perf_counter()
            fresh.scores(spec, texts[done : done + step], labels)
            seconds += time.perf_counter() - started
            done += step
            step *= 2
    runner.rates[spec.key] = workload(runner, spec, texts[:done], labels).tokens / seconds
    return runner.rates[spec.key]


def _typical_first(texts: Sequence[str], spec: ScorerSpec) -> list[str]:
    """A token costs more in a long text, so start at the length where half the work is done."""
    distinct = {text for text in texts if text.strip()} or {"text"}
    by_length = sorted(distinct, key=lambda text: (len(text), text))
    work = np.cumsum([min(len(text), 4 * spec.max_tokens) for text in by_length])
    return [by_length[index] for index in np.argsort(np.abs(work - work[-1] / 2))]
