"""An embedding model in 8 bits: the released arithmetic, and the one that new runs get."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from setsc.models.devices import Precision
from setsc.models.encoder import Bert
from setsc.models.linear import Int8Arithmetic, Int8Weights
from setsc.models.pretrained import EmbeddingModel
from setsc.models.steps import Steps
from setsc.profile.format import load_profile
from setsc.scoring.kinds import Embedding
from setsc.scoring.prompts import load_prompt
from tests.support import TEXTS, evidence_of, make_runner, spec_for

RELEASED_KEY = "239eedbc73bcf0db09e025921cce748906be6c0f2fdf98f2f82f23e6d7c1f1c7"


def test_the_released_arithmetic_keeps_its_cache_key_and_the_new_one_has_its_own():
    spec = Embedding("m", "r", "float32", load_prompt("default"), int8=True, int8_arithmetic=True)
    assert spec.key == RELEASED_KEY
    assert replace(spec, int8_throughout=True).key != RELEASED_KEY


def test_the_released_arithmetic_keeps_its_kernels(tiny):
    checkpoint = spec_for(tiny("embedder")).checkpoint()
    released = Precision("float32", int8=True, int8_arithmetic=True)
    model = Bert(checkpoint, torch.device("cpu"), released)
    assert {type(layer.down) for layer in model.layers} == {torch.nn.Linear}
    assert type(model.steps.plain) is Steps


class DividingAsCudaDoes(TorchFunctionMode):
    """It multiplies by the reciprocal of a divisor that is a plain number."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ in ("div", "__truediv__") and isinstance(args[1], int | float):
            return (args[0].float() * (1 / torch.tensor(float(args[1])))).to(args[0].dtype)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_every_device_rounds_the_weights_as_the_released_cpu_did(dtype):
    torch.manual_seed(0)
    linear = torch.nn.Linear(16, 4000, dtype=dtype).requires_grad_(False)

    def released():
        scale = (linear.weight.abs().amax(1) / 127.5).float()
        return (linear.weight * (1 / scale)[:, None]).round().clamp(-128, 127).char()

    on_a_cpu = released()
    assert Int8Weights(linear).weight.equal(on_a_cpu)
    with DividingAsCudaDoes():
        assert Int8Weights(linear).weight.equal(on_a_cpu)
        # So a GPU's profile in half precision is as it was.
        assert released().equal(on_a_cpu) == (dtype != torch.float32)


def test_each_token_is_rounded_to_the_nearest_level_of_its_own_scale():
    levels = torch.tensor([[127, -127, 3.4, -3.6], [-127, 0.6, 100, 0], [0, 0, 0, 0]])
    scales = torch.tensor([[0.5], [300.0], [1.0]])
    found = Int8Arithmetic(torch.eye(4))(levels * scales)
    torch.testing.assert_close(found, levels.round() * scales)


@pytest.mark.parametrize("loader", [Bert, EmbeddingModel])
def test_the_new_arithmetic_is_near_full_precision_whatever_else_is_in_the_batch(
    tiny, monkeypatch, loader
):
    monkeypatch.setattr("setsc.models.loading.loader_for", lambda _: loader)

    def read(texts, **flags):
        spec = spec_for(tiny("embedder"), **flags)
        return evidence_of(make_runner(cache=False), spec, texts, TEXTS[:1])

    together = read(TEXTS, int8=True)
    np.testing.assert_allclose(together.vectors, read(TEXTS).vectors, atol=0.03)
    np.testing.assert_allclose(together.words.scores, read(TEXTS).words.scores, atol=0.05)
    for row, text in enumerate(TEXTS):
        alone = read([text], int8=True)
        np.testing.assert_allclose(alone.vectors[0], together.vectors[row], atol=1e-6)
        np.testing.assert_allclose(alone.words.scores[0], together.words.scores[row], atol=1e-6)


@pytest.mark.usefixtures("labelled")
def test_a_profile_records_the_new_arithmetic_and_its_cost(on_cpu, tiny):
    on_cpu("calibrate", "dev.csv", "--model", tiny("embedder"), "--few-shot", "--int8")
    for spec in load_profile(Path("profile.json")).recipe.specs:
        assert str(spec.precision) == "float32 with 8-bit arithmetic throughout"
    assert "int8" in json.loads(Path("profile.json").read_text())["shortcuts"]
