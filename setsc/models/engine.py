"""Our transformer with its output head: reads any answer tokens at any slots."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from setsc.models.checking import CheckedSteps
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Precision
from setsc.models.packing import Reading, Sequences, pack
from setsc.models.steps import Steps
from setsc.models.transformer import Transformer
from setsc.models.weights import Shards, hub_names, load_transformer

_HEAD_ROWS_AT_ONCE = 16_384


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

    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> Reading:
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
    read_head = partial(shards.read, hub_names(shape, "head")[0])
    return Engine(model, read_head, float8=precision.dtype == "float8")
