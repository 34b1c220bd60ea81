"""Counts and shares for each label, overall or by the values of one column."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from setsc.files.read.documents import Document
from setsc.files.write.predictions import Prediction
from setsc.files.write.writers import open_writer
from setsc.reports.periods import Grouping
from setsc.wording import counted

_ESTIMATES = ("estimated_share", "share_low", "share_high")


@dataclass
class Tally:
    documents: int = 0
    with_text: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    expected: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    doubt: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def blank(self) -> int:
        return self.documents - self.with_text

    def add(self, prediction: Prediction) -> None:
        self.documents += 1
        if prediction.probabilities:
            self.with_text += 1
        self.counts.update(prediction.labels)
        for name, probability in prediction.probabilities.items():
            self.expected[name] += probability
            self.doubt[name] += probability * (1 - probability)


# A label's true share among some documents, with its interval, where that can be estimated.
Estimator = Callable[[str, Tally], tuple[float, float, float] | None]


class Summary:
    def __init__(self, names: Sequence[str], by: Grouping | None = None) -> None:
        self.names = names
        self.by = by
        self.total = Tally()
        self.groups: defaultdict[str, Tally] = defaultdict(Tally)
        self.unlabelled = 0  # documents that have text, and got no label
        self.cut = 0
        self.unreadable = 0
        self.corrected = 0

    def add(self, document: Document, prediction: Prediction) -> None:
        if document.error:
            self.unreadable += 1
            return
        self.total.add(prediction)
        if prediction.probabilities and not prediction.labels:
            self.unlabelled += 1
        if prediction.truncated:
            self.cut += 1
        if prediction.corrected:
            self.corrected += 1
        if self.by:
            self.groups[self.by.of(document)].add(prediction)

    @property
    def about_blanks(self) -> str | None:
        total = self.total
        if not total.blank:
            return None
        return (
            f"{total.blank:,} of the {counted(total.documents, 'document')} had no text, and got "
            f"no label. Shares are of all {total.documents:,}, the blank ones included."
        )

    def write(self, path: Path, estimate: Estimator | None) -> None:
        """Only calibrated probabilities come with an estimator."""
        types: dict[str, Any] = {"label": {str}, "documents": {int}, "count": {int}}
        types |= {"share": {float}}
        if estimate:
            types |= {name: {float} for name in ("expected_count", *_ESTIMATES)}
        heading = self.by.column if self.by else ""
        if heading in types:
            heading = f"setsc_{heading}"
        if self.by:
            types = {heading: {str}} | types
        blank = "setsc_blank" if heading == "blank" else "blank"
        if self.total.blank:
            types |= {blank: {int}, "share_of_nonblank": {float}}
        groups = sorted(self.groups.items()) if self.by else [("", self.total)]
        with open_writer(path, types) as writer:
            for group, tally in groups:
                for name in self.names:
                    record = _record(name, tally, estimate) | {heading: group, blank: tally.blank}
                    writer.write({column: record.get(column) for column in types})


def _record(name: str, tally: Tally, estimate: Estimator | None) -> dict[str, Any]:
    count = tally.counts[name]
    record: dict[str, Any] = {"label": name, "documents": tally.documents, "count": count}
    record["share"] = round(count / max(tally.documents, 1), 4)
    if tally.with_text:
        record["share_of_nonblank"] = round(count / tally.with_text, 4)
    if name in tally.expected or not tally.with_text:
        record["expected_count"] = round(tally.expected.get(name, 0.0), 2)
    if estimate and (shares := estimate(name, tally)):
        record |= {key: round(share, 4) for key, share in zip(_ESTIMATES, shares, strict=True)}
    return record
