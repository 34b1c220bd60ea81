"""Several people's sheets: how far they agree, and the one sheet that settles them."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from setsc.data.cells import as_text, cell
from setsc.data.dataset import Dataset
from setsc.data.digests import row_keys, text_digest
from setsc.data.headers import SHEET_GOLD, SHEET_RECORD
from setsc.data.labels import LabelNames, fold
from setsc.data.read.documents import Corpus
from setsc.data.sheets.formats import guide_of
from setsc.data.sheets.store import check_free
from setsc.data.table import Document, Looks
from setsc.data.write.guard import name_for_former
from setsc.data.write.writers import write_table
from setsc.messages import UsageError, counted, log

# Each row of the settled sheet records this format's version, the row's key, and a digest of what
# the sheets said of it. A later run sees by that whether they still say so.
MARK = "setsc_settling"
_VERSION = "v1"
_BETWEEN_NOTES = " | "

Opinions = dict[str, list[str]]  # the labels that each sheet gives a row


@dataclass(frozen=True)
class Overlap:
    rows: int  # that are labelled in several sheets
    unsettled: list[str]  # the keys of those on which they differ
    kappas: dict[str, float | None]  # Cohen's, by label; None where all gave one answer throughout


def overlap(rows: Dataset, keys: Mapping[str, str]) -> Overlap | None:
    """`keys` tells each row by its place. Every two people's answers to one count as a pair."""
    by_row: defaultdict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for document, targets in zip(rows.documents, rows.targets, strict=True):
        if document.text.strip():
            by_row[keys[document.place]][document.source] = targets
    shared = {key: list(answers.values()) for key, answers in by_row.items() if len(answers) > 1}
    if not shared:
        return None
    pairs = np.array([pair for answers in shared.values() for pair in combinations(answers, 2)])
    unsettled = [key for key, answers in shared.items() if _differ(np.array(answers))]
    kappas = {label.name: _kappa(pairs[:, :, column]) for column, label in enumerate(rows.labels)}
    return Overlap(len(shared), unsettled, kappas)


def _differ(answers: np.ndarray) -> bool:
    return bool(((answers == 1).any(axis=0) & (answers == 0).any(axis=0)).any())


def _kappa(pairs: np.ndarray) -> float | None:
    """Importing scikit-learn for this would double the wait for the labelling page."""
    first, second = pairs[~np.isnan(pairs).any(axis=1)].T
    if not first.size:
        return None
    by_chance = first.mean() * (1 - second.mean()) + second.mean() * (1 - first.mean())
    return float(1 - (first != second).mean() / by_chance) if by_chance else None


@dataclass
class _Row:
    documents: list[Document] = field(default_factory=list)  # one from each sheet that labels it
    opinions: Opinions = field(default_factory=dict)
    answers: set[str] = field(default_factory=set)  # the same, as a sheet spells them


@dataclass(frozen=True)
class _Earlier:
    """A row of the settled sheet, as this run found it."""

    document: Document
    basis: str | None  # None in a row without the mark

    @property
    def answer(self) -> str:
        return self.document.typed(SHEET_GOLD)


