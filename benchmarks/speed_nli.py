"""The CPU default with no cache: against transformers' pipeline, read once, and in 8 bits."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.common import Timed, matrix_peak, parser, print_table, spec_of, split, timed
from setsc.fit.runtime import Runtime
from setsc.models.hub import fetch_weights
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings

# Slice, prompt, and how many documents and labels give a few seconds' work.
CASES = {"short": ("goemotions", "feeling", 5, 14), "long": ("reuters", "news", 10, 2)}
_BATCH_SIZES = {"short": 32, "long": 1}


def typical(texts: Sequence[str], count: int) -> list[str]:
    """Texts at evenly spaced ranks of length, in a seeded order."""
    ranked = sorted(texts, key=len)
    ranks = np.random.default_rng(0).permutation(count)
    return [ranked[int((rank + 0.5) / count * len(ranked))] for rank in ranks]


def ours(spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]) -> Timed:
    with Runtime(Settings(device="cpu", no_cache=True)) as runtime:
        runner = runtime.runner
        runner.scores(spec, ["Loading is left out of both sides' times."], labels[:1])
        return timed(lambda: expit(runner.scores(spec, texts, labels).scores))


def theirs(
    pipe: Any, spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str], **more: int
) -> Timed:
    def work() -> np.ndarray:
        template = spec.wording.replace("{label}", "{}")
        found = pipe(
            list(texts), list(labels), hypothesis_template=template, multi_label=True, **more
        )
        return np.array(
            [[r["scores"][r["labels"].index(label)] for label in labels] for r in found]
        )

    return timed(work)


def main() -> None:
    from transformers import pipeline

    options = parser(__doc__).parse_args()
    rows = []
    spec = spec_of("deberta", device="cpu")
    fetch_weights(checkpoint := spec.checkpoint())
    pipe = pipeline(
        "zero-shot-classification", str(checkpoint.folder), device="cpu", dtype=spec.dtype
    )
    config = checkpoint.config
    peak = matrix_peak("cpu", spec.dtype)
    # The linear layers, with only the keys and values of the last.
    operations = 2 * config["hidden_size"] ** 2 * (12 * (config["num_hidden_layers"] - 1) + 2)
    print(f"cpu, {spec.dtype}; matrix peak {peak / 1e9:,.0f} GFLOP/s\n")
    for name, (benchmark, prompt, count, most) in CASES.items():
        data = split(options.data_dir, benchmark, "test")
        texts = typical(data.texts, count)
        every = [label.description for label in data.labels]
        # A pair costs the same whatever its neighbours, except when the document is read once.
        labels = every[:most]
        changes = ({}, {"int8": True}, {"read_once": True})
        exact, small, once = (spec_of("deberta", prompt, device="cpu", **more) for more in changes)
        sides = {
            "exact": partial(ours, exact, texts, labels),
            "int8": partial(ours, small, texts, labels),
            "once": partial(ours, once, texts, every),
        }
        # Padding makes large batches slow on long documents, and small ones are on short.
        size = _BATCH_SIZES[name]
        sides["pipeline"] = partial(theirs, pipe, exact, texts, labels, batch_size=size)
        runs = [{side: work() for side, work in sides.items()} for _ in range(2)]
        rate = {s: max(run[s].result.size / run[s].seconds for run in runs) for s in sides}
        gap = np.abs(runs[0]["exact"].result - runs[0]["pipeline"].result).max()
        if gap > (1e-3 if spec.dtype == "float32" else 0.07):
            raise SystemExit(f"The two sides disagree by {gap:.4f}.")
        tokens = exact.backend().workload(texts, labels).tokens / len(texts) / len(labels)
        rows.append(
            [
                name,
                f"{rate['exact']:.1f}",
                f"{tokens * operations * rate['exact'] / peak:.0%}",
                f"{rate['exact'] / rate['pipeline']:.2f}",
                *(f"{rate[side] / rate['exact']:.2f}" for side in ("once", "int8")),
            ]
        )
    header = ["Documents", "Exact, pairs/s", "Of peak", "Exact / pipeline"]
    print_table([*header, "Read once / exact", "8 bits / exact"], rows)


if __name__ == "__main__":
    main()
