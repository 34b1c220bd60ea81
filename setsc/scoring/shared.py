"""Each document read once, with a short continuation for each label.

That is exact for a causal model. For the others it is `--read-once`: the document's tokens no
longer see the question.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from setsc.models.packing import Request
from setsc.scoring.frames import Frame
from setsc.scoring.per_label import Pair, PerLabelScorer, scored
from setsc.scoring.scorer import Scored


class SharingScorer(PerLabelScorer):
    def score_pairs(self, pairs: list[Pair], states: bool) -> Iterator[Scored]:
        alone = [pair for pair in pairs if not self.framer.shares(pair.document)]
        yield from super().score_pairs(alone, states)
        families = self._families([pair for pair in pairs if self.framer.shares(pair.document)])
        for batch, rows in self.batcher.run(families, _length, partial(self._answers, states)):
            yield scored([pair for family in batch for pair in family], np.concatenate(rows))

    def _families(self, pairs: list[Pair]) -> list[list[Pair]]:
        """Pairs that share a reading. They share a batch too, so their number is bounded."""
        families: dict[tuple[int, ...], list[list[Pair]]] = {}
        room: dict[tuple[int, ...], int] = {}  # in the last family of each reading
        for pair in sorted(pairs, key=lambda pair: len(pair.frame.after)):
            frame = pair.frame
            reading = (pair.row, min(len(pair.document), frame.room), frame.shared, *frame.before)
            size = len(frame.own_tokens)
            if size > room.get(reading, -1):
                families.setdefault(reading, []).append([])
                room[reading] = self.batcher.tokens
            families[reading][-1].append(pair)
            room[reading] -= size
        return [family for reading in sorted(families) for family in families[reading]]

    def _answers(self, states: bool, families: list[list[Pair]]) -> list[np.ndarray]:
        requests: list[Request] = []
        spans = []
        for family in families:
            frame = family[0].frame
            shared = frame.before + family[0].document[: frame.room] + frame.after[: frame.shared]
            parent = None
            if shared:
                parent = len(requests)
                requests.append(Request(shared))
            spans.append(slice(len(requests), len(requests) + len(family)))
            requests += [_continuation(pair.frame, parent, states) for pair in family]
        rows = self.answers(requests)
        return [rows[span] for span in spans]


def _continuation(frame: Frame, parent: int | None, states: bool) -> Request:
    ids = frame.own_tokens
    moved = len(ids) - len(frame.after)  # from a position in `after` to the same one in `ids`
    question = range(max(frame.question.start, frame.shared) + moved, frame.question.stop + moved)
    return Request(
        ids=ids,
        slots=[0] if frame.own_start else [slot + moved for slot in frame.slots],
        parent=parent,
        own_start=frame.own_start,
        question=question if states else range(0),
    )


def _length(family: list[Pair]) -> int:
    first, *others = family
    return first.length() + sum(len(pair.frame.own_tokens) for pair in others)
