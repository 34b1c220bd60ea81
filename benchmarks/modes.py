"""The paper's other modes on a trained mask-slot model, and the ceilings that shortlists impose."""

from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import f1, parser, print_table, split
from setsc.evaluation.metrics import measure, shortlist_ceilings
from setsc.jobs.runner import Runner, make_runner
from setsc.jobs.specs import ModelChoice
from setsc.workflows.diagnosing import diagnose
from setsc.workflows.predicting import first_look, predict
from setsc.workflows.profiles import plain_profile

# JSR makes eight passes for each label, so the task is small: GoEmotions cut down to four labels.
LABELS, DOCUMENTS = ("gratitude", "anger", "sadness", "curiosity"), 40


def modes(runner: Runner, data_dir: Path | None, model: str) -> None:
    data = split(data_dir, "goemotions", "test")
    data = data.relabelled([label for label in data.labels if label.name in LABELS])
    data = data.take(np.flatnonzero(data.gold.any(axis=1))[:DOCUMENTS])
    rows = []
    for mode in ("all-masked", "permuted", "jsr", "per-label"):
        profile = plain_profile(data.labels, ModelChoice([model], mode=mode), runner.host.hardware)
        outcome = predict(runner, profile, data.texts)
        rates = measure(data.gold, outcome.chosen, outcome.probabilities)
        area = roc_auc_score(data.gold, outcome.probabilities)
        rows.append([mode, f1(rates), f"{outcome.chosen.mean():.0%}", f"{area:.2f}"])
    print_table(["Mode", "Uncalibrated F1", "Yes rate", "Mean ROC area"], rows)
    slots = diagnose(runner, profile, data.texts[:30], seed=0)["slots"]
    rates = [
        [key.replace("_", "-"), *(f"{s[key]:.0%}" for s in slots)]
        for key in ("all_masked", "per_label")
    ]
    print_table(["Yes rate", *(f"Slot {s['slot']}" for s in slots)], rates)


def shortlists(runner: Runner, data_dir: Path | None) -> None:
    rows = []
    for name in ("aapd", "eurlex") if data_dir else ("eurlex",):
        test = split(data_dir, name, "test")
        for size in (8, 16, 32):
            choice = ModelChoice(["minilm"], shortlist=size)
            profile = plain_profile(test.labels, choice, runner.host.hardware)
            kept = first_look(runner, profile, test.texts)[1]
            assert kept is not None
            ceilings = shortlist_ceilings(profile.names, test.gold, kept)
            rows.append(
                [
                    name,
                    f"{size} of {len(test.labels)}",
                    f"{100 * ceilings['recall']:.1f}",
                    f1(ceilings),
                ]
            )
    print_table(["Benchmark", "Shortlist", "Recall at most", "F1 at most"], rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="roberta")
    options = arguments.parse_args()
    with closing(make_runner()) as made:
        shortlists(made, options.data_dir)
        modes(made, options.data_dir, options.model)
