"""An embedding model in 8 bits: the released arithmetic, and the one that new runs get."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from setsc.models.devices import Precision
from setsc.models.eight_bits import Int8Arithmetic
from setsc.models.encoder import Bert
from setsc.models.pretrained import EmbeddingModel
from setsc.profile.format import load_profile
from setsc.scoring.kinds.embedding import Embedding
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
    for layer in Bert(checkpoint, torch.device("cpu"), released).layers:
        assert type(layer.down) is torch.nn.Linear
        assert not layer.attends_in_steps


def test_each_token_is_rounded_to_the_nearest_level_of_its_own_scale():
    levels = torch.tensor([[127, -127, 3.4, -3.6], [-127, 0.6, 100, 0], [0, 0, 0, 0]])
    scales = torch.tensor([[0.5], [300.0], [1.0]])
    found = Int8Arithmetic(torch.eye(4))(levels * scales)
    torch.testing.assert_close(found, levels.round() * scales)


@pytest.mark.parametrize("loader", [Bert, EmbeddingModel])
def test_the_new_arithmetic_is_near_full_precision_whatever_else_is_in_the_batch(
    tiny, monkeypatch, loader
):
    monkeypatch.setattr(Embedding, "loader", staticmethod(lambda _: loader))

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
