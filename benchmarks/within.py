"""Whether the corpus run keeps to the time that `calibrate --within` was given, with no cache."""

import tempfile
from pathlib import Path

from benchmarks.common import parser, print_table, setsc, timed_command
from setsc.evaluation.benchmarks import benchmarks

# Slice, part and seconds. The longer limits leave time for the large model.
RUNS = ["goemotions:train:30", "jigsaw:train:360", "goemotions:train:600"]

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--runs", nargs="+", default=RUNS)
    options = arguments.parse_args()
    rows = []
    for name, part, limit in (run.split(":") for run in options.runs):
        folder = benchmarks()[name].folder(options.data_dir)
        prompt = benchmarks()[name].prompt
        with tempfile.TemporaryDirectory() as scratch:
            profile = Path(scratch, "profile.json")
            corpus = folder / f"{part}.jsonl"
            asked = ["--labels", folder / "labels.json", "--prompt", prompt, "-o", profile]
            found = setsc(
                "calibrate",
                folder / "dev.jsonl",
                *asked,
                "--corpus",
                corpus,
                "--within",
                f"{limit}s",
            )
            (route,) = (route for route in found["routes"] if route["chosen"])
            run = timed_command("classify", corpus, "--profile", profile, "--no-cache")
        rows.append(
            [
                f"{name} {part}",
                route["name"],
                limit,
                f"{route['seconds']:.0f}",
                f"{run.seconds:.0f}",
            ]
        )
    print_table(["Corpus", "Route", "Limit, s", "Estimate, s", "Taken, s"], rows, 2)
