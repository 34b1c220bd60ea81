"""The fused kernels against their plain twins: on a GPU if there is one, or else interpreted.

`make gpu-check` runs this file too, so it takes no fixture from conftest.py.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from setsc.cli import app
from setsc.models import checking, loading
from setsc.models.linear import Float8Rows
from setsc.models.packing import Sequences, pack
from setsc.models.steps import Distances, Steps, bucket_rows
from tests.support import (
    LABELS,
    ROOT,
    TEXTS,
    evidence_of,
    flags,
    json_lines,
    make_runner,
    shared,
    spec_for,
)
from tests.tiny_models import write_tiny

pytest.importorskip("triton")
pytestmark = pytest.mark.kernels

from setsc.models import fused  # noqa: E402
from setsc.models.fused import FusedSteps  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HAS_FLOAT8 = DEVICE == "cpu" or torch.cuda.get_device_capability() >= (8, 9)
needs_float8 = pytest.mark.skipif(not HAS_FLOAT8, reason="this card has no float8")
GAPS = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.3}
STEP_GAPS = {torch.float32: 1e-4, torch.float16: 0.01, torch.bfloat16: 0.1}
SOME_TEXTS = [TEXTS[1][:40], TEXTS[2]]


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    monkeypatch.setenv("SETSC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("setsc.scoring.hosts.Host.check", lambda *_: None)
    monkeypatch.setattr(loading, "loaded", loading.LoadedModels())
    if DEVICE == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    checking._say_once.cache_clear()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(lambda name: write_tiny(name, tmp_path_factory.mktemp(name)))


@pytest.fixture
def launches(monkeypatch):
    """The name of each kernel as it is launched, with the type of its first tensor."""
    seen, real = [], fused._launch

    def launch(kernel, grid, *arguments, **options):
        seen.append((kernel.fn.__name__, arguments[0].dtype))
        real(kernel, grid, *arguments, **options)

    monkeypatch.setattr(fused, "_launch", launch)
    return seen


@contextmanager
def plainly():
    """Models that are loaded within it run on the CPU's plain steps."""
    with (
        patch.dict(os.environ, TRITON_INTERPRET="0"),
        patch.object(loading, "loaded", loading.LoadedModels()),
    ):
        yield make_runner("cpu", cache=False)


def normal(*shape, dtype=torch.float32):
    random = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=random).to(DEVICE, dtype)


def assert_twins_agree(step, *inputs, gap):
    copies = [x.clone() if isinstance(x, torch.Tensor) else x for x in inputs]
    with torch.inference_mode():
        expected = getattr(Steps(), step)(*copies)
        found = getattr(FusedSteps(float8=False), step)(*inputs)
    torch.testing.assert_close(found, expected, atol=gap, rtol=gap)


@pytest.mark.parametrize("dtype", STEP_GAPS)
@pytest.mark.parametrize("width", [8, 100, 2050])
def test_the_row_kernels(width, dtype):
    def matrices():
        return normal(2, 3, width, dtype=dtype)

    weight, gap = normal(width, dtype=dtype), STEP_GAPS[dtype]
    norm = torch.nn.LayerNorm(width, device=DEVICE, dtype=dtype)
    norm.weight.data, norm.bias.data = weight, weight.flip(0)
    assert_twins_agree("add_norm", *matrices(), weight, 1e-5, gap=gap)
    assert_twins_agree("add_norm", matrices()[0] / 100, None, weight, 1e-3, gap=gap)
    assert_twins_agree("add_layer_norm", *matrices(), norm, gap=gap)
    assert_twins_agree("gated", normal(3, 2 * width, dtype=dtype), gap=gap)


