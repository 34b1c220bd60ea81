"""Which device a cluster's workers get, on made-up machines."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from setsc.messages import UsageError
from setsc.models.devices import Hardware
from setsc.scoring import cluster
from tests.support import spec_for

A100, T4 = Hardware("cuda", 40 * 10**9, True), Hardware("cuda", 16 * 10**9, False)
FAILED = Hardware("cpu", 10**11, False, "This torch cannot run on the GPU")


@pytest.fixture
def host_with(monkeypatch):
    def make(gpus, *found_by_workers):
        monkeypatch.setattr(cluster, "visible_gpus", lambda: list(map(str, range(gpus))))
        monkeypatch.setattr(cluster, "detect", lambda _: pytest.fail("The driver took a GPU."))
        host = cluster.ClusterHost(len(found_by_workers), None, "auto", None)
        host.client = SimpleNamespace(run=lambda *_: dict(enumerate(found_by_workers)))
        return host

    return make


def test_a_worker_whose_gpu_failed_is_still_asked_for_one(host_with, tiny, monkeypatch):
    host = host_with(3, FAILED, A100, T4)
    assert host.hardware == T4
    host.client = MagicMock()
    monkeypatch.setattr(cluster, "as_completed", MagicMock())
    list(host.embed(spec_for(tiny("embedder")), ["Hi"]))
    assert [call.args[1] for call in host.client.submit.call_args_list] == ["cuda"]


def test_workers_may_outnumber_the_gpus_only_if_none_works(host_with):
    assert host_with(1, FAILED, FAILED).hardware.gpu_fault
    with pytest.raises(UsageError, match="own GPU, and 1 are visible"):
        _ = host_with(1, A100, A100).hardware


def test_each_worker_sees_one_of_the_chosen_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    environments = cluster.worker_environments(2, cluster.visible_gpus())
    assert [each["CUDA_VISIBLE_DEVICES"] for each in environments] == ["3", "5"]
