"""Counts and shares for each label, overall or by the values of one column."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from setsc.files.documents import Document
from setsc.files.periods import Grouping
from setsc.files.predictions import Prediction
from setsc.files.writers import open_writer

_ESTIMATES = ("estimated_share", "share_low", "share_high")


@dataclass
class Tally:
    documents: int = 0
    with_text: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    expected: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    doubt: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, prediction: Prediction) -> None:
        self.documents += 1
        self.with_text += bool(prediction.probabilities)
        self.counts.update(prediction.labels)
        for name, probability in prediction.probabilities.items():
            self.expected[name] += probability
            self.doubt[name] += probability * (1 - probability)


# A label's true share among some documents, with its interval, where that can be estimated.
Estimator = Callable[[str, Tally], tuple[float, float, float] | None]


class Summary:
    def __init__(self, names: Sequence[str], by: Grouping | None = None) -> None:
        self.names, self.by = names, by
        self.total = Tally()
        self.groups: defaultdict[str, Tally] = defaultdict(Tally)
        self.unlabelled = self.cut = self.unreadable = self.corrected = 0

    def add(self, document: Document, prediction: Prediction) -> None:
        if document.error:
            self.unreadable += 1
            return
        self.total.add(prediction)
        self.unlabelled += not prediction.labels
        self.cut += prediction.truncated
        self.corrected += prediction.corrected
        if self.by:
            self.groups[self.by.of(document)].add(prediction)

    def write(self, path: Path, estimate: Estimator | None) -> None:
        """Only calibrated probabilities come with an estimator."""
        types: dict[str, Any] = {"label": {str}, "documents": {int}, "count": {int}}
        types |= {"share": {float}}
        types |= {name: {float} for name in ("expected_count", *_ESTIMATES) if estimate}
        heading = self.by.column if self.by else ""
        heading = f"setsc_{heading}" if heading in types else heading
        types = ({heading: {str}} if self.by else {}) | types
        with open_writer(path, types) as writer:
            for group, tally in sorted(self.groups.items()) if self.by else [("", self.total)]:
                for name in self.names:
                    record = {
                        heading: group,
                        "label": name,
                        "documents": tally.documents,
                        "count": tally.counts[name],
                        "share": round(tally.counts[name] / max(tally.documents, 1), 4),
                        "expected_count": round(tally.expected[name], 2)
                        if name in tally.expected or not tally.with_text
                        else None,
                    }
                    shares = (estimate and estimate(name, tally)) or ()
                    record |= {k: round(s, 4) for k, s in zip(_ESTIMATES, shares, strict=False)}
                    writer.write({column: record.get(column) for column in types})
