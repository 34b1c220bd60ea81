"""Yes against no as a causal model's next token, reading each document once for all its labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from setsc.models.packing import Request
from setsc.scoring.per_label import Pair, PerLabelScorer, scored
from setsc.scoring.scorer import Scored

_MOST_QUESTIONS_A_READING = 1024  # They share a batch, so this bounds its memory.


class CausalScorer(PerLabelScorer):
    """No token attends to a later one, so sharing the document between questions is exact."""

    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray
    ) -> Iterator[Scored]:
        for pairs in self.pairs(documents, labels, wanted):
            families: dict[tuple[int, ...], list[Pair]] = {}
            for pair in sorted(pairs, key=lambda pair: len(pair.frame.after)):
                kept = min(len(pair.document), pair.frame.room)
                part = pair.column // _MOST_QUESTIONS_A_READING
                families.setdefault((pair.row, part, kept, *pair.frame.before), []).append(pair)
            in_order = [families[key] for key in sorted(families)]
            for batch, scores in self.batcher.run(in_order, _length, self._answers):
                yield scored([pair for family in batch for pair in family], np.concatenate(scores))

    def _answers(self, families: list[list[Pair]]) -> list[np.ndarray]:
        requests: list[Request] = []
        spans = []
        for family in families:
            first, parent = family[0], len(requests)
            shared = first.frame.before + first.document[: first.frame.room]
            if shared:
                requests.append(Request(shared))
            spans.append(slice(len(requests), len(requests) + len(family)))
            for pair in family:
                frame = pair.frame
                requests.append(Request(frame.after, frame.slots, parent if shared else None))
        scores = self.log_odds(requests)[:, 0]
        return [scores[span] for span in spans]


def _length(family: list[Pair]) -> int:
    return family[0].length() + sum(len(pair.frame.after) for pair in family[1:])
