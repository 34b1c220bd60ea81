"""A whole one-pass prediction against other runtimes' encoding alone, and start-up time."""

import compileall
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import SETSC, parser, print_table, spec_of, split, timed
from benchmarks.peers import Peers
from benchmarks.speed_nli import typical
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.scoring.spec import EmbedderSpec
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate

# The model, the slice, how many documents, and the peers' batch sizes to try.
CASES = {
    "minilm-short": ("minilm", "goemotions", 500, (16, 64)),
    "minilm-long": ("minilm", "reuters", 50, (2, 8)),
    "e5-short": ("e5-base", "goemotions", 80, (8, 32)),
}
PRECISIONS = {
    "float32": {"dtype": "float32"},
    "8 bits": {"int8": True},
    "default": {},
}
_REPEATS = 5


def predict(runtime: Runtime, profile: Profile, texts: list[str]) -> None:
    with runtime.job():  # with an empty cache
        list(runtime.predict(profile, texts).predictions(profile))


def encode(runtime: Runtime, spec: EmbedderSpec, texts: list[str]) -> np.ndarray:
    with runtime.job():
        return runtime.runner.vectors(spec, texts)


def describe_8_bits(name: str, encoder: Callable, texts: list[str], exact: np.ndarray) -> None:
    together = encoder(texts)
    alone = np.vstack([encoder([text]) for text in texts])
    cosine = (together * exact).sum(axis=1).mean()
    moved = (np.abs(together - alone).max(axis=1) > 1e-5).mean()
    print(f"{name}, 8 bits: cosine with float32 {cosine:.4f}; {moved:.0%} depend on their batch")


def one_case(data_dir: Path | None, case: str, scratch: Path) -> list[list[str]]:
    model, benchmark, count, batch_sizes = CASES[case]
    dev = split(data_dir, benchmark, "dev")
    texts = typical(split(data_dir, benchmark, "test").texts, count)
    with Runtime(Settings([model], device="cpu", few_shot=True, long="cut")) as runtime:
        fitted = calibrate(runtime, runtime.start(dev.labels), dev).profile
    runtime = Runtime(Settings(device="cpu", no_cache=True))
    sides = {}
    for precision, flags in PRECISIONS.items():
        spec = spec_of(model, fitted.scorers[0].prompt, device="cpu", **flags)
        profile = fitted.with_specs(lambda _, spec=spec: spec)
        sides["setsc", precision, 0] = partial(predict, runtime, profile, texts)
        sides["setsc, encoding", precision, 0] = partial(encode, runtime, spec, texts)
    exact = spec_of(model, device="cpu", dtype="float32")
    peers = Peers(exact, dev.texts, scratch)
    some = texts[:32]
    truth = runtime.runner.vectors(exact, some)
    small = spec_of(model, device="cpu", int8=True)
    describe_8_bits(f"{case}, setsc", partial(encode, runtime, small), some, truth)
    for (peer, precision), run in peers.runs.items():
        encoder = partial(peers.encode, run, batch_size=8)
        if precision == "float32":
            assert (encoder(some) * truth).sum(1).mean() > 0.9999, f"{peer} gives other vectors."
        else:
            describe_8_bits(f"{case}, {peer}", encoder, some, truth)
        for size in batch_sizes:
            sides[peer, precision, size] = partial(peers.encode, run, texts, size)

    rates: dict[tuple[str, str], float] = {}
    for _ in range(_REPEATS):
        for (name, precision, _size), work in sides.items():
            time.sleep(0.3)  # The last side's threads are still spinning.
            rate = count / timed(work).seconds
            rates[name, precision] = max(rate, rates.get((name, precision), 0))
    rows = []
    for precision in PRECISIONS:
        own = rates["setsc", precision]
        theirs = [rates.get((peer, precision)) for peer in ("ONNX Runtime", "OpenVINO")]
        compared = (
            [*(f"{rate:.0f}" for rate in theirs), f"{own / max(theirs):.2f}"]
            if all(theirs)
            else [""] * 3
        )
        encoding = rates["setsc, encoding", precision]
        rows.append([case, precision, f"{own:.0f}", f"{encoding:.0f}", *compared])
    return rows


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
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", default=list(CASES))
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = [
            row for case in options.cases for row in one_case(options.data_dir, case, Path(folder))
        ]
    timed_sides = ["setsc", "Its encoding", "ONNX Runtime", "OpenVINO"]
    print_table(["Case", "Precision", *timed_sides, "Against the faster"], table, 2)
    start_up()
