"""One forward pass for every family in families.py, diffusion and causal alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from setsc.models.architecture import Shape
from setsc.models.attention import attend
from setsc.models.packing import Packed, probed_layer


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x.float(), x.shape[-1:], eps=eps).to(x.dtype) * weight


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary positions in fp32, pairing dimension j with j + size / 2."""
    a, b = x.float().chunk(2, dim=-1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(x.dtype)


def gated(gate_and_up: Tensor) -> Tensor:
    gate, up = gate_and_up.chunk(2, dim=-1)
    return F.silu(gate).mul_(up)


@dataclass(frozen=True)
class Kernels:
    """The steps between matrix products. fast_paths.py swaps in faster ones from outside."""

    norm: Callable[[Tensor, Tensor, float], Tensor] = rms_norm
    rotate: Callable[[Tensor, Tensor, Tensor], Tensor] = rotate
    gated: Callable[[Tensor], Tensor] = gated
    attend: Callable[[Tensor, Tensor, Tensor, Packed, bool, Tensor | None], Tensor] = attend


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        width = shape.width
        inner = shape.heads * shape.head_size
        bias = shape.family.qkv_bias
        self.attention_norm = nn.Parameter(torch.empty(width))
        self.query = nn.Linear(width, inner, bias)
        self.key_value = nn.Linear(width, 2 * shape.kv_heads * shape.head_size, bias)
        if shape.family.qk_norm:
            self.query_norm = nn.Parameter(torch.empty(shape.head_size))
            self.key_norm = nn.Parameter(torch.empty(shape.head_size))
        self.attention_out = nn.Linear(inner, width, bias=False)
        self.mlp_norm = nn.Parameter(torch.empty(width))
        self.gate_up = nn.Linear(width, 2 * shape.mlp_width, bias=False)
        self.down = nn.Linear(shape.mlp_width, width, bias=False)

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, batch: Packed, run: Kernels, last: bool
    ) -> Tensor:
        family = self.shape.family
        heads = (-1, self.shape.head_size)
        eps = self.shape.norm_eps
        h = run.norm(x, self.attention_norm, eps)
        k, v = self.key_value(h).unflatten(-1, heads).chunk(2, dim=1)
        k = run.rotate(run.norm(k, self.key_norm, eps) if family.qk_norm else k, cos, sin)
        if last:  # From here on, nothing reads the other positions.
            x, h, cos, sin = (tensor[batch.slots.flatten()] for tensor in (x, h, cos, sin))
        q = self.query(h).unflatten(-1, heads)
        q = run.rotate(run.norm(q, self.query_norm, eps) if family.qk_norm else q, cos, sin)
        mixed = run.attend(q, k, v, batch, family.causal, batch.slots if last else None)
        x = x + self.attention_out(mixed.flatten(1))
        return x + self.down(run.gated(self.gate_up(run.norm(x, self.mlp_norm, eps))))


class Transformer(nn.Module):
    """Everything but the output head, of which a score needs only two rows."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Parameter(torch.empty(shape.vocabulary, shape.width))
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.final_norm = nn.Parameter(torch.empty(shape.width))

    def forward(self, batch: Packed, run: Kernels) -> tuple[Tensor, Tensor | None]:
        """The final states in fp32, as [sequences, slots, width], and the questions' states."""
        angles = batch.positions[:, None, None] * frequencies(self.shape, batch.ids.device)
        cos = angles.cos()
        sin = angles.sin()
        x = F.embedding(batch.ids, self.embedding)
        states = None
        for index, layer in enumerate(self.layers):
            if index == probed_layer(len(self.layers)):
                states = batch.question_states(x)
            x = layer(x, cos, sin, batch, run, last=layer is self.layers[-1])
        x = rms_norm(x.float(), self.final_norm.float(), self.shape.norm_eps)
        return x.unflatten(0, batch.slots.shape), states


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
