"""Sheets of rows and of questions. Each row records how it was drawn, so any order will do."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

from setsc.data import headers
from setsc.data.cells import cell
from setsc.data.dataset import Origin
from setsc.data.digests import short_digest
from setsc.data.headers import GUIDE_NONE, SHEET_ANSWER, SHEET_GOLD, SHEET_GUIDE, SHEET_RECORD
from setsc.data.labels import Label, LabelNames, fold, lineages, name_key
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import listed_in
from setsc.data.table import Document, Guide, Looks
from setsc.data.write.writers import write_table
from setsc.messages import Faults, SetscError, suggestion

_ROWS_VERSION = "v1"
_MOST_LISTED = 4000  # A workbook's cell holds no more digests.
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
SHEET_MARK = "setsc_sample"  # The column by which a sheet says that its rows are not random.


def how_to_label(labels: Sequence[Label]) -> str:
    return (
        f"In the column {SHEET_GOLD}, type each row's labels with ; between them, or "
        f"{LabelNames(labels).no_label} if no label applies. A row left empty is not used."
    )


def write_sheet(
    path: Path, corpus: Corpus, rows: Sequence[Document], labels: Sequence[Label], are_random: bool
) -> None:
    added = {SHEET_GOLD: ""}
    if not are_random:
        added[SHEET_MARK] = "chosen, not random"
    added[SHEET_RECORD] = record_for(labels)
    # The text and the empty column come first, side by side, for whoever does the labelling.
    first = [*corpus.id_columns[:1], *corpus.text_columns, SHEET_GOLD]
    surveyed = corpus.survey().without_hidden().types
    types = {name: surveyed.get(name, {str}) for name in (*first, *surveyed, *added)}
    records = ({name: cell(document.cells, name) for name in types} | added for document in rows)
    write_table(path, types, records, Looks(corpus.text_columns, [SHEET_RECORD], guide_of(labels)))


def guide_of(labels: Sequence[Label]) -> Guide:
    heading = [[how_to_label(labels)]]
    if not labels:
        return Guide(SHEET_GUIDE, heading, [], SHEET_GOLD)
    fields = ["name", "description", "parent", "one_of", "at_most_one_of"]
    choices = [[getattr(label, field) for field in fields] for label in labels]
    choices.append([LabelNames(labels).no_label, GUIDE_NONE])
    return Guide(SHEET_GUIDE, [*heading, fields], choices, SHEET_GOLD)


def label_digest(name: str) -> str:
    return short_digest(name_key(name))


def record_for(labels: Sequence[Label]) -> str:
    """One that lists no labels stands for any."""
    listed = labels if len(labels) <= _MOST_LISTED else ()
    return " ".join([_ROWS_VERSION, *(label_digest(label.name) for label in listed)])


def records_of(sheet: Corpus, documents: Sequence[Document]) -> list[str]:
    """Each row's. One that `setsc sample` did not draw has an empty one."""
    if fold(SHEET_RECORD) in map(fold, sheet.columns) and sheet.is_sheet:
        return [document.typed(SHEET_RECORD) for document in documents]
    # The first sheets had no such column, and a workbook's list then holds for all its rows.
    is_drawn = sheet.is_sheet and not any(map(headers.is_predictions_column, sheet.columns))
    return [record_for(listed_in(sheet) or ()) if is_drawn else ""] * len(documents)


def origin_of(document: Document, record: str) -> Origin:
    if document.typed(SHEET_MARK):
        return Origin.CHOSEN
    return Origin.RANDOM if record else Origin.UNKNOWN


def offered(record: str, labels: Sequence[Label]) -> np.ndarray:
    """For each label, whether a row with this record was answered with it in view."""
    version, *listed = record.split() or [_ROWS_VERSION]
    if version != _ROWS_VERSION:
        fault = f"{SHEET_RECORD} holds {record[:20]!r}, which was edited or is from a newer setsc."
        raise SetscError(f"{fault} Undo the edit, or upgrade.")
    found = np.full(len(labels), not listed)
    digests = set(listed)
    for label, lineage in zip(labels, lineages(labels), strict=True):
        if not digests.isdisjoint(map(label_digest, (label.name, *label.was))):
            found[lineage] = True
    return found


def with_unknowns(
    targets: np.ndarray, records: Sequence[str], labels: Sequence[Label]
) -> np.ndarray:
    """Leaving out a label that was not offered is no no.

    A spreadsheet cannot note when a label came, so it counts from the first such row that has it.
    """
    by_record = {record: offered(record, labels) for record in set(records)}
    lacking = ~np.array([by_record[record] for record in records])
    was_in_use = np.logical_or.accumulate(lacking & (targets == 1), axis=0)
    return np.where(lacking & ~was_in_use, np.nan, targets)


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
