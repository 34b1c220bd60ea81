"""100 rows from `sample --profile` against 100 random ones, after a first 200. MiniLM, few-shot."""

import numpy as np

from benchmarks.common import print_table
from benchmarks.slices import parser, slices
from setsc.workflows.sample import pick

MORE = 100

if __name__ == "__main__":
    results = {}
    for data in slices(parser(__doc__).parse_args()):
        found = []
        for seed, rows in enumerate(data.draws(5)):
            first = data.fitter.fit("few-shot", *data.dev(rows))
            pool = data.others(rows)
            profile = data.profile(first)
            texts = (data.train.take(each).texts for each in (pool, rows))
            chosen = data.dev(
                np.r_[rows, pool[pick(data.runtime, profile, *texts, MORE)]], len(rows)
            )
            random = data.dev(np.r_[rows, np.random.default_rng(seed).permutation(pool)[:MORE]])
            seconds = (data.fitter.fit("few-shot", *dev) for dev in (random, chosen))
            found.append(list(map(data.points, (first, *seconds))))
        results[data.name] = np.mean(found, axis=0)
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(
        ["Slice", "200 random", "300 random", "200 random and 100 chosen"],
        [
            [name, *(f"{micro:.1f} / {macro:.1f}" for micro, macro in row)]
            for name, row in results.items()
        ],
    )
