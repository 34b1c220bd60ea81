"""100 rows from `sample --profile` against 100 random ones, after a first 200. MiniLM, few-shot."""

from dataclasses import replace

import numpy as np

from benchmarks.common import draws, parser, points_of, print_table, with_train
from setsc.files.labelled import Labelled
from setsc.runtime import Runtime
from setsc.settings import Settings

MORE = 100


def main() -> None:
    results = {}
    with Runtime(Settings(["minilm"], few_shot=True)) as runtime:
        for name, train, test in with_train(parser(__doc__).parse_args().data_dir):
            plain, found = runtime.start(test.labels), []
            for seed, dev in enumerate(draws(train, 5)):
                first, used = runtime.calibrate(plain, dev).profile, {d.id for d in dev.documents}
                pool = train.take(i for i, d in enumerate(train.documents) if d.id not in used)
                random = pool.take(np.random.default_rng(seed).permutation(len(pool.texts))[:MORE])
                chosen = pool.take(runtime.pick(first, pool.texts, dev.texts, MORE))
                seconds = (
                    Labelled.joined([dev, more])
                    for more in (random, replace(chosen, random=~chosen.random))
                )
                profiles = [first, *(runtime.calibrate(plain, both).profile for both in seconds)]
                found.append(
                    [points_of(test, runtime.predict(p, test.texts).chosen) for p in profiles]
                )
            results[name] = np.mean(found, axis=0)
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(
        ["Slice", "200 random", "300 random", "200 random and 100 chosen"],
        [
            [name, *(f"{micro:.1f} / {macro:.1f}" for micro, macro in its)]
            for name, its in results.items()
        ],
    )


if __name__ == "__main__":
    main()
