"""The whole command with a static student, on a million short texts with 28 labels.

Each text joins halves of two GoEmotions comments. Four in ten also get a word that was never seen
before, since a real corpus keeps bringing new ones.
"""

import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import tokenizers

from benchmarks import common
from benchmarks.common import in_another_process, print_table, timed_command
from setsc.profile.format import load_profile

NEW_WORDS = 0.4
FOR_MINILM = 5000
AT_ONCE = 8192
ROUNDS = 2
REPORT = ["--by", "opened:month", "--by", "region", "--report"]


def write_corpus(path: Path, comments: list[str], rows: int, is_wide: bool) -> None:
    draw = random.Random(0)
    words = [comment.split() for comment in comments]
    with path.open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["id", "text", *(["ticket", "opened", "region"] if is_wide else ())])
        for row in range(rows):
            first, second = draw.sample(words, 2)
            text = first[: len(first) // 2] + second[len(second) // 2 :]
            if draw.random() < NEW_WORDS:
                text.append("".join(draw.choices(ascii_lowercase, k=7)))
            more = [draw.randrange(rows // 2), f"2026-{row % 12 + 1:02}-01", draw.choice("NESW")]
            table.writerow([row, " ".join(text), *(more if is_wide else ())])


def prepare(folder: Path, data_dir: Path | None, rows: int) -> None:
    dev, test = (common.split(data_dir, "goemotions", part) for part in ("dev", "test"))
    comments = common.corpus_texts(data_dir, "goemotions") if data_dir else test.texts
    sizes = {"all": rows, "tenth": rows // 10, "wide-all": rows, "wide-tenth": rows // 10}
    for name, size in (sizes | {"few": FOR_MINILM}).items():
        write_corpus(folder / f"{name}.csv", comments, size, is_wide="wide" in name)
    names = np.array([label.name for label in dev.labels])
    gold = zip(dev.texts, dev.truth, strict=True)
    records = [{"text": text, "labels": names[row].tolist()} for text, row in gold]
    (folder / "dev.json").write_text(json.dumps(records))
    teacher = folder / "minilm.json"
    labels = [word for name in names for word in ("-l", name)]
    common.setsc(
        "calibrate", folder / "dev.json", *labels, "--model", "minilm", "--few-shot", "-o", teacher
    )
    student = ["--student", "static", "--limit", 2000, "-o", folder / "static.json"]
    common.setsc("distill", folder / "few.csv", "--profile", teacher, *student)


def time_the_peers(folder: Path) -> None:
    """On texts that are in memory already, and with nothing written."""
    from model2vec import StaticModel

    table = load_profile(folder / "static.json").recipe.static.table
    tokenizer = tokenizers.Tokenizer.from_str(table.definition)
    vectors = np.random.default_rng(0).normal(size=table.features.shape).astype(np.float32)
    model = StaticModel(vectors, tokenizers.Tokenizer.from_str(table.definition))
    with (folder / "all.csv").open(encoding="utf-8", newline="") as stream:
        texts = [row["text"] for row in csv.DictReader(stream)]

    def tokenise() -> None:
        remaining = iter(texts)
        while block := list(islice(remaining, AT_ONCE)):
            [encoding.ids for encoding in tokenizer.encode_batch_fast(block)]

    seconds = {"tokenizers": fastest(tokenise), "model2vec": fastest(lambda: model.encode(texts))}
    (folder / "peers.json").write_text(json.dumps(seconds))


def fastest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def measure(folder: Path, rows: int) -> None:
    def classify(
        corpus: str, *more: object, profile: str = "static", rounds: int = 1
    ) -> common.Timed:
        asked = ["classify", folder / f"{corpus}.csv", "--profile", folder / f"{profile}.json"]
        runs = [timed_command(*asked, "--quiet", *more) for _ in range(rounds)]
        return min(runs, key=lambda run: run.seconds)

    to_csv, to_parquet = (["-o", folder / f"out.{kind}"] for kind in ("csv", "parquet"))
    few = classify("few", *to_csv, "--no-cache", profile="minilm")
    one = classify("few", *to_csv, "--no-cache", "--limit", 1, profile="minilm")
    rates = {"MiniLM few-shot, less its start": FOR_MINILM / (few.seconds - one.seconds)}
    in_another_process(time_the_peers, folder)
    peers = json.loads((folder / "peers.json").read_text())
    rates["tokenizers alone"] = rows / peers["tokenizers"]
    rates["model2vec's encode alone"] = rows / peers["model2vec"]

    cases = {
        "To CSV": ("", to_csv),
        "To Parquet": ("", to_parquet),
        "With --unique": ("wide-", [*to_csv, "--unique", "--id-column", "ticket"]),
        "With --join": ("wide-", [*to_csv, "--join", "ticket"]),
        "With a report on two splits": ("wide-", [*to_csv, *REPORT, folder / "report"]),
    }
    table = []
    for name, (kind, more) in cases.items():
        tenth = classify(f"{kind}tenth", *more)
        whole = classify(f"{kind}all", *more, rounds=1 if kind else ROUNDS)
        ratios = ["" if kind else f"{rows / whole.seconds / rate:.2f}" for rate in rates.values()]
        seconds = (f"{run.seconds:.1f}" for run in (tenth, whole))
        table.append(
            [name, *seconds, *(round(run.memory / 1e6) for run in (tenth, whole)), *ratios]
        )
    header = ["The command", "A tenth, s", "All, s", "A tenth, MB", "All, MB"]
    print_table([*header, "× MiniLM", "× tokenizers", "× model2vec"], table)
    print_table(
        ["Against", "Documents/s"], [[name, f"{rate:,.0f}"] for name, rate in rates.items()]
    )

    sentence = [
        "classify",
        "--text",
        "Thanks a lot!",
        "--profile",
        folder / "static.json",
        "--quiet",
    ]
    ours = fastest(lambda: timed_command(*sentence))
    torch = fastest(lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True))
    print(f"One sentence takes {ours:.2f} s, and importing torch {torch:.2f} s.")


def main() -> None:
    arguments = common.parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as name:
        in_another_process(prepare, Path(name), options.data_dir, options.rows)
        measure(Path(name), options.rows)


if __name__ == "__main__":
    main()
