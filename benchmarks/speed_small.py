"""A whole MiniLM few-shot prediction against sentence-transformers' `encode`, and start-up time."""

import compileall
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import SETSC, parser, print_table, spec_of, split, timed
from benchmarks.speed_nli import typical
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate

CASES = {"short": ("goemotions", 300), "long": ("reuters", 60)}
_BATCH_SIZES = (8, 32, 128)
_REPEATS = 2


def predict(profile: Profile, texts: list[str]) -> None:
    with Runtime(Settings(device="cpu", no_cache=True)) as runtime:
        list(runtime.predict(profile, texts).predictions(profile))


def embedding(data_dir: object) -> None:
    import torch
    from sentence_transformers import SentenceTransformer

    spec = spec_of("minilm", device="cpu")
    rows = []
    theirs = [
        SentenceTransformer(str(spec.checkpoint().folder), device="cpu").to(getattr(torch, dtype))
        for dtype in {"float32", spec.dtype}
    ]
    for name, (benchmark, count) in CASES.items():
        dev = split(data_dir, benchmark, "dev")
        texts = typical(split(data_dir, benchmark, "test").texts, count)
        with Runtime(Settings(["minilm"], device="cpu", few_shot=True)) as runtime:
            full = calibrate(runtime, runtime.start(dev.labels), dev).profile
        small = replace(full.scorers[0], int8=True, int8_arithmetic=True)
        sides = [
            partial(predict, profile, texts)
            for profile in (full, replace(full, scorers=(small,), embedder=small))
        ]
        sides += [
            partial(m.encode, texts, batch_size=size) for m in theirs for size in _BATCH_SIZES
        ]
        ours, eight, *others = np.min(
            [[timed(side).seconds for side in sides] for _ in range(_REPEATS)], axis=0
        )
        rows.append(
            [name, f"{count / ours:.0f}", *(f"{min(others) / each:.2f}" for each in (ours, eight))]
        )
    print_table(["Documents", "Documents/s", "Against encode", "With --int8"], rows)


def seconds_to(command: list[str]) -> tuple[float, float]:
    """To its first line, and to its end."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        first = time.perf_counter() - started
        process.stdout.read()
    assert not process.returncode
    return first, time.perf_counter() - started


def start_up() -> None:
    compileall.compile_dir("setsc", quiet=1)  # As installing does, and as torch has been.
    ours = [*SETSC, "classify", "--text", "I was charged twice.", "-l", "billing", "-l", "bug"]
    commands = [*ours, "--no-cache", "--device", "cpu"], [sys.executable, "-c", "import torch"]
    (first, whole), (_, bare) = np.median(
        [list(map(seconds_to, commands)) for _ in range(3)], axis=0
    )
    row = [f"{first:.2f} s", f"{whole:.1f} s", f"{bare:.1f} s", f"{whole / bare:.1f}"]
    print_table(["First line", "One sentence", "import torch", "Ratio"], [row])


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    embedding(options.data_dir)
    start_up()
