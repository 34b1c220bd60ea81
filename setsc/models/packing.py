"""Sequences laid end to end, so that no layer ever sees a padding token."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Request:
    """One sequence for a model to read."""

    ids: Sequence[int]
    slots: Sequence[int] = (0,)  # the positions whose predictions are wanted
    parent: int | None = None  # the sequence of the batch that this one continues


@dataclass(frozen=True)
class Run:
    """Neighbouring sequences of one length: a rectangle that attention takes without a mask."""

    sequences: slice
    tokens: slice
    count: int
    length: int
    prefix: slice | None  # the tokens that each of them continues

    def view(self, packed: Tensor, rows: slice | None = None) -> Tensor:
        """[tokens, heads, size] of the whole batch to [count, heads, length, size] of this run."""
        return packed[rows or self.tokens].unflatten(0, (self.count, -1)).transpose(1, 2)


@dataclass(frozen=True)
class Packed:
    ids: Tensor
    positions: Tensor
    bounds: Tensor  # sequence i is ids[bounds[i]:bounds[i + 1]]
    slots: Tensor  # [sequences, slots] indices into ids; a shorter list repeats its last slot
    runs: tuple[Run, ...]


def pack(requests: Sequence[Request], device: torch.device) -> Packed:
    lengths = [len(request.ids) for request in requests]
    bounds = np.cumsum([0, *lengths])
    ids = np.fromiter(chain.from_iterable(r.ids for r in requests), np.int64, bounds[-1])
    offsets = [0 if r.parent is None else lengths[r.parent] for r in requests]
    positions = np.arange(bounds[-1]) - np.repeat(bounds[:-1] - offsets, lengths)
    slots = slot_table(requests) + bounds[:-1, None]

    runs, first = [], 0
    for (length, parent), group in groupby((len(r.ids), r.parent) for r in requests):
        count = len(list(group))
        tokens = slice(int(bounds[first]), int(bounds[first + count]))
        prefix = None if parent is None else slice(int(bounds[parent]), int(bounds[parent + 1]))
        runs.append(Run(slice(first, first + count), tokens, count, length, prefix))
        first += count

    def send(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    return Packed(send(ids), send(positions), send(bounds), send(slots), tuple(runs))


def slot_table(requests: Sequence[Request]) -> np.ndarray:
    most = max(len(request.slots) for request in requests)
    return np.array([[*r.slots] + [r.slots[-1]] * (most - len(r.slots)) for r in requests])


def pad(requests: Sequence[Request], filler: int, device: torch.device) -> dict[str, Tensor]:
    """The padded rectangle that transformers' own models take."""
    lengths = np.array([len(request.ids) for request in requests])
    real = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(real.shape, filler, np.int64)
    ids[real] = list(chain.from_iterable(request.ids for request in requests))
    return {
        "input_ids": torch.from_numpy(ids).to(device),
        "attention_mask": torch.from_numpy(real).to(device, torch.int64),
    }
