"""A person's pass over a sheet of rows or of questions."""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from setsc.data.gold import parsing
from setsc.data.headers import SHEET_GUIDE
from setsc.data.labels import Label, LabelNames, groups_of, lineages, name_key
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import listed_in
from setsc.data.sheets.formats import UNSURE, answer_of, offered, record_for, record_of, records_of
from setsc.data.sheets.settling import Opinions
from setsc.data.sheets.store import SheetStore
from setsc.data.table import Document
from setsc.messages import Faults, SetscError, counted, log, some

_A_SLIP = 0.8  # A name that is this like a label's is taken for its misspelling.


@dataclass(frozen=True)
class Answer:
    labels: list[int] = field(default_factory=list)
    is_unsure: bool = False
    is_empty: bool = False
    strays: list[str] = field(default_factory=list)  # typed names that are not among the labels
    fault: str | None = None  # the group that it breaks, and how

    @property
    def is_open(self) -> bool:
        """Whether it is still to be given, or to be mended."""
        return self.is_empty or bool(self.strays or self.fault)


class Walk:
    """Rows go by their place in it, and it may take only some of the sheet's."""

    def __init__(self, store: SheetStore, labels: Sequence[Label], walk: list[int]) -> None:
        self.store = store
        self.labels = labels
        self.walk = walk
        self.names = LabelNames(labels)

    def document(self, place: int) -> Document:
        return self.store.documents[self.walk[place]]

    def cell(self, place: int) -> str:
        return self.store.answers[self.walk[place]]

    def save(self, place: int, cell: str, was: str) -> None:
        self.store.save(self.walk[place], cell, was)


class Session(Walk):
    def __init__(
        self,
        store: SheetStore,
        labels: Sequence[Label],
        disputes: Mapping[int, Opinions] | None = None,
    ) -> None:
        """`disputes` has the rows to settle, by line."""
        lines = enumerate(document.line for document in store.documents)
        walk = [row for row, line in lines if disputes is None or line in disputes]
        super().__init__(store, labels, walk)
        self.disputes = disputes or {}
        self.lineages = lineages(labels)
        self._groups = groups_of(labels)
        self._answers = list(map(self._parsed, store.answers))
        self._refuse_texts_that_ran_over()
        self._records = records_of(store.sheet, store.documents)
        stale = {each for each in set(self._records) if not offered(each, labels).all()}
        self._outdated = {row for row, record in enumerate(self._records) if record in stale}

    def answer(self, place: int) -> Answer:
        return self._answers[self.walk[place]]

    @property
    def open_places(self) -> list[int]:
        return [place for place, row in enumerate(self.walk) if self._answers[row].is_open]

    @property
    def counts(self) -> list[int]:
        """Each label's examples in the whole sheet."""
        counts = Counter(label for answer in self._answers for label in answer.labels)
        return [counts[label] for label in range(len(self.labels))]

    def spelling(self, place: int, labels: Sequence[int], dropped: Sequence[str] = ()) -> str:
        """The cell for these labels and their parents. Labels that break a group are refused.

        A name in the row that is not in the list stays beside them, unless it is `dropped` or is
        a misspelling of one of them.
        """
        chosen = self._with_parents(labels)
        if fault := self._broken_group(chosen):
            raise SetscError(fault)
        if not chosen:
            return self.names.no_label
        strays = (name for name in self.answer(place).strays if name not in dropped)
        kept = [name for name in strays if self.resembled_by(name) not in chosen]
        return "; ".join([*(self.labels[label].name for label in chosen), *kept])

    def resembled_by(self, stray: str) -> int | None:
        places = {name_key(label.name): place for place, label in enumerate(self.labels)}
        nearest = difflib.get_close_matches(name_key(stray), places, 1, _A_SLIP)
        return places[nearest[0]] if nearest else None

    def save(self, place: int, cell: str, was: str) -> None:
        row = self.walk[place]
        super().save(place, cell, was)
        self._answers[row] = self._parsed(cell)
        if cell and row in self._outdated:
            self._renew([row])

    def renew_open_rows(self) -> None:
        """Rows that are still to be answered will be so with these labels in view."""
        if rows := [row for row in self._outdated if self._answers[row].is_empty]:
            self._renew(rows)
        if self._outdated:
            log.info(
                f"{self.store.path} has {counted(len(self._outdated), 'row')} answered under other "
                "labels. A new label stays unknown there, unless you answer the row again."
            )

    def _renew(self, rows: Sequence[int]) -> None:
        for row in rows:
            self._records[row] = record_for(self.labels)
        lines = (document.line for document in self.store.documents)
        self.store = self.store.set_records(dict(zip(lines, self._records, strict=True)))
        self._outdated.difference_update(rows)

    def _with_parents(self, labels: Sequence[int]) -> list[int]:
        return sorted({implied for label in labels for implied in self.lineages[label]})

    def _broken_group(self, chosen: Sequence[int]) -> str | None:
        for group, members in self._groups.items():
            count = len(set(members).intersection(chosen))
            needs_one = bool(self.labels[members[0]].one_of)
            if count > 1 or (needs_one and not count):
                names = ", ".join(self.labels[member].name for member in members[:12])
                return f"Choose {'one' if needs_one else 'at most one'} for {group}: {names}."
        return None

    def _parsed(self, cell: str) -> Answer:
        if not cell or cell == UNSURE:
            return Answer(is_unsure=bool(cell), is_empty=not cell)
        places = {name: self.names.find(name) for name in parsing.split(cell, self.names) if name}
        known = self._with_parents([place for place in places.values() if place is not None])
        strays = [name for name, place in places.items() if place is None]
        return Answer(known, strays=strays, fault=self._broken_group(known))

    def _refuse_texts_that_ran_over(self) -> None:
        rows = zip(self.store.documents, self.store.overflowing, self._answers, strict=True)
        faults = [
            f"{document.place}: the row has more cells than the header, so {answer.strays[0]!r} "
            "may be part of its text. Put quotation marks around the text, and double those in it."
            for document, is_overflowing, answer in rows
            if is_overflowing and answer.strays
        ]
        if faults:
            raise Faults(faults)


def keep_new_labels(sheet: Corpus, labels: Sequence[Label]) -> bool:
    """Add to a workbook's own list the labels that it lacks. True if that changed the file."""
    layout = sheet.layout
    if not layout or SHEET_GUIDE not in layout.other_sheets:
        return False
    from setsc.data.sheets.workbook import lengthen_list

    listed = listed_in(sheet) or ()
    known = LabelNames(listed)
    added = [label for label in labels if not any(map(known.knows, (label.name, *label.was)))]
    if not added:
        return False
    names = some([label.name for label in added])
    if not lengthen_list(sheet, listed, added):
        log.warning(f"{sheet.name} cannot keep {names} in its list, so give --labels each time.")
        return False
    return True


class Quiz(Walk):
    """The questions come in the random order of their draw, however the sheet has been sorted."""

    def __init__(self, store: SheetStore, labels: Sequence[Label] = ()) -> None:
        self.records = list(map(record_of, store.documents))
        turns = sorted((record.turn, row) for row, record in enumerate(self.records) if record.turn)
        if not turns:
            raise SetscError(f"{store.path} has no questions left in it. Draw some anew.")
        super().__init__(store, labels, [row for _, row in turns])

    @property
    def open_places(self) -> list[int]:
        """Those with no answer, or a mistyped one."""
        return [place for place in range(len(self.walk)) if not answer_of(self.cell(place))]
