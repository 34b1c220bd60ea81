"""One row for each document, where a file has one for each label or for each person."""

import logging

import numpy as np

from setsc.files import gold_tools
from setsc.files.documents import Corpus, Document

log = logging.getLogger(__name__)


def joined(
    corpus: Corpus, documents: list[Document], targets: np.ndarray, are_flags: bool
) -> tuple[list[Document], np.ndarray]:
    """Rows that repeat a document for any other reason are duplicates, and stay so."""
    people: dict[tuple[str, str], dict[str, list[int]]] = {}
    for row, document in enumerate(documents):
        its = people.setdefault((document.id if corpus.id_columns else "", document.text), {})
        its.setdefault(gold_tools.labeller(document), []).append(row)
    by_person = [list(its.values()) for its in people.values()]
    if corpus.is_sheet:
        return documents, targets
    if any(len(its) > 1 for its in by_person):
        log.info("%s has a row for each person who answered, so the majority counts.", corpus.name)
    elif not are_flags and _has_a_row_a_label(corpus, documents, targets, by_person):
        log.info("%s has a row for each label, so its rows are joined by document.", corpus.name)
    else:
        return documents, targets
    votes = (np.array([np.fmax.reduce(targets[rows]) for rows in its]) for its in by_person)
    firsts = [documents[its[0][0]] for its in by_person]
    return firsts, np.array(list(map(gold_tools.majority, votes)))


def _has_a_row_a_label(
    corpus: Corpus, documents: list[Document], targets: np.ndarray, by_person: list[list[list[int]]]
) -> bool:
    """Whether each row names one label, and the rows of one document name different ones."""
    repeats = [rows for (rows,) in by_person if rows[1:]]
    named = ~np.isnan(targets) if any(map(gold_tools.verdict, documents)) else targets == 1
    one_each = named.sum(axis=1).max() <= 1 and all(
        named[rows].sum() == len(rows) == named[rows].any(axis=0).sum() for rows in repeats
    )
    plain = bool(corpus.id_columns or repeats[1:]) or all(
        rows[-1] - rows[0] < len(rows) for rows in repeats
    )
    return bool(repeats and one_each and plain)
