"""A score for each document and label, from batches that are cut out of arrays of tokens.

That is exact for a causal model. For the others it is `--read-once`: the document's tokens no
longer see the question.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from setsc.models.packing import NO_PARENT, Reader, Sequences
from setsc.scoring.batching import Batcher
from setsc.scoring.features import compact
from setsc.scoring.frames import Frame, Framer
from setsc.scoring.matrix import Scored

_PARENT = -1  # in place of a pair's number


class Pairs:
    """Each array has an entry for each pair. A span is a start among `tokens`, and a size."""

    def __init__(
        self,
        documents: Sequence[list[int]],
        frames: Sequence[Frame],
        rows: np.ndarray,
        columns: np.ndarray,
    ) -> None:
        """A pair is the document at its row, in the frame at its column."""
        self.rows = rows
        self.columns = columns
        pieces = [*(frame.before for frame in frames), *(frame.after for frame in frames)]
        pieces += documents
        self.tokens = np.fromiter(chain.from_iterable(pieces), np.int32)
        sizes = np.fromiter(map(len, pieces), int)
        spans = np.column_stack([sizes.cumsum() - sizes, sizes])
        # [pairs, 3, 2]: the spans before the document, of it, and after it
        places = np.column_stack([columns, 2 * len(frames) + rows, len(frames) + columns])
        self.spans = spans[places]

        def of_frames(fact: Callable[[Frame], object]) -> np.ndarray:
            return np.array(list(map(fact, frames)))[columns]

        self.slots = of_frames(lambda frame: frame.slots[0])
        self.questions = of_frames(lambda frame: (frame.question.start, frame.question.stop))
        self.shared = of_frames(lambda frame: frame.shared)
        # Frames with the same number here have the same tokens around a document that is read once.
        numbers: dict[tuple[int, ...], int] = {}
        self.openings = of_frames(lambda f: numbers.setdefault((f.shared, *f.before), len(numbers)))

        room = of_frames(lambda frame: frame.room)
        self.sizes = self.spans[..., 1]
        self.document_sizes = self.sizes[:, 1].copy()
        self.cut = self.document_sizes > room
        self.sizes[:, 1] = np.minimum(self.document_sizes, room)  # Only the document is ever cut.
        self.lengths = self.sizes.sum(axis=1)

    def whole(self, chosen: np.ndarray, states: bool = False) -> Sequences:
        """One sequence for each of the chosen pairs."""
        ahead = self.sizes[chosen, :2].sum(axis=1, keepdims=True)
        return Sequences(
            ids=self.ids(self.spans[chosen]),
            lengths=self.lengths[chosen],
            slots=self.slots[chosen, None] + ahead,
            parents=np.full(len(chosen), NO_PARENT),
            questions=self.questions[chosen] + ahead if states else None,
        )

    def ids(self, spans: np.ndarray) -> np.ndarray:
        """The tokens of these spans, end to end."""
        return self.tokens[runs_of(*spans.reshape(-1, 2).T)]


def runs_of(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The numbers from each start on, as many as its size, end to end."""
    stops = sizes.cumsum()
    return np.arange(stops[-1]) + np.repeat(starts - (stops - sizes), sizes)


