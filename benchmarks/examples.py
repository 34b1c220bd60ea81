"""What `--examples` does to a label: its F1 after ten true examples, and its share after thirty.

MiniLM is fitted few-shot on 200 train rows. The labels are drawn at random from those with enough
other train rows to supply the examples. Everything is measured on the remaining train rows.
"""

import numpy as np

from benchmarks.common import print_table
from benchmarks.slices import Slice, parser, slices
from setsc.calibration.audit import trust_in_labels
from setsc.calibration.evidence import Gold
from setsc.calibration.residuals import Probabilities, residuals_of
from setsc.pipeline.dev_sets import gold_of

LABELS = 4  # in each draw
FEW = 10
MANY = 30


def one_draw(data: Slice, rows: np.ndarray, random: np.random.Generator) -> list[list[float]]:
    train = data.train
    others = data.others(rows)
    able = np.flatnonzero(train.gold[others].sum(axis=0) >= MANY + 15)
    sought = {
        label: random.permutation(others[train.gold[others, label]])[:MANY]
        for label in random.permutation(able)[:LABELS]
    }
    # One pool serves all the fits, since each takes anchors only from its own rows.
    suppliers = np.r_[np.concatenate([each[:FEW] for each in sought.values()]), rows]
    every = data.evidence(data.view(random.permutation(suppliers)), train)

    def fitted_on(examples: np.ndarray) -> tuple:
        dev = train.take(rows).with_examples(train.take(examples))
        return "few-shot", every.take(np.r_[rows, examples]), gold_of(dev, dev.texts)

    def share(rated, gold: Gold, label: int, corpus: np.ndarray):
        p = rated.fit.calibrator.probabilities(every.take(corpus))[:, label]
        return residuals_of(gold, rated.held_out.probabilities)[label].share(Probabilities.of(p))

    def f1(fit, label: int, corpus: np.ndarray) -> float:
        chosen = fit.calibrator.probabilities(every.take(corpus)) >= fit.thresholds
        return 100 * trust_in_labels(Gold.of(train.targets[corpus]), chosen)[label].f1

    plain = fitted_on(rows[:0])
    before = data.fitter.rate(*plain)
    found = []
    for label, examples in sought.items():
        unseen = np.setdiff1d(others, examples[:FEW])
        after = data.fitter.fit(*fitted_on(examples[:FEW]))
        many = fitted_on(examples)
        _, low, high = share(before, plain[2], label, others)
        moved = share(data.fitter.rate(*many), many[2], label, others).share
        found.append(
            [f1(before.fit, label, unseen), f1(after, label, unseen), low <= moved <= high]
        )
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=2)
    options = arguments.parse_args()
    results = {}
    for data in slices(options):
        random = np.random.default_rng(0)
        found = [row for rows in data.draws(options.draws) for row in one_draw(data, rows, random)]
        results[data.name] = np.mean(found, axis=0)
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(
        ["Slice", "F1 before", "After ten", "Share within its former interval after thirty"],
        [
            [name, f"{old:.1f}", f"{new:.1f}", f"{kept:.0%}"]
            for name, (old, new, kept) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
