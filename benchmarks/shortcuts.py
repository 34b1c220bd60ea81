"""What 8 bits do to F1, on test documents."""

from dataclasses import replace

from benchmarks.common import parser, points_of, print_table, split
from setsc.evaluation.benchmarks import benchmarks
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.eval import evaluate

# For each model: the settings that both sides have, the benchmarks, and how many test rows.
FEW_SHOT = Settings(few_shot=True, long="cut")
RUNS = {
    "minilm": (FEW_SHOT, ["goemotions", "reuters", "jigsaw", "aapd"], None),
    "e5-base": (FEW_SHOT, ["goemotions", "jigsaw"], None),
    "deberta": (Settings(method="pooled", read_once=True), ["reuters"], 200),
}


def one_run(data_dir, usual: Settings, name: str, limit: int | None) -> list[str]:
    dev = split(data_dir, name, "dev")
    test = split(data_dir, name, "test")
    test = test.take(range(limit or len(test.texts)))
    usual = replace(usual, prompt=[benchmarks()[name].prompt])
    given = []
    for settings in (usual, replace(usual, int8=True)):
        with Runtime(settings) as runtime:
            result = evaluate(runtime, runtime.start(dev.labels), test, dev)
            given.append(result.decisions.chosen)
    scores = ("{:.1f} / {:.1f}".format(*points_of(test, chosen)) for chosen in given)
    return [*scores, f"{(given[0] != given[1]).mean():.1%}"]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=list(RUNS))
    options = arguments.parse_args()
    rows = []
    for model in options.models:
        both, names, limit = RUNS[model]
        for name in names:
            found = one_run(options.data_dir, replace(both, model=[model]), name, limit)
            rows.append([model, name, *found])
    print_table(["Model", "Benchmark", "Without", "With", "Decisions changed"], rows, 2)
