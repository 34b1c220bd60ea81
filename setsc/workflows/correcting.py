"""The user's own labels, in place of the model's."""

from collections.abc import Sequence

import numpy as np

from setsc.files.documents import Document
from setsc.files.labelled import Labelled
from setsc.jobs.cache import digest
from setsc.labels import lineages

_COMPARED_CHARACTERS = 30_000  # A sheet's cell holds little more.


def text_digest(text: str) -> str:
    return digest(" ".join(text.split())).hex()[:12]


def sheet_key(document: Document) -> str:
    """Equal for a document in the corpus and its row in a sheet, whose ids may be row numbers."""
    return text_digest(document.text[:_COMPARED_CHARACTERS])


class Corrections:
    def __init__(self, sheets: Labelled) -> None:
        self.lineages = [line for line in lineages(sheets.labels) if line[1:]]
        self.rows: dict[str, dict[str, np.ndarray]] = {}  # by text, then by id; the last counts
        for document, targets in zip(sheets.documents, sheets.targets, strict=True):
            if document.text.strip():
                self.rows.setdefault(sheet_key(document), {})[document.id] = targets

    def applied(
        self, documents: Sequence[Document], chosen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The label sets, and which of their pairs the user decided."""
        targets = np.full(chosen.shape, np.nan)
        for row, document in enumerate(documents):
            if its := self.rows.get(sheet_key(document)):
                targets[row] = its.get(document.id, next(reversed(its.values())))
        for child, *parents in self.lineages:
            targets[(targets[:, parents] == 0).any(axis=1), child] = 0
        return np.where(np.isnan(targets), chosen, targets == 1), ~np.isnan(targets)
