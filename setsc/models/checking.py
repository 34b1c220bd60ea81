"""The choice between fused and plain steps. No kernel is trusted before it has matched its twin."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from setsc.messages import first_line, is_out_of_memory, log
from setsc.models.linear import FLOAT8, Float8Rows
from setsc.models.packing import Packed
from setsc.models.steps import Steps

Result = TypeVar("Result")

# How far a token's row may be off, as a share of its length. The twins round at different points,
# and attention's exponent enlarges that. A wrong mask or index is off by about 1.
_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.15, FLOAT8: 0.2}


class CheckedSteps:
    """Runs a model's passes on the fused steps, for as long as those work and agree."""

    def __init__(self, device: torch.device, plain: Steps, float8: bool = False) -> None:
        self.gpu = device if device.type == "cuda" else None
        self.plain = plain
        self.float8 = float8
        self.is_fused = bool(self.gpu) or os.environ.get("TRITON_INTERPRET") == "1"
        self._checked_lengths: dict[tuple[object, ...], int] = {}

    def run(self, forward: Callable[[Steps], Result], batch: Packed, dtype: torch.dtype) -> Result:
        if self.is_fused:
            try:
                with torch.cuda.device(self.gpu or -1):  # Triton launches on the current device.
                    return self._fused(forward, batch, dtype)
            except Exception as error:  # Compilers and kernels fail in many ways; none is fatal.
                if is_out_of_memory(error):
                    raise
                self.is_fused = False
                _say_once(first_line(error))
        return forward(self.plain)

    def _fused(
        self, forward: Callable[[Steps], Result], batch: Packed, dtype: torch.dtype
    ) -> Result:
        """The first batch of each form is checked, and then any that is over twice as long."""
        from setsc.models.fused import FusedSteps

        fused = FusedSteps(self.float8)
        form = (dtype, batch.has_continuations, batch.slots.shape[1] > 1)
        length = batch.reach + 1
        if length <= 2 * self._checked_lengths.get(form, 0):
            return forward(fused)
        both = _Both(fused, self.plain)
        result = forward(cast(Steps, both))
        if both.is_conclusive:
            self._checked_lengths[form] = length
        return result


class _Both:
    """Takes each step in both ways from the same inputs, and raises where they disagree.

    The ends of two whole passes would differ by every layer's rounding, which could hide a fault.
    """

    def __init__(self, fused: Steps, plain: Steps) -> None:
        self.fused = fused
        self.plain = plain
        self.is_conclusive = True

    def __getattr__(self, step: str) -> Callable[..., Any]:
        return partial(self._compared, step)

    def _compared(self, step: str, *inputs: Any) -> Any:
        expected = getattr(self.plain, step)(*map(_copied, inputs))
        found = getattr(self.fused, step)(*inputs)
        for ours, theirs in zip(_outputs(found), _outputs(expected), strict=True):
            if not _lengths(theirs).isfinite().all():  # An overflow proves nothing either way.
                self.is_conclusive = False
            elif not _agree(ours, theirs):
                raise ArithmeticError(f"{step} disagreed with its plain form")
        return found


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _outputs(result: Any) -> tuple[Any, ...]:
    return (result,) if isinstance(result, Tensor | Float8Rows) else result


def _agree(found: Tensor | Float8Rows, expected: Tensor) -> bool:
    tolerance = _TOLERANCE[expected.dtype]
    if isinstance(found, Float8Rows):
        tolerance = _TOLERANCE[FLOAT8]
        found = found.values.to(expected.dtype).mul_(found.scales)
    lengths = _lengths(expected)
    # A row whose terms nearly cancel is short, but its rounding is that of any other.
    allowed = tolerance * lengths.clamp(min=lengths.median())
    return bool((_lengths(found - expected) <= allowed).all())


def _lengths(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.flatten(1), dim=1, dtype=torch.float32)


@cache
def _say_once(cause: str) -> None:
    notice = f"The fused GPU kernels are not used ({cause})."
    log.warning(f"{notice} The plain pass is slower, with the same scores.")
