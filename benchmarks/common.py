"""What the scripts share: the data folder, running the command, and printing a table."""

import argparse
import ctypes
import json
import multiprocessing
import os
import platform
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from setsc.data.dataset import Dataset
from setsc.data.read.documents import Corpus
from setsc.data.table import ReadOptions
from setsc.fit.runtime import Runtime
from setsc.fit.specs import make_specs
from setsc.heads.trust import micro_macro
from setsc.report.benchmarks import benchmarks
from setsc.report.pages import markdown_table
from setsc.report.sections import points
from setsc.scoring.prompts import Prompt
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings

SETSC = [sys.executable, "-m", "setsc"]


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--data-dir", type=Path, help="the benchmark slices; default: the hub")
    return made


def split(data_dir: Path | None, benchmark: str, name: str) -> Dataset:
    if data_dir:
        return benchmarks()[benchmark].read_split(data_dir, name)
    if name == "train":
        sys.exit("This needs a train slice: give --data-dir.")
    return benchmarks()[benchmark].load(None)[name == "test"]


def has_train(data_dir: Path | None, benchmark: str) -> bool:
    return bool(data_dir and (benchmarks()[benchmark].folder(data_dir) / "train.jsonl").exists())


def corpus_texts(data_dir: Path, benchmark: str) -> list[str]:
    """Those of its corpus.jsonl or else its train slice, each once, and none of dev or test."""
    larger = data_dir / benchmark / "corpus.jsonl"
    if larger.exists():
        texts = [document.text for document in Corpus([str(larger)], ReadOptions())]
    else:
        texts = split(data_dir, benchmark, "train").texts
    taken = {text for name in ("dev", "test") for text in split(data_dir, benchmark, name).texts}
    return [text for text in dict.fromkeys(texts) if text not in taken]


def spec_of(model: object, prompt: object = "default", **settings: Any) -> ScorerSpec:
    asked = Settings(
        [str(model)], prompt=[prompt if isinstance(prompt, Prompt) else str(prompt)], **settings
    )
    return make_specs(asked, Runtime(asked).hardware)[0]


def points_of(test: Dataset, chosen: np.ndarray) -> np.ndarray:
    return 100 * np.array(micro_macro(Dataset.of(test.targets), chosen))


def setsc(*arguments: object) -> Any:
    """Run the command as a user would, and return the JSON that it prints."""
    done = subprocess.run([*SETSC, *map(str, arguments), "--json"], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def evaluate(benchmark: str, data_dir: Path | None, *arguments: object) -> Any:
    return setsc("eval", benchmark, *(["--data-dir", data_dir] if data_dir else []), *arguments)


def f1(result: dict[str, Any]) -> str:
    return f"{points(result['micro_f1'])} / {points(result['macro_f1'])}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text: int = 1) -> None:
    print(
        markdown_table(header, [list(map(str, row)) for row in rows], text), end="\n\n", flush=True
    )


@dataclass(frozen=True)
class Timed:
    result: Any
    seconds: float
    memory: int  # the most in use beyond what was at the start


def timed(work: Callable[[], Any], device: str = "cpu") -> Timed:
    import torch

    if device.startswith("cuda"):
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        started = time.perf_counter()
        result = work()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started
        return Timed(result, seconds, torch.cuda.max_memory_allocated() - before)
    if platform.libc_ver()[0] == "glibc":  # Or this run would hide in what the last one freed.
        ctypes.CDLL(None).malloc_trim(0)
    process = psutil.Process()
    finished = threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.05):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    finished.set()
    watcher.join()
    return Timed(result, seconds, max(sizes) - sizes[0])


def timed_command(*arguments: object) -> Timed:
    """The command's output, wall time and peak resident memory."""
    started = time.perf_counter()
    process = subprocess.Popen([*SETSC, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"setsc {arguments[0]} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return Timed(output, time.perf_counter() - started, usage.ru_maxrss * unit)


def in_another_process(work: Callable[..., None], *arguments: object) -> None:
    """For work that precedes `timed_command`: a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(work, *arguments).result()


def matrix_peak(device: str, dtype: str) -> float:
    """The best rate, in operations a second, of a few large matrix products."""
    import torch

    best = 0.0
    for size in (4096, 8192) if device.startswith("cuda") else (1536, 3072):
        a, b = torch.randn(2, size, size, device=device).to(getattr(torch, dtype))
        out = torch.empty_like(a)
        for _ in range(6):
            seconds = timed(lambda: torch.mm(a, b.T, out=out), device).seconds  # noqa: B023
            best = max(best, 2 * size**3 / seconds)
    return best
