import pytest
import torch

from setsc.models.attention import allowed_kernels, attend_variable_length
from setsc.models.fast_paths import Checked, CudaKernels
from setsc.models.packing import Request, pack
from setsc.models.transformer import Kernels, rms_norm
from tests.support import load

X = torch.arange(4.0)


def test_a_fast_path_that_agrees_is_checked_only_once():
    plain_calls = []
    checked = Checked("doubling", lambda x: x + x, lambda x: plain_calls.append(x) or 2 * x)
    assert all(checked(X).equal(2 * X) for _ in range(3))
    assert len(plain_calls) == 1


@pytest.mark.parametrize("fast", [lambda x: 3 * x, lambda x: x.no_such_kernel()])
def test_a_wrong_or_broken_fast_path_gives_way(fast):
    checked = Checked("doubling", fast, lambda x: 2 * x)
    assert checked(X).equal(2 * X)
    assert checked.failed


def test_running_out_of_memory_is_not_the_fast_paths_fault():
    def fast(x):
        raise torch.OutOfMemoryError("CUDA out of memory")

    checked = Checked("doubling", fast, lambda x: 2 * x)
    with pytest.raises(torch.OutOfMemoryError):
        checked(X)
    assert not checked.failed


def test_cuda_kernels_fall_back_where_they_cannot_run(tiny):
    model = load(tiny("dream"), "float16").model
    batch = pack([Request([5, 6, 7], [2]), Request([8, 9], [1])], torch.device("cpu"))
    assert model(batch, CudaKernels().kernels)[0].equal(model(batch, Kernels())[0])


@pytest.mark.parametrize(("seconds_left", "compiles"), [(30, False), (3600, True)])
def test_compiling_depends_on_the_work_that_is_left(monkeypatch, seconds_left, compiles):
    monkeypatch.setattr(torch, "compile", lambda step, **_: step)
    (cuda := CudaKernels()).expect(seconds_left)
    assert (cuda.kernels.norm is not rms_norm) == compiles


def test_a_python_that_torch_cannot_compile_for_falls_back(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("torch.compile is not supported on Python 3.99+")

    monkeypatch.setattr(torch, "compile", refuse)
    (cuda := CudaKernels()).expect(3600)
    assert cuda.kernels.norm(X, X, 1e-5).equal(rms_norm(X, X, 1e-5))


def test_a_kernel_that_is_wrong_only_on_long_inputs_is_caught():
    checked = Checked("doubling", lambda x: x * (2 if len(x) < 128 else 3), lambda x: 2 * x, len)
    assert checked(X).equal(2 * X)
    assert checked(X.repeat(50)).equal(2 * X.repeat(50))
    assert checked.failed


def test_variable_length_attention_is_kept_from_cudnn_on_each_torch(monkeypatch):
    varlen = pytest.importorskip("torch.nn.attention.varlen")
    calls = []

    def without_groups(q, k, v, *bounds):
        calls.append(k.shape[1])
        return q

    def with_groups(q, k, v, *bounds, enable_gqa=False):
        calls.append(enable_gqa)
        return q

    batch = pack([Request([5, 6, 7])], torch.device("cpu"))
    for kernel in (without_groups, with_groups):
        monkeypatch.setattr(varlen, "varlen_attn", kernel)
        attend_variable_length(torch.ones(3, 4, 8), torch.ones(3, 2, 8), torch.ones(3, 2, 8), batch)
    assert calls == [4, True]
    with allowed_kernels():
        assert not torch.backends.cuda.cudnn_sdp_enabled()
