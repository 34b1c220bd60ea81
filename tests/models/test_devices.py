"""Each decision about hardware, on made-up machines."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from setsc.cli import expanded
from setsc.data.labels import Label
from setsc.fit.runtime import for_this_run, plain_recipe
from setsc.messages import SetscError, is_out_of_memory
from setsc.models import devices, loading, packing, pretrained, steps
from setsc.models.devices import Hardware, Precision, detect
from setsc.profile import Profile
from setsc.scoring.batching import InBfloat16
from setsc.settings import Settings
from tests.support import LABELS, TEXTS, make_runner, spec_for

T4, A100 = Hardware("cuda", 16 * 10**9, False), Hardware("cuda", 40 * 10**9, True)
OLD_CPU, NEW_CPU = Hardware("cpu", 10**10, False), Hardware("cpu", 10**10, True)
TWO = [Label("a", "a"), Label("b", "b")]


@pytest.mark.parametrize(
    ("name", "hardware", "expected"),
    [
        ("llada", T4, Precision("float16", True)),
        ("llada", A100, Precision("bfloat16", True)),
        ("llada", OLD_CPU, Precision("float32", True)),
        ("deberta", T4, Precision("float16", True)),
        ("deberta", NEW_CPU, Precision("bfloat16", True, int8_arithmetic=True)),
        ("embedder", NEW_CPU, Precision("float32", True, True, int8_throughout=True)),
        ("embedder", A100, Precision("bfloat16", True)),
    ],
)
def test_what_int8_means(tiny, name, hardware, expected):
    profile = plain_recipe(TWO, Settings([str(tiny(name))], int8=True), hardware)
    assert profile.scorers[0].precision == expected


def test_the_implicit_embedder_has_the_runs_precision(tiny, tiny_default_embedder):
    settings = Settings([str(tiny("llada"))], dtype="float32", shortlist=1)
    assert {spec.dtype for spec in plain_recipe(TWO, settings, NEW_CPU).specs} == {"float32"}


@pytest.mark.parametrize("made_in", ["float16", "bfloat16"])
def test_a_profile_moves_to_a_small_card_with_a_warning(tiny, caplog, made_in):
    saved = Profile.of(plain_recipe(TWO, Settings([str(tiny("llada"))], dtype=made_in), A100))
    assert for_this_run(saved, None, Settings(int8=True), T4).recipe.scorers[
        0
    ].precision == Precision("float16", True)
    assert f"calibrated in {made_in} and this run uses float16 with 8-bit" in caplog.text


@pytest.fixture
def machine(monkeypatch):
    """Sets up the cards that torch sees, what nvidia-smi says, and how a first product fails."""

    def set_up(cards, built_for, smi, failure="CUDA error: no kernel image is available"):
        def ones(*_, **__):
            raise RuntimeError(failure)

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr("subprocess.run", lambda *_, **__: SimpleNamespace(stdout=smi))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
        monkeypatch.setattr(torch, "version", SimpleNamespace(cuda=built_for))
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)

    return set_up


@pytest.mark.parametrize(
    ("cards", "built_for", "smi", "said"),
    [
        (0, None, "8.9, 581.15", "built without CUDA.* torch --index-url .*cu130$"),
        (0, None, "8.6, 552.22", 'built without CUDA.*"torch<2.15" --index-url .*cu126$'),
        (0, "13.0", "8.0, 535.104.05", "too old for CUDA 13.0.*cu126$"),
        (0, "13.0", "12.0, 570.86", "Update the driver to 580.*cu130$"),
        (1, "13.0", "7.0, 580.65.06", "no kernel image.*This card needs.*cu126$"),
        (1, "12.6", "12.0, 580.65.06", "no kernel image.*cu130$"),
        (0, "13.0", "NVIDIA-SMI has failed", "nvidia-smi shows the card"),
    ],
)
def test_a_gpu_that_torch_cannot_drive_gets_the_build_that_suits_it(
    machine, cards, built_for, smi, said
):
    machine(cards, built_for, smi)
    assert re.search(said, detect("auto").gpu_fault)
    with pytest.raises(SetscError, match=said):
        detect("cuda")


def test_a_busy_gpu_needs_no_other_torch(machine):
    machine(
        1, "13.0", "9.0, 580.65", "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    )
    fault = detect("auto").gpu_fault
    assert "Another program" in fault
    assert "pip" not in fault


def watch_attention(monkeypatch):
    calls, real = [], F.scaled_dot_product_attention

    def watched(q, k, v, **more):
        calls.append((q, k, v))
        return real(q, k, v, **more)

    monkeypatch.setattr(F, "scaled_dot_product_attention", watched)
    return calls


@pytest.mark.parametrize("name", ["dream", "qwen2", "deberta", "embedder"])
@pytest.mark.parametrize("once", [False, True])
def test_mps_gets_contiguous_inputs_of_few_shapes(tiny, runner, monkeypatch, name, once):
    spec = spec_for(tiny(name), read_once=once)
    expected, calls = runner.scores(spec, TEXTS, LABELS).scores, watch_attention(monkeypatch)
    for module in (steps, devices):
        monkeypatch.setattr(module, "is_apple_gpu", lambda _: True)
    found = make_runner(cache=False).scores(spec, TEXTS, LABELS, states=True).scores
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert calls
    assert all(x.is_contiguous() and x.shape[2] % 64 == 0 for call in calls for x in call)


@pytest.mark.parametrize("name", ["bert-nli", "bart-nli", "masked"])
def test_transformers_models_keep_out_of_mps_fused_attention(tiny, runner, monkeypatch, name):
    spec = spec_for(tiny(name))
    expected, calls = runner.scores(spec, TEXTS, LABELS).scores, watch_attention(monkeypatch)
    monkeypatch.setattr(loading, "loaded", loading.LoadedModels())
    for module in (pretrained, devices):
        monkeypatch.setattr(module, "is_apple_gpu", lambda _: True)
    found = make_runner(cache=False).scores(spec, TEXTS, LABELS).scores
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert not calls


@pytest.mark.parametrize(("reach", "width"), [(512, 128), (100, 100), (0, 70)])
def test_padding_for_mps_stays_within_the_models_positions(monkeypatch, reach, width):
    monkeypatch.setattr(packing, "shape_step", lambda _: 64)
    inputs = packing.pad(packing.Sequences.of([[5] * 70]), 0, torch.device("cpu"), reach)
    assert inputs["input_ids"].shape == (1, width)
    assert inputs["attention_mask"].sum() == 70


def test_grouped_heads_never_reach_the_kernel(tiny, runner, monkeypatch):
    calls = watch_attention(monkeypatch)
    runner.scores(spec_for(tiny("qwen2")), TEXTS, LABELS)
    assert {k.shape[1] for _, k, _ in calls} == {4}


def test_a_retry_does_not_copy_the_embedding_table():
    table = torch.zeros(1, 8, dtype=torch.float16).expand(10**12, 8)
    with InBfloat16():
        rows = F.embedding(torch.tensor([3]), table)
    assert rows.dtype == torch.bfloat16


def test_windows_says_out_of_memory_in_its_own_words():
    assert is_out_of_memory(RuntimeError("DefaultCPUAllocator: not enough memory: you tried to"))


def test_windows_expands_file_patterns_and_not_the_users_words(tmp_path):
    (tmp_path / "a.csv").touch()
    assert expanded(["*.csv", "--text", "*", "-l", "~"]) == ["a.csv", "--text", "*", "-l", "~"]


def test_a_failed_allocation_in_cublas_is_a_lack_of_memory():
    said = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
    assert devices.is_out_of_memory(RuntimeError(said))
    assert not devices.is_out_of_memory(RuntimeError("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED"))
