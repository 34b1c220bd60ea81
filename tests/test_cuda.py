"""What only a GPU can show. `make gpu-check` runs this file with no fixture from conftest.py."""

import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from setsc.cli import app
from setsc.messages import SetscError
from setsc.models.devices import detect
from tests.support import LABELS, TEXTS, flags, json_lines, load, make_runner, shared, spec_for
from tests.tiny_models import write_tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GAPS = {"float32": 2e-3, "float16": 0.05, "bfloat16": 0.3}
CASES = [
    (name, {}) for name in ("llada", "dream", "qwen2", "qwen3", "deberta", "masked", "embedder")
]
CASES += [(name, {"read_once": True}) for name in ("dream", "deberta")] + [
    ("llada", {"int8": True}),
    ("mistral", {}),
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


@pytest.mark.parametrize("name", ["llada-tiny", "dream-tiny"])
def test_cuda_agrees_with_the_makers_code(name):
    folder = shared("checkpoints", name)
    for pair in json.loads((folder / "golden.json").read_text("utf-8"))["pairs"]:
        found = scores(
            "cuda", spec_for(folder, dtype="float16"), [pair["document"]], [pair["label"]]
        )
        assert found.item() == pytest.approx(pair["log_odds"], abs=GAPS["float16"])


@pytest.mark.parametrize("name", ["llada", "dream", "qwen3", "deberta", "embedder"])
def test_the_fused_kernels_pass_their_check(tmp_path, name):
    spec = spec_for(write_tiny(name, tmp_path / name), dtype="float16")
    scores("cuda", spec)
    model = load(spec.model, "float16", detect("cuda"))
    # Falling back is right where Triton does not support the card.
    assert model.steps.is_fused or torch.cuda.get_device_capability() < (8, 0)


def test_float8_runs_on_a_card_that_has_it_and_is_refused_on_another(tmp_path):
    spec = spec_for(write_tiny("dream", tmp_path / "dream"), dtype="float8")
    if not detect("cuda").native_float8:
        with pytest.raises(SetscError, match=r"8\.9"):
            scores("cuda", spec)
        return
    np.testing.assert_allclose(scores("cuda", spec), scores("cpu", spec), atol=0.5)
    assert load(spec.model, "float8", detect("cuda")).steps.is_fused


@pytest.mark.parametrize("name", ["llada", "dream", "deberta"])
def test_long_texts_of_ever_new_lengths_never_reach_cudnn(tmp_path, name):
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(("long text " * 60)[:size] for size in range(140, 590, 13)))
    model = write_tiny(name, tmp_path / name)

    def scored_on(device, dtype):
        asked = ["classify", texts, "--lines", *flags(), "--scores", "--no-cache", "--model", model]
        result = CliRunner().invoke(app, [*map(str, asked), "--device", device, "--dtype", dtype])
        assert result.exit_code == 0, result.stderr
        return [list(row["scores"].values()) for row in json_lines(result.stdout)]

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        found = scored_on("cuda", "float16")
    assert not [event.key for event in trace.key_averages() if "cudnn_attention" in event.key]
    np.testing.assert_allclose(found, scored_on("cpu", "float32"), atol=GAPS["float16"])
