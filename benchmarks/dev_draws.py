"""How an embedder's methods compare when dev is another 200 rows: five draws from each slice."""

from dataclasses import replace

import numpy as np

from benchmarks.common import print_table
from benchmarks.slices import Slice, parser, slices
from setsc.calibration.few_shot.teaching import Unlabelled


def one_draw(data: Slice, rows: np.ndarray, with_corpus: bool) -> dict[str, float]:
    evidence, gold = data.dev(rows)
    fits = {
        "Temperature": data.fitter.fit("temperature", evidence, gold),
        "Pooled": data.fitter.fit("pooled", evidence, gold),
        "Few-shot without words": data.fitter.fit("few-shot", replace(evidence, words=None), gold),
        "Few-shot": data.fitter.fit("few-shot", evidence, gold),
    }
    if with_corpus:
        corpus = data.evidence(data.view(rows), data.train.take(data.others(rows)))
        taught = replace(data.fitter, corpus=Unlabelled(corpus, data.plain.phrases))
        fits["With the corpus"] = taught.fit("few-shot", evidence, gold)
    return {name: data.points(fit).mean() for name, fit in fits.items()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--no-corpus", action="store_true", help="embed only the rows drawn")
    options = arguments.parse_args()
    results = {}
    for data in slices(options):
        draws = [one_draw(data, rows, not options.no_corpus) for rows in data.draws(5)]
        results[data.name] = np.array([list(draw.values()) for draw in draws])
    results["mean"] = np.mean(list(results.values()), axis=0)
    rows = [
        [name, *(f"{method.mean():.1f} ± {method.std(ddof=1):.1f}" for method in found.T)]
        for name, found in results.items()
    ]
    print_table(["Slice", *draws[0]], rows)


if __name__ == "__main__":
    main()
