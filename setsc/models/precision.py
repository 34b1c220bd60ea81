"""Running a loaded model in another precision: bf16 arithmetic, or 8-bit weights."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from setsc.errors import SetscError


class InBfloat16(TorchFunctionMode):
    """Casts each fp16 operand as it is used, so a retry needs no second copy of the model."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return func(*map(_widened, args), **{k: _widened(v) for k, v in (kwargs or {}).items()})


def _widened(value: Any) -> Any:
    is_half = isinstance(value, torch.Tensor) and value.dtype == torch.float16
    return value.to(torch.bfloat16) if is_half else value


@contextmanager
def quiet_torchao() -> Iterator[None]:
    """Importing torchao, which transformers does if it is installed, logs about unused kernels."""
    loggers = [logging.getLogger(name) for name in ("torchao", "torch.utils._pytree")]
    for logger in loggers:
        logger.addFilter(_only_errors)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(_only_errors)


def _only_errors(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


@quiet_torchao()
def quantize(module: nn.Module) -> None:
    """Store the module's linear weights in 8 bits, with a scale for each row."""
    try:
        from torchao.quantization import Int8WeightOnlyConfig, quantize_
    except ImportError:
        raise SetscError(
            '--int8 needs torchao. In the setsc checkout, run: pip install ".[int8]"'
        ) from None
    quantize_(module, Int8WeightOnlyConfig(set_inductor_config=False))
