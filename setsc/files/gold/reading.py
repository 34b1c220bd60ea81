"""Reading labelled documents."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from setsc.errors import Faults, SetscError
from setsc.files.gold import codes, exports, parsing
from setsc.files.gold.finding import ColumnFinder, FlagColumns, GoldOptions, ListColumns
from setsc.files.gold.joining import joined
from setsc.files.gold.labelled import Labelled
from setsc.files.gold.rows import Answer, RowReader
from setsc.files.read.columns import cell
from setsc.files.read.documents import Corpus, Document
from setsc.files.sheet_records import are_chosen, records_of, with_unknowns
from setsc.files.table import as_text
from setsc.labels import Label, LabelNames, is_otherwise, make_labels
from setsc.wording import counted

log = logging.getLogger(__name__)


def read_labelled(
    corpus: Corpus, labels: Sequence[Label] | None, options: GoldOptions | None = None
) -> Labelled:
    """Without `labels`, the label set is the one in the data."""
    if corpus.has_questions:
        raise SetscError(
            f"{corpus.name} holds yes/no questions, which count only beside dev. Give it to "
            "`setsc calibrate` after the dev sheet, or to `setsc classify --corrections`."
        )
    options = options or GoldOptions()
    documents, unreadable = _readable(corpus)
    finder = ColumnFinder(corpus, documents, labels, options)
    gold = finder.find()
    export = exports.Export(finder.every)
    if isinstance(gold, FlagColumns):
        labels = labels or _labels_named(gold.columns, corpus, gold, options)
        reader = RowReader(labels, options.otherwise, export)
        targets = np.array([reader.flags(document, gold.label_of) for document in documents])
    else:
        by_column = [_answers(corpus, documents, column, labels) for column in gold.columns]
        labels = labels or _labels_named(_names_in(corpus, by_column), corpus, gold, options)
        reader = RowReader(labels, options.otherwise, export)
        rows = zip(documents, zip(*by_column, strict=True), strict=True)
        targets = np.array([reader.listed(document, answers) for document, answers in rows])
        if not options.are_corrections:
            _take_silence_for_no(corpus, targets)
    if faults := reader.faults:
        # A row with a misspelt name may only seem to break a group.
        faulty = reader.faulty_places
        sound = [row for row, document in enumerate(documents) if document.place not in faulty]
        if not options.are_corrections:
            faults += (
                Labelled.of(documents, labels, targets)
                .take(sound)
                .broken_groups(options.new_labels)
            )
        raise Faults(faults)

    documents, targets = joined(corpus, export, documents, targets, isinstance(gold, FlagColumns))
    records = records_of(corpus, documents)
    targets = with_unknowns(targets, records, labels)
    done = np.flatnonzero(~np.isnan(targets).all(axis=1))
    if not done.size:
        raise _nothing_labelled(corpus, gold)
    if waiting := len(documents) - len(done):
        verb = "is" if waiting == 1 else "are"
        log.info(
            "%s: %s %s not yet labelled, and left out.", corpus.name, counted(waiting, "row"), verb
        )
    found = replace(
        Labelled.of(documents, labels, targets),
        random=~are_chosen(documents),
        drawn=np.array(list(map(bool, records))),
        unreadable=unreadable,
        is_sheet=corpus.is_sheet,
        others=np.nan if isinstance(gold, FlagColumns) else 0,
    )
    return found.take(done).settled(options.new_labels, options.are_corrections)


def _readable(corpus: Corpus) -> tuple[list[Document], int]:
    """The rows that could be read, and how many could not."""
    documents = []
    unreadable = 0
    for document in corpus:
        if document.error:
            log.warning("Left out an unreadable row: %s", document.complaint)
            unreadable += 1
        else:
            documents.append(document)
    if not documents:
        raise SetscError(f"{corpus.name} has no documents. Add rows with a text and its labels.")
    return documents, unreadable


def _answers(
    corpus: Corpus, documents: list[Document], column: str, labels: Sequence[Label] | None
) -> list[Answer]:
    """A column's cells, parsed, and with names in place of numbers."""
    names = LabelNames(labels or ())
    offers = [exports.offered(document, column, names) for document in documents]
    values = []
    for document, offer in zip(documents, offers, strict=True):
        value = cell(document.cells, column)
        if not names.knows(as_text(value)):
            value = parsing.parsed(value)
        if offer and isinstance(value, list):
            value = [offer.get(as_text(chosen), chosen) for chosen in value]
        values.append(value)
    values = codes.with_names(values, column, corpus, documents, labels)
    return [
        Answer(column, value, list(offer.values()))
        for value, offer in zip(values, offers, strict=True)
    ]


def _names_in(corpus: Corpus, by_column: list[list[Answer]]) -> Sequence[str]:
    stored = corpus.parts[0].table.classes.get(by_column[0][0].column)
    return stored or parsing.names_in(a.value for answers in by_column for a in answers)


def _labels_named(
    names: Sequence[str], corpus: Corpus, gold: ListColumns | FlagColumns, options: GoldOptions
) -> tuple[Label, ...]:
    scored = [name for name in names if not is_otherwise(name, options.otherwise)]
    if not scored:
        raise _nothing_labelled(corpus, gold)
    return make_labels((corpus.name, name) for name in scored)


def _nothing_labelled(corpus: Corpus, gold: ListColumns | FlagColumns) -> SetscError:
    return SetscError(
        f"{corpus.name}: no row is labelled yet. In {gold.columns[0]!r}, type each row's labels "
        "with ; between them, or none."
    )


def _take_silence_for_no(corpus: Corpus, targets: np.ndarray) -> None:
    """In a file that only ever says yes, every label would be learned as always true."""
    partial = np.isnan(targets).any(axis=1) & (targets == 1).any(axis=1)
    if partial.any() and not (targets == 0).any():
        log.info("%s never says no to a label, so leaving one out counts as a no.", corpus.name)
        targets[partial] = targets[partial] == 1
