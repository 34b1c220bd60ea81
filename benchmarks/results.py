"""The results table of docs/results.md: small models on the six benchmarks, beside the paper."""

from benchmarks.common import evaluate, f1, parser, print_table
from setsc.evaluation.benchmarks import benchmarks

# Reading Reuters whole takes the CPU default three times as long: hours on two plain cores.
CUT = "--max-tokens 64"
RUNS = {
    "goemotions": ["--model deberta", "--model mpnet", "--model minilm"],
    "reuters": [
        f"--model deberta {CUT}",
        "--model mpnet",
        "--model minilm",
        f"--model deberta --model mpnet {CUT}",
    ],
    "jigsaw": [f"--model deberta {CUT}", "--model minilm"],
    "ecthr": ["--model minilm", "--model minilm --long max"],
    "aapd": ["--model minilm"],
    "eurlex": ["--model minilm"],
}


def main() -> None:
    options, rows = parser(__doc__).parse_args(), []
    for name, runs in RUNS.items():
        for flags in runs:
            methods = evaluate(name, options.data_dir, *flags.split(), "--few-shot")["methods"]
            scores = [f1(methods[m]) for m in ("uncalibrated", "temperature", "pooled", "few-shot")]
            errors = " / ".join(f"{methods[m]['ece']:.3f}" for m in ("pooled", "few-shot"))
            rows.append([name, flags.replace("--model ", ""), *scores, errors])
        for paper in benchmarks()[name].published:
            rows.append([name, f"The paper: {paper['system']}", "", f1(paper), "", "", ""])
    zero_shot = [f"{method} (zero-shot)" for method in ("Uncalibrated", "Temperature", "Pooled")]
    print_table(["Benchmark", "Model", *zero_shot, "Few-shot", "ECE, pooled / few-shot"], rows, 2)


if __name__ == "__main__":
    main()
