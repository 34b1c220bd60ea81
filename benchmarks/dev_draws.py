"""How the methods compare when dev is another 200 rows: five draws from each train slice."""

from contextlib import closing

import numpy as np

from benchmarks.common import has_train, parser, print_table, split
from setsc.calibration.counts import micro_macro
from setsc.evaluation.benchmarks import DEV_ROWS, benchmarks
from setsc.evaluation.metrics import calibration_error
from setsc.jobs.runner import make_runner
from setsc.jobs.specs import ModelChoice
from setsc.workflows.calibrating import Recipe, calibrate
from setsc.workflows.predicting import predict
from setsc.workflows.profiles import plain_profile

METHODS, DRAWS = ("temperature", "pooled", "few-shot"), 5


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="minilm")
    options, results = arguments.parse_args(), {}
    with closing(make_runner()) as runner:
        for name in (name for name in benchmarks() if has_train(options.data_dir, name)):
            train, test = (split(options.data_dir, name, part) for part in ("train", "test"))
            plain = plain_profile(test.labels, ModelChoice([options.model]), runner.host.hardware)
            recipe = Recipe(few_shot=True, usual_prompt=benchmarks()[name].prompt)
            found = np.zeros((DRAWS, len(METHODS), 2))
            order = np.random.default_rng(0).permutation(DRAWS * DEV_ROWS)
            for draw, dev in enumerate(map(train.take, np.split(order, DRAWS))):
                profiles = calibrate(runner, plain, dev.texts, dev.gold, recipe).profiles
                for column, method in enumerate(METHODS):
                    outcome = predict(runner, profiles[method], test.texts)
                    mean_f1 = 100 * np.mean(micro_macro(test.gold, outcome.chosen))
                    found[draw, column] = (
                        mean_f1,
                        calibration_error(test.gold, outcome.probabilities),
                    )
            results[name] = found
    worst = np.max(list(results.values()), axis=0)[..., 1]
    results["mean"] = np.stack([np.mean(list(results.values()), axis=0)[..., 0], worst], axis=-1)
    print_table(
        ["Slice", "Temperature", "Pooled", "Few-shot", "Worst ECE, pooled / few-shot"],
        [
            [
                name,
                *(f"{scores.mean():.1f} ± {scores.std(ddof=1):.1f}" for scores in found[..., 0].T),
                " / ".join(f"{error:.3f}" for error in found[:, 1:, 1].max(axis=0)),
            ]
            for name, found in results.items()
        ],
    )


if __name__ == "__main__":
    main()
