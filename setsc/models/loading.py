"""A checkpoint's weights on a device, loaded once however many prompts and modes use them."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import psutil
import torch

from setsc.messages import SetscError, is_out_of_memory, log, size_text
from setsc.models import encoder, pretrained
from setsc.models.checkpoint import Checkpoint, is_deberta_v3, is_plain_bert
from setsc.models.devices import Hardware, Precision, keep_freed_memory
from setsc.models.hub import fetch_weights
from setsc.models.transformer import BeyondFloat16, load_engine

Model = TypeVar("Model")
Loader = Callable[[Checkpoint, torch.device, Precision], Model]

# A model under this share of a device's memory frees too little to be worth loading again, and
# needs too little to be worth a large model's place.
_SMALL_SHARE = 0.1
_WORTH_A_NOTICE = 2e9  # bytes


def loader_for(checkpoint: Checkpoint) -> Loader[Any]:
    """It refuses what it can already see, so that no download is wasted."""
    match checkpoint.kind:
        case "diffusion" | "causal":
            return load_engine
        case "masked":
            return pretrained.MaskedLanguageModel
        case "nli":
            is_ours = is_deberta_v3(checkpoint.config)
            return encoder.Deberta if is_ours else pretrained.EntailmentModel
        case "embedding":
            encoder.pooling_modes(checkpoint)
            return encoder.Bert if is_plain_bert(checkpoint.config) else pretrained.EmbeddingModel
    pretrained.check_quantiser(checkpoint)
    return pretrained.DiffusionGemma if checkpoint.kind == "canvas" else pretrained.CausalModel


class _Key(NamedTuple):
    device: str
    checkpoint: Checkpoint
    precision: Precision


@dataclass(frozen=True)
class _Loaded:
    model: Any
    size: int
    is_small: bool


class LoadedModels:
    """The models in memory. A large one makes way for another only when memory really lacks."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._models: OrderedDict[_Key, _Loaded] = OrderedDict()  # the one used last at the end

    def get(
        self,
        loader: Loader[Model],
        checkpoint: Checkpoint,
        hardware: Hardware,
        precision: Precision,
    ) -> Model:
        key = _Key(hardware.device, checkpoint, precision)
        with self._lock:
            if key not in self._models:
                self._models[key] = self._load(loader, key, hardware)
            self._models.move_to_end(key)
            return self._models[key].model

    def make_room_for_batch(self) -> bool:
        """Drop a large model that is idle beside the large one at work. False if there is none."""
        with self._lock:
            at_work = next(reversed(self._models), None)
            if at_work is None or self._models[at_work].is_small:
                return False
            return self._drop_oldest(at_work.device, sparing=at_work)

    def _load(self, loader: Loader[Any], key: _Key, hardware: Hardware) -> _Loaded:
        size = key.checkpoint.memory(key.precision)
        is_small = size < _SMALL_SHARE * hardware.memory
        hardware.check_dtype(key.precision.dtype)
        hardware.check_fit(key.checkpoint.name, size, key.precision.dtype)
        fetch_weights(key.checkpoint)
        if size >= _WORTH_A_NOTICE:
            log.info(f"Loading {key.checkpoint.name} ({size_text(size)}).")
        # A CPU would swap, and raise no error, so what can be foreseen is not left to one.
        while not is_small and size > self._room(hardware) and self._drop_oldest(key.device):
            pass
        while (model := _loaded_if_it_fits(loader, key)) is None:
            if is_small or not self._drop_oldest(key.device):
                raise SetscError(
                    f"{key.checkpoint.name} does not fit in the free memory of the {key.device} "
                    "device. Close other programs, or try --int8 or a smaller model."
                )
        if hardware.is_cpu:
            keep_freed_memory()
        return _Loaded(model, size, is_small)

    def _room(self, hardware: Hardware) -> int:
        sizes = [each.size for key, each in self._models.items() if key.device == hardware.device]
        room = hardware.memory - sum(sizes)
        return min(room, psutil.virtual_memory().available) if hardware.is_cpu else room

    def _drop_oldest(self, device: str, sparing: _Key | None = None) -> bool:
        for key in self._models:
            if key.device == device and key != sparing and not self._models[key].is_small:
                del self._models[key]
                gc.collect()
                return True
        return False


# Memory belongs to the process, so every runtime in it shares this one store.
loaded = LoadedModels()


def _loaded_if_it_fits(loader: Loader[Model], key: _Key) -> Model | None:
    """It returns, and does not raise, so that no traceback holds on to half a model."""
    try:
        return loader(key.checkpoint, torch.device(key.device), key.precision)
    except BeyondFloat16 as name:
        log.warning(f"{name!s} does not fit in float16, so every pair is scored in bfloat16.")
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return None
    wider = replace(key.precision, dtype="bfloat16")
    return _loaded_if_it_fits(loader, key._replace(precision=wider))
