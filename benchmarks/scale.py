"""Time and memory at 10,000 and 100,000 documents, and the cache at 10 million pairs."""

import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.common import in_another_process, print_table, timed_command
from setsc.jobs.cache import ScoreCache, digest
from setsc.wording import size_text


def write(folder: Path) -> None:
    from benchmarks.random_checkpoint import TINY, write_checkpoint

    write_checkpoint(folder, TINY["llada"] | {"n_layers": 1})


def documents(folder: Path) -> None:
    in_another_process(write, folder / "model")
    runs = {}
    for count in (10_000, 100_000):
        with (folder / "in.csv").open("w") as file:
            file.write("id,text\n")
            file.writelines(f"{n},this document {n} does express the label\n" for n in range(count))
        os.environ["SETSC_CACHE_DIR"] = str(folder / f"cache-{count}")
        runs[count] = timed_command(
            *("classify", folder / "in.csv", "-o", folder / "out.csv", "-l", "true", "-l", "false"),
            *("--model", folder / "model", "--device", "cpu"),
        )
    small, large = runs.values()
    rows = [[f"{n:,}", f"{run.seconds:.1f} s", size_text(run.memory)] for n, run in runs.items()]
    ratios = ["Ratio", f"{large.seconds / small.seconds:.1f}", f"{large.memory / small.memory:.2f}"]
    print_table(["Documents", "Time", "Peak memory"], [*rows, ratios])


def cache(folder: Path) -> None:
    labels = [f"label {n}" for n in range(40)]
    scores = np.ones((200, 40), np.float32)
    blocks = [[digest(f"{block} {row}") for row in range(200)] for block in range(1250)]
    with closing(ScoreCache(folder / "large.sqlite")) as store:
        started = time.perf_counter()
        for keys in blocks:
            store.write_scores("scorer", keys, labels, scores, scores < 0)
        written = time.perf_counter()
        assert all((store.read_scores("scorer", keys, labels)[0] == 1).all() for keys in blocks)
        read = time.perf_counter()
        held = store.contents()
    row = [
        f"{held.pairs:,}",
        size_text(held.bytes),
        f"{written - started:.0f} s",
        f"{read - written:.0f} s",
    ]
    print_table(["Pairs", "On disk", "Writing all", "Reading all"], [row])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        documents(Path(name))
        cache(Path(name))
