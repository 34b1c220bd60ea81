"""How often the 95% interval of a label's share holds the truth, over many dev draws.

MiniLM is fitted few-shot on 200 train rows. The corpus is the other train rows, so that dev is a
random sample of the same documents.
"""

import numpy as np

from benchmarks.common import draws, parser, print_table, with_train
from setsc.calibration.audit import wilson
from setsc.runtime import Runtime
from setsc.settings import Settings


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=20)
    options, rows = arguments.parse_args(), []
    with Runtime(Settings(["minilm"], few_shot=True)) as runtime:
        for name, train, _ in with_train(options.data_dir):
            found = []
            for dev in draws(train, options.draws):
                used = {document.id for document in dev.documents}
                corpus = train.take(i for i, d in enumerate(train.documents) if d.id not in used)
                profile = runtime.calibrate(runtime.start(train.labels), dev).profile
                every = runtime.predict(profile, corpus.texts).probabilities.T
                for label, p, truth, seen in zip(
                    profile.names, every, corpus.gold.T, dev.gold.T, strict=True
                ):
                    _, low, high = profile.residuals[label].share(
                        len(p), p.mean(), (p * (1 - p)).mean()
                    )
                    found.append(
                        [
                            low <= truth.mean() <= high,
                            high - low,
                            np.ptp(wilson(seen.mean(), len(seen))),
                        ]
                    )
            covered, width, alone = np.mean(found, axis=0)
            rows.append([name, f"{covered:.1%}", f"{width / alone:.2f}"])
    print_table(["Slice", "Coverage", "Width, against the dev labels alone"], rows)


if __name__ == "__main__":
    main()
