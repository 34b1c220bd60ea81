"""What a run labelled, counted overall and for each group."""

from collections.abc import Sequence

from setsc.files.read.documents import Document
from setsc.files.write.predictions import Prediction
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

    def add(self, document: Document, prediction: Prediction) -> None:
        if document.error:
            self.unreadable += 1
            return
        tally = Tally.of(prediction, self.names)
        self.total += tally
        if prediction.probabilities and not prediction.labels:
            self.unlabelled += 1
        if prediction.truncated:
            self.cut += 1
        if prediction.corrected:
            self.corrected += 1
        if self.splits:
            cell = tuple(split.of(document) for split in self.splits)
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
