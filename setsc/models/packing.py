"""Sequences laid end to end, so that no layer ever sees a padding token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from setsc.models.devices import shape_step

NO_PARENT = -1
# Continuations attend under a mask whose size is the square of their tokens.
_MOST_CONTINUING_TOKENS = 256
# Triton compiles a kernel anew for a pointer that is not a multiple of 16 bytes.
_ALIGNED_INTEGERS = 4


@dataclass(frozen=True)
class Sequences:
    """What a model is to read. Each array but `ids` has a row for each sequence."""

    ids: np.ndarray  # of all sequences, end to end
    lengths: np.ndarray
    slots: np.ndarray  # [sequences, slots]: the positions whose predictions are wanted
    parents: np.ndarray  # the sequence that each continues, unseen by it, or NO_PARENT
    own_start: bool = False  # a continuation's first token stands in for its parent's
    questions: np.ndarray | None = None  # [sequences, 2]: the span whose mean state is wanted

    @classmethod
    def of(
        cls, ids: Sequence[Sequence[int]], slots: Sequence[Sequence[int]] | None = None
    ) -> "Sequences":
        """Ones that stand alone. A shorter list of slots repeats its last."""
        slots = slots or [[0]] * len(ids)
        most = max(map(len, slots))
        return cls(
            ids=np.fromiter(chain.from_iterable(ids), np.int32),
            lengths=np.array([len(each) for each in ids]),
            slots=np.array([[*each] + [each[-1]] * (most - len(each)) for each in slots]),
            parents=np.full(len(ids), NO_PARENT),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Sequence i is ids[bounds[i]:bounds[i + 1]]."""
        return np.concatenate([[0], self.lengths.cumsum()])

    def question_table(self, starts: np.ndarray) -> np.ndarray:
        """The questions' tokens, for sequences that begin at `starts`; -1 fills shorter rows."""
        if self.questions is None:
            return np.empty((len(self), 0), int)
        firsts, stops = (self.questions + starts[:, None]).T
        tokens = firsts[:, None] + np.arange((stops - firsts).max())
        return np.where(tokens < stops[:, None], tokens, -1)

    def with_filler(self, step: int) -> "Sequences":
        """A last sequence rounds up the number of tokens to a multiple of `step`."""
        spare = -len(self.ids) % step
        if not spare:
            return self
        one_more_row = ((0, 1), (0, 0))
        return Sequences(
            ids=np.pad(self.ids, (0, spare)),
            lengths=np.append(self.lengths, spare),
            slots=np.pad(self.slots, one_more_row),
            parents=np.append(self.parents, NO_PARENT),
            own_start=self.own_start,
            questions=None if self.questions is None else np.pad(self.questions, one_more_row),
        )


@dataclass(frozen=True)
class SlotLogits:
    logits: Tensor  # [sequences, slots, tokens] in fp32
    states: Tensor | None = None  # [sequences, width] in fp32, if the sequences have questions


class Reader(Protocol):
    def read(self, sequences: Sequences, tokens: Sequence[int] | None) -> SlotLogits: ...


@dataclass(frozen=True)
class Embeddings:
    vectors: Tensor  # [sequences, size] in fp32
    middle: Tensor  # [tokens, size], in the order of the ids: the states two thirds of the way up
    last: Tensor


class Embeds(Protocol):
    def embed(self, sequences: Sequences) -> Embeddings: ...


