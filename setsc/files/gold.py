"""Reading labelled documents: which columns hold the gold, and in what form."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from setsc.errors import SetscError, UsageError, suggestion
from setsc.files import gold_cells, gold_tools
from setsc.files.columns import cell, named_column, obvious_column
from setsc.files.documents import Corpus, Document
from setsc.files.gold_cells import FLAGS, Matcher
from setsc.files.gold_joining import joined
from setsc.files.gold_rows import RowReader
from setsc.files.labelled import Labelled
from setsc.files.table import GOLD_NAMES, SHEET_MARK, as_text, fold, is_empty, stem
from setsc.labels import Label, make_labels
from setsc.wording import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GoldOptions:
    columns: Sequence[str] = ()
    new_labels: Sequence[str] = ()
    otherwise: str | None = None  # a name that means no label
    are_corrections: bool = False  # they outrank the label list's groups


def read_labelled(
    corpus: Corpus, labels: Sequence[Label] | None, options: GoldOptions | None = None
) -> Labelled:
    """Without `labels`, the label set is the one in the data."""
    options, documents, unreadable = options or GoldOptions(), [], 0
    for document in corpus:
        if document.error:
            log.warning("Left out an unreadable row: %s", document.complaint)
            unreadable += 1
        else:
            documents.append(document)
    if not documents:
        raise SetscError(f"{corpus.name} has no documents. Add rows with a text and its labels.")
    columns, are_flags = _gold_columns(corpus, documents, labels, options)
    matcher = Matcher(labels) if labels else None
    values = (
        []
        if are_flags
        else [_values(corpus, documents, column, matcher, labels) for column in columns]
    )
    if labels is None:
        stored = [corpus.parts[0].table.classes.get(column) for column in columns]
        names = (
            columns
            if are_flags
            else stored[0] or gold_cells.names_in(v for its in values for v in its)
        )
        nothing = gold_cells.loosely(options.otherwise or "")
        labels = make_labels((corpus.name, n) for n in names if gold_cells.loosely(n) != nothing)
        if not labels and not corpus.is_sheet:
            raise SetscError(f"{corpus.name}: no row has a label. Fill in {columns[0]!r}.")
    reader = RowReader(labels or [Label("", "")], options.otherwise)
    if are_flags:
        targets = np.array([reader.flags(document, columns) for document in documents])
    else:
        rows = zip(documents, zip(*values, strict=True), strict=True)
        targets = np.array([reader.listed(document, columns, its) for document, its in rows])
    reader.refuse_unknown()

    partial = np.isnan(targets).any(axis=1) & (targets == 1).any(axis=1)
    if partial.any() and not ((targets == 0).any() or are_flags or options.are_corrections):
        log.warning("%s never says no to a label, so leaving one out counts as a no.", corpus.name)
        targets[partial] = targets[partial] == 1
    documents, targets = joined(corpus, documents, targets, are_flags)
    done = np.flatnonzero(~np.isnan(targets).all(axis=1))
    if not done.size or not labels:
        raise SetscError(
            f"{corpus.name}: no row is labelled yet. In {columns[0]!r}, type each row's labels "
            "with ; between them, or none."
        )
    if waiting := len(documents) - len(done):
        verb = "is" if waiting == 1 else "are"
        log.info(
            "%s: %s %s not yet labelled, and left out.", corpus.name, counted(waiting, "row"), verb
        )
    random = np.array([is_empty(cell(document.cells, SHEET_MARK)) for document in documents])
    found = Labelled(documents, tuple(labels), targets, random, unreadable, corpus.is_sheet)
    return found.take(done).settled(options.new_labels, options.are_corrections)


def _gold_columns(
    corpus: Corpus, documents: list[Document], labels: Sequence[Label] | None, options: GoldOptions
) -> tuple[list[str], bool]:
    """The columns that hold the gold labels, and whether each is a 0/1 column for one label."""
    every = list(dict.fromkeys([*corpus.columns, *(name for d in documents for name in d.cells)]))
    columns = [name for name in every if name not in corpus.text_columns + corpus.id_columns]

    def holds_flags(column: str) -> bool:
        seen = {as_text(cell(d.cells, column)).strip().lower() for d in documents}
        return seen <= FLAGS.keys() and not seen <= {"", "na"}

    def with_repeats(chosen: Sequence[str]) -> list[str]:
        """Jira gives each of a row's labels a column, all of one name."""
        return [
            c for c in every if c in chosen or (stem(c) != fold(c) and stem(c) in map(fold, chosen))
        ]

    wanted = {fold(name): label.name for label in labels or () for name in (label.name, *label.was)}
    # A sheet from `setsc sample` is read beside files that need the flag.
    if options.columns and not (
        corpus.is_sheet and set(map(fold, options.columns)).isdisjoint(map(fold, every))
    ):
        chosen = [
            named_column(corpus.name, every, name, "--gold-column") for name in options.columns
        ]
        if (
            all(fold(n) in wanted for n in chosen)
            if labels
            else chosen[1:] and all(map(holds_flags, chosen))
        ):
            return chosen, True
        return with_repeats(chosen), False
    flags = [c for c in columns if (fold(c) in wanted if labels else holds_flags(c))]
    rest = [c for c in columns if (c not in flags or not labels) and stem(c) == fold(c)]
    answers = [list(map(stem, gold_tools.answer_columns(documents, rest)))]
    named = obvious_column(corpus.name, rest, answers + list(GOLD_NAMES), "--gold-column")
    excused = {*options.new_labels, *(label.parent for label in labels or ())}
    missing = set(wanted.values()) - {wanted.get(fold(c)) for c in flags} - excused
    complete = bool(wanted and flags) and not missing
    if named and not (complete and fold(named) not in GOLD_NAMES[0] + GOLD_NAMES[1]):
        return with_repeats([named]), False
    if not flags:
        raise UsageError(
            f"{corpus.name}: no column is clearly the gold labels. Name it with --gold-column. "
            f"The columns: {', '.join(map(repr, every))}."
        )
    if missing:
        raise SetscError(
            f"{corpus.name} has a 0/1 column for some labels, but none for {min(missing)!r}."
            f"{suggestion(min(missing), rest)} Add it, remove the label, or give --new-label."
        )
    return flags, True


