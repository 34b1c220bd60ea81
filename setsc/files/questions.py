"""A sheet of yes/no questions. Each row holds all that is known of it, so any order will do."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from setsc.errors import Faults, SetscError, suggestion
from setsc.files.read.documents import Corpus, Document
from setsc.files.table import SHEET_ANSWER, Guide
from setsc.files.write.writers import write_table
from setsc.labels import Label, LabelNames, name_key

YES = "yes"
NO = "no"
UNSURE = "?"
DESCRIPTION = "setsc_description"
HOW_TO_ANSWER = (
    f"In the column {SHEET_ANSWER}, type {YES} if the label applies to the text, {NO} if it does "
    f"not, or {UNSURE} if you are unsure. Go from the top down, and leave the other columns alone."
)

_VERSION = "v1"
_CHANCE = "setsc_chance"
_RECORD = "setsc_record"
_COLUMNS = ("id", "text", "label", SHEET_ANSWER, DESCRIPTION, _CHANCE, _RECORD)
_SPELLINGS = dict.fromkeys(["yes", "y", "1", "true"], YES)
_SPELLINGS |= dict.fromkeys(["no", "n", "0", "false"], NO) | {UNSURE: UNSURE, "": ""}
_REMEDY = "Undo the edit, or delete the row."


@dataclass(frozen=True)
class Draw:
    """What one sheet's questions were drawn from."""

    draw: str  # the same in every copy of the sheet
    round: int
    corpus: str  # a digest of its texts
    documents: int
    scored: int  # the different texts among which the questions were drawn
    after: str  # two keys of each dev file, and each earlier draw, joined by +


@dataclass(frozen=True)
class Record(Draw):
    """With what is known of one pair."""

    label: str  # a digest of its name
    random: int  # the random dev rows that knew the label
    asked: int  # the sheet's questions on it
    key: str  # of the text
    copies: int  # of the text, in the corpus
    chance: float
    turn: int  # in which it is asked, from 1. A pair of an earlier sheet has 0.
    start: int = 0  # of the passage that is most like the label
    end: int = 0


@dataclass(frozen=True)
class Question:
    document: Document
    label: int
    answer: str  # yes, no, ? or nothing
    record: Record

    @property
    def is_answered(self) -> bool:
        return self.answer in (YES, NO)


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def label_digest(name: str) -> str:
    return short_digest(name_key(name))


def write_questions(path: Path, questions: Sequence[Question], labels: Sequence[Label]) -> None:
    types: dict[str, Any] = {column: {str} for column in _COLUMNS} | {_CHANCE: {float}}
    guide = Guide("How to answer", [[HOW_TO_ANSWER]], [[YES], [NO], [UNSURE]], SHEET_ANSWER)

    def row(question: Question) -> dict[str, Any]:
        label = labels[question.label]
        shown = question.document.id, question.document.text, label.name, question.answer
        ours = label.description, question.record.chance, _spelt(question.record)
        return dict(zip(_COLUMNS, (*shown, *ours), strict=True))

    write_table(path, types, map(row, questions), ["text"], guide)


def _spelt(record: Record) -> str:
    words = " ".join([_VERSION, *(f"{name}={value}" for name, value in vars(record).items())])
    return f"{words} {short_digest(words)}"


def answer_of(typed: str) -> str | None:
    """None if it is mistyped."""
    return _SPELLINGS.get(typed.casefold().rstrip("."))


def record_of(document: Document) -> Record:
    words, _, check = document.typed(_RECORD).rpartition(" ")
    if not words or check != short_digest(words):
        raise SetscError(
            f"{document.place}: {_RECORD} is missing or changed, so the question's chance is not "
            f"known. {_REMEDY}"
        )
    version, *fields = words.split(" ")
    if version != _VERSION:
        raise SetscError(f"{document.place} is from a newer setsc. Upgrade to read it.")
    return TypeAdapter(Record).validate_python(dict(field.split("=") for field in fields))


def read_questions(sheet: Corpus, labels: Sequence[Label]) -> list[Question]:
    """One error lists every row that cannot be used."""
    if _RECORD not in sheet.columns:
        raise SetscError(
            f"{sheet.name} lacks the column {_RECORD}, which has each question's chance. Use the "
            "sheet as `setsc sample --questions` wrote it, with all its columns."
        )
    names = LabelNames(labels)
    questions = []
    faults = []
    for document in sheet:
        try:
            questions.append(_question(document, labels, names))
        except SetscError as error:
            faults.append(str(error))
    if faults:
        raise Faults(faults)
    return questions


def _question(document: Document, labels: Sequence[Label], names: LabelNames) -> Question:
    if document.error:
        raise SetscError(document.complaint)
    place = document.place
    typed = document.typed(SHEET_ANSWER)
    if (answer := answer_of(typed)) is None:
        raise SetscError(f"{place}: {SHEET_ANSWER} is {typed[:40]!r}. Write yes, no or ?.")
    name = document.typed("label")
    if (label := names.find(name)) is None:
        raise SetscError(
            f"{place}: {name[:60]!r} is not one of the labels.{suggestion(name, names.exact)} If "
            "the label was renamed, give its former name under `was` in the list."
        )
    record = record_of(document)
    if record.label not in map(label_digest, (labels[label].name, *labels[label].was)):
        raise SetscError(f"{place}: this question was on another label than {name!r}. {_REMEDY}")
    if not _is_about(document.typed(_CHANCE), record.chance):
        raise SetscError(f"{place}: {_CHANCE} was changed. Make it {record.chance} again.")
    if not document.text.strip():
        raise SetscError(f"{place}: the text is gone. {_REMEDY}")
    return Question(document, label, answer, record)


def _is_about(typed: str, chance: float) -> bool:
    """A spreadsheet may have rounded it, or written it with a comma."""
    try:
        return abs(float(typed.replace(",", ".")) - chance) <= chance / 100
    except ValueError:
        return False
