import numpy as np
import pytest
import torch

from setsc.errors import SetscError
from setsc.scoring.batching import Batcher

LENGTHS = [3, 50, 7, 20, 20, 20, 1, 9]


def fitting(most):
    def compute(batch):
        if sum(batch) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [np.array([length]) for length in batch]

    return compute


def test_batches_keep_to_the_token_budget():
    batches = [batch for batch, _ in Batcher(45, "float32").run(LENGTHS, int, fitting(50))]
    assert batches == [[50], [20, 20], [20, 9], [7, 3, 1]]


def test_out_of_memory_shrinks_the_batch_and_loses_nothing(caplog):
    done = list(Batcher(1000, "float32").run(LENGTHS, int, fitting(60)))
    assert sorted(int(r[0]) for _, results in done for r in results) == sorted(LENGTHS)
    assert "Out of memory" in caplog.text


def test_out_of_memory_on_one_prompt_names_the_remedy():
    with pytest.raises(SetscError, match="--max-tokens"):
        list(Batcher(1000, "float32").run(LENGTHS, int, fitting(10)))


def test_only_the_pairs_that_overflowed_are_scored_again():
    seen = []

    def compute(batch):
        seen.append(batch)
        values = torch.tensor(batch, dtype=torch.float16)
        return (values * values)[:, None].float().numpy()

    ((_, results),) = Batcher(10_000, "float16").run([2, 512], int, compute)
    assert seen == [[512, 2], [512]]
    assert np.ravel(results).tolist() == [512**2, 4]


def test_when_most_overflow_one_notice_is_given_and_nothing_is_scored_twice(caplog):
    seen = []

    def compute(batch):
        seen.extend(batch)
        return torch.tensor(batch, dtype=torch.float16).square()[:, None].float().numpy()

    list(Batcher(8 * 512, "float16").run([512] * 200, int, compute))
    assert len(seen) == 200 + 32
    assert caplog.text.count("--dtype bfloat16") == 1


def test_cudnn_attention_is_off_while_scoring():
    def compute(batch):
        return [np.array([torch.backends.cuda.cudnn_sdp_enabled()])]

    assert next(Batcher(1, "float32").run([1], int, compute))[1] == [False]
