"""A checkpoint's weights on a device, loaded once however many prompts and modes use them."""

import gc
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import torch

from setsc.errors import SetscError
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Hardware, Precision, is_out_of_memory, keep_freed_memory
from setsc.models.hub import fetch_weights
from setsc.models.packing import Reading, Request
from setsc.models.weights import BeyondFloat16

log = logging.getLogger(__name__)

Loader = Callable[[Checkpoint, torch.device, Precision], Any]

# Of a device's memory, what loaded models may take. The rest is for batches and other programs.
_SHARE_OF_GPU, _SHARE_OF_CPU = 0.8, 0.5
# Each model with its size, the one used last at the end.
loaded: dict[tuple[str, Checkpoint, Precision], tuple[Any, int]] = {}


class Reader(Protocol):
    def read(self, requests: Sequence[Request], tokens: Sequence[int] | None) -> Reading: ...


def load_model(
    loader: Loader, checkpoint: Checkpoint, hardware: Hardware, precision: Precision
) -> Any:
    key = hardware.device, checkpoint, precision
    if key not in loaded:
        size = checkpoint.memory(precision)
        hardware.check_fit(checkpoint.name, size, precision.dtype)
        fetch_weights(checkpoint)
        _make_room(hardware, size)
        loaded[key] = _load(loader, checkpoint, hardware, precision), size
    loaded[key] = loaded.pop(key)
    return loaded[key][0]


def _make_room(hardware: Hardware, size: int) -> None:
    room = hardware.memory * (_SHARE_OF_CPU if hardware.is_cpu else _SHARE_OF_GPU) - size
    here = [key for key in loaded if key[0] == hardware.device]
    while here and sum(loaded[key][1] for key in here) > room:
        del loaded[here.pop(0)]
        gc.collect()


def _load(loader: Loader, checkpoint: Checkpoint, hardware: Hardware, precision: Precision) -> Any:
    try:
        model = loader(checkpoint, torch.device(hardware.device), precision)
    except BeyondFloat16 as name:
        log.warning("%s does not fit in float16, so every pair is scored in bfloat16.", str(name))
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise SetscError(
            f"{checkpoint.name} does not fit in the free memory of the {hardware.device} device. "
            "Close other programs, or try --int8 or a smaller model."
        ) from None
    else:
        if hardware.is_cpu:
            keep_freed_memory()
        return model
    return _load(loader, checkpoint, hardware, replace(precision, dtype="bfloat16"))
