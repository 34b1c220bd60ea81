"""How MiniLM's methods compare when dev is another 200 rows: five draws from each train slice."""

from dataclasses import replace

import numpy as np

from benchmarks.common import parser, print_table
from benchmarks.slices import slices
from setsc.calibration.few_shot.teaching import Unlabelled

if __name__ == "__main__":
    results = {}
    for its in slices(parser(__doc__).parse_args().data_dir):
        found = []
        for rows in its.draws(5):
            dev = its.dev(rows)
            corpus = its.seen.take(its.others(rows))
            taught = replace(its.fitter, corpus=Unlabelled(corpus, its.plain.phrases))
            fits = [
                its.fitter.fit(method, *dev) for method in ("temperature", "pooled", "few-shot")
            ]
            found.append([its.points(fit).mean() for fit in (*fits, taught.fit("few-shot", *dev))])
        results[its.name] = np.array(found)
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(
        ["Slice", "Temperature", "Pooled", "Few-shot", "With the other texts as corpus"],
        [
            [name, *(f"{x.mean():.1f} ± {x.std(ddof=1):.1f}" for x in found.T)]
            for name, found in results.items()
        ],
    )
