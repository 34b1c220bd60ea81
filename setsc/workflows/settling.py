"""Several people's sheets as one. It follows those sheets, and keeps what was settled in it."""

import logging
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from setsc.errors import UsageError
from setsc.evaluation.labellers import Overlap
from setsc.files.edit.store import check_free
from setsc.files.gold.labelled import Labelled
from setsc.files.read.columns import cell
from setsc.files.read.documents import Corpus, Document
from setsc.files.table import SHEET_GOLD, SHEET_RECORD, Looks, as_text
from setsc.files.write.guard import name_for_former
from setsc.files.write.sheets import guide_of
from setsc.files.write.writers import write_table
from setsc.jobs.digests import row_keys, text_digest
from setsc.labels import LabelNames, fold
from setsc.wording import counted

log = logging.getLogger(__name__)

# Each row of the settled sheet records this format's version, the row's key, and a digest of what
# the sheets said of it. A later run sees by that whether they still say so.
MARK = "setsc_settling"
_VERSION = "v1"
_BETWEEN_NOTES = " | "

Opinions = dict[str, list[str]]  # the labels that each sheet gives a row


@dataclass
class _Row:
    documents: list[Document] = field(default_factory=list)  # one from each sheet that labels it
    opinions: Opinions = field(default_factory=dict)
    answers: set[str] = field(default_factory=set)  # the same, as a sheet spells them


@dataclass(frozen=True)
class _Earlier:
    """A row of the settled sheet, as this run found it."""

    document: Document
    basis: str | None  # None in a sheet from before there was a mark

    @property
    def answer(self) -> str:
        return self.document.typed(SHEET_GOLD)

    @property
    def line(self) -> int:
        return self.document.line


class Settling:
    def __init__(
        self, files: Sequence[Corpus], sheets: Sequence[Labelled], keys: Mapping[str, str]
    ) -> None:
        self.files = files
        self.labels = sheets[0].labels
        self.keys = keys
        self.rows: dict[str, _Row] = {}  # every labelled row once, by its key
        no_label = LabelNames(self.labels).no_label
        for sheet in sheets:
            for document, gold in zip(sheet.documents, sheet.gold, strict=True):
                names = [self.labels[place].name for place in np.flatnonzero(gold)]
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
            from setsc.files.edit.cells import set_cells

            emptied = [(earlier[key].line, {SHEET_GOLD: ""}) for key in earlier.keys() - records]
            lines = (earlier[key].line if key in earlier else None for key in changes)
            set_cells(found, [*zip(lines, changes.values(), strict=True), *emptied])
        else:
            hidden = [name for file in self.files for name in file.parts[0].table.hidden]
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
        return {rows[key].line: self.rows[key].opinions for key in shared.unsettled}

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
            "The sheets now say something else of %s that was settled in %s. Its former answers "
            "are kept in %s.",
            counted(len(outdated), "row"),
            path,
            kept,
        )
