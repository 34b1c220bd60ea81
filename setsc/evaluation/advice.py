"""Each label's figures, with what its own mistakes suggest doing about it."""

from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.audit import Trust, trust_in_labels
from setsc.calibration.evidence import Gold
from setsc.calibration.thresholds import Decisions
from setsc.files.gold.labelled import Labelled
from setsc.labels import lineages

QUESTIONS = "answer questions on it"

_ENOUGH_EXAMPLES = 10
_A_PATTERN = 3  # mistakes
_SHARE_OF_MISTAKES = 0.3
_SURE = 0.85  # A model this sure against the gold has often found a slip in it.
_ROWS_NAMED = 3
_ACCURATE = 0.8


def advised(rows: Labelled, gold: Gold, decisions: Decisions) -> list[Trust]:
    mistakes = _Mistakes(rows, gold, decisions)
    return [
        replace(trust, advice=_advice(label, trust, mistakes))
        for label, trust in enumerate(trust_in_labels(gold, decisions.chosen))
    ]


def _advice(label: int, trust: Trust, mistakes: "_Mistakes") -> str:
    if trust.verdict == "good":
        return ""
    recall = 1.0 if trust.recall is None else trust.recall
    if trust.verdict == "unknown" or min(trust.precision, recall) >= _ACCURATE:
        return QUESTIONS  # The intervals are the trouble.
    if other := mistakes.confused_with(label):
        return f"tell it apart from {other}"
    if places := mistakes.doubted(label):
        return f"check the gold in {places}"
    if trust.support < _ENOUGH_EXAMPLES:
        return QUESTIONS
    return "narrow its description" if trust.precision < recall else "widen its description"


@dataclass
class _Mistakes:
    rows: Labelled
    gold: Gold
    decisions: Decisions

    def __post_init__(self) -> None:
        self.truth = self.gold.truth
        self.missed = self.truth & ~self.decisions.chosen
        self.wrong = (self.gold.targets == 0) & self.decisions.chosen
        self.lineages = lineages(self.rows.labels)

    def confused_with(self, label: int) -> str | None:
        """The label that takes this one's documents, or whose documents this one takes."""
        missed = self.missed[:, label]
        wrong = self.wrong[:, label]
        counts = self.wrong[missed].sum(axis=0) + self.truth[wrong].sum(axis=0)
        # A common label is in many of those documents by chance.
        expected = missed.sum() * self.wrong.mean(axis=0) + wrong.sum() * self.truth.mean(axis=0)
        counts[counts < 2 * expected] = 0
        for other, lineage in enumerate(self.lineages):
            if label in lineage or other in self.lineages[label]:
                counts[other] = 0
        other = int(counts.argmax())
        return self.rows.labels[other].name if self._is_pattern(label, counts[other]) else None

    def doubted(self, label: int) -> str | None:
        """The rows in which the model is surest of a label that the gold lacks."""
        p = np.where(self.wrong[:, label], self.decisions.probabilities[:, label], 0)
        surest = [row for row in np.argsort(-p).tolist() if p[row] >= _SURE]
        if not self._is_pattern(label, len(surest)):
            return None
        first, *others = (self.rows.documents[row] for row in sorted(surest[:_ROWS_NAMED]))
        is_one_file = len({document.source for document in self.rows.documents}) == 1
        places = [str(each.line) if each.source == first.source else each.place for each in others]
        return ", ".join([first.where if is_one_file else first.place, *places])

    def _is_pattern(self, label: int, count: int) -> bool:
        mistakes = self.missed[:, label].sum() + self.wrong[:, label].sum()
        return bool(count >= max(_A_PATTERN, _SHARE_OF_MISTAKES * mistakes))
