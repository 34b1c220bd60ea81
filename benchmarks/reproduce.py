"""The paper's main table for the models that you name. Run it again to resume from the cache."""

from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.common import evaluate, f1, has_train, parser, print_table, split
from setsc.data.dataset import Dataset
from setsc.heads.temperature import best_rule
from setsc.heads.trust import micro_macro
from setsc.report.benchmarks import benchmarks

PAPER_MODELS = [
    *("llada-8b-base", "llada-8b-instruct", "dream-7b-base", "dream-7b-instruct"),
    *("bart-mnli", "deberta", "qwen2.5-7b"),
]


def supervised(data_dir: Path, name: str, limit: int | None) -> list[str]:
    train, dev, test = (split(data_dir, name, part) for part in ("train", "dev", "test"))
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        OneVsRestClassifier(LogisticRegression(C=10, class_weight="balanced", solver="liblinear")),
    ).fit(train.texts, train.truth)
    thresholds, _ = best_rule(model.predict_proba(dev.texts), Dataset.of(dev.targets))
    micro, macro = micro_macro(
        Dataset.of(test.targets[:limit]), model.predict_proba(test.texts[:limit]) >= thresholds
    )
    features = "logistic regression on TF-IDF of words and word pairs"
    system = f"Supervised: {features}, {len(train.texts):,} train rows"
    return [name, system, f1({"micro_f1": micro, "macro_f1": macro}), ""]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=PAPER_MODELS)
    arguments.add_argument("--benchmarks", nargs="+", choices=list(benchmarks()))
    arguments.add_argument("--limit", type=int, help="test rows; other flags go to `setsc eval`")
    options, more = arguments.parse_known_args()
    more += ["--limit", str(options.limit)] if options.limit else []
    rows = []
    for name in options.benchmarks or [
        n for n, b in benchmarks().items() if b.hub or options.data_dir
    ]:
        shortlist = ["--shortlist", 32] if name == "eurlex" else []
        for model in options.models:
            methods = evaluate(name, options.data_dir, "--model", model, *shortlist, *more)[
                "methods"
            ]
            rows.append([name, model, f1(methods["temperature"]), f1(methods["pooled"])])
        if has_train(options.data_dir, name):
            rows.append(supervised(options.data_dir, name, options.limit))
        rows += [
            [name, f"Published: {p.system}", f1(vars(p)), ""] for p in benchmarks()[name].published
        ]
    print_table(["Benchmark", "System", "The paper's thresholds", "Pooled"], rows, 2)


if __name__ == "__main__":
    main()
