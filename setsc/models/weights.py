"""Hub tensors into our transformer, and its output head, which reads any tokens at any slots."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from setsc.errors import SetscError, first_line
from setsc.models.architecture import Shape
from setsc.models.checking import CheckedSteps
from setsc.models.checkpoint import Checkpoint, weight_files
from setsc.models.devices import Precision
from setsc.models.linear import quantize
from setsc.models.packing import Sequences, SlotLogits, pack
from setsc.models.steps import Steps
from setsc.models.transformer import Transformer

_HEAD_ROWS_AT_ONCE = 16_384


class BeyondFloat16(Exception):
    """A stored weight is too large for fp16."""


def hub_names(shape: Shape, ours: str) -> list[str]:
    """The hub tensors that make up one of our parameters, or the "head"."""
    table = shape.family.tensors
    parts = ours.split(".")
    prefix = ""
    if parts[0] == "layers":
        prefix = f"{table['layers'][0]}.{parts[1]}."
        parts = parts[2:]
    module = "embedding" if parts[0] == "head" and shape.tied_head else parts[0]
    return [f"{prefix}{name}.{parts[1] if len(parts) > 1 else 'weight'}" for name in table[module]]


def hub_parts(shape: Shape, ours: str, stacked: Tensor) -> dict[str, Tensor]:
    """Views of one of our parameters, by the names of the hub tensors that are stacked in it."""
    names = hub_names(shape, ours)
    parts = stacked.split(shape.qkv_rows) if ".qkv." in ours else stacked.chunk(len(names))
    return dict(zip(names, parts, strict=True))


class Shards:
    """A shard is mapped anew for each tensor, so that its pages never add up to a second copy."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name = checkpoint.name
        self.files: dict[str, Path] = {}
        self.pickled: dict[str, Tensor] = {}
        for file in weight_files(checkpoint.folder):
            try:
                if file.suffix == ".bin":
                    self.pickled |= (tensors := torch.load(file, "cpu", weights_only=True))
                    self.files |= dict.fromkeys(tensors, file)
                    continue
                with safe_open(file, "pt") as shard:
                    self.files |= dict.fromkeys(shard.keys(), file)
            except (SafetensorError, UnpicklingError, EOFError, RuntimeError) as error:
                raise SetscError(
                    f"{file} is no whole file of weights ({first_line(error)}). Fetch it again."
                ) from None

    def read(self, name: str, rows: slice | None = None) -> Tensor:
        if name not in self.files:
            raise SetscError(f"{self.name} lacks the tensor {name}. Fetch the model again.")
        if name in self.pickled:
            return self.pickled[name][rows or slice(None)]
        with safe_open(self.files[name], "pt") as shard:
            return shard.get_slice(name)[rows] if rows else shard.get_tensor(name)


def load_transformer(
    shape: Shape, shards: Shards, device: torch.device, precision: Precision
) -> Transformer:
    with torch.device("meta"):
        model = Transformer(shape).to(getattr(torch, precision.activations)).requires_grad_(False)
    expected = {n for ours in [*model.state_dict(), "head"] for n in hub_names(shape, ours)}
    for name in shards.files.keys() - expected - {"lm_head.weight"}:
        if not name.endswith("inv_freq"):
            raise SetscError(
                f"{shards.name} has the tensor {name}, which its config.json does not account "
                "for, so its scores would be wrong. Use the config that came with the weights."
            )

    def fill(module: nn.Module, prefix: str, recurse: bool) -> None:
        module.to_empty(device=device, recurse=recurse)
        for ours, parameter in module.named_parameters(prefix, recurse):
            for name, part in hub_parts(shape, ours, parameter).items():
                _copy(shards, name, part)

    fill(model, "", recurse=False)
    for index, layer in enumerate(model.layers):
        fill(layer, f"layers.{index}", recurse=True)
        quantize(layer, precision)  # Now, so that the device never holds the full-size weights.
    return model


def _copy(shards: Shards, name: str, target: Tensor) -> None:
    stored = shards.read(name)
    if stored.shape != target.shape:
        raise SetscError(
            f"{shards.name}: {name} has the shape {list(stored.shape)}, but config.json implies "
            f"{list(target.shape)}. Use the config that came with the weights."
        )
    target.copy_(stored)
    if target.dtype == torch.float16 and any(end.isinf() for end in target.aminmax()):
        raise BeyondFloat16(name)


class Engine:
    def __init__(
        self, model: Transformer, read_head: Callable[[slice], Tensor], float8: bool = False
    ) -> None:
        """The head stays on disk, where `read_head` finds the rows that are asked for."""
        self.model = model
        self.read_head = read_head
        self.device = model.embedding.device
        self.steps = CheckedSteps(self.device, Steps(), float8)
        self._rows: dict[tuple[int, ...], Tensor] = {}

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        """The logits of the whole vocabulary, if no tokens are given."""
        family = self.model.shape.family
        shifted = replace(sequences, slots=np.maximum(sequences.slots - family.shift, 0))
        batch = pack(shifted, self.device, family.causal)
        dtype = self.model.final_norm.dtype  # In a retry, this reads as bfloat16.
        final, states = self.steps.run(partial(self.model, batch), batch, dtype)
        final = final[: len(sequences)]
        states = None if states is None else states[: len(sequences)]
        if tokens is None:
            size = self.model.shape.vocabulary
            starts = range(0, size, _HEAD_ROWS_AT_ONCE)
            parts = (self._head(s, min(s + _HEAD_ROWS_AT_ONCE, size)) for s in starts)
            return SlotLogits(torch.cat([final @ part.T for part in parts], dim=-1), states)
        if (key := tuple(tokens)) not in self._rows:
            self._rows[key] = torch.cat([self._head(token, token + 1) for token in key])
        return SlotLogits(final @ self._rows[key].T, states)

    def _head(self, start: int, stop: int) -> Tensor:
        return self.read_head(slice(start, stop)).to(self.device, torch.float32, copy=True)


def load_engine(checkpoint: Checkpoint, device: torch.device, precision: Precision) -> Engine:
    shape = checkpoint.shape
    shards = Shards(checkpoint)
    model = load_transformer(shape, shards, device, precision)
    read_head = partial(shards.read, hub_names(shape, "head")[0])
    return Engine(model, read_head, float8=precision.dtype == "float8")
