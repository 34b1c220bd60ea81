"""100 rows from `sample --profile` against 100 random ones, after a first 200. MiniLM, few-shot."""

from dataclasses import replace

import numpy as np

from benchmarks.common import parser, print_table
from benchmarks.slices import slices

MORE = 100

if __name__ == "__main__":
    results = {}
    for its in slices(parser(__doc__).parse_args().data_dir):
        found = []
        for seed, rows in enumerate(its.draws(5)):
            first = its.fitter.fit("few-shot", *its.dev(rows))
            pool = its.others(rows)
            profile = replace(its.plain, calibrator=first.calibrator, embedder=its.plain.scorers[0])
            texts = (its.train.take(each).texts for each in (pool, rows))
            chosen = its.dev(np.r_[rows, pool[its.runtime.pick(profile, *texts, MORE)]], len(rows))
            random = its.dev(np.r_[rows, np.random.default_rng(seed).permutation(pool)[:MORE]])
            seconds = (its.fitter.fit("few-shot", *dev) for dev in (random, chosen))
            found.append(list(map(its.points, (first, *seconds))))
        results[its.name] = np.mean(found, axis=0)
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(
        ["Slice", "200 random", "300 random", "200 random and 100 chosen"],
        [
            [name, *(f"{micro:.1f} / {macro:.1f}" for micro, macro in row)]
            for name, row in results.items()
        ],
    )
