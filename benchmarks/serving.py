"""`setsc serve` against `classify` on the same profile, and its memory over many requests."""

import asyncio
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import SETSC, parser, print_table, split
from setsc.pipeline.adopting import save_profile
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate

CLIENTS = 32
LABELS = 11
CASES = {"minilm": 960, "deberta": 32}  # how many texts give some seconds' work
ALONE = 24


@contextmanager
def server(profile: Profile) -> Iterator[tuple[psutil.Process, int]]:
    with tempfile.TemporaryDirectory() as folder:
        save_profile(profile, path := Path(folder, "profile.json"))
        command = [*SETSC, "serve", "--profile", path, "--port", "0", "--quiet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield psutil.Process(process.pid), int(process.stdout.readline().split(":")[-1])
            finally:
                process.terminate()


async def client(port: int, texts: Iterator[str]) -> list[float]:
    """Bare HTTP, since the clients share the server's cores. Gives each request's seconds."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    times = []
    for text in texts:
        body = json.dumps({"texts": [text]})
        head = "POST /classify HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        started = time.perf_counter()
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        reply = await reader.readuntil(b"\r\n\r\n")
        assert reply.startswith(b"HTTP/1.1 200")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
        times.append(time.perf_counter() - started)
    writer.close()
    return times


def served_rate(port: int, texts: Sequence[str]) -> float:
    async def crowd() -> None:
        shared = iter(texts)
        await asyncio.gather(*(client(port, shared) for _ in range(CLIENTS)))

    started = time.perf_counter()
    asyncio.run(crowd())
    return len(texts) / (time.perf_counter() - started)


def classify_rate(runtime: Runtime, profile: Profile, texts: Sequence[str]) -> float:
    """With the model loaded, and no file to read or write."""
    started = time.perf_counter()
    with runtime.job():
        list(runtime.predict(profile, texts).predictions(profile))
    return len(texts) / (time.perf_counter() - started)


def added_wait(runtime: Runtime, profile: Profile, port: int, texts: Sequence[str]) -> list[float]:
    """The medians of the model's own seconds for one text, and of what the server adds."""
    (spec,) = profile.scorers
    host = runtime.runner.host
    every = np.ones((1, len(profile.labels)), bool)
    found = []
    for text in texts:
        started = time.perf_counter()
        if profile.pair_scorers:
            list(host.scorer(spec).score([text], profile.phrases, every, False))
        else:
            list(host.embedder(spec).embed([text]))
        model = time.perf_counter() - started
        time.sleep(0.05)  # torch's threads spin for a moment, and would slow the other process.
        found.append([model, asyncio.run(client(port, iter([text])))[0] - model])
        time.sleep(0.05)
    return np.median(found, axis=0).tolist()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--requests", type=int, default=100_000, help="for the memory")
    options = arguments.parse_args()
    dev = split(options.data_dir, "goemotions", "dev")
    texts = split(options.data_dir, "goemotions", "test").texts
    rows = []
    sizes = []
    for model, count in CASES.items():
        with Runtime(Settings([model], prompt=["feeling"], few_shot=model == "minilm")) as runtime:
            profile = calibrate(runtime, runtime.start(dev.labels[:LABELS]), dev).profile
        some = [f"{texts[n % len(texts)]} {n}" for n in range(count)]
        with server(profile) as (process, port), Runtime(Settings(no_cache=True)) as runtime:
            classify_rate(runtime, profile, some[:8])
            rates = [
                (served_rate(port, some), classify_rate(runtime, profile, some)) for _ in range(3)
            ]
            served, direct = np.max(rates, axis=0)
            alone, added = added_wait(runtime, profile, port, some[:ALONE])
            rows.append(
                [
                    model,
                    f"{direct:.1f}",
                    f"{served / direct:.0%}",
                    f"{1000 * alone:.1f}",
                    f"{1000 * added:.1f}",
                ]
            )
            for part in range(10 if model == "minilm" else 0):
                served_rate(port, [f"Ticket {part} {n}" for n in range(options.requests // 10)])
                sizes.append(f"{process.memory_info().rss / 1e6:.0f}")
    print_table(
        ["Model", "classify, documents/s", "Served", "The model alone, ms", "Added, ms"], rows
    )
    print(f"MB after each tenth of {options.requests:,} requests: {', '.join(sizes)}")


if __name__ == "__main__":
    main()
