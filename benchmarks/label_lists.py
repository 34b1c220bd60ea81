"""On Reuters: what a parent does to F1, and what a label keeps if dev was labelled without it."""

from dataclasses import replace

import numpy as np

from benchmarks.common import parser, points_of, print_table, split
from setsc.calibration.audit import trust_in_labels
from setsc.calibration.evidence import Gold
from setsc.files.gold.labelled import Labelled
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate


def main() -> None:
    data_dir = parser(__doc__).parse_args().data_dir
    dev, test = (split(data_dir, "reuters", part) for part in ("dev", "test"))
    linked = [replace(x, parent="grain") if x.name in ("wheat", "corn") else x for x in dev.labels]
    with Runtime(
        Settings(["deberta"], prompt=["news"], read_once=True, method="pooled")
    ) as runtime:

        def chosen(rows: Labelled) -> np.ndarray:
            profile = calibrate(runtime, runtime.start(rows.labels), rows).profile
            return runtime.predict(profile, test.texts).chosen

        def each_f1(given: np.ndarray) -> np.ndarray:
            return np.array([label.f1 for label in trust_in_labels(Gold.of(test.targets), given)])

        flat = chosen(dev)
        nested = chosen(dev.relabelled(linked).settled())
        unknown = [each_f1(chosen(dev.settled([x.name])))[i] for i, x in enumerate(dev.labels)]
    row = ["{:.1f} / {:.1f}".format(*points_of(test, given)) for given in (flat, nested)]
    print_table(
        ["Flat list", "With grain as a parent", "F1 that an unknown label keeps"],
        [[*row, f"{np.mean(unknown) / each_f1(flat).mean():.0%}"]],
    )


if __name__ == "__main__":
    main()
