"""The ceilings that MiniLM's shortlists impose on recall and F1."""

import numpy as np

from benchmarks.common import f1, parser, print_table, split
from setsc.calibration.evidence import Gold
from setsc.evaluation.metrics import shortlist_ceilings
from setsc.runtime import Runtime
from setsc.settings import Settings

if __name__ == "__main__":
    data_dir = parser(__doc__).parse_args().data_dir
    rows = []
    for name in ("aapd", "eurlex") if data_dir else ("eurlex",):
        test = split(data_dir, name, "test")
        for size in (8, 16, 32):
            with Runtime(Settings(["minilm"], shortlist=size)) as runtime:
                profile = runtime.start(test.labels)
                kept = ~np.isnan(runtime.predict(profile, test.texts).scores)
            most = shortlist_ceilings(Gold.of(test.targets), kept)
            rows.append([name, size, f"{100 * most.recall:.1f}", f1(vars(most))])
    print_table(["Benchmark", "Shortlist", "Recall at most", "F1 at most"], rows)
