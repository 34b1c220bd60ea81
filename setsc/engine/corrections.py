"""The user's own labels, in place of the model's."""

import logging
from collections.abc import Sequence

import numpy as np

from setsc.files.gold.labelled import Labelled
from setsc.files.read.documents import Document
from setsc.jobs.digests import sheet_key
from setsc.labels import lineages
from setsc.wording import counted, some

log = logging.getLogger(__name__)


class Corrections:
    def __init__(self, sheets: Labelled) -> None:
        self._sheets = sheets
        self._lineages = [line for line in lineages(sheets.labels) if len(line) > 1]
        self._matched: set[str] = set()
        self._rows: dict[str, dict[str, np.ndarray]] = {}  # by text, then by id; the last counts
        for document, targets in zip(sheets.documents, sheets.targets, strict=True):
            if document.text.strip():
                self._rows.setdefault(sheet_key(document), {})[document.id] = targets

    def of(self, documents: Sequence[Document]) -> np.ndarray:
        """For each pair, the user's 1 or 0, or else NaN."""
        targets = np.full((len(documents), len(self._sheets.labels)), np.nan)
        for row, document in enumerate(documents):
            key = sheet_key(document)
            if by_id := self._rows.get(key):
                last = next(reversed(by_id.values()))
                targets[row] = by_id.get(document.id, last)
                self._matched.add(key)
        for child, *parents in self._lineages:
            targets[(targets[:, parents] == 0).any(axis=1), child] = 0
        return targets

    def warn_of_unmatched(self) -> None:
        documents = self._sheets.documents
        if places := [d.place for d in documents if sheet_key(d) not in self._matched]:
            log.warning(
                "%s matched no document of this run: %s. A row must have its document's text, "
                "which saving in another encoding can change.",
                counted(len(places), "correction"),
                some(places, 3),
            )
