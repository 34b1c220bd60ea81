"""One forward pass for every family in families.py, diffusion and causal alike."""

import math
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from setsc.models.architecture import Shape
from setsc.models.packing import Packed, mean_at, probed_layer
from setsc.models.steps import Steps, rms_norm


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
