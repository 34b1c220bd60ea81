"""How often the 95% interval of a label's share holds the truth, over many dev draws.

MiniLM is fitted few-shot on 200 train rows. The corpus is the other train rows, so that dev is a
random sample of the same documents.
"""

import numpy as np

from benchmarks.common import parser, print_table
from benchmarks.slices import slices
from setsc.calibration.audit import residuals_of, wilson

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=20)
    options = arguments.parse_args()
    table = []
    for data in slices(options.data_dir):
        found = []
        for rows in data.draws(options.draws):
            (evidence, gold) = data.dev(rows)
            corpus = data.others(rows)
            rated = data.fitter.rate("few-shot", evidence, gold)
            every = rated.fit.calibrator.probabilities(data.seen.take(corpus)).T
            truths = data.train.gold[corpus].mean(axis=0)
            for residuals, p, truth, rate in zip(
                residuals_of(gold, rated.held_out.probabilities),
                every,
                truths,
                gold.rates,
                strict=True,
            ):
                _, low, high = residuals.share(len(p), p.mean(), (p * (1 - p)).mean())
                found.append([low <= truth <= high, high - low, np.ptp(wilson(rate, len(rows)))])
        covered, width, alone = np.mean(found, axis=0)
        table.append([data.name, f"{covered:.1%}", f"{width / alone:.2f}"])
    print_table(["Slice", "Coverage", "Width, against the dev labels alone"], table)
