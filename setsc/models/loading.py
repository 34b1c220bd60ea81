"""A checkpoint's weights on a device, loaded once however many prompts and modes use them."""

import logging
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, Protocol

import torch
from torch import Tensor

from setsc.errors import SetscError
from setsc.models import pretrained
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Hardware, is_out_of_memory, keep_freed_memory
from setsc.models.engine import Engine
from setsc.models.hub import fetch_weights
from setsc.models.packing import Request
from setsc.models.pooling import pooling_modes
from setsc.models.weights import BeyondFloat16, Shards, hub_names, load_transformer

log = logging.getLogger(__name__)


class Reader(Protocol):
    def logits(self, requests: Sequence[Request], tokens: Sequence[int] | None) -> Tensor:
        """[sequences, slots, tokens] in fp32."""


@lru_cache(maxsize=4)
def load_model(checkpoint: Checkpoint, hardware: Hardware, dtype: str, int8: bool) -> Any:
    """A Reader, or for an embedding checkpoint an EmbeddingModel."""
    hardware.check_fit(checkpoint.name, checkpoint.memory(dtype, int8), dtype)
    if checkpoint.kind == "embedding":
        pooling_modes(checkpoint)  # Refuse what we cannot pool before the download.
    fetch_weights(checkpoint)
    device = torch.device(hardware.device)
    try:
        model = _load(checkpoint, device, getattr(torch, dtype), int8)
    except BeyondFloat16 as name:
        log.warning("%s does not fit in float16, so every pair is scored in bfloat16.", str(name))
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise SetscError(
            f"{checkpoint.name} does not fit in the free memory of the {device} device. "
            "Close other programs, or try --int8 or a smaller model."
        ) from None
    else:
        if hardware.is_cpu:
            keep_freed_memory()
        return model
    return load_model(checkpoint, hardware, "bfloat16", int8)


def _load(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, int8: bool) -> Any:
    if checkpoint.kind in ("diffusion", "causal"):
        shape, shards = checkpoint.shape, Shards(checkpoint)
        model = load_transformer(shape, shards, device, dtype, int8)
        return Engine(model, partial(shards.read, hub_names(shape, "head")[0]))
    classes = {
        "nli": pretrained.EntailmentModel,
        "masked": pretrained.MaskedLanguageModel,
        "embedding": pretrained.EmbeddingModel,
    }
    return classes[checkpoint.kind](checkpoint, device, dtype, int8)
