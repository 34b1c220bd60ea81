"""Each document read once, with a short continuation for each label.

That is exact for a causal model. For the others it is `--read-once`: the document's tokens no
longer see the question.
"""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from setsc.models.packing import NO_PARENT, Sequences
from setsc.scoring.pairs import Pairs, runs_of
from setsc.scoring.per_label import PerLabelScorer

_PARENT = -1  # in place of a pair's number


class SharingScorer(PerLabelScorer):
    def batches(
        self, pairs: Pairs, chosen: np.ndarray, states: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        shares = self.framer.shares(pairs.document_sizes[chosen])
        yield from super().batches(pairs, chosen[~shares], states)
        if not shares.any():
            return
        own_start = self.framer.reads_two_texts
        families = _Families(pairs, chosen[shares], own_start, self.batcher.tokens)

        def compute(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tensor]:
            owners, members, sequences = families.read(batch, states)
            return owners, members, self.answers(sequences)

        for _, members, answers in self.batcher.run(families.lengths, compute):
            yield members[members != _PARENT], answers[members != _PARENT]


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
