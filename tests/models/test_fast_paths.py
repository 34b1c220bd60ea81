import numpy as np
import pytest
import torch

from setsc.jobs.runner import make_runner
from setsc.models import fast_paths
from setsc.models.fast_paths import Checked, CudaKernels
from setsc.models.loading import load_model
from setsc.models.packing import Request, pack
from setsc.models.transformer import Kernels
from tests.support import LABELS, TEXTS, spec_for

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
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


def test_cuda_kernels_fall_back_where_they_cannot_run(tiny, runner):
    model = load_model(spec_for(tiny("dream")).checkpoint(), runner.host.hardware, "float16", False)
    batch = pack([Request([5, 6, 7], [2]), Request([8, 9], [1])], torch.device("cpu"))
    assert model.model(batch, CudaKernels()()).equal(model.model(batch, Kernels()))


@needs_cuda
@pytest.mark.parametrize("name", ["llada", "dream", "qwen2", "deberta", "masked", "embedder"])
@pytest.mark.parametrize(
    ("dtype", "gap"), [("float32", 2e-3), ("float16", 0.05), ("bfloat16", 0.3)]
)
def test_cuda_agrees_with_the_cpu(tiny, runner, name, dtype, gap):
    found = make_runner("cuda", cache=False).scores(
        spec_for(tiny(name), dtype=dtype), TEXTS, LABELS
    )
    expected = runner.scores(spec_for(tiny(name)), TEXTS, LABELS)
    np.testing.assert_allclose(found.scores, expected.scores, atol=gap)


@needs_cuda
def test_compiled_kernels_and_flash_attention_pass_their_check(tiny, runner, monkeypatch, caplog):
    monkeypatch.setattr(fast_paths, "COMPILE_AFTER_SECONDS", 0)
    load_model.cache_clear()
    caplog.set_level("INFO", "setsc")
    spec = spec_for(tiny("dream"), dtype="float16")
    found = make_runner("cuda", cache=False).scores(spec, TEXTS, LABELS).scores
    assert "Not using" not in caplog.text
    np.testing.assert_allclose(found, runner.scores(spec, TEXTS, LABELS).scores, atol=0.05)
