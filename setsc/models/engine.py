"""Our transformer with its output head: reads any answer tokens at any slots."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Precision
from setsc.models.fast_paths import CudaKernels
from setsc.models.packing import Reading, Request, pack
from setsc.models.transformer import Kernels, Transformer
from setsc.models.weights import Shards, hub_names, load_transformer

_HEAD_ROWS_AT_ONCE = 16_384


class Engine:
    def __init__(self, model: Transformer, read_head: Callable[[slice], Tensor]) -> None:
        """The head stays on disk, where `read_head` finds the rows that are asked for."""
        self.model = model
        self.read_head = read_head
        self.device = model.embedding.device
        self.cuda = CudaKernels() if model.embedding.is_cuda else None
        self._rows: dict[tuple[int, ...], Tensor] = {}

    def expect(self, seconds: float) -> None:
        """Hear how much work is left."""
        if self.cuda:
            self.cuda.expect(seconds)

    def read(self, requests: Sequence[Request], tokens: Sequence[int] | None) -> Reading:
        """The logits of the whole vocabulary, if no tokens are given."""
        family = self.model.shape.family
        if shift := family.shift:
            requests = [replace(r, slots=[max(s - shift, 0) for s in r.slots]) for r in requests]
        batch = pack(requests, self.device, family.causal)
        final, states = self.model(batch, self.cuda.kernels if self.cuda else Kernels())
        final = final[: len(requests)]
        if tokens is None:
            size = self.model.shape.vocabulary
            starts = range(0, size, _HEAD_ROWS_AT_ONCE)
            parts = (self._head(s, min(s + _HEAD_ROWS_AT_ONCE, size)) for s in starts)
            return Reading(torch.cat([final @ part.T for part in parts], dim=-1), states)
        if (key := tuple(tokens)) not in self._rows:
            self._rows[key] = torch.cat([self._head(token, token + 1) for token in key])
        return Reading(final @ self._rows[key].T, states)

    def _head(self, start: int, stop: int) -> Tensor:
        return self.read_head(slice(start, stop)).to(self.device, torch.float32, copy=True)


def load_engine(checkpoint: Checkpoint, device: torch.device, precision: Precision) -> Engine:
    shape = checkpoint.shape
    shards = Shards(checkpoint)
    model = load_transformer(shape, shards, device, precision)
    return Engine(model, partial(shards.read, hub_names(shape, "head")[0]))