@dataclass
class PerLabelScorer:
    reader: Reader
    framer: Framer
    batcher: Batcher

    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, states: bool
    ) -> Iterator[Scored]:
        pairs = self.pairs(documents, labels, wanted)
        for done, answers in self.batches(pairs, states):
            kept = compact(answers[:, 1:]) if answers.shape[1] > 1 else None
            rows, columns = pairs.rows[done], pairs.columns[done]
            yield Scored(rows, columns, answers[:, 0], pairs.cut[done], kept)

    def pairs(self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray) -> Pairs:
        asked = zip(documents, np.any(wanted, axis=1).tolist(), strict=True)
        tokens = self.framer.documents([text if is_asked else "" for text, is_asked in asked])
        return Pairs(tokens, list(map(self.framer.for_label, labels)), *np.nonzero(wanted))

    def batches(self, pairs: Pairs, states: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some pairs at a time, with their answers. Those that share a reading come last."""
        shares = self.framer.shares(pairs.document_sizes)
        alone = np.flatnonzero(~shares)

        def whole(batch: np.ndarray) -> tuple[np.ndarray, Tensor]:
            return batch, self.answers(pairs.whole(alone[batch], states))

        def shared(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tensor]:
            owners, members, sequences = families.read(batch, states)
            return owners, members, self.answers(sequences)

        for batch, answers in self.batcher.run(pairs.lengths[alone], whole):
            yield alone[batch], answers
        if shares.any():
            own_start = self.framer.reads_two_texts
            families = _Families(pairs, np.flatnonzero(shares), own_start, self.batcher.tokens)
            for _, members, answers in self.batcher.run(families.lengths, shared):
                yield members[members != _PARENT], answers[members != _PARENT]

    def answers(self, sequences: Sequences) -> Tensor:
        """For each sequence, the log-odds at its slots, followed by any hidden state."""
        reading = self.reader.read(sequences, self.framer.answers)
        # The softmax's normaliser cancels, so two logits are enough.
        log_odds = reading.logits[..., 0] - reading.logits[..., 1]
        return log_odds if reading.states is None else torch.cat([log_odds, reading.states], dim=1)

    def log_probabilities(self, sequences: Sequences) -> Tensor:
        """[sequences, slots, vocabulary]."""
        return self.reader.read(sequences, None).logits.log_softmax(-1)


class _Families:
    """Pairs that share a reading, their parent. They share a batch too, so a family is bounded."""

    def __init__(self, pairs: Pairs, chosen: np.ndarray, own_start: bool, most_tokens: int) -> None:
        self.pairs = pairs
        self.own_start = own_start
        readings = np.stack([pairs.rows, pairs.openings, pairs.sizes[:, 1]])[:, chosen]
        own_tokens = (own_start + pairs.sizes[:, 2] - pairs.shared)[chosen]
        order = np.lexsort([own_tokens, *readings[::-1]])
        self.members, own_tokens = chosen[order], own_tokens[order]

        is_new_reading = np.diff(readings[:, order], prepend=-1).any(axis=0)
        before = own_tokens.cumsum() - own_tokens
        part = (before - np.maximum.accumulate(before * is_new_reading)) // most_tokens
        self.starts = np.flatnonzero(is_new_reading | (np.diff(part, prepend=0) != 0))
        self.sizes = np.diff(self.starts, append=len(chosen))
        firsts = self.members[self.starts]
        self.shared_tokens = pairs.sizes[firsts, :2].sum(axis=1) + pairs.shared[firsts]
        self.lengths = self.shared_tokens + np.add.reduceat(own_tokens, self.starts)

    def read(self, batch: np.ndarray, states: bool) -> tuple[np.ndarray, np.ndarray, Sequences]:
        """Each family's parent and then its members, with the family and the pair of each."""
        pairs = self.pairs
        has_parent = self.shared_tokens[batch] > 0
        counts = self.sizes[batch] + has_parent
        firsts = counts.cumsum() - counts
        parents = firsts[has_parent]
        places = runs_of(self.starts[batch] - has_parent, counts)
        places[parents] += 1  # A parent is cut from its first member.
        members = self.members[places]
        is_member = np.ones(len(members), bool)
        is_member[parents] = False

        spans, shared = pairs.spans[members], pairs.shared[members]
        spans[parents, 2, 1] = shared[parents]
        spans[is_member, :2, 1] = (self.own_start, 0)
        spans[is_member, 2] += shared[is_member, None] * [1, -1]

        def among_own_tokens(positions: np.ndarray) -> np.ndarray:
            moved = np.maximum(positions - shared[:, None], 0) + self.own_start
            return moved * is_member[:, None]

        slots = among_own_tokens(pairs.slots[members, None])
        continued = np.where(has_parent, firsts, NO_PARENT).repeat(counts)
        sequences = Sequences(
            ids=pairs.ids(spans),
            lengths=spans[..., 1].sum(axis=1),
            slots=np.zeros_like(slots) if self.own_start else slots,
            parents=np.where(is_member, continued, NO_PARENT),
            own_start=self.own_start,
            questions=among_own_tokens(pairs.questions[members]) if states else None,
        )
        return batch.repeat(counts), np.where(is_member, members, _PARENT), sequences
