import json

import pytest
import torch
import torch.nn.functional as F

from setsc.messages import SetscError
from setsc.models import hub
from setsc.models.encoder import pool, pooling_modes

STATES = torch.tensor([[[1.0, 0.0], [3.0, 4.0], [99.0, 99.0]]])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("cls", [1.0, 0.0]),
        ("mean", [2.0, 2.0]),
        ("max", [3.0, 4.0]),
        ("lasttoken", [3.0, 4.0]),
        ("weightedmean", [7.0, 8.0]),
    ],
)
def test_pooling_leaves_out_padding(mode, expected):
    found = pool(STATES, torch.tensor([[1, 1, 0]]), (mode,))
    torch.testing.assert_close(found, F.normalize(torch.tensor([expected])))


def test_the_config_decides_the_mode(copy_of):
    folder = copy_of("embedder")
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert pooling_modes(hub.find(str(folder))) == ("cls",)


def test_an_unknown_module_is_refused(copy_of):
    folder = copy_of("embedder")
    (folder / "modules.json").write_text(json.dumps([{"path": "2", "type": "models.Dense"}]))
    with pytest.raises(SetscError, match="Dense"):
        pooling_modes(hub.find(str(folder)))
