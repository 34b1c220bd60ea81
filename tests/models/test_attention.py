import pytest
import torch

from setsc.models.packing import Sequences, pack
from setsc.models.steps import BertOnCpu, Steps


@pytest.mark.parametrize("lengths", [[1], [16, 16], [33, 17, 17, 17, 5, 2, 2], [3, 40]])
def test_attention_in_steps_sees_nothing_of_a_neighbour(lengths):
    batch = pack(Sequences.of([[0] * length for length in lengths]), torch.device("cpu"))
    random = torch.Generator().manual_seed(0)
    q, k, v = torch.randn(sum(lengths), 3, 2, 8, generator=random).unbind(1)
    both = (steps.attend(q, k, v, batch, None, None) for steps in (BertOnCpu(), Steps()))
    torch.testing.assert_close(*both)
