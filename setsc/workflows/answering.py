"""A person's pass over a sheet of yes/no questions, one label at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from setsc.errors import SetscError
from setsc.files.edit.store import SheetStore
from setsc.files.questions import DESCRIPTION, answer_of, record_of
from setsc.labels import Label, LabelNames


@dataclass(frozen=True)
class Prompt:
    row: int  # in the store
    label: str
    description: str
    parts: tuple[str, str, str]  # the text before, in and after the passage to open at
    number: int  # among the label's questions, from 1
    count: int


class Quiz:
    """The questions come in the random order of their draw, however the sheet has been sorted."""

    def __init__(self, store: SheetStore, labels: Sequence[Label] = ()) -> None:
        """The descriptions of any `labels` take the place of the sheet's."""
        self.store = store
        records = list(map(record_of, store.documents))
        rows = sorted((record.turn, row) for row, record in enumerate(records) if record.turn)
        counts = Counter(records[row].label for _, row in rows)
        reached: Counter[str] = Counter()
        names = LabelNames(labels)
        self.walk = []
        for _, row in rows:
            document = store.documents[row]
            record = records[row]
            text = document.text
            name = document.typed("label")
            place = names.find(name)
            about = document.typed(DESCRIPTION) if place is None else labels[place].description
            parts = text[: record.start], text[record.start : record.end], text[record.end :]
            reached[record.label] += 1
            self.walk.append(
                Prompt(row, name, about, parts, reached[record.label], counts[record.label])
            )
        if not self.walk:
            raise SetscError(f"{store.path} has no questions left in it. Draw some anew.")

    def cell(self, place: int) -> str:
        return self.store.answers[self.walk[place].row]

    @property
    def open_places(self) -> list[int]:
        """Those with no answer, or a mistyped one."""
        return [place for place in range(len(self.walk)) if not answer_of(self.cell(place))]

    def save(self, place: int, cell: str, was: str) -> None:
        self.store.save(self.walk[place].row, cell, was)
