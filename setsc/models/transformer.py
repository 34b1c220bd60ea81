"""One forward pass for every family in families.py, its weights, and its output head."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from setsc.messages import SetscError, explained
from setsc.models.checking import CheckedSteps
from setsc.models.checkpoint import Checkpoint, Shape, weight_files
from setsc.models.devices import Precision
from setsc.models.linear import quantize
from setsc.models.packing import Packed, Sequences, SlotLogits, mean_at, pack, probed_layer
from setsc.models.steps import Steps, rms_norm

_HEAD_ROWS_AT_ONCE = 16_384
_DAMAGE = (SafetensorError, UnpicklingError, EOFError, RuntimeError)


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        width = shape.width
        self.attention_norm = nn.Parameter(torch.empty(width))
        self.qkv = nn.Linear(width, sum(shape.qkv_rows), shape.family.qkv_bias)
        if shape.family.qk_norm:
            self.query_norm = nn.Parameter(torch.empty(shape.head_size))
            self.key_norm = nn.Parameter(torch.empty(shape.head_size))
        self.attention_out = nn.Linear(shape.heads * shape.head_size, width, bias=False)
        self.mlp_norm = nn.Parameter(torch.empty(width))
        self.gate_up = nn.Linear(width, 2 * shape.mlp_width, bias=False)
        self.down = nn.Linear(shape.mlp_width, width, bias=False)

    def forward(
        self,
        x: Tensor,
        delta: Tensor | None,
        angles: tuple[Tensor, Tensor],
        batch: Packed,
        steps: Steps,
        slots: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """The input is x + delta, and so is the output: the next norm adds them as it reads."""
        shape = self.shape
        x, h = steps.add_norm(x, delta, self.attention_norm, shape.norm_eps)
        heads = self.qkv(h).unflatten(1, (-1, shape.head_size))
        qk, v = heads.split([shape.heads + shape.kv_heads, shape.kv_heads], 1)
        qk = steps.rotate(qk, *angles, self._head_norms(), shape.norm_eps)
        q, k = qk.split([shape.heads, shape.kv_heads], 1)
        if slots is not None:  # From here on, nothing reads the other positions.
            x, q = x[slots.flatten()], q[slots.flatten()]
        delta = self.attention_out(steps.attend(q, k, v, batch, slots, None))
        x, h = steps.add_norm(x, delta, self.mlp_norm, shape.norm_eps)
        return x, self.down(steps.gated(self.gate_up(h)))

    def _head_norms(self) -> Tensor | None:
        if not self.shape.family.qk_norm:
            return None
        of_queries = self.query_norm.expand(self.shape.heads, -1)
        return torch.cat([of_queries, self.key_norm.expand(self.shape.kv_heads, -1)])


class Transformer(nn.Module):
    """Everything but the output head, of which a score needs only two rows."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Parameter(torch.empty(shape.vocabulary, shape.width))
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.final_norm = nn.Parameter(torch.empty(shape.width))

    def forward(self, batch: Packed, steps: Steps) -> tuple[Tensor, Tensor | None]:
        """The final states in fp32, as [sequences, slots, width], and the questions' states."""
        turns = batch.positions[:, None] * self._frequencies
        angles = (turns.cos(), turns.sin())
        x = F.embedding(batch.ids, self.embedding)
        delta = states = None
        for index, layer in enumerate(self.layers):
            if batch.has_questions and index == probed_layer(len(self.layers)):
                states = mean_at(x if delta is None else x + delta, batch.questions)
            slots = batch.slots if layer is self.layers[-1] else None
            x, delta = layer(x, delta, angles, batch, steps, slots)
        assert delta is not None
        x = rms_norm((x + delta).float(), self.final_norm.float(), self.shape.norm_eps)
        return x.unflatten(0, batch.slots.shape), states

    @cached_property
    def _frequencies(self) -> Tensor:
        return frequencies(self.shape, self.embedding.device)


def frequencies(shape: Shape, device: torch.device) -> Tensor:
    steps = torch.arange(0, shape.head_size, 2, device=device, dtype=torch.float32)
    base: Tensor = 1.0 / shape.rope_theta ** (steps / shape.head_size)
    if not (scaling := shape.llama3_rope):
        return base
    # Llama 3 slows the long wavelengths, keeps the short ones and blends those between.
    turns = scaling["original_max_position_embeddings"] * base / (2 * math.pi)
    low = scaling["low_freq_factor"]
    high = scaling["high_freq_factor"]
    kept = ((turns - low) / (high - low)).clamp(0, 1)
    return base * (kept + (1 - kept) / scaling["factor"])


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
            with explained(f"{file} is no whole file of weights", "Fetch it again.", *_DAMAGE):
                if file.suffix == ".bin":
                    self.pickled |= (tensors := torch.load(file, "cpu", weights_only=True))
                    self.files |= dict.fromkeys(tensors, file)
                    continue
                with safe_open(file, "pt") as shard:
                    self.files |= dict.fromkeys(shard.keys(), file)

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
