"""The same scorers on Dask workers. Workers get texts and return numbers; they touch no file."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property
from itertools import cycle, islice
from logging.handlers import BufferingHandler
from operator import methodcaller
from typing import Any
from unittest.mock import patch

import dask
import numpy as np
from distributed import Client, Nanny, Scheduler, SpecCluster, as_completed

from setsc.messages import UsageError, explained, log
from setsc.models.devices import Hardware, detect
from setsc.scoring.features import WordQuery
from setsc.scoring.hosts import Host
from setsc.scoring.matrix import Embedded, Scored
from setsc.scoring.spec import EmbedderSpec, PairSpec, ScorerSpec

Work = Callable[[Host], Iterator[Any]]  # what a worker does with its own host

_TASKS_A_WORKER = 2  # One running and one waiting, so no worker idles while results travel.
_WAIT_SECONDS = 600
_REMEDY = "Check that each worker has this setsc and memory for the model, then run it again."
# Dask serves HTTP even with the dashboard off, and ":8787", its default, means every interface.
_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_LOCAL_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class ClusterHost(Host):
    def __init__(
        self, workers: int | None, scheduler: str | None, device: str, batch_tokens: int | None
    ) -> None:
        super().__init__(device, batch_tokens)
        self.asked = workers or 1
        self.address = scheduler
        self._resources = ExitStack()
        self._said: set[str] = set()

    @cached_property
    def hardware(self) -> Hardware:
        """The workers' hardware: a driver that only reads and writes may have no GPU."""
        if not self.address and not self._gpus:
            return detect(self.device)
        # Each worker tries its own GPU. One that the driver had touched might stay closed to it.
        with explained("The cluster failed", _REMEDY):
            found: list[Hardware] = list(self.client.run(detect, self._worker_device).values())
        with_gpu = [each for each in found if each.device.startswith("cuda")]
        if not with_gpu:
            return found[0]
        if not self.address and (self.asked > len(self._gpus) or ":" in self.device):
            raise UsageError(
                f"Each worker needs its own GPU, and {len(self._gpus)} are visible. Lower "
                "--workers, and choose GPUs with CUDA_VISIBLE_DEVICES instead of --device."
            )
        return min(with_gpu, key=lambda each: each.memory)

    @property
    def _worker_device(self) -> str:
        """A worker that setsc starts sees only its own GPU."""
        return self.device if self.address else self.device.partition(":")[0]

    @cached_property
    def _gpus(self) -> list[str]:
        return [] if self.device in ("cpu", "mps") else visible_gpus()

    @cached_property
    def workers(self) -> int:
        return max(self.asked, len(self.client.nthreads())) if self.address else self.asked

    @cached_property
    def client(self) -> Any:
        # Dask logs a lost worker with tracebacks; here it is retried, or reported in one line.
        self._resources.enter_context(dask.config.set({"logging.distributed": "critical"}))
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        target = self.address or self._start()
        fault = f"No Dask workers to be had at {self.address or 'this machine'}"
        with explained(fault, "Check the address, and that the workers have started."):
            client = self._resources.enter_context(Client(target, timeout=15, set_as_default=False))
            if len(client.nthreads()) < self.asked:
                log.info(f"Waiting for {self.asked} workers to join.")
            client.wait_for_workers(self.asked, timeout=_WAIT_SECONDS)
        return client

    def _start(self) -> Any:
        threads = str(max(1, (os.cpu_count() or 1) // self.asked))
        environment = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads)
        spawning = {f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in environment.items()}
        self._resources.enter_context(dask.config.set(_LOCAL_SETTINGS | spawning))
        # Dask's memory limit would kill a worker for holding a model.
        options = _LOOPBACK | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
        each = enumerate(worker_environments(self.asked, self._gpus))
        workers = {n: {"cls": Nanny, "options": options | {"env": env}} for n, env in each}
        scheduler = {"cls": Scheduler, "options": _LOOPBACK | {"port": 0}}
        with patch.dict(os.environ):  # Dask sets the workers' variables in this process too.
            cluster = SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL)
            return self._resources.enter_context(cluster)

    def score(
        self,
        spec: PairSpec,
        texts: Sequence[str],
        labels: Sequence[str],
        wanted: np.ndarray,
        states: bool,
    ) -> Iterator[Scored]:
        passes = wanted.sum(axis=1).clip(max=1 if spec.shares_document else None)
        return self._run(
            (rows, methodcaller("score", spec, some, list(labels), wanted[rows], states))
            for rows, some in self._tasks(spec, texts, passes)
        )

    def embed(
        self,
        spec: EmbedderSpec,
        texts: Sequence[str],
        query: WordQuery | None = None,
        keep_tokens: bool = False,
    ) -> Iterator[Embedded]:
        tasks = self._tasks(spec, texts, np.ones(len(texts)))
        work = ((rows, methodcaller("embed", spec, own, query, keep_tokens)) for rows, own in tasks)
        return self._run(work)

    def _tasks(self, spec: ScorerSpec, texts: Sequence[str], passes: np.ndarray) -> list[Any]:
        """Each one's rows and texts: about two batches, so that little is lost with a worker."""
        if not self.address:  # Once here, not once in every worker.
            spec.backend().download()
        rows = np.flatnonzero(passes)
        tokens = np.array([min(len(texts[row]) / 4, spec.max_tokens) + 16 for row in rows.tolist()])
        task_size = 2 * (self.batch_tokens or self.hardware.batch_tokens(spec.backend().memory))
        task_numbers = (tokens * passes[rows]).cumsum() // task_size
        tasks = np.split(rows, 1 + np.flatnonzero(np.diff(task_numbers)))
        return [(task, [texts[row] for row in task]) for task in tasks]

    def _run(self, tasks: Iterable[tuple[np.ndarray, Work]]) -> Iterator[Any]:
        """Their batches as they finish, with a bounded number in flight."""
        # With `auto`, a worker whose GPU failed would go on with its CPU, and tell nobody.
        device = self.hardware.device
        client = self.client
        waiting = iter(tasks)
        running = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for task in islice(waiting, count):
                running.add(client.submit(_on_worker, device, self.batch_tokens, *task, pure=False))

        submit(self.workers * _TASKS_A_WORKER)
        for future in running:
            with explained("The cluster failed", _REMEDY):
                batches, notices = future.result()
            future.release()
            submit(1)
            for notice in notices:
                if notice not in self._said:
                    self._said.add(notice)
                    log.warning(notice)
            yield from batches

    def close(self) -> None:
        self._resources.close()


def visible_gpus() -> list[str]:
    """Their names for CUDA_VISIBLE_DEVICES. Counting them takes hold of none."""
    import torch

    count = torch.cuda.device_count()
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return chosen.split(",")[:count] if chosen else [str(index) for index in range(count)]


def worker_environments(workers: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """Each worker sees one GPU. They share one only until it is known whether it works."""
    if not gpus:
        return [{}] * workers
    return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in islice(cycle(gpus), workers)]


_worker_host = cache(Host)
_one_at_a_time = threading.Lock()  # A worker started with several threads still has one model.


def _on_worker(device: str, batch_tokens: int | None, rows: np.ndarray, work: Work) -> Any:
    """The batches, numbered as the driver numbers them, and the warnings for it to show."""
    notices = BufferingHandler(1000)
    notices.setLevel(logging.WARNING)
    with _one_at_a_time:
        log.addHandler(notices)
        try:
            done = work(_worker_host(device, batch_tokens))
            batches = [replace(batch, documents=rows[batch.documents]) for batch in done]
        finally:
            log.removeHandler(notices)
    return batches, [record.getMessage() for record in notices.buffer]
