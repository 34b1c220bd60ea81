"""Linear layers on a CPU, with their weights laid out once for oneDNN's kernels.

torch's own float32 product is MKL's, which is a third slower on AMD's processors. In bfloat16,
torch uses oneDNN, but lays the weights out again for every batch.
"""

import platform
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, None)
        self.bias = bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def linear_of(weight: Tensor, bias: Tensor | None = None) -> nn.Module:
    """The fastest that is sound for this weight's device and type."""
    if weight.is_cpu and _can_pack(weight.dtype):
        return PackedLinear(weight, bias)
    plain = nn.Linear(1, 1, bias=False)
    plain.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        plain.bias = nn.Parameter(bias, requires_grad=False)
    return plain


def pack_weights(module: nn.Module) -> None:
    """Replace the linear layers directly below `module`."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, linear_of(child.weight, child.bias))


@cache
def _can_pack(dtype: torch.dtype) -> bool:
    """The two operations are torch's private ones, so they are tried before they are trusted."""
    if dtype == torch.float16 or platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    x, weight = (torch.arange(2 * 8 * 8) % 5).view(2, 8, 8).to(dtype)
    try:
        return bool(PackedLinear(weight, x[0])(x).equal(F.linear(x, weight, x[0])))
    except (RuntimeError, AttributeError, NotImplementedError):
        return False
