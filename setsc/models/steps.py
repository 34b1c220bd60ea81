"""The steps between a model's matrix products, in plain torch. fused.py has their fused twins."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from setsc.models.attention import Distances, attend, attend_in_steps
from setsc.models.linear import Float8Rows
from setsc.models.packing import Packed

Rows = Tensor | Float8Rows  # a matrix as the next product takes it


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x.float(), x.shape[-1:], eps=eps).to(x.dtype) * weight


class Steps:
    """Any step may write over the tensors that it is given."""

    def add_norm(
        self, x: Tensor, delta: Tensor | None, weight: Tensor, eps: float
    ) -> tuple[Tensor, Rows]:
        """The sum, and its RMS norm."""
        if delta is not None:
            x = x.add_(delta)
        return x, rms_norm(x, weight, eps)

    def rotate(
        self, x: Tensor, cos: Tensor, sin: Tensor, norms: Tensor | None, eps: float
    ) -> Tensor:
        """Rotary positions in fp32 on [tokens, heads, size], pairing j with j + size / 2.

        `cos` and `sin` are [tokens, size / 2]. `norms` are the weights of each head's RMS norm.
        """
        if norms is not None:
            x = rms_norm(x, norms, eps)
        a, b = x.float().chunk(2, dim=-1)
        cos, sin = cos[:, None], sin[:, None]
        return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(x.dtype)

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        batch: Packed,
        slots: Tensor | None,
        distances: Distances | None,
    ) -> Rows:
        return attend(q, k, v, batch, slots, distances).flatten(1)

    def gated(self, gate_and_up: Tensor) -> Rows:
        gate, up = gate_and_up.chunk(2, dim=-1)
        return F.silu(gate).mul_(up)

    def add_layer_norm(self, x: Tensor, delta: Tensor, norm: nn.LayerNorm) -> Tensor:
        """An encoder's norm of the sum. It leaves x as it is."""
        return norm(delta.add_(x))


class BertOnCpu(Steps):
    """For float32, and sequences that stand alone."""

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        batch: Packed,
        slots: Tensor | None,
        distances: Distances | None,
    ) -> Rows:
        return attend_in_steps(q, k, v, batch).flatten(1)