class Settling:
    def __init__(self, files: Sequence[Corpus], answered: Dataset, keys: Mapping[str, str]) -> None:
        self.files = files
        self.labels = answered.labels
        self.keys = keys
        self.rows: dict[str, _Row] = {}  # every labelled row once, by its key
        no_label = LabelNames(self.labels).no_label
        for document, truth in zip(answered.documents, answered.truth, strict=True):
            names = [self.labels[place].name for place in np.flatnonzero(truth)]
            row = self.rows.setdefault(keys[document.place], _Row())
            row.documents.append(document)
            row.opinions[document.source] = names
            row.answers.add("; ".join(names) or no_label)

    def write(self, path: Path, found: Corpus | None) -> None:
        """`found` is what is there now. A row on which the sheets differ is left empty."""
        earlier = self._rows_of(found) if found else {}
        if found and (not found.is_sheet or not earlier.keys() <= set(self.keys.values())):
            raise UsageError(f"{path} holds other work than these sheets'. Give -o another name.")
        answers = {key: _answer(row, earlier.get(key)) for key, row in self.rows.items()}
        types = _columns_of([*self.files, *filter(None, [found])])
        records = {
            key: self._cells(row, earlier.get(key), types)
            | {SHEET_GOLD: answers[key], MARK: f"{_VERSION} {key} {_basis(row.answers)}"}
            for key, row in self.rows.items()
        }
        changes = {key: _changes(record, earlier.get(key)) for key, record in records.items()}
        if not any(changes.values()) and earlier.keys() <= records.keys():
            return
        check_free(path)
        _set_aside_what_is_outdated(path, earlier, answers)
        if found and found.layout and found.layout.sheet:
            from setsc.data.sheets.workbook import set_cells

            at = {key: row.document.line for key, row in earlier.items()}
            emptied = [(at[key], {SHEET_GOLD: ""}) for key in earlier.keys() - records]
            set_cells(found, [*zip(map(at.get, changes), changes.values(), strict=True), *emptied])
        else:
            hidden = [name for file in self.files for name in file.tables[0].hidden]
            looks = Looks(self.files[0].text_columns, hidden, guide_of(self.labels))
            write_table(path, types, records.values(), looks)

    def _cells(self, row: _Row, earlier: _Earlier | None, columns: Iterable[str]) -> dict[str, Any]:
        """The settled sheet's own or else the first person's, with everyone's notes."""
        first, *others = [*([earlier.document] if earlier else []), *row.documents]
        cells = {name: cell(first.cells, name) for name in columns}
        fixed = {*self.files[0].text_columns, *self.files[0].id_columns, SHEET_GOLD, SHEET_RECORD}
        for name, other in product(cells.keys() - fixed, others):
            ours = as_text(cells[name]).strip()
            if not ours:
                cells[name] = cell(other.cells, name)
            elif (theirs := other.typed(name)) not in ours and re.search(r"[^\W\d]{2}", theirs):
                cells[name] = f"{ours}{_BETWEEN_NOTES}{theirs}"
        return cells

    def disputes(self, settled: Corpus, shared: Overlap) -> dict[int, Opinions]:
        """By their line in the settled sheet."""
        rows = self._rows_of(settled)
        return {rows[key].document.line: self.rows[key].opinions for key in shared.unsettled}

    def _rows_of(self, settled: Corpus) -> dict[str, _Earlier]:
        found = {}
        keys = row_keys([settled])
        for document in settled:
            match as_text(cell(document.cells, MARK)).split():
                case [version, key, basis] if version == _VERSION:
                    found[key] = _Earlier(document, basis)
                case _:
                    found[keys[document.place]] = _Earlier(document, None)
        return found


def _columns_of(files: Sequence[Corpus]) -> dict[str, Any]:
    """Each with its type. The first file to have a column says how it is spelt."""
    spellings = {fold(name): name for name in (SHEET_GOLD, MARK)}
    types: dict[str, Any] = {}
    for file in files:
        for name, seen in file.survey().types.items():
            types.setdefault(spellings.setdefault(fold(name), name), seen)
    return types | {SHEET_GOLD: {str}, MARK: {str}}


def _changes(record: Mapping[str, Any], earlier: _Earlier | None) -> dict[str, Any]:
    def is_same(name: str) -> bool:
        return earlier is not None and as_text(record[name]).strip() == earlier.document.typed(name)

    return {name: value for name, value in record.items() if not is_same(name)}


def _basis(answers: Iterable[str]) -> str:
    return text_digest(" | ".join(sorted(answers)))


def _answer(row: _Row, earlier: _Earlier | None) -> str:
    is_disputed = len(row.answers) > 1
    if earlier and earlier.answer:
        still_holds = earlier.basis == _basis(row.answers) if earlier.basis else is_disputed
        if still_holds:
            return earlier.answer
    return "" if is_disputed else min(row.answers)


def _set_aside_what_is_outdated(
    path: Path, earlier: Mapping[str, _Earlier], answers: Mapping[str, str]
) -> None:
    """An answer that was only copied from the sheets is no loss. Any other is someone's work."""
    own = {key: row for key, row in earlier.items() if row.basis != _basis([row.answer])}
    if outdated := [key for key, row in own.items() if row.answer not in ("", answers.get(key))]:
        kept = shutil.copy(path, name_for_former(path))
        log.warning(
            f"The sheets now say something else of {counted(len(outdated), 'row')} that was "
            f"settled in {path}. Its former answers are kept in {kept}."
        )
