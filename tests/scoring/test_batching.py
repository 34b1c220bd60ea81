from types import SimpleNamespace

import numpy as np
import pytest
import torch

from setsc.messages import SetscError
from setsc.models.devices import Hardware
from setsc.scoring import batching
from setsc.scoring.batching import Batcher

LENGTHS = np.array([3, 50, 7, 20, 20, 20, 1, 9])


def fitting(most):
    def compute(batch):
        if LENGTHS[batch].sum() > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return batch, torch.tensor(LENGTHS[batch]).float()

    return compute


def squaring(values, seen):
    def compute(batch):
        seen.append(values[batch].tolist())
        return batch, torch.tensor(values[batch], dtype=torch.float16).square().float()

    return compute


@pytest.fixture(params=["cpu", "gpu"])
def waits(request, monkeypatch):
    """On the made-up GPU, the size of each batch as it is waited for. None on the CPU."""
    if request.param == "cpu":
        return None
    waited = []

    class OnGpu(batching._Started):
        def __init__(self, size, *more):
            super().__init__(size, *more)
            self.arrival = SimpleNamespace(synchronize=lambda: waited.append(size))

    monkeypatch.setattr(batching, "_Started", OnGpu)
    return waited


def test_batches_keep_to_the_token_budget(waits):
    batches = [found.tolist() for _, found in Batcher(45, "float32").run(LENGTHS, fitting(50))]
    assert batches == [[50], [20, 20], [20, 9], [7, 3, 1]]
    assert waits in (None, [1, 2, 2, 3])


def test_a_gpu_has_its_next_batch_while_the_last_is_stored_and_a_cpu_does_not(waits):
    seen = []
    started = [len(seen) for _ in Batcher(45, "float32").run(LENGTHS, squaring(LENGTHS, seen))]
    assert started == ([1, 2, 3, 4] if waits is None else [2, 3, 4, 4])


def test_out_of_memory_shrinks_the_batch_and_loses_nothing(caplog, waits):
    done = list(Batcher(1000, "float32").run(LENGTHS, fitting(60)))
    assert sorted(np.concatenate([items for items, _ in done])) == list(range(len(LENGTHS)))
    assert "Out of memory" in caplog.text


def test_out_of_memory_on_one_prompt_names_the_remedy():
    with pytest.raises(SetscError, match="--max-tokens"):
        list(Batcher(1000, "float32").run(LENGTHS, fitting(10)))


def test_only_the_pairs_that_overflowed_are_scored_again(waits):
    seen, values = [], np.array([2, 512])
    done = Batcher(10_000, "float16").run(values, squaring(values, seen))
    assert [(items.item(), found.item()) for items, found in done] == [(0, 4), (1, 512**2)]
    assert seen == [[512, 2], [512]]


def test_an_item_of_several_rows_is_scored_again_whole():
    values = np.array([[2, 3], [4, 512]])

    def compute(batch):
        return batch.repeat(2), torch.tensor(values[batch]).half().flatten().square().float()

    done = Batcher(100, "float16").run(np.array([2, 1]), compute)
    assert [found.tolist() for _, found in done] == [[4, 9], [16, 512**2]]


def test_when_most_overflow_one_notice_is_given_and_little_is_scored_twice(caplog, waits):
    seen, values = [], np.full(200, 512)
    done = list(Batcher(8 * 512, "float16").run(values, squaring(values, seen)))
    assert sum(len(items) for items, _ in done) == 200
    assert sum(map(len, seen)) == 200 + (32 if waits is None else 40)
    assert caplog.text.count("--dtype bfloat16") == 1


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_score_that_is_never_finite_is_an_error(dtype):
    with pytest.raises(SetscError, match="not a finite number"):
        list(Batcher(9, dtype).run(LENGTHS, lambda batch: (batch, batch * np.nan)))


def test_cudnn_attention_is_off_while_scoring():
    def compute(batch):
        return batch, np.array([torch.backends.cuda.cudnn_sdp_enabled()], float)

    assert next(Batcher(1, "float32").run(np.array([1]), compute))[1] == [0]


def test_a_small_model_gets_larger_batches_on_a_gpu():
    gpu, cpu = Hardware("cuda", 80 * 10**9, True), Hardware("cpu", 10**10, False)
    assert [gpu.batch_tokens(size) for size in (4 * 10**8, 15 * 10**9)] == [32_768, 8192]
    assert cpu.batch_tokens(4 * 10**8) == 2048
