"""Sequences laid end to end, so that no layer ever sees a padding token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from setsc.models.devices import shape_step

# Continuations attend under a mask whose size is the square of their tokens.
_MOST_CONTINUING_TOKENS = 256


@dataclass(frozen=True)
class Request:
    """One sequence for a model to read."""

    ids: Sequence[int]
    slots: Sequence[int] = (0,)  # the positions whose predictions are wanted
    parent: int | None = None  # the sequence of the batch that this one continues, unseen by it
    own_start: bool = False  # its first token stands in for the parent's, at position 0
    question: range = range(0)  # the positions whose mean hidden state is wanted


@dataclass(frozen=True)
class Reading:
    logits: Tensor  # [sequences, slots, tokens] in fp32
    states: Tensor | None = None  # [sequences, width] in fp32, if any request has a question


class Reader(Protocol):
    def read(self, requests: Sequence[Request], tokens: Sequence[int] | None) -> Reading: ...


@dataclass(frozen=True)
class Embeddings:
    vectors: Tensor  # [sequences, size] in fp32
    middle: Tensor  # [tokens, size]: the states two thirds of the way up
    last: Tensor
    starts: list[int]  # of each sequence among the tokens

    @classmethod
    def joined(cls, parts: Sequence["Embeddings"]) -> "Embeddings":
        starts = []
        tokens = 0
        for part in parts:
            starts += [tokens + start for start in part.starts]
            tokens += len(part.last)
        return cls(
            vectors=torch.cat([part.vectors for part in parts]),
            middle=torch.cat([part.middle for part in parts]),
            last=torch.cat([part.last for part in parts]),
            starts=starts,
        )


class Embeds(Protocol):
    def embed(self, requests: Sequence[Request]) -> Embeddings: ...


@dataclass(frozen=True)
class Run:
    """Neighbouring sequences that attention takes in one call.

    They are either `count` sequences of one length, or continuations of one parent. Those count
    as a single sequence, which has the parent's tokens among its `keys`.
    """

    sequences: slice
    tokens: slice
    count: int
    keys: Tensor | None = None
    visible: Tensor | None = None  # [tokens, keys]

    def view(self, packed: Tensor, rows: slice | Tensor | None = None) -> Tensor:
        """[tokens, heads, size] of the whole batch to [count, heads, length, size] of this run."""
        own = packed[self.tokens if rows is None else rows]
        return own.unflatten(0, (self.count, -1)).transpose(1, 2)


@dataclass(frozen=True)
class Packed:
    ids: Tensor
    positions: Tensor
    bounds: Tensor  # sequence i is ids[bounds[i]:bounds[i + 1]]
    slots: Tensor  # [sequences, slots] indices into ids; a shorter list repeats its last slot
    runs: tuple[Run, ...]
    longest: int
    questions: Tensor | None  # [sequences, positions] indices into ids, or -1

    def question_states(self, x: Tensor) -> Tensor | None:
        return None if self.questions is None else mean_at(x, self.questions)


def pack(
    requests: Sequence[Request], device: torch.device, causal: bool = False, step: int = 1
) -> Packed:
    """Where shapes must be few, a last sequence of filler rounds up the number of tokens."""
    step = max(step, shape_step(device.type))
    if spare := -sum(len(request.ids) for request in requests) % step:
        requests = [*requests, Request([0] * spare)]
    lengths = [len(request.ids) for request in requests]
    bounds = np.cumsum([0, *lengths])
    ids = np.fromiter(chain.from_iterable(r.ids for r in requests), np.int64, bounds[-1])
    offsets = [0 if r.parent is None else lengths[r.parent] - r.own_start for r in requests]
    positions = np.arange(bounds[-1]) - np.repeat(bounds[:-1] - offsets, lengths)
    positions[bounds[:-1][[request.own_start for request in requests]]] = 0
    owners = np.repeat(np.arange(len(requests)), lengths)

    def send(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    runs = []
    for sequences in _neighbours(requests):
        first = requests[sequences.start]
        tokens = slice(int(bounds[sequences.start]), int(bounds[sequences.stop]))
        if first.parent is None:
            runs.append(Run(sequences, tokens, sequences.stop - sequences.start))
            continue
        keys = np.r_[bounds[first.parent] + first.own_start : bounds[first.parent + 1], tokens]
        visible = (owners[keys] == first.parent) | (owners[keys] == owners[tokens, None])
        if causal:
            visible &= positions[keys] <= positions[tokens, None]
        runs.append(Run(sequences, tokens, 1, send(keys), send(visible)))

    slots = slot_table(requests) + bounds[:-1, None]
    questions = question_table(requests, bounds)
    asked = send(questions) if questions.size else None
    return Packed(
        send(ids), send(positions), send(bounds), send(slots), tuple(runs), max(lengths), asked
    )


def _neighbours(requests: Sequence[Request]) -> Iterator[slice]:
    start = tokens = 0
    for index, request in enumerate(requests):
        first = requests[start]
        tokens = tokens + len(request.ids)
        fits = tokens <= _MOST_CONTINUING_TOKENS
        if first.parent is None:
            fits = len(request.ids) == len(first.ids)
        if index > start and not (fits and request.parent == first.parent):
            yield slice(start, index)
            start = index
            tokens = len(request.ids)
    yield slice(start, len(requests))


def slot_table(requests: Sequence[Request]) -> np.ndarray:
    most = max(len(request.slots) for request in requests)
    return np.array([[*r.slots] + [r.slots[-1]] * (most - len(r.slots)) for r in requests])


def question_table(requests: Sequence[Request], starts: np.ndarray) -> np.ndarray:
    """The questions' tokens, for sequences that begin at `starts`; -1 fills the shorter rows."""
    firsts, sizes = np.array([(r.question.start, len(r.question)) for r in requests]).T
    steps = np.arange(sizes.max())
    return np.where(steps < sizes[:, None], (starts[: len(requests)] + firsts)[:, None] + steps, -1)


def mean_at(x: Tensor, table: Tensor) -> Tensor:
    real = (table >= 0)[..., None]
    return x[table].float().where(real, 0).sum(1) / real.sum(1).clamp(min=1)


def probed_layer(layers: int) -> int:
    """The layer whose input gives the hidden states. Higher up, little is left but the answer."""
    return 3 * layers // 4


def middle_layer(layers: int) -> int:
    """The layer whose input gives an embedder's word states. The last has lost the single word."""
    return 2 * layers // 3


def pad(
    requests: Sequence[Request], filler: int, device: torch.device, reach: int = 0
) -> dict[str, Tensor]:
    """The rectangle that transformers' own models take. It may be rounded up as far as `reach`."""
    lengths = np.array([len(request.ids) for request in requests])
    rounded = lengths.max() + -lengths.max() % shape_step(device.type)
    real = np.arange(max(lengths.max(), min(rounded, reach))) < lengths[:, None]
    ids = np.full(real.shape, filler, np.int64)
    ids[real] = list(chain.from_iterable(request.ids for request in requests))
    return {
        "input_ids": torch.from_numpy(ids).to(device),
        "attention_mask": torch.from_numpy(real).to(device, torch.int64),
    }