@pytest.mark.parametrize("has_norms", [False, True])
@pytest.mark.parametrize(("heads", "size"), [(1, 8), (5, 24), (6, 128)])
def test_rotation_leaves_the_values_alone(heads, size, has_norms):
    qkv, angles = normal(3, heads + 2, size), normal(3, size // 2)
    values = qkv[:, heads:].clone()
    norms = normal(heads, size) if has_norms else None
    assert_twins_agree("rotate", qkv[:, :heads], angles.cos(), angles.sin(), norms, 1e-6, gap=1e-4)
    assert qkv[:, heads:].equal(values)


def awkward_batch(causal, own_start):
    """Lengths on both sides of a tile's edge, and two parents with their continuations."""
    lengths = [1, 65, 3, 7, 9, 64, 17, 2, 33]
    alone = Sequences.of([[0] * n for n in lengths], [[n - 1, n // 2] for n in lengths])
    parents = np.array([-1, -1, 1, 1, 1, -1, -1, 6, -1])
    return pack(replace(alone, parents=parents, own_start=own_start), torch.device(DEVICE), causal)


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize(
    ("causal", "kv_heads", "size", "dtype"),
    [
        (False, 2, 8, torch.float32),
        (True, 1, 24, torch.float32),
        (False, 1, 128, torch.float16),
        (True, 2, 64, torch.bfloat16),
    ],
)
def test_attention(causal, kv_heads, size, dtype, is_last):
    batch = awkward_batch(causal, own_start=False)
    qkv = normal(len(batch.ids), 2 + 2 * kv_heads, size, dtype=dtype)
    q, k, v = qkv.split([2, kv_heads, kv_heads], 1)
    slots = batch.slots if is_last else None
    q = q[slots.flatten()] if is_last else q
    assert_twins_agree("attend", q, k, v, batch, slots, None, gap=STEP_GAPS[dtype])


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_attention_to_relative_positions(dtype, is_last):
    batch = awkward_batch(causal=False, own_start=True)
    q, k, v = normal(len(batch.ids), 3, 2, 16, dtype=dtype).unbind(1)
    distances = Distances(*normal(2, 32, 2, 16, dtype=dtype), bucket_rows(80, 16, 80))
    slots = batch.bounds[:-1, None] if is_last else None
    q = q[slots.flatten()] if is_last else q
    assert_twins_agree("attend", q, k, v, batch, slots, distances, gap=STEP_GAPS[dtype])


@needs_float8
def test_rows_in_float8_are_within_a_step_of_the_plain_ones():
    x = normal(4, 200, dtype=torch.bfloat16) * torch.tensor([[1], [20], [0.01], [0]], device=DEVICE)
    x = x.bfloat16()
    steps = FusedSteps(float8=True)
    for found, expected in (
        (steps.gated(x), Steps().gated(x)),
        (steps.add_norm(x, None, x[0], 1e-5)[1], Steps().add_norm(x, None, x[0], 1e-5)[1]),
        (steps._narrowed(x), x),
    ):
        torch.testing.assert_close(found.scales, Float8Rows.of(expected).scales, rtol=0.02, atol=0)
        levels = expected.float() / found.scales
        # The interpreter loses the carry where a value rounds up to a power of two.
        sound = (levels.frexp().mantissa.abs() < 0.95) | (DEVICE == "cuda")
        torch.testing.assert_close(
            found.values.float()[sound], levels[sound], rtol=2**-4 + 0.02, atol=2**-8
        )


PASSES = [
    ("llada", {}),
    ("llada", {"dtype": "float16", "read_once": True}),
    ("llada", {"mode": "all-masked"}),
    ("llada", {"int8": True}),
    ("dream", {"dtype": "bfloat16", "read_once": True}),
    ("llama", {}),
    ("qwen2", {"dtype": "float16"}),
    ("qwen3", {}),
    ("deberta", {}),
    ("deberta", {"dtype": "float16", "read_once": True}),
]


@pytest.mark.parametrize(("name", "options"), PASSES, ids=str)
def test_a_whole_pass_and_its_states(tiny, launches, caplog, name, options):
    spec = spec_for(tiny(name), **options)
    with plainly() as runner:
        expected = runner.scores(
            replace(spec, dtype="float32"), SOME_TEXTS, LABELS[:2], states=True
        )
    assert not launches
    found = make_runner(DEVICE, cache=False).scores(spec, SOME_TEXTS, LABELS[:2], states=True)
    assert launches
    assert "not used" not in caplog.text
    np.testing.assert_allclose(found.scores, expected.scores, atol=GAPS[spec.dtype])
    if spec.has_states and not spec.joint:  # They are kept in 8 bits.
        np.testing.assert_allclose(found.states, expected.states, atol=0.05 + GAPS[spec.dtype])


def test_an_embedders_whole_pass_and_its_words(tiny, launches, caplog):
    spec = spec_for(tiny("embedder"))
    with (
        patch("setsc.scoring.features.NEUTRAL", ["Light snow."]),
        patch("setsc.scoring.features.UNRELATED", ["a", "b"]),
    ):
        with plainly() as runner:
            expected = evidence_of(runner, spec, SOME_TEXTS, TEXTS[:1])
        found = evidence_of(make_runner(DEVICE, cache=False), spec, SOME_TEXTS, TEXTS[:1])
    assert {name for name, _ in launches} == {"attend", "add_layer_norm"}
    assert "not used" not in caplog.text
    np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-4)
    np.testing.assert_allclose(found.words.scores, expected.words.scores, atol=2e-3)


@needs_float8
def test_a_pass_in_float8_is_as_near_to_the_emulated_one_as_its_rounding_allows(
    tiny, launches, caplog
):
    spec = spec_for(tiny("dream"), dtype="float8")
    with plainly() as runner:
        expected = runner.scores(spec, TEXTS[2:3], LABELS[:2]).scores
    found = make_runner(DEVICE, cache=False).scores(spec, TEXTS[2:3], LABELS[:2]).scores
    assert ("narrow", torch.bfloat16) in launches
    assert "not used" not in caplog.text
    np.testing.assert_allclose(found, expected, atol=0.4)


def test_a_batch_takes_one_attention_call_a_layer(tiny, launches):
    spec = spec_for(tiny("dream"), read_once=True)
    make_runner(DEVICE, cache=False).scores(spec, ["word " * 6, "other " * 5], LABELS)
    assert [name for name, _ in launches].count("attend") == 2


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from numpy, within the interpreter
@pytest.mark.parametrize("name", ["llada", "deberta"])
def test_the_retry_in_bfloat16_runs_on_the_kernels(tiny, launches, caplog, name):
    def scores(runner, dtype):
        spec = spec_for(tiny(name), dtype=dtype)
        reader = spec.backend().scorer(runner.host.hardware).reader
        first = getattr(reader, "model", reader).layers[0]
        # Each product of the first MLP then fits bfloat16, but not float16.
        first.down.register_forward_pre_hook(lambda _, given: given[0] * 2.0**20)
        first.down.register_forward_hook(lambda _, given, out: out / 2.0**20)
        return runner.scores(spec, TEXTS[2:3], LABELS[:1]).scores

    with plainly() as runner:
        expected = scores(runner, "float32")
    np.testing.assert_allclose(
        scores(make_runner(DEVICE, cache=False), "float16"), expected, atol=0.3
    )
    assert ("attend", torch.bfloat16) in launches
    assert "not used" not in caplog.text


def seeing_one_key_too_few(shortest):
    real = FusedSteps.attend

    def attend(self, q, k, v, batch, *more):
        ranges = batch.ranges.clone()
        ranges[:, 3] -= (ranges[:, 3] - ranges[:, 2] >= shortest).int()
        return real(self, q, k, v, replace(batch, ranges=ranges), *more)

    return attend


def failing(*_):
    raise RuntimeError("Failed to find C compiler.")


@pytest.mark.parametrize(
    ("step", "wrong", "cause"),
    [
        ("attend", seeing_one_key_too_few(2), "attend disagreed"),
        ("attend", seeing_one_key_too_few(100), "attend disagreed"),
        ("gated", lambda _, x: Steps().gated(x) * torch.nan, "gated disagreed"),
        ("rotate", failing, "C compiler"),
    ],
)
def test_a_wrong_or_broken_kernel_gives_way_with_one_notice(
    tiny, monkeypatch, caplog, step, wrong, cause
):
    monkeypatch.setattr(FusedSteps, step, wrong)
    spec, fusing = spec_for(tiny("llada")), make_runner(DEVICE, cache=False)
    for text in ("Hi", "word " * 25, "Bye"):
        with plainly() as runner:
            expected = runner.scores(spec, [text], ["joy"]).scores
        np.testing.assert_allclose(fusing.scores(spec, [text], ["joy"]).scores, expected, atol=1e-4)
    assert caplog.text.count("not used") == 1
    assert cause in caplog.text


def test_without_triton_every_model_runs_plainly_after_one_notice(tiny, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "setsc.models.fused")
    for name in ("llada", "deberta"):
        found = make_runner(DEVICE, cache=False).scores(spec_for(tiny(name)), ["Hi"], ["joy"])
        assert np.isfinite(found.scores).all()
    assert caplog.text.count("not used") == 1


def test_only_a_batch_of_a_new_form_or_twice_the_length_is_checked():
    steps = checking.CheckedSteps(torch.device(DEVICE), Steps())

    def is_checked(length, dtype=torch.float16, slots=(0,)):
        batch = pack(Sequences.of([[0] * length], [slots]), torch.device(DEVICE))
        return not isinstance(steps.run(lambda given: given, batch, dtype), FusedSteps)

    assert [is_checked(n) for n in (10, 10, 20, 3, 21, 42)] == [
        True,
        False,
        False,
        False,
        True,
        False,
    ]
    assert is_checked(5, dtype=torch.bfloat16)
    assert is_checked(5, slots=(0, 1))


def test_running_out_of_memory_is_not_a_kernels_fault():
    def forward(_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    steps = checking.CheckedSteps(torch.device(DEVICE), Steps())
    with pytest.raises(torch.OutOfMemoryError):
        steps.run(forward, pack(Sequences.of([[0]]), torch.device(DEVICE)), torch.float16)
    assert steps.is_fused


@pytest.mark.parametrize("name", ["llada", "dream", "illada", "qwen3-diffusion"])
def test_the_command_gives_the_makers_scores_on_the_kernels(launches, name):
    folder = shared("checkpoints", f"{name}-tiny")
    pairs = json.loads((folder / "golden.json").read_text("utf-8"))["pairs"]
    pair = min(pairs, key=lambda pair: len(pair["input_ids"]))
    asked = ["classify", "--text", pair["document"], *flags([pair["label"]]), "--scores"]
    running = ["--model", str(folder), "--device", DEVICE, "--dtype", "float16"]
    result = CliRunner().invoke(app, [*asked, *running])
    assert launches
    assert "not used" not in result.stderr
    (score,) = json_lines(result.stdout)[0]["scores"].values()
    assert score == pytest.approx(pair["log_odds"], abs=GAPS["float16"])


@pytest.mark.parametrize(("capability", "shared_memory"), [(80, 163), (89, 99), (90, 227)])
def test_every_kernel_compiles_for_a_card_and_fits_it(capability, shared_memory):
    done = subprocess.run(
        [sys.executable, "-m", "tests.models.compile_kernels", str(capability)],
        cwd=ROOT,
        env=os.environ | {"TRITON_INTERPRET": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    made = json_lines(done.stdout)
    expected = {"add_norm", "add_layer_norm", "rotate", "attend", "gated"}
    assert {kernel["name"] for kernel in made} == expected | (
        {"narrow"} if capability > 80 else set()
    )
    for kernel in made:
        assert kernel["shared"] <= shared_memory * 1024
        on_tensor_cores = kernel["name"] == "attend" and kernel["dtype"] != "torch.float32"
        assert kernel["mma"] == on_tensor_cores
