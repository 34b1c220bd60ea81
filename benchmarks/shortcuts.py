"""What the cascade, distillation and 8-bit weights gain and cost, on test documents."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.common import parser, print_table, split, timed
from setsc.calibration.counts import micro_macro
from setsc.calibration.profile import Profile
from setsc.evaluation.benchmarks import benchmarks
from setsc.evaluation.metrics import agreement
from setsc.files.gold import Labelled
from setsc.jobs.cache import ScoreCache
from setsc.jobs.runner import Runner, make_runner
from setsc.jobs.specs import ModelChoice, make_specs
from setsc.workflows.calibrating import Recipe, calibrate
from setsc.workflows.distilling import distill
from setsc.workflows.predicting import predict
from setsc.workflows.profiles import plain_profile

# Tokens and test rows as in benchmarks/results.py, so that its cached scores serve here.
BUDGETS = {"goemotions": (None, 1500), "reuters": (64, 600)}
SHARE, STUDENT_TEXTS = 0.2, 1000


def documents_a_second(runner: Runner, profile: Profile, texts: Sequence[str]) -> float:
    fresh = Runner(ScoreCache(None), runner.host)
    for spec in profile.specs:
        fresh.scores(spec, ["Loading is left out."], profile.phrases[:1])
    return len(texts) / timed(lambda: predict(fresh, profile, texts)).seconds


def compare(
    runner: Runner, name: str, test: Labelled, profiles: dict[str, Profile], timing: bool
) -> list[list[str]]:
    """The first profile is the exact one. The faster a profile, the more documents time it."""
    exact, rows, rates = predict(runner, profiles["exact"], test.texts), [], []
    order = np.random.default_rng(0).permutation(len(test.texts))
    for route, profile in profiles.items():
        outcome = predict(runner, profile, test.texts)
        micro, macro = micro_macro(test.gold, outcome.chosen)
        close = agreement(outcome.probabilities, outcome.chosen, exact.probabilities, exact.chosen)
        count = 200 if profile.method == "distilled" else 40 if profile.is_cascade else 10
        rates.append(
            documents_a_second(runner, profile, test.take(order[:count]).texts)
            if timing
            else np.nan
        )
        rows.append(
            [
                name,
                route,
                f"{100 * micro:.1f} / {100 * macro:.1f}",
                f"{outcome.evidence.scored.mean():.0%}" if profile.method != "distilled" else "0%",
                f"{close['decisions_changed']:.2%}",
                f"{close['mean_distance']:.3f} / {close['largest_distance']:.2f}",
                f"{rates[-1]:.3g}",
                f"{rates[-1] / rates[0]:.1f}",
            ]
        )
    return rows


def routes(runner: Runner, data_dir: Path | None, teacher: str, timing: bool) -> None:
    rows, hardware = [], runner.host.hardware
    for name, (budget, limit) in BUDGETS.items():
        dev, test = (split(data_dir, name, part) for part in ("dev", "test"))
        plain = plain_profile(dev.labels, ModelChoice(["deberta"], max_tokens=budget), hardware)
        recipe = Recipe(cascade=SHARE, usual_prompt=benchmarks()[name].prompt)
        fitted = calibrate(runner, plain, dev.texts, dev.gold, recipe).profiles
        profiles = {"exact": fitted["pooled"], "cascade": fitted["cascade"]}
        if name == "reuters" and data_dir:
            texts = split(data_dir, name, "train").texts[:STUDENT_TEXTS]
            (student,) = make_specs(ModelChoice(["minilm"]), hardware)
            profiles[f"student of {teacher}"] = distill(
                runner, profiles[teacher], student, texts, None, 0
            )
        rows += compare(runner, name, test.take(range(limit)), profiles, timing)
    header = ["Benchmark", "Route", "F1", "Pairs to DeBERTa", "Decisions changed"]
    print_table([*header, "Distance, mean / largest", "Documents/s", "Speed-up"], rows, 2)


def eight_bits(runner: Runner, data_dir: Path | None) -> None:
    dev = split(data_dir, "goemotions", "dev")
    profiles = (
        plain_profile(dev.labels[:10], ModelChoice(["smollm2"], int8=int8), runner.host.hardware)
        for int8 in (False, True)
    )
    full, small = (predict(runner, profile, dev.texts[:30]) for profile in profiles)
    drift = np.abs(full.evidence.scores[0] - small.evidence.scores[0])
    close = agreement(small.probabilities, small.chosen, full.probabilities, full.chosen)
    row = [
        drift.size,
        f"{drift.mean():.3f} / {drift.max():.3f}",
        f"{close['mean_distance']:.3f} / {close['largest_distance']:.3f}",
        f"{close['decisions_changed']:.1%}",
    ]
    print_table(
        ["Pairs", "Score drift, mean / largest", "Distance, mean / largest", "Decisions changed"],
        [row],
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--teacher", choices=["exact", "cascade"], default="exact")
    arguments.add_argument("--no-timing", action="store_true")
    options = arguments.parse_args()
    with closing(make_runner()) as made:
        eight_bits(made, options.data_dir)
        routes(made, options.data_dir, options.teacher, not options.no_timing)
