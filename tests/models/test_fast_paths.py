import pytest
import torch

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
