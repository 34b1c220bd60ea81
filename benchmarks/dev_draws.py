"""How the methods compare when dev is another 200 rows: five draws from each train slice."""

import numpy as np

from benchmarks.common import draws, parser, points_of, print_table, with_train
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.examples import CorpusSample

METHODS = ("temperature", "pooled", "few-shot")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="minilm")
    options, results = arguments.parse_args(), {}
    with Runtime(Settings([options.model], few_shot=True)) as runtime:
        for name, train, test in with_train(options.data_dir):
            plain, corpus, found = runtime.start(test.labels), CorpusSample.of(train.texts, 0), []
            for dev in draws(train, 5):
                alone = runtime.calibrate(plain, dev).profiles
                profiles = [*map(alone.get, METHODS), runtime.calibrate(plain, dev, corpus).profile]
                found.append(
                    [
                        points_of(test, runtime.predict(p, test.texts).chosen).mean()
                        for p in profiles
                    ]
                )
            results[name] = np.array(found)
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(
        ["Slice", "Temperature", "Pooled", "Few-shot", "With the train texts as corpus"],
        [
            [name, *(f"{x.mean():.1f} ± {x.std(ddof=1):.1f}" for x in found.T)]
            for name, found in results.items()
        ],
    )


if __name__ == "__main__":
    main()
