"""Which models stay loaded, on made-up devices."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from setsc.messages import SetscError
from setsc.models import loading
from setsc.models.devices import Hardware, Precision
from setsc.scoring.batching import Batcher

GB = 10**9


@dataclass(frozen=True)
class Weights:
    name: str
    size: float

    def memory(self, precision):
        return self.size


LLADA, DREAM, MINILM = Weights("llada", 15 * GB), Weights("dream", 14 * GB), Weights("mini", 45e6)


class Device:
    """It runs out of memory as a real one would, and records each load."""

    def __init__(self, memory, taken_by_others=0, name="cuda"):
        self.hardware = Hardware(name, memory, True)
        self.free = memory - taken_by_others
        self.alive = weakref.WeakSet()
        self.loads = []

    def allocate(self, size):
        gc.collect(0)
        if sum(model.size for model in self.alive) + size > self.free:
            raise torch.OutOfMemoryError("CUDA out of memory")

    def load(self, weights, *_):
        self.allocate(weights.size)
        self.loads.append(weights.name)
        model = Weights(weights.name, weights.size)
        self.alive.add(model)
        return model

    def use(self, *models):
        for weights in models:
            loading.loaded.get(self.load, weights, self.hardware, Precision("float16"))
        return self.loads


@pytest.fixture(autouse=True)
def nothing_loaded(monkeypatch):
    monkeypatch.setattr(loading, "loaded", loading.LoadedModels())
    monkeypatch.setattr(loading, "fetch_weights", lambda _: None)


@pytest.mark.parametrize(("memory", "name"), [(16, "cuda"), (18, "cuda"), (24, "cpu")])
def test_a_large_model_and_the_embedder_are_each_loaded_once(memory, name):
    device = Device(memory * GB, name=name)
    assert device.use(MINILM, LLADA, MINILM, LLADA) == ["mini", "llada"]


def test_two_large_models_stay_where_they_fit():
    assert Device(32 * GB).use(LLADA, DREAM, LLADA, DREAM) == ["llada", "dream"]


@pytest.mark.parametrize(("memory", "taken_by_others"), [(24, 0), (40, 20)])
def test_only_a_large_model_makes_way_when_memory_lacks(memory, taken_by_others):
    device = Device(memory * GB, taken_by_others * GB)
    assert device.use(MINILM, LLADA, DREAM, MINILM, LLADA) == ["mini", "llada", "dream", "llada"]


def test_with_nothing_to_drop_it_is_an_error():
    with pytest.raises(SetscError, match="llada does not fit in the free memory"):
        Device(24 * GB, 20 * GB).use(MINILM, LLADA)


def test_an_idle_large_model_goes_before_the_batches_shrink():
    device = Device(30 * GB)
    device.use(LLADA, DREAM)

    def compute(batch):
        device.allocate(2 * GB)
        return batch, np.zeros(len(batch))

    batcher = Batcher(100, "float32")
    assert len(list(batcher.run(np.full(10, 10), compute))) == 1
    assert [model.name for model in device.alive] == ["dream"]


def test_threads_that_ask_at_once_share_one_load():
    device = Device(80 * GB)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(device.use, [LLADA] * 8))
    assert device.loads == ["llada"]
