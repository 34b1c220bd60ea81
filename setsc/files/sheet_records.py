"""The one record of how each row of a sheet was drawn, and which labels it was answered under."""

import hashlib
from collections.abc import Sequence

import numpy as np

from setsc.errors import SetscError
from setsc.files.formulas import is_predictions_column
from setsc.files.read.documents import Corpus, Document
from setsc.files.read.label_files import listed_in
from setsc.files.table import SHEET_MARK, SHEET_RECORD
from setsc.labels import Label, fold, lineages, name_key

_VERSION = "v1"
_MOST_LISTED = 4000  # A workbook's cell holds no more digests.


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def label_digest(name: str) -> str:
    return short_digest(name_key(name))


def record_for(labels: Sequence[Label]) -> str:
    """One that lists no labels stands for any."""
    listed = labels if len(labels) <= _MOST_LISTED else ()
    return " ".join([_VERSION, *(label_digest(label.name) for label in listed)])


def records_of(sheet: Corpus, documents: Sequence[Document]) -> list[str]:
    """Each row's. One that `setsc sample` did not draw has an empty one."""
    if fold(SHEET_RECORD) in map(fold, sheet.columns) and sheet.is_sheet:
        return [document.typed(SHEET_RECORD) for document in documents]
    # The first sheets had no such column, and a workbook's list then holds for all its rows.
    is_drawn = sheet.is_sheet and not any(map(is_predictions_column, sheet.columns))
    return [record_for(listed_in(sheet) or ()) if is_drawn else ""] * len(documents)


def are_chosen(documents: Sequence[Document]) -> np.ndarray:
    """The rows that were picked for what they teach, and not at random."""
    return np.array([bool(document.typed(SHEET_MARK)) for document in documents], bool)


def offered(record: str, labels: Sequence[Label]) -> np.ndarray:
    """For each label, whether a row with this record was answered with it in view."""
    version, *listed = record.split() or [_VERSION]
    if version != _VERSION:
        raise SetscError(
            f"{SHEET_RECORD} holds {record[:20]!r}, which was edited or is from a newer setsc. "
            "Undo the edit, or upgrade."
        )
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
