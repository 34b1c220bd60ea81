"""Other shapes than the golden ones, against transformers' own layers."""

import numpy as np
import pytest
import torch

from benchmarks.random_checkpoint import TINY, write_checkpoint
from benchmarks.reference import reference_loop, reference_model
from setsc.models.packing import Sequences
from tests.support import load

SHAPES = {
    "one layer": TINY["llada"] | {"n_layers": 1},
    "grouped llada": TINY["llada"] | {"d_model": 96, "n_heads": 6, "n_kv_heads": 3},
    "dream": TINY["dream"] | {"num_hidden_layers": 3},
    "one key head": TINY["dream"] | {"num_key_value_heads": 1, "rope_theta": 100.0},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_packed_sequences_score_as_padded_ones_do(tmp_path, shape):
    folder = write_checkpoint(tmp_path / "model", SHAPES[shape], shards=3)
    engine = load(folder)
    random = np.random.default_rng(0)
    sequences = [random.integers(512, size=n).tolist() for n in (40, 9, 9, 2, 23)]
    with torch.inference_mode():
        ends = [[len(ids) - 1] for ids in sequences]
        yes, no = engine.read(Sequences.of(sequences, ends), (5, 6)).logits[:, 0].T
    plain = reference_model(engine.model, engine.read_head(slice(0, 512)).float())
    expected = reference_loop(plain, engine.model.shape.family.shift, (5, 6))(sequences)
    torch.testing.assert_close(yes - no, expected, atol=1e-4, rtol=0)


def test_linear_layers_see_no_padding_and_the_last_sees_only_slots(tiny):
    engine = load(tiny("llada"))
    rows = []
    hooks = [
        layer.gate_up.register_forward_hook(lambda _, given, out: rows.append(len(out)))
        for layer in engine.model.layers
    ]
    engine.read(Sequences.of([[7] * 30, [8] * 5], [[29], [4]]), (5, 6))
    for hook in hooks:
        hook.remove()
    assert rows == [35, 2]
