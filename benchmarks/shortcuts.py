"""What 8 bits do to the CPU default's F1, on test documents."""

from dataclasses import replace

from benchmarks.common import parser, points_of, print_table, split
from setsc.evaluation.benchmarks import benchmarks
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.eval import evaluate

# The shortcut, the benchmark, its test rows, and the settings that both sides have.
RUNS = [
    ({"int8": True}, "reuters", 200, {"read_once": True}),
]

if __name__ == "__main__":
    data_dir = parser(__doc__).parse_args().data_dir
    rows = []
    for shortcut, name, limit, both in RUNS:
        dev = split(data_dir, name, "dev")
        test = split(data_dir, name, "test").take(range(limit))
        usual = Settings(["deberta"], prompt=[benchmarks()[name].prompt], method="pooled", **both)
        given = []
        for settings in (usual, replace(usual, **shortcut)):
            with Runtime(settings) as runtime:
                result = evaluate(runtime, runtime.start(dev.labels), test, dev)
                given.append(result.decisions.chosen)
        scores = ("{:.1f} / {:.1f}".format(*points_of(test, chosen)) for chosen in given)
        rows.append([*shortcut, name, *scores, f"{(given[0] != given[1]).mean():.1%}"])
    print_table(["Shortcut", "Benchmark", "Without", "With", "Decisions changed"], rows, 2)
