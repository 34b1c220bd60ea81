"""How MiniLM's methods compare when dev is another 200 rows: five draws from each train slice."""

from dataclasses import replace

import numpy as np

from benchmarks.common import parser, print_table
from benchmarks.slices import slices
from setsc.calibration.few_shot.teaching import Unlabelled

if __name__ == "__main__":
    results = {}
    for data in slices(parser(__doc__).parse_args().data_dir):
        found = []
        for rows in data.draws(5):
            dev = data.dev(rows)
            corpus = data.seen.take(data.others(rows))
            taught = replace(data.fitter, corpus=Unlabelled(corpus, data.plain.phrases))
            fits = [
                data.fitter.fit(method, *dev) for method in ("temperature", "pooled", "few-shot")
            ]
            found.append([data.points(fit).mean() for fit in (*fits, taught.fit("few-shot", *dev))])
        results[data.name] = np.array(found)
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(
        ["Slice", "Temperature", "Pooled", "Few-shot", "With the other texts as corpus"],
        [
            [name, *(f"{x.mean():.1f} ± {x.std(ddof=1):.1f}" for x in found.T)]
            for name, found in results.items()
        ],
    )
