"""Our transformer with its output head: reads any answer tokens at any slots."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from setsc.models.fast_paths import CudaKernels
from setsc.models.packing import Request, pack
from setsc.models.transformer import Kernels, Transformer

_HEAD_ROWS_AT_ONCE = 16_384


class Engine:
    def __init__(self, model: Transformer, read_head: Callable[[slice], Tensor]) -> None:
        """The head stays on disk, where `read_head` finds the rows that are asked for."""
        self.model, self.read_head = model, read_head
        self.device = model.embedding.device
        self.kernels: Callable[[], Kernels] = CudaKernels() if model.embedding.is_cuda else Kernels
        self._rows: dict[tuple[int, ...], Tensor] = {}

    def logits(self, requests: Sequence[Request], tokens: Sequence[int] | None) -> Tensor:
        """[sequences, slots, tokens] in fp32; the whole vocabulary if no tokens are given."""
        if self.model.shape.family == "Dream":  # It predicts position p from the output at p - 1.
            requests = [replace(r, slots=[max(slot - 1, 0) for slot in r.slots]) for r in requests]
        states = self.model(pack(requests, self.device), self.kernels())
        if tokens is None:
            size = self.model.shape.vocabulary
            starts = range(0, size, _HEAD_ROWS_AT_ONCE)
            parts = (self._head(s, min(s + _HEAD_ROWS_AT_ONCE, size)) for s in starts)
            return torch.cat([states @ part.T for part in parts], dim=-1)
        if (key := tuple(tokens)) not in self._rows:
            self._rows[key] = torch.cat([self._head(token, token + 1) for token in key])
        return states @ self._rows[key].T

    def _head(self, start: int, stop: int) -> Tensor:
        return self.read_head(slice(start, stop)).to(self.device, torch.float32, copy=True)
