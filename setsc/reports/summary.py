"""What a run labelled, counted overall and for each group."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from setsc.files.read.documents import Document
from setsc.files.write.predictions import Predictions
from setsc.reports.groups import Grouping
from setsc.reports.tally import Tally
from setsc.wording import counted


class Summary:
    def __init__(self, names: Sequence[str], splits: Sequence[Grouping] = ()) -> None:
        self.names = names
        self.splits = splits
        self.total = Tally.empty(len(names))
        self.cells: dict[tuple[str, ...], Tally] = {}  # by the document's group in each split
        self.unlabelled = 0  # documents that have text, and got no label
        self.cut = 0
        self.unreadable = 0
        self.corrected = 0

    def add(self, documents: Sequence[Document], predictions: Predictions) -> None:
        """Rows with an error are counted, and take no other part."""
        rows = np.flatnonzero([not document.problem for document in documents])
        self.unreadable += len(documents) - len(rows)
        self.total += Tally.of(predictions, rows)
        if not predictions.otherwise:
            self.unlabelled += int(predictions.gets_no_label[rows].sum())
        self.cut += int(predictions.cut[rows].sum())
        self.corrected += int(predictions.corrected[rows].any(axis=1).sum())
        by_cell = defaultdict(list)
        for row in rows.tolist() if self.splits else ():
            by_cell[tuple(split.of(documents[row]) for split in self.splits)].append(row)
        for cell, members in by_cell.items():
            tally = Tally.of(predictions, np.array(members))
            self.cells[cell] = self.cells[cell] + tally if cell in self.cells else tally

    def groups(self, split: int) -> dict[str, Tally]:
        """Those of one split, whatever the other, in order."""
        found: dict[str, Tally] = {}
        for cell, tally in self.cells.items():
            group = cell[split]
            found[group] = found[group] + tally if group in found else tally
        return dict(sorted(found.items()))

    @property
    def about_blanks(self) -> str | None:
        total = self.total
        if not total.blank:
            return None
        return (
            f"{total.blank:,} of the {counted(total.documents, 'document')} had no text, and got "
            f"no label. Shares are of all {total.documents:,}, the blank ones included."
        )
