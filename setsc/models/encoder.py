"""BERT and DeBERTa-v3 over packed sequences, and the pooling of token states to a unit vector."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from setsc.messages import SetscError
from setsc.models import packing
from setsc.models.checking import CheckedSteps
from setsc.models.checkpoint import Checkpoint, nli_classes
from setsc.models.devices import Precision
from setsc.models.linear import pack_weights, quantize
from setsc.models.packing import Embeddings, Packed, Sequences, SlotLogits
from setsc.models.steps import BertOnCpu, Distances, Steps, bucket_rows
from setsc.models.transformer import Shards

# Older configs have a switch for each mode, in the order in which the parts are joined.
_SWITCHES = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# oneDNN takes some milliseconds to make kernels for each new number of tokens, so we keep them few.
_CPU_STEP = 16

Module = TypeVar("Module", bound=nn.Module)


@lru_cache(maxsize=8)
def pooling_modes(checkpoint: Checkpoint) -> tuple[str, ...]:
    modes: list[str] = []
    for module in checkpoint.json("modules.json"):
        step = module["type"].rsplit(".", 1)[-1]
        if step == "Pooling":
            config = checkpoint.json(f"{module['path']}/config.json")
            named = config.get("pooling_mode") or [m for m, k in _SWITCHES.items() if config.get(k)]
            modes = [named] if isinstance(named, str) else named
        elif step not in ("Transformer", "Normalize"):
            fault = f"{checkpoint.name} has a {step} module, which setsc does not implement."
            raise SetscError(f"{fault} Use another embedding model, such as --model mpnet.")
    if not modes or not set(modes) <= set(_SWITCHES):
        fault = f"{checkpoint.name}: 1_Pooling/config.json names no known pooling mode."
        raise SetscError(f"{fault} Restore it.")
    return tuple(modes)


def pool(states: Tensor, mask: Tensor, modes: tuple[str, ...]) -> Tensor:
    return F.normalize(torch.cat([_pooled(states, mask, mode) for mode in modes], dim=-1))


def _pooled(states: Tensor, mask: Tensor, mode: str) -> Tensor:
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(len(states)), mask.sum(1) - 1]
    if mode == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    weights = mask * mask.cumsum(1) if mode == "weightedmean" else mask
    total = weights.sum(1, keepdim=True)
    summed = (states * weights[..., None]).sum(1)
    return summed / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class _Parts:
    """Modules made from a checkpoint's tensors."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: Precision) -> None:
        self.shards = Shards(checkpoint)
        self.config = checkpoint.config
        self.device = device
        self.dtype = getattr(torch, precision.dtype)

    def stored(self, name: str) -> Tensor:
        older = name.replace(".weight", ".gamma").replace(".bias", ".beta")
        spellings = [model + each for each in (name, older) for model in ("", "bert.", "deberta.")]
        return self.shards.read(next((s for s in spellings if s in self.shards.files), name))

    def _filled(self, module: Module, *names: str) -> Module:
        for role in ("weight", "bias"):
            parts = [self.stored(f"{n}.{role}").to(self.device, self.dtype) for n in names]
            whole = torch.cat(parts) if len(parts) > 1 else parts[0]
            setattr(module, role, nn.Parameter(whole, requires_grad=False))
        return module

    def linear(self, *names: str) -> nn.Module:
        return self._filled(nn.Linear(1, 1), *names)

    def norm(self, name: str) -> nn.LayerNorm:
        eps = self.config.get("layer_norm_eps", 1e-12)
        return self._filled(nn.LayerNorm(self.config["hidden_size"], eps), f"{name}.LayerNorm")


class EncoderLayer(nn.Module):
    def __init__(self, parts: _Parts, name: str, suffix: str) -> None:
        super().__init__()
        self.heads = parts.config["num_attention_heads"]
        roles = ("query", "key", "value")
        self.qkv = parts.linear(*(f"{name}.attention.self.{role}{suffix}" for role in roles))
        self.attention_out = parts.linear(f"{name}.attention.output.dense")
        self.attention_norm = parts.norm(f"{name}.attention.output")
        self.up = parts.linear(f"{name}.intermediate.dense")
        self.down = parts.linear(f"{name}.output.dense")
        self.mlp_norm = parts.norm(f"{name}.output")
        self.distances: Distances | None = None

    def project(self, x: Tensor) -> tuple[Tensor, ...]:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(1)
        return q, k, v

    def forward(self, x: Tensor, batch: Packed, steps: Steps, starts_only: bool) -> Tensor:
        q, k, v = self.project(x)
        slots = None
        if starts_only:  # From here on, nothing reads the other positions.
            slots = batch.bounds[:-1, None]
            x, q = x[slots[:, 0]], q[slots[:, 0]]
        mixed = steps.attend(q, k, v, batch, slots, self.distances)
        x = steps.add_layer_norm(x, self.attention_out(mixed), self.attention_norm)
        return steps.add_layer_norm(x, self.down(F.gelu(self.up(x))), self.mlp_norm)


