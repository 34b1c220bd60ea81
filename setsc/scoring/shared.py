"""Each document read once, with a short continuation for each label.

That is exact for a causal model. For the others it is `--read-once`: the document's tokens no
longer see the question.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from setsc.models.packing import Request
from setsc.scoring.per_label import Pair, PerLabelScorer, scored
from setsc.scoring.scorer import Scored


class SharingScorer(PerLabelScorer):
    def score_pairs(self, pairs: list[Pair], states: bool) -> Iterator[Scored]:
        shares = self.framer.shares
        yield from super().score_pairs([p for p in pairs if not shares(p.document)], states)
        families = self._families([pair for pair in pairs if shares(pair.document)])
        for batch, rows in self.batcher.run(families, _length, partial(self._answers, states)):
            yield scored([pair for family in batch for pair in family], np.concatenate(rows))

    def _families(self, pairs: list[Pair]) -> list[list[Pair]]:
        """Pairs that share a reading. They share a batch too, so their number is bounded."""
        families: dict[tuple[int, ...], list[list[Pair]]] = {}
        sizes: dict[tuple[int, ...], int] = {}
        for pair in sorted(pairs, key=lambda pair: len(pair.frame.after)):
            frame = pair.frame
            key = (pair.row, min(len(pair.document), frame.room), frame.shared, *frame.before)
            sizes[key] = sizes.get(key, self.batcher.tokens) + frame.own_length
            if sizes[key] > self.batcher.tokens:
                families.setdefault(key, []).append([])
                sizes[key] = frame.own_length
            families[key][-1].append(pair)
        return [family for key in sorted(families) for family in families[key]]

    def _answers(self, states: bool, families: list[list[Pair]]) -> list[np.ndarray]:
        requests: list[Request] = []
        spans = []
        for family in families:
            frame = family[0].frame
            parent = len(requests)
            shared = frame.before + family[0].document[: frame.room] + frame.after[: frame.shared]
            requests += [Request(shared)] if shared else []
            spans.append(slice(len(requests), len(requests) + len(family)))
            requests += [_continuation(pair, parent if shared else None, states) for pair in family]
        rows = self.answers(requests)
        return [rows[span] for span in spans]


def _continuation(pair: Pair, parent: int | None, states: bool) -> Request:
    frame = pair.frame
    start = frame.before[:1] if frame.own_start else []
    moved = len(start) - frame.shared
    question = range(max(frame.question.start, frame.shared) + moved, frame.question.stop + moved)
    return Request(
        ids=start + frame.after[frame.shared :],
        slots=[0] if frame.own_start else [slot + moved for slot in frame.slots],
        parent=parent,
        own_start=frame.own_start,
        question=question if states else range(0),
    )


def _length(family: list[Pair]) -> int:
    return family[0].length() + sum(pair.frame.own_length for pair in family[1:])
