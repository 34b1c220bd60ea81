"""What only a GPU can show. `make gpu-check` runs this file alone, with no other fixtures."""

import json

import numpy as np
import pytest
import torch

from setsc.models import loading
from tests.support import LABELS, TEXTS, make_runner, shared, spec_for
from tests.tiny_models import write_tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GAPS = {"float32": 2e-3, "float16": 0.05, "bfloat16": 0.3}
CASES = [
    (name, {}) for name in ("llada", "dream", "qwen2", "qwen3", "deberta", "masked", "embedder")
]
CASES += [(name, {"read_once": True}) for name in ("dream", "deberta")] + [
    ("llada", {"int8": True})
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SETSC_CACHE_DIR", str(tmp_path / "cache"))


def scores(device, spec, texts=TEXTS, labels=LABELS):
    return make_runner(device, cache=False).scores(spec, texts, labels, states=True).scores


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_cuda_agrees_with_the_cpu(tmp_path, name, options):
    folder = write_tiny(name, tmp_path / name)
    expected = scores("cpu", spec_for(folder, **options))
    for dtype, gap in GAPS.items():
        np.testing.assert_allclose(
            scores("cuda", spec_for(folder, dtype=dtype, **options)), expected, atol=gap
        )


def test_cuda_agrees_with_the_makers_code():
    folder = shared("checkpoints", "dream-tiny")
    for pair in json.loads((folder / "golden.json").read_text("utf-8"))["pairs"]:
        found = scores(
            "cuda", spec_for(folder, dtype="float16"), [pair["document"]], [pair["label"]]
        )
        assert found.item() == pytest.approx(pair["log_odds"], abs=GAPS["float16"])


def test_compiled_kernels_and_flash_attention_pass_their_check(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("setsc.models.fast_paths.WORTH_COMPILING_SECONDS", 0)
    monkeypatch.setattr(loading, "loaded", {})
    caplog.set_level("INFO", "setsc")
    spec = spec_for(write_tiny("dream", tmp_path / "dream"), dtype="float16")
    np.testing.assert_allclose(scores("cuda", spec), scores("cpu", spec), atol=0.05)
    assert "Not using" not in caplog.text