class _Encoder:
    def __init__(self, parts: _Parts, precision: Precision, suffix: str, plain: Steps) -> None:
        config = parts.config
        self.steps = CheckedSteps(parts.device, plain)
        self.device = parts.device
        self.dtype = parts.dtype
        # The tables stay as they are stored, since a batch needs few of their rows.
        tables = ["word"]
        if config.get("position_biased_input", True):
            tables.append("position")
        stored = (parts.stored(f"embeddings.{name}_embeddings.weight") for name in tables)
        self.tables = [table.to(self.device) for table in stored]
        self.first_type = torch.zeros(1, dtype=self.dtype, device=self.device)
        self.norm = parts.norm("embeddings")
        names = (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"]))
        self.layers = [EncoderLayer(parts, name, suffix) for name in names]
        for layer in self.layers:
            quantize(layer, precision)
            if not precision.fixes_kernels:
                pack_weights(layer)

    def packed(self, sequences: Sequences) -> Packed:
        step = _CPU_STEP if self.device.type == "cpu" else 1
        return packing.pack(sequences, self.device, step=step)

    def run(self, batch: Packed, starts_only: bool, watched: int) -> tuple[Tensor, Tensor]:
        """The last layer's output, and the `watched` layer's input."""
        dtype = self.first_type.dtype  # In a retry, this reads as bfloat16.
        return self.steps.run(partial(self._forward, batch, starts_only, watched), batch, dtype)

    def _forward(
        self, batch: Packed, starts_only: bool, watched: int, steps: Steps
    ) -> tuple[Tensor, Tensor]:
        x = self.first_type
        for table, rows in zip(self.tables, (batch.ids, batch.positions), strict=False):
            x = x + F.embedding(rows, table).to(self.dtype)
        x = states = self.norm(x)
        for index, layer in enumerate(self.layers):
            if index == watched:
                states = x
            x = layer(x, batch, steps, starts_only and layer is self.layers[-1])
        return x, states


class Deberta(_Encoder):
    """An NLI model. Its logits are entailment and the opposite, read at each first token."""

    @torch.inference_mode()
    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: Precision) -> None:
        parts = _Parts(checkpoint, device, precision)
        super().__init__(parts, precision, "_proj", Steps())
        config = checkpoint.config
        self.pooler = parts.linear("pooler.dense")
        self.classifier = parts.linear("classifier")
        self.classes = torch.tensor(nli_classes(config, checkpoint.name), device=device)
        reach = config["max_position_embeddings"]
        farthest = config.get("max_relative_positions", 0)
        rows = bucket_rows(reach, config["position_buckets"], farthest if farthest > 0 else reach)
        embeddings = parts.stored("encoder.rel_embeddings.weight").to(device, self.dtype)
        if "layer_norm" in config.get("norm_rel_ebd", ""):
            embeddings = parts.norm("encoder")(embeddings)
        for layer in self.layers:
            queries, keys, _ = layer.project(embeddings)
            layer.distances = Distances(queries, keys, rows)

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits:
        batch = self.packed(sequences)
        watched = packing.probed_layer(len(self.layers))
        x, probed = self.run(batch, starts_only=True, watched=watched)
        logits = self.classifier(F.gelu(self.pooler(x)))[: len(sequences), None, self.classes]
        questions = batch.questions[: len(sequences)]
        states = packing.mean_at(probed, questions) if batch.has_questions else None
        return SlotLogits(logits.float(), states)


class Bert(_Encoder):
    """A sentence-embedding model."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: Precision) -> None:
        parts = _Parts(checkpoint, device, precision)
        is_quicker = device.type == "cpu" and parts.dtype == torch.float32
        plain = BertOnCpu() if is_quicker and not precision.fixes_kernels else Steps()
        super().__init__(parts, precision, "", plain)
        types = parts.stored("embeddings.token_type_embeddings.weight")
        self.first_type = types[0].to(device, self.dtype)
        self.modes = pooling_modes(checkpoint)

    def embed(self, sequences: Sequences) -> Embeddings:
        batch = self.packed(sequences)
        watched = packing.middle_layer(len(self.layers))
        x, middle = self.run(batch, starts_only=False, watched=watched)
        positions = torch.arange(batch.reach + 1, device=self.device)
        real = positions < batch.bounds.diff()[:, None]
        padded = x.float()[(batch.bounds[:-1, None] + positions) * real]
        return Embeddings(pool(padded, real.long(), self.modes)[: len(sequences)], middle, x)
