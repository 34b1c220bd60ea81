"""The results table of docs/results.md: small models on the six benchmarks, beside the paper."""

from benchmarks.common import evaluate, f1, parser, print_table
from setsc.report.benchmarks import benchmarks

# Whole, the Jigsaw slice takes the CPU default half an hour more on two plain cores.
CUT = "--max-tokens 64 --limit 600"
RUNS = {
    "goemotions": [
        "--model deberta",
        "--model deberta --model e5-base",
        "--model e5-base",
        "--model minilm",
    ],
    "reuters": ["--model deberta --read-once", "--model e5-base", "--model minilm"],
    "jigsaw": [f"--model deberta {CUT}", "--model e5-base", "--model minilm"],
    "ecthr": ["--model minilm"],
    "aapd": ["--model minilm"],
    "eurlex": ["--model minilm"],
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--whole", action="store_true", help="cut nothing short: takes hours")
    options = arguments.parse_args()
    rows = []
    for name, runs in RUNS.items():
        for run in runs:
            flags = run.removesuffix(f" {CUT}") if options.whole else run
            methods = evaluate(name, options.data_dir, *flags.split(), "--few-shot")["methods"]
            scores = [f1(methods[m]) for m in ("uncalibrated", "temperature", "pooled", "few-shot")]
            intervals = (methods["few-shot"][f"{each}_f1_interval"] for each in ("micro", "macro"))
            spread = " / ".join(f"{100 * low:.1f}–{100 * high:.1f}" for low, high in intervals)
            rows.append([name, flags.replace("--model ", ""), *scores, spread])
        for paper in benchmarks()[name].published:
            rows.append([name, f"The paper: {paper['system']}", "", f1(paper), "", "", ""])
    zero_shot = [f"{method} (zero-shot)" for method in ("Uncalibrated", "Temperature", "Pooled")]
    print_table(["Benchmark", "Model", *zero_shot, "Few-shot", "Its 95% intervals"], rows, 2)


if __name__ == "__main__":
    main()
