"""A sheet of rows, with the one record of how each was drawn and under which labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from setsc.data.dataset import Origin
from setsc.data.digests import short_digest
from setsc.data.labels import Label, LabelNames, fold, lineages, name_key
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import listed_in
from setsc.data.table import (
    GUIDE_NONE,
    SHEET_GOLD,
    SHEET_GUIDE,
    SHEET_MARK,
    SHEET_RECORD,
    Document,
    Guide,
    Looks,
    cell,
    is_predictions_column,
)
from setsc.data.write.writers import write_table
from setsc.messages import SetscError

_VERSION = "v1"
_MOST_LISTED = 4000  # A workbook's cell holds no more digests.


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
    return " ".join([_VERSION, *(label_digest(label.name) for label in listed)])


def records_of(sheet: Corpus, documents: Sequence[Document]) -> list[str]:
    """Each row's. One that `setsc sample` did not draw has an empty one."""
    if fold(SHEET_RECORD) in map(fold, sheet.columns) and sheet.is_sheet:
        return [document.typed(SHEET_RECORD) for document in documents]
    # The first sheets had no such column, and a workbook's list then holds for all its rows.
    is_drawn = sheet.is_sheet and not any(map(is_predictions_column, sheet.columns))
    return [record_for(listed_in(sheet) or ()) if is_drawn else ""] * len(documents)


def origin_of(document: Document, record: str) -> Origin:
    if document.typed(SHEET_MARK):
        return Origin.CHOSEN
    return Origin.RANDOM if record else Origin.UNKNOWN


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