@dataclass(frozen=True)
class Run:
    """Neighbouring sequences that plain attention takes in one call.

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
    """Sequences on the device."""

    sequences: Sequences
    causal: bool
    reach: int  # the last position of any token
    ids: Tensor
    positions: Tensor
    ranges: Tensor  # [tokens, 4]: where the keys that each sees start and stop, its parent's first
    bounds: Tensor
    slots: Tensor  # [sequences, slots] indices into ids
    questions: Tensor  # [sequences, positions] indices into ids, or -1

    @property
    def has_questions(self) -> bool:
        return self.sequences.questions is not None

    @property
    def has_continuations(self) -> bool:
        return bool((self.sequences.parents != NO_PARENT).any())

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        return tuple(map(self._run, _neighbours(self.sequences)))

    def _run(self, members: slice) -> Run:
        bounds = self.sequences.bounds
        tokens = slice(int(bounds[members.start]), int(bounds[members.stop]))
        parent = self.sequences.parents[members.start]
        if parent == NO_PARENT:
            return Run(members, tokens, members.stop - members.start)
        inherited = slice(bounds[parent] + self.sequences.own_start, bounds[parent + 1])
        (keys,) = send(self.ids.device, np.r_[inherited, tokens])
        low, high = self.ranges[tokens].view(-1, 2, 2, 1).unbind(2)
        return Run(members, tokens, 1, keys, ((low <= keys) & (keys < high)).any(1))


def pack(sequences: Sequences, device: torch.device, causal: bool = False, step: int = 1) -> Packed:
    """Where shapes must be few, the number of tokens is rounded up to a multiple of `step`."""
    sequences = sequences.with_filler(max(step, shape_step(device.type)))
    lengths, parents, bounds = sequences.lengths, sequences.parents, sequences.bounds
    starts, stops = bounds[:-1], bounds[1:]
    continues = parents != NO_PARENT
    inherited = np.stack([starts[parents] + sequences.own_start, stops[parents]]) * continues

    tokens = np.arange(bounds[-1], dtype=np.int32)
    offsets = starts - (inherited[1] - inherited[0])
    positions = tokens - offsets.astype(np.int32).repeat(lengths)
    if sequences.own_start:
        positions[starts] = 0
    ranges = np.stack([*inherited, starts, stops], axis=1, dtype=np.int32).repeat(lengths, axis=0)
    if causal:
        ranges[:, 3] = tokens + 1

    slots = sequences.slots + starts[:, None]
    tables = (sequences.ids, positions, ranges, bounds, slots, sequences.question_table(starts))
    return Packed(sequences, causal, int(positions.max()), *send(device, *tables))


def send(device: torch.device, *arrays: np.ndarray) -> list[Tensor]:
    """Integers to the device in one copy, which the host does not wait for."""
    on_gpu = device.type == "cuda"
    sizes = [array.size + -array.size % _ALIGNED_INTEGERS for array in arrays]
    starts = np.cumsum([0, *sizes]).tolist()
    host = torch.empty(starts.pop(), dtype=torch.int32, pin_memory=on_gpu)
    for start, array in zip(starts, arrays, strict=True):
        host.numpy()[start : start + array.size] = array.ravel()
    sent = host.to(device, non_blocking=on_gpu)
    placed = zip(starts, arrays, strict=True)
    return [sent[start : start + array.size].view(array.shape) for start, array in placed]


def _neighbours(sequences: Sequences) -> Iterator[slice]:
    parents, bounds = sequences.parents, sequences.bounds
    kinds = np.where(parents == NO_PARENT, -sequences.lengths, parents)
    for start, stop in pairwise([0, *(1 + np.flatnonzero(np.diff(kinds))).tolist(), len(kinds)]):
        while start < stop:
            end = stop
            if parents[start] != NO_PARENT:
                fitting = bounds.searchsorted(bounds[start] + _MOST_CONTINUING_TOKENS, "right") - 1
                end = min(max(int(fitting), start + 1), stop)
            yield slice(start, end)
            start = end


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
    sequences: Sequences, filler: int, device: torch.device, reach: int = 0
) -> dict[str, Tensor]:
    """The rectangle that transformers' own models take. It may be rounded up as far as `reach`."""
    lengths = sequences.lengths
    rounded = lengths.max() + -lengths.max() % shape_step(device.type)
    real = np.arange(max(lengths.max(), min(rounded, reach))) < lengths[:, None]
    ids = np.full(real.shape, filler)
    ids[real] = sequences.ids
    input_ids, attention_mask = send(device, ids, real)
    return {"input_ids": input_ids.long(), "attention_mask": attention_mask.long()}
