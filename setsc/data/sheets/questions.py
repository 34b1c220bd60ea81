"""A sheet of yes/no questions. Each row holds all that is known of it, so any order will do."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from setsc.data.digests import short_digest
from setsc.data.labels import Label, LabelNames
from setsc.data.read.documents import Corpus
from setsc.data.sheets.rows import label_digest
from setsc.data.table import SHEET_ANSWER, SHEET_RECORD, Document, Guide, Looks
from setsc.data.write.writers import write_table
from setsc.messages import Faults, SetscError, suggestion

YES = "yes"
NO = "no"
UNSURE = "?"
DESCRIPTION = "setsc_description"
HOW_TO_ANSWER = (
    f"In the column {SHEET_ANSWER}, type {YES} if the label applies to the text, {NO} if it does "
    f"not, or {UNSURE} if you are unsure. Go from the top down, and leave the other columns alone."
)

_VERSION = "v2"
_VERSIONS = ("v1", _VERSION)
_CHANCE = "setsc_chance"
_COLUMNS = ("id", "text", "label", SHEET_ANSWER, DESCRIPTION, _CHANCE, SHEET_RECORD)
_SPELLINGS = dict.fromkeys(["yes", "y", "1", "1.0", "1,0", "true"], YES)
_SPELLINGS |= dict.fromkeys(["no", "n", "0", "0.0", "0,0", "false"], NO)
_SPELLINGS |= {UNSURE: UNSURE, "": ""}
_REMEDY = "Undo the edit."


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
class PairRecord(Draw):
    """With what is known of one pair."""

    label: str  # a digest of its name
    random: int  # dev's random rows. Version 1 counts only those that knew the label.
    asked: int  # the sheet's questions on it
    key: str  # of the text
    copies: int  # of the text, in the corpus
    chance: float
    turn: int  # in which it is asked, from 1. A pair of an earlier sheet has 0.
    start: int = 0  # of the passage that is most like the label
    end: int = 0
    listed: int = 0  # the label's rows that came filled in. Version 1 does not say.
    # Whether all of dev's random rows knew the label, or whether this is one of them, asked now.
    dev: Literal["knew", "lacked", "asked"] = "knew"


_RECORD = TypeAdapter(PairRecord)


@dataclass(frozen=True)
class Question:
    document: Document
    label: int
    answer: str  # yes, no, ? or nothing
    record: PairRecord

    @property
    def is_answered(self) -> bool:
        return self.answer in (YES, NO)


def write_questions(path: Path, questions: Sequence[Question], labels: Sequence[Label]) -> None:
    types: dict[str, Any] = {column: {str} for column in _COLUMNS} | {_CHANCE: {float}}
    guide = Guide("How to answer", [[HOW_TO_ANSWER]], [[YES], [NO], [UNSURE]], SHEET_ANSWER)

    def row(question: Question) -> dict[str, Any]:
        label = labels[question.label]
        shown = question.document.id, question.document.text, label.name, question.answer
        ours = label.description, question.record.chance, _spelt(question.record)
        return dict(zip(_COLUMNS, (*shown, *ours), strict=True))

    write_table(path, types, map(row, questions), Looks(["text"], guide=guide))


def _spelt(record: PairRecord) -> str:
    words = " ".join([_VERSION, *(f"{name}={value}" for name, value in vars(record).items())])
    return f"{words} {short_digest(words)}"


def answer_of(typed: str) -> str | None:
    """None if it is mistyped."""
    return _SPELLINGS.get(typed.casefold().rstrip("."))


def record_of(document: Document) -> PairRecord:
    words, _, check = document.typed(SHEET_RECORD).rpartition(" ")
    if not words or check != short_digest(words):
        raise SetscError(
            f"{document.place}: {SHEET_RECORD} is missing or changed, so the question's chance "
            f"is not known. {_REMEDY}"
        )
    version, *fields = words.split(" ")
    if version not in _VERSIONS:
        raise SetscError(f"{document.place} is from a newer setsc. Upgrade to read it.")
    return _RECORD.validate_python(dict(field.split("=") for field in fields))


def read_questions(
    sheet: Corpus, labels: Sequence[Label], dropped: Sequence[str] = ()
) -> list[Question]:
    """One error lists every row that cannot be used."""
    if SHEET_RECORD not in sheet.columns:
        raise SetscError(
            f"{sheet.name} lacks the column {SHEET_RECORD}, which has each question's chance. Use "
            "the sheet as `setsc sample --questions` wrote it, with all its columns."
        )
    names = LabelNames(labels)
    questions = []
    faults = []
    for document in (row for row in sheet if row.typed("label") not in dropped):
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
    """A spreadsheet may have rounded it, or written it with a comma or as a percentage."""
    try:
        shown = Decimal(typed.replace(",", ".").rstrip("% ")).scaleb(-2 * typed.endswith("%"))
        last_digit = 10.0 ** int(shown.as_tuple().exponent)
        return abs(float(shown) - chance) <= max(chance / 100, last_digit / 2)
    except (ArithmeticError, ValueError):
        return False
