"""Documents in their labels' frames, as arrays, from which any batch is cut in a few steps."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from setsc.models.packing import NO_PARENT, Sequences
from setsc.scoring.frames import Frame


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
        self.spans = spans[
            np.column_stack([columns, 2 * len(frames) + rows, len(frames) + columns])
        ]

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

    @classmethod
    def in_one_frame(cls, documents: Sequence[list[int]], frame: Frame) -> "Pairs":
        return cls(documents, [frame], np.arange(len(documents)), np.zeros(len(documents), int))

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