def _values(
    corpus: Corpus,
    documents: list[Document],
    column: str,
    matcher: Matcher | None,
    labels: Sequence[Label] | None,
) -> list[Any]:
    """A column's cells, parsed, and with names in place of 0/1 lists and indices."""

    def is_name(value: Any) -> bool:
        return matcher is not None and matcher.knows(value)

    def value_of(document: Document) -> Any:
        raw = cell(document.cells, column)
        value = raw if is_name(raw) else gold_cells.parsed(raw)
        if isinstance(value, list) and (shown := gold_tools.options(document, column, is_name)):
            return [shown.get(as_text(chosen), chosen) for chosen in value]
        return value

    values = list(map(value_of, documents))
    rows = [gold_cells.numbers(value) for value in values]
    seen = {number for row in rows for number in row or ()}
    if None in rows or not seen:
        return values
    sizes = {len(row) for row in rows if row}
    is_multi_hot = seen <= {0, 1} and len(sizes) == 1 and min(sizes) > 1
    names = corpus.parts[0].table.classes.get(column)
    if (
        not names
        and not is_multi_hot
        and (
            all(map(is_name, seen))
            or (not labels and max(seen) > 1 and not any(isinstance(v, list) for v in values))
        )
    ):
        return values  # The labels themselves are numbers.
    if not (names := names or [label.name for label in labels or ()]):
        raise UsageError(
            f"{corpus.name}: {column!r} holds numbers, not label names. Give the names, in the "
            "numbers' order, with --labels FILE."
        )
    if len(names) == 1 and seen <= {0, 1}:
        return [list(names) if any(row or ()) else [] for row in rows]
    if is_multi_hot and sizes == {len(names)}:
        log.info("%s: %r has a 0 or 1 for each label, in the list's order.", corpus.name, column)
        return [[n for n, on in zip(names, row or (), strict=False) if on] for row in rows]
    for document, row in zip(documents, rows, strict=True):
        if row and (max(row) >= len(names) or len(set(row)) < len(row)):
            raise SetscError(
                f"{document.place}: {column!r} holds {row[:12]}, which is neither a 0 or 1 for "
                f"each of the {len(names)} labels nor their places from 0 to {len(names) - 1}. "
                "Check the label list."
            )
    log.info("%s: %r has places in the label list, where 0 is %r.", corpus.name, column, names[0])
    return [[names[number] for number in row or ()] for row in rows]
