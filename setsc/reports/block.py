"""Some labelled documents, as the arrays from which a summary and a report are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from setsc.files.read.documents import Document
from setsc.files.write.predictions import Predictions
from setsc.reports.copies import Repeated
from setsc.reports.groups import Grouping
from setsc.reports.numbers import NumberColumn

Cell = tuple[str, ...]  # one group of each split
Memberships = tuple[tuple[str, ...], ...]  # a document's groups in each split


@dataclass(frozen=True)
class Breakdown:
    """What the figures are to be split, weighted and set against."""

    splits: Sequence[Grouping] = ()
    weight: NumberColumn | None = None
    outcome: NumberColumn | None = None
    repeated: Repeated = Repeated()  # noqa: RUF009


@dataclass(frozen=True)
class Block:
    """Rows with an error are left out. Each matrix has the labels, and then a column for none."""

    documents: Sequence[Document]
    memberships: list[Memberships]
    has_text: np.ndarray
    given: np.ndarray
    is_open: np.ndarray  # the pairs of which only the model has spoken
    probabilities: np.ndarray
    tones: np.ndarray | None  # 1, -1, or 0 for neither
    weights: np.ndarray | None
    outcomes: np.ndarray | None  # NaN where a row has no number
    texts: np.ndarray  # each one's place among the repeated texts, or -1

    @classmethod
    def of(
        cls, documents: Sequence[Document], predictions: Predictions, asked: Breakdown
    ) -> "Block":
        rows = np.flatnonzero([not document.problem for document in documents])
        if len(rows) < len(documents):
            documents = [documents[row] for row in rows.tolist()]

        def widened(matrix: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
            last = np.zeros(len(matrix), matrix.dtype) if last is None else last
            return np.column_stack([matrix, last])[rows]

        return cls(
            documents,
            memberships=list(zip(*(map(s.of, documents) for s in asked.splits), strict=True)),
            has_text=predictions.has_text[rows],
            given=widened(predictions.chosen, predictions.gets_no_label),
            is_open=widened(predictions.has_text[:, None] & ~predictions.corrected),
            probabilities=widened(predictions.probabilities),
            tones=None if predictions.tones is None else widened(predictions.tones),
            weights=asked.weight.of(documents) if asked.weight else None,
            outcomes=asked.outcome.of(documents) if asked.outcome else None,
            texts=asked.repeated.places_of(documents),
        )
