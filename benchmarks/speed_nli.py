"""The CPU default against transformers' zero-shot pipeline on the same model, with no cache."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.common import Timed, matrix_peak, parser, print_table, split, timed
from setsc.jobs.planning import workload
from setsc.jobs.runner import make_runner
from setsc.jobs.specs import ModelChoice, make_specs
from setsc.models.devices import detect
from setsc.models.hub import fetch_weights
from setsc.models.precision import quiet_torchao
from setsc.scoring.frames import Framer
from setsc.scoring.spec import ScorerSpec
from setsc.storage import size_text

# Slice, prompt, and how many documents and labels give a few seconds' work.
CASES = {"short": ("goemotions", "feeling", 10, 28), "long": ("reuters", "news", 5, 10)}
_BATCH_SIZES = (1, 8, 32, 64)


def typical(texts: Sequence[str], count: int) -> list[str]:
    """Texts at evenly spaced ranks of length, in a seeded order."""
    ranked = sorted(texts, key=len)
    ranks = np.random.default_rng(0).permutation(count)
    return [ranked[int((rank + 0.5) / count * len(ranked))] for rank in ranks]


def ours(spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]) -> Timed:
    with closing(make_runner("cpu", cache=False)) as runner:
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
    options = parser(__doc__).parse_args()
    hardware = detect("cpu")
    (spec,) = make_specs(ModelChoice(["deberta"]), hardware)
    fetch_weights(spec.checkpoint())
    with quiet_torchao():
        from transformers import pipeline

        task = {
            "task": "zero-shot-classification",
            "model": str(spec.checkpoint().folder),
            "device": "cpu",
        }
        equal, as_it_comes = pipeline(**task, dtype=spec.dtype), pipeline(**task)
    config, peak = spec.checkpoint().config, matrix_peak("cpu", spec.dtype)
    # The linear layers, with only the keys and values of the last.
    operations = 2 * config["hidden_size"] ** 2 * (12 * (config["num_hidden_layers"] - 1) + 2)
    print(f"cpu, {spec.dtype}; matrix peak {peak / 1e9:,.0f} GFLOP/s\n")
    rows = []
    for name, (benchmark, prompt, count, most) in CASES.items():
        data = split(options.data_dir, benchmark, "test")
        texts, labels = (
            typical(data.texts, count),
            [label.description for label in data.labels][:most],
        )
        (spec,) = make_specs(ModelChoice(["deberta"], [prompt]), hardware)
        tried = {size: theirs(equal, spec, texts, labels, batch_size=size) for size in _BATCH_SIZES}
        size = min(tried, key=lambda each: tried[each].seconds)
        runs = [
            ours(spec, texts, labels),
            theirs(equal, spec, texts, labels, batch_size=size),
            ours(spec, texts, labels),
        ]
        sides = runs[::2], [runs[1], tried[size]]
        fast, slow = (min(side, key=lambda run: run.seconds) for side in sides)
        if (gap := np.abs(fast.result - slow.result).max()) > (
            1e-3 if spec.dtype == "float32" else 0.07
        ):
            raise SystemExit(f"The two sides disagree by {gap:.4f}.")
        # It runs one pair at a time, so one label shows its rate.
        default_rate = len(texts) / theirs(as_it_comes, spec, texts, labels[:1]).seconds
        rate, their_rate = (len(texts) * len(labels) / run.seconds for run in (fast, slow))
        tokens = workload(Framer(spec, spec.checkpoint()), texts, labels).tokens
        rows.append(
            [
                name,
                f"{rate:.1f}",
                f"{their_rate:.1f} (batch {size})",
                f"{rate / their_rate:.2f}",
                f"{default_rate:.2f}",
                f"{rate / default_rate:.1f}",
                f"{tokens * operations / fast.seconds / peak:.0%}",
                " / ".join(size_text(max(run.memory for run in side)) for side in sides),
            ]
        )
    header = ["Documents", "Pairs/s", "Pipeline, tuned", "Ratio", "Pipeline, defaults", "Ratio"]
    print_table([*header, "Of peak", "Added memory, ours / tuned"], rows)


if __name__ == "__main__":
    main()
