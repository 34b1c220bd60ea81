"""One row for each document, where a file has one for each label or for each person."""

import logging

import numpy as np

from setsc.files.gold.exports import Export, majority
from setsc.files.read.documents import Corpus, Document

log = logging.getLogger(__name__)

RowsByPerson = list[list[int]]  # of one document


def joined(
    corpus: Corpus, export: Export, documents: list[Document], targets: np.ndarray, are_flags: bool
) -> tuple[list[Document], np.ndarray]:
    """Rows that repeat a document for any other reason are duplicates, and stay so."""
    grouped = _rows_by_document(corpus, export, documents)
    may_have_a_row_a_label = not are_flags and not corpus.is_sheet
    if any(len(people) > 1 for people in grouped):
        log.info("%s has a row for each person who answered, so the majority counts.", corpus.name)
    elif may_have_a_row_a_label and _has_a_row_a_label(corpus, export, documents, targets, grouped):
        log.info("%s has a row for each label, so its rows are joined by document.", corpus.name)
    else:
        return documents, targets
    firsts = []
    agreed = []
    for people in grouped:
        votes = np.array([np.fmax.reduce(targets[rows]) for rows in people])
        firsts.append(documents[people[0][0]])
        agreed.append(majority(votes))
    return firsts, np.array(agreed)


def _rows_by_document(
    corpus: Corpus, export: Export, documents: list[Document]
) -> list[RowsByPerson]:
    has_ids = bool(corpus.id_columns)
    grouped: dict[tuple[str, str], dict[str, list[int]]] = {}
    for row, document in enumerate(documents):
        people = grouped.setdefault((document.id if has_ids else "", document.text), {})
        people.setdefault(export.labeller(document), []).append(row)
    return [list(people.values()) for people in grouped.values()]


def _has_a_row_a_label(
    corpus: Corpus,
    export: Export,
    documents: list[Document],
    targets: np.ndarray,
    grouped: list[RowsByPerson],
) -> bool:
    """Whether each row names one label, and the rows of one document name different ones."""
    repeats = [rows for (rows,) in grouped if len(rows) > 1]
    has_verdicts = any(map(export.verdict, documents))
    named = ~np.isnan(targets) if has_verdicts else targets == 1
    if not repeats or named.sum(axis=1).max() > 1:
        return False
    for rows in repeats:
        if not named[rows].sum() == named[rows].any(axis=0).sum() == len(rows):
            return False
    # Without ids, a single pair of rows that stand apart is more likely a duplicate.
    are_adjacent = all(rows[-1] - rows[0] < len(rows) for rows in repeats)
    return bool(corpus.id_columns) or len(repeats) > 1 or are_adjacent
