"""How often `--tone` is right, with each review's true topics given and the CPU default judging."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import parser, print_table, timed_command

TONES = ("positive", "negative")


def row_of(file: Path) -> list[str]:
    reviews = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    topics = sorted({topic for review in reviews for topic in review["tones"]})
    labels = [word for topic in topics for word in ("-l", topic)]
    with tempfile.TemporaryDirectory() as name:
        gold = Path(name, "gold.json")
        gold.write_text(
            json.dumps([{"text": r["text"], "labels": list(r["tones"])} for r in reviews])
        )
        asked = [*labels, "--model", "minilm", "--corrections", gold, "--tone", "--quiet"]
        found = map(json.loads, timed_command("classify", file, *asked).result.splitlines())
    pairs = [
        (tone, row["tones"][topic])
        for review, row in zip(reviews, found, strict=True)
        for topic, tone in review["tones"].items()
        if tone in TONES and topic in row["tones"]
    ]
    truth, said = np.array(pairs).T
    is_clear = said != "unclear"
    right = [(said[is_clear & (truth == tone)] == tone).mean() for tone in TONES]
    rates = (*right, np.mean(right), 1 - is_clear.mean())
    return [file.stem, f"{len(pairs):,}", *(f"{rate:.1%}" for rate in rates)]


if __name__ == "__main__":
    files = sorted((parser(__doc__).parse_args().data_dir / "tone").glob("*.jsonl"))
    header = ["Reviews", "Pairs", "Positives right", "Negatives right", "Their mean", "Unclear"]
    print_table(header, map(row_of, files))
