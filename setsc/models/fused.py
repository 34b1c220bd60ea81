"""Each step of steps.py as one launch of a Triton kernel.

Weights are cast to the activations' type, since in a retry those are bfloat16.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from triton import cdiv, next_power_of_2

from setsc.models import kernels
from setsc.models.linear import FLOAT8, Float8Rows
from setsc.models.packing import Packed
from setsc.models.steps import Distances, Rows, Steps

_NARROWEST_PRODUCT = 16  # that tl.dot takes


class _Tile(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int


# The first two were the fastest on an H200. The third fits 64 KB of shared memory in float32.
_USUAL_TILE = _Tile(64, 64, 4, 2)
_RELATIVE_TILE = _Tile(16, 32, 2, 1)
_FLOAT32_TILE = _Tile(32, 32, 4, 1)


class FusedSteps(Steps):
    def __init__(self, float8: bool) -> None:
        self.float8 = float8

    def add_norm(
        self, x: Tensor, delta: Tensor | None, weight: Tensor, eps: float
    ) -> tuple[Tensor, Rows]:
        rows, width = x.shape
        out, scales = self._empty(x, width)
        tensors = (x, delta, weight.to(x.dtype), out, scales)
        _launch(kernels.add_norm, (rows,), *tensors, eps, width, next_power_of_2(width), warps=8)
        return x, _rows(out, scales)

    def rotate(
        self, x: Tensor, cos: Tensor, sin: Tensor, norms: Tensor | None, eps: float
    ) -> Tensor:
        tokens, heads, size = x.shape
        tensors = (x, cos, sin, None if norms is None else norms.to(x.dtype))
        sizes = (heads, size // 2, next_power_of_2(heads), next_power_of_2(size // 2))
        _launch(kernels.rotate, (tokens,), *tensors, eps, x.stride(0), *sizes, warps=8)
        return x

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        batch: Packed,
        slots: Tensor | None,
        distances: Distances | None,
    ) -> Rows:
        """k and v are views of one tensor, so they have the same strides."""
        queries, heads, size = q.shape
        asking = slice(None) if slots is None else slots.flatten()
        tile = _FLOAT32_TILE if q.dtype == torch.float32 else _USUAL_TILE
        scale = size**-0.5
        relative: tuple[Tensor | int | None, ...] = (None, None, None, None, None, 0, 0)
        if distances:
            tile = _RELATIVE_TILE
            scale *= 3**-0.5  # A score is a sum of three products.
            by_query, by_key, buckets = distances.by_bucket(q, k, batch.reach)
            positions = (batch.positions[asking], batch.positions)
            relative = (by_query, by_key, buckets, *positions, batch.reach, by_key.shape[2])
        out = q.new_empty(queries, heads * size)
        _launch(
            kernels.attend,
            (cdiv(queries, tile.queries), heads),
            *(q, k, v, out, batch.ranges[asking], queries, len(k), q.stride(0), k.stride(0)),
            *(scale, *relative, heads, heads // k.shape[1], size),
            *(max(next_power_of_2(size), _NARROWEST_PRODUCT), tile.queries, tile.keys),
            warps=tile.warps,
            stages=tile.stages,
        )
        return self._narrowed(out) if self.float8 else out

    def gated(self, gate_and_up: Tensor) -> Rows:
        width = gate_and_up.shape[1] // 2
        out, scales = self._empty(gate_and_up, width)
        block = next_power_of_2(width) if self.float8 else 2048  # A scale needs the whole row.
        grid = (len(out), cdiv(width, block))
        warps = 16 if self.float8 else 4
        _launch(kernels.gated, grid, gate_and_up, out, scales, width, block, warps=warps)
        return _rows(out, scales)

    def add_layer_norm(self, x: Tensor, delta: Tensor, norm: nn.LayerNorm) -> Tensor:
        rows, width = x.shape
        tensors = (x, delta, norm.weight.to(x.dtype), norm.bias.to(x.dtype))
        block = next_power_of_2(width)
        _launch(kernels.add_layer_norm, (rows,), *tensors, norm.eps, width, block, warps=2)
        return delta

    def _narrowed(self, x: Tensor) -> Rows:
        rows, width = x.shape
        out, scales = self._empty(x, width)
        _launch(kernels.narrow, (rows,), x, out, scales, width, next_power_of_2(width), warps=8)
        return _rows(out, scales)

    def _empty(self, like: Tensor, width: int) -> tuple[Tensor, Tensor | None]:
        if not self.float8:
            return like.new_empty(len(like), width), None
        scales = like.new_empty(len(like), 1, dtype=torch.float32)
        return like.new_empty(len(like), width, dtype=FLOAT8), scales


def _launch(
    kernel: Any, grid: tuple[int, ...], *arguments: object, warps: int, stages: int = 3
) -> None:
    kernel[grid](*arguments, num_warps=warps, num_stages=stages, enable_fp_fusion=True)


def _rows(values: Tensor, scales: Tensor | None) -> Rows:
    return values if scales is None else Float8Rows(values, scales)
