"""CUDA-only kernels. Each is used only after it has matched the plain one on its first batch."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from setsc.errors import first_line
from setsc.models.attention import attend, attend_variable_length
from setsc.models.devices import is_out_of_memory
from setsc.models.packing import Packed
from setsc.models.transformer import Kernels, gated, rms_norm, rotate

log = logging.getLogger(__name__)

# Compiling takes some tens of seconds and saves a small share of each pass, so only a job with this
# much left to do is likely to win the time back.
WORTH_COMPILING_SECONDS = 600.0


class Checked:
    """Runs `fast` for as long as it works, provided that it first agreed with `plain`.

    A library may choose its kernel by size. So it is checked again whenever `size`, of a call's
    arguments, is over twice what it was at the last check.
    """

    def __init__(
        self,
        name: str,
        fast: Callable[..., Tensor],
        plain: Callable[..., Tensor],
        size: Callable[..., int] = lambda *_: 1,
    ) -> None:
        self.name = name
        self.fast = fast
        self.plain = plain
        self.size = size
        self.checked_size = 0
        self.failed = False

    def __call__(self, *arguments: Any) -> Tensor:
        if self.failed:
            return self.plain(*arguments)
        try:
            result = self.fast(*arguments)
            size = self.size(*arguments)
            if size > 2 * self.checked_size:
                expected = self.plain(*arguments)
                if not expected.isfinite().all():  # An overflow proves nothing either way.
                    return expected
                scale = float(expected.abs().max())
                torch.testing.assert_close(result, expected, rtol=0.02, atol=0.01 * scale)
                self.checked_size = size
            return result
        except Exception as error:  # Compilers and kernels fail in many ways; none should be fatal.
            if is_out_of_memory(error):
                raise
            self.failed = True
            log.info("Not using %s (%s); scores are unaffected.", self.name, first_line(error))
            return self.plain(*arguments)


class CudaKernels:
    def __init__(self) -> None:
        self.flash = Checked(
            "variable-length attention",
            attend_variable_length,
            lambda q, k, v, batch: attend(q, k, v, batch, causal=False, slots=None),
            size=lambda q, k, v, batch: batch.longest,
        )
        self.kernels = Kernels(attend=self._attend)

    def expect(self, seconds: float) -> None:
        if seconds >= WORTH_COMPILING_SECONDS and self.kernels.norm is rms_norm:
            norm, rope, gate = (
                Checked(f"compiled {step.__name__}", _compiled(step), step)
                for step in (rms_norm, rotate, gated)
            )
            self.kernels = Kernels(norm, rope, gate, self._attend)

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, batch: Packed, causal: bool, slots: Tensor | None
    ) -> Tensor:
        continued = any(run.keys is not None for run in batch.runs)
        if causal or continued or slots is not None or q.dtype == torch.float32:
            return attend(q, k, v, batch, causal, slots)
        return self.flash(q, k, v, batch)


def _compiled(step: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """It compiles at its first call, inside the check, since even `torch.compile` can raise."""
    compile_once = cache(lambda: torch.compile(step, dynamic=True))
    return lambda *arguments: compile_once()(*arguments)
