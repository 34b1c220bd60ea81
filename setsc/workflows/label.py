"""A person's pass over a sheet, or over the rows on which several people's sheets differ."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from setsc.errors import SetscError, UsageError
from setsc.evaluation.labellers import Overlap
from setsc.files.gold import parsing
from setsc.files.gold.labelled import Labelled
from setsc.files.read.documents import Corpus
from setsc.files.table import SHEET_GOLD
from setsc.files.write.sheet_store import SheetStore
from setsc.files.write.sheets import write_records
from setsc.jobs.digests import sheet_key
from setsc.labels import Label, LabelNames, fold, groups_of, lineages

UNSURE = "?"


@dataclass(frozen=True)
class Answer:
    labels: list[int] = field(default_factory=list)
    is_unsure: bool = False
    is_empty: bool = False
    strays: list[str] = field(default_factory=list)  # typed names that are not among the labels


class Session:
    """Rows go by their place in the walk, which may be only some of the sheet's."""

    def __init__(
        self,
        store: SheetStore,
        labels: Sequence[Label],
        opinions: Mapping[str, Mapping[str, list[str]]] | None = None,
    ) -> None:
        """`opinions` has the rows to settle, by key, with each sheet's labels for them."""
        self.store = store
        self.labels = labels
        self.opinions = opinions or {}
        self._names = LabelNames(labels)
        self._lineages = lineages(labels)
        self._answers = list(map(self._parsed, store.answers))
        self.walk = list(range(len(store.documents)))
        if opinions is not None:
            keys = list(map(sheet_key, store.documents))
            if not opinions.keys() <= set(keys):
                raise UsageError(
                    f"{store.path} holds other work than these sheets'. Give -o another name."
                )
            self.walk = [row for row, key in enumerate(keys) if key in opinions]

    def answer(self, place: int) -> Answer:
        return self._answers[self.walk[place]]

    def cell(self, place: int) -> str:
        return self.store.answers[self.walk[place]]

    @property
    def empty_places(self) -> list[int]:
        return [place for place, row in enumerate(self.walk) if self._answers[row].is_empty]

    @property
    def counts(self) -> list[int]:
        """Each label's examples in the whole sheet."""
        counts = Counter(label for answer in self._answers for label in answer.labels)
        return [counts[label] for label in range(len(self.labels))]

    def spelling(self, labels: Sequence[int]) -> str:
        """The cell for these labels and their parents. Labels that break a group are refused."""
        chosen = self._with_parents(labels)
        for group, members in groups_of(self.labels).items():
            count = len(set(members).intersection(chosen))
            needs_one = bool(self.labels[members[0]].one_of)
            if count > 1 or (needs_one and not count):
                names = ", ".join(self.labels[member].name for member in members[:12])
                raise SetscError(
                    f"Choose {'one' if needs_one else 'at most one'} for {group}: {names}."
                )
        nothing = next(word for word in parsing.NO_LABEL if not self._names.knows(word))
        return "; ".join(self.labels[label].name for label in chosen) or nothing

    def save(self, place: int, cell: str, was: str) -> None:
        """`was` is what the page last saw there."""
        if self.cell(place) != was:
            raise SetscError("This row was answered in another tab meanwhile. Reload the page.")
        row = self.walk[place]
        self.store.save(row, cell)
        self._answers[row] = self._parsed(cell)

    def _with_parents(self, labels: Sequence[int]) -> list[int]:
        return sorted({implied for label in labels for implied in self._lineages[label]})

    def _parsed(self, cell: str) -> Answer:
        if not cell or cell == UNSURE:
            return Answer(is_unsure=bool(cell), is_empty=not cell)
        places = {name: self._names.find(name) for name in parsing.split(cell, self._names) if name}
        known = [place for place in places.values() if place is not None]
        strays = [name for name, place in places.items() if place is None]
        return Answer(self._with_parents(known), strays=strays)


def opinions_of(sheets: Sequence[Labelled], shared: Overlap) -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = {key: {} for key in shared.unsettled}
    for sheet in sheets:
        for row, document in enumerate(sheet.documents):
            if (key := sheet_key(document)) in found:
                found[key][document.source] = _names(sheet, row)
    return found


def write_merged(
    path: Path, files: Sequence[Corpus], sheets: Sequence[Labelled], shared: Overlap
) -> None:
    """Every labelled row once. Those on which the sheets differ are left empty, to be settled."""
    first = files[0]
    types = {name: seen for file in files for name, seen in file.survey().types.items()}
    types = {SHEET_GOLD if fold(name) == fold(SHEET_GOLD) else name: types[name] for name in types}
    unsettled = set(shared.unsettled)
    records = []
    taken: set[str] = set()
    for sheet in sheets:
        keys = list(map(sheet_key, sheet.documents))
        for row, (document, key) in enumerate(zip(sheet.documents, keys, strict=True)):
            if key not in taken:
                answer = "" if key in unsettled else "; ".join(_names(sheet, row)) or "none"
                records.append(document.cells | {SHEET_GOLD: answer})
        taken.update(keys)
    write_records(path, types | {SHEET_GOLD: {str}}, first.text_columns, records, sheets[0].labels)


def _names(sheet: Labelled, row: int) -> list[str]:
    return [
        label.name
        for label, target in zip(sheet.labels, sheet.targets[row], strict=True)
        if target == 1
    ]
