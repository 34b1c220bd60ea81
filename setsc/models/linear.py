"""Linear layers: in 8 bits, or with their weights laid out once for a CPU's kernels.

torch's own float32 product is MKL's, which is a third slower on AMD's processors. In bfloat16,
torch uses oneDNN, but lays the weights out again for every batch.
"""

import platform
import timeit
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from setsc.messages import log
from setsc.models.devices import Precision

# From unsigned activations, whose zero is 128, to the scaled fp32 sums of their products.
Product = Callable[[Tensor], Tensor]
_TINY = torch.finfo(torch.float32).eps
FLOAT8 = torch.float8_e4m3fn


def quantize(module: nn.Module, precision: Precision) -> None:
    """Replace the linear layers below `module`, if the precision asks for 8 bits."""
    for name, child in module.named_children() if precision.has_eight_bits else ():
        if not isinstance(child, nn.Linear):
            quantize(child, precision)
        elif precision.dtype == "float8":
            setattr(module, name, Float8Linear(child))
        elif not precision.int8_arithmetic:
            setattr(module, name, Int8Weights(child))
        # An MLP's down projection meets outliers, which not every model bears in 8 bits.
        elif precision.int8_throughout or child.weight.shape[0] >= child.weight.shape[1]:
            setattr(module, name, Int8Arithmetic(child.weight, child.bias))


def _by_row(weight: Tensor, largest: float) -> tuple[Tensor, Tensor]:
    most = weight.abs().amax(1)
    # CUDA divides by a number through its reciprocal, whose last bit would tip a tie at 127.5.
    scale = (most / torch.full_like(most, largest)).clamp(min=_TINY).float()
    return (weight * (1 / scale)[:, None]).round_().clamp_(-128, 127).to(torch.int8), scale


class Float8Rows(NamedTuple):
    """A matrix in 8-bit floats, with a scale for each row."""

    values: Tensor
    scales: Tensor  # [rows, 1] in fp32

    @classmethod
    def of(cls, x: Tensor) -> "Float8Rows":
        scales = x.abs().amax(1, keepdim=True).float().clamp(min=1e-12) / torch.finfo(FLOAT8).max
        return cls((x / scales).to(FLOAT8), scales)


class Float8Linear(nn.Module):
    """Each token has its own scale, so a score does not depend on the rest of the batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.scales = Float8Rows.of(linear.weight)
        self.bias = linear.bias
        self.dtype = linear.weight.dtype

    def forward(self, x: Tensor | Float8Rows) -> Tensor:
        """The card's own 8-bit product takes the fused kernels' rows. All else is emulated."""
        if isinstance(x, Tensor):
            return self._emulated(Float8Rows.of(x))
        if not x.values.is_cuda:
            return self._emulated(x)
        operands = (x.values, self.weight.T, x.scales, self.scales.T, self.bias)
        return torch._scaled_mm(*operands, out_dtype=self.dtype, use_fast_accum=True)

    def _emulated(self, x: Float8Rows) -> Tensor:
        wide = self.dtype if x.values.is_cuda else torch.float32  # Either holds every 8-bit value.
        sums = F.linear(x.values.to(wide), self.weight.to(wide)) * x.scales * self.scales.T
        return (sums if self.bias is None else sums + self.bias).to(self.dtype)


class Int8Weights(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # Stored profiles were fitted with this rounding, so it must not change.
        self.weight, self.scale = _by_row(linear.weight, 127.5)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.to(x.dtype)
        scale = self.scale.to(x.dtype)
        if x.dtype == torch.float16:  # The unscaled sums would overflow it.
            return F.linear(x, weight.mul_(scale[:, None]), self.bias)
        out = F.linear(x, weight).mul_(scale)
        return out if self.bias is None else out.add_(self.bias)


class Int8Arithmetic(nn.Module):
    """Each token has its own scale, so a score does not depend on the rest of the batch."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        # CPUs without VNNI add pairs of products in 16 bits, which larger weights would saturate.
        weight, scale = _by_row(weight, 63)
        self.product = (cpu_kernel() if weight.is_cpu else in_floats)(weight, scale)
        self.bias = scale * 0 if bias is None else bias.float()

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2).float()
        largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
        scale = largest.clamp_(min=_TINY) / 127
        levels = (rows / scale).add_(128.5)
        # torch converts floats straight to unsigned bytes one by one, which is far slower.
        sums = self.product(levels.to(torch.int16).to(torch.uint8))
        torch.addcmul(self.bias, sums, scale, out=sums)
        return sums.to(x.dtype).unflatten(0, x.shape[:-1])


def in_floats(weight: Tensor, scale: Tensor) -> Product:
    return lambda x: F.linear(x.float() - 128, weight.float()).mul_(scale)


def in_integers(weight: Tensor, scale: Tensor) -> Product:
    """oneDNN's kernel. torch._int_mm needs VNNI, and is 25 times slower than floats without it."""
    packed = torch.ops.onednn.qlinear_prepack(weight, None)
    of_weights = packed, scale, scale.long() * 0, None  # with their zero points, and no bias
    of_output: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""  # as it comes
    return lambda x: torch.ops.onednn.qlinear_pointwise(x, 1.0, 128, *of_weights, *of_output)


@cache
def cpu_kernel() -> Callable[[Tensor, Tensor], Product]:
    """The integer kernel, if here it is exact on the extreme values, and not a slow stand-in."""
    random = torch.Generator().manual_seed(0)
    weight = (torch.randint(2, (256, 256), generator=random) * 126 - 63).to(torch.int8)
    x = (torch.randint(2, (128, 256), generator=random) * 254 + 1).to(torch.uint8)
    try:
        fast, plain = (kernel(weight, torch.ones(256)) for kernel in (in_integers, in_floats))
        ours, floats = (min(timeit.repeat(lambda: f(x), number=1)) for f in (fast, plain))  # noqa: B023
        if fast(x).equal(plain(x)) and ours < 10 * floats:
            return in_integers
    except (RuntimeError, AttributeError):
        pass
    log.warning("This CPU has no sound 8-bit kernel, so --int8 is emulated and saves no time.")
    return in_floats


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
