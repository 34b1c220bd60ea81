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
        self._rows: dict[str, list[tuple[str, np.ndarray]]] = {}  # by text, with their ids
        for document, targets in zip(sheets.documents, sheets.targets, strict=True):
            if document.text.strip():
                self._rows.setdefault(sheet_key(document), []).append((document.id, targets))

    def of(self, documents: Sequence[Document]) -> np.ndarray:
        """For each pair, the user's 1 or 0, or else NaN."""
        targets = np.full((len(documents), len(self._sheets.labels)), np.nan)
        for row, document in enumerate(documents):
            key = sheet_key(document)
            rows = self._rows.get(key, [])
            # For each pair, a row with the document's own id counts, and otherwise the last.
            for _, said in sorted(rows, key=lambda found: found[0] == document.id):
                targets[row] = np.where(np.isnan(said), targets[row], said)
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
