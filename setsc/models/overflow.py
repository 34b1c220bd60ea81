"""A second try in bf16 for what overflowed fp16, with no second copy of the model."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


class InBfloat16(TorchFunctionMode):
    """Casts each fp16 operand as it is used."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is F.embedding:  # Cast the rows that are taken, not the table.
            return _widened(func(*args, **kwargs or {}))
        options = {key: _widened(value) for key, value in (kwargs or {}).items()}
        return func(*map(_widened, args), **options)


def _widened(value: Any) -> Any:
    if value is torch.float16:
        return torch.bfloat16
    is_half = isinstance(value, torch.Tensor) and value.dtype == torch.float16
    return value.to(torch.bfloat16) if is_half else value
