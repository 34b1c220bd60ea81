"""From labelled files to one data set: as dev, or as corrections of the model's labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from setsc.data.cells import as_text, cell
from setsc.data.dataset import Dataset
from setsc.data.digests import sheet_key
from setsc.data.gold import parsing
from setsc.data.gold.finding import ColumnFinder, GoldColumns, GoldOptions
from setsc.data.gold.rows import Export, GoldCell, RowReader, majority, offered_choices
from setsc.data.labels import Label, LabelNames, is_otherwise, lineages, make_labels, places_of
from setsc.data.read.documents import Corpus
from setsc.data.sheets.answers import answered_pairs, with_later_labels
from setsc.data.sheets.formats import Question, origin_of, read_questions, records_of, with_unknowns
from setsc.data.table import Document
from setsc.messages import Faults, SetscError, UsageError, counted, log, some

RowsByPerson = list[list[int]]  # of one document


def load_dataset(
    files: Sequence[Corpus],
    labels: Sequence[Label] | None,
    options: GoldOptions,
    examples: Sequence[Corpus] = (),
) -> tuple[Dataset, list[Question]]:
    """The labelled rows, and the questions that `with_answers` adds to those that are used."""
    sheets = [file for file in files if not file.has_questions]
    if not sheets:
        fault = f"The answers in {files[0].name} count only beside the dev rows."
        raise UsageError(f"{fault} Give `setsc calibrate` that sheet too.")
    parts = _read_each([*sheets, *examples], labels, options)
    rows = Dataset.joined(parts[: len(sheets)]).as_dev(options.is_random, parts[len(sheets) :])
    of_questions = (file for file in files if file.has_questions)
    asked = (read_questions(file, rows.labels, options.dropped) for file in of_questions)
    questions = list(chain.from_iterable(asked))
    return with_later_labels(rows, questions), questions


def load_corrections(
    files: Sequence[Corpus], labels: Sequence[Label], options: GoldOptions
) -> "Corrections":
    """In the order given, but after any answers that a sheet only repeats from an earlier one."""
    sheets = [file for file in files if not file.has_questions]
    rows = iter(_read_each(sheets, labels, replace(options, are_corrections=True)))
    parts: list[Dataset] = []
    for file in files:
        if not file.has_questions:
            parts.append(next(rows))
            continue
        found = read_questions(file, labels, options.dropped)
        repeated = answered_pairs((each for each in found if not each.record.turn), labels)
        own = answered_pairs((each for each in found if each.record.turn), labels)
        parts = [repeated, *parts, own.settled(may_break=True)]
    return Corrections(Dataset.joined(parts))


def _read_each(
    sheets: Sequence[Corpus], labels: Sequence[Label] | None, options: GoldOptions
) -> list[Dataset]:
    """Each file is read apart, since each may hold its gold in another form."""
    found = []
    errors = []
    for sheet in sheets:
        sheet.announce()
        try:
            found.append(_one_labelled(sheet, labels, options, has_others=len(sheets) > 1))
        except SetscError as error:
            errors.append(error)
    if len(errors) > 1:
        faults = (error.faults if isinstance(error, Faults) else [str(error)] for error in errors)
        raise Faults(list(chain.from_iterable(faults)))
    if errors:
        raise errors[0]
    return found


def _one_labelled(
    sheet: Corpus, labels: Sequence[Label] | None, options: GoldOptions, has_others: bool
) -> Dataset:
    if labels and options.dropped:
        every = [*labels, *(Label(name, name) for name in options.dropped)]
        found = _one_labelled(sheet, every, replace(options, dropped=()), has_others)
        return found.relabelled(labels)
    part = read_labelled(sheet, labels, options)
    # A later sheet that uses the new label was labelled with it in mind.
    places = places_of(part.labels, options.new_labels)
    new_labels = zip(options.new_labels, places, strict=True)
    unused = [name for name, place in new_labels if not part.truth[:, place].any()]
    if len(unused) < len(places) and (has_others or options.are_corrections):
        return read_labelled(sheet, labels, replace(options, new_labels=unused))
    return part


class Corrections:
    def __init__(self, sheets: Dataset) -> None:
        self._sheets = sheets
        self._lineages = [line for line in lineages(sheets.labels) if len(line) > 1]
        self._matched: set[str] = set()
        self._rows: dict[str, list[tuple[str, np.ndarray]]] = {}  # by text, with their ids
        for document, targets in zip(sheets.documents, sheets.targets, strict=True):
            if document.text.strip():
                self._rows.setdefault(sheet_key(document), []).append((document.id, targets))

    def of(self, documents: Sequence[Document]) -> np.ndarray:
        """For each pair, the user's 1 or 0, or else NaN."""
        targets = np.full((len(documents), len(self._sheets.labels)), np.nan)
        for row, document in enumerate(documents):
            key = sheet_key(document)
            rows = self._rows.get(key, [])
            # For each pair, a row with the document's own id counts, and otherwise the last.
            for _, said in sorted(rows, key=lambda found: found[0] == document.id):
                targets[row] = np.where(np.isnan(said), targets[row], said)
                self._matched.add(key)
        for child, *parents in self._lineages:
            targets[(targets[:, parents] == 0).any(axis=1), child] = 0
        return targets

    def warn_of_unmatched(self) -> None:
        documents = self._sheets.documents
        if places := [d.place for d in documents if sheet_key(d) not in self._matched]:
            log.warning(
                f"{counted(len(places), 'correction')} matched no document of this run: "
                f"{some(places, 3)}. A row must have its document's text, which saving in another "
                "encoding can change."
            )


def read_labelled(
    corpus: Corpus, labels: Sequence[Label] | None, options: GoldOptions | None = None
) -> Dataset:
    """Without `labels`, the label set is the one in the data."""
    options = options or GoldOptions()
    documents, unreadable = _readable(corpus)
    finder = ColumnFinder(corpus, documents, labels or (), options)
    gold = finder.find()
    export = Export(finder.every)
    if gold.label_of:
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
        faulty = {each.place for misspelt in reader.unknown.values() for each in misspelt}
        sound = [row for row, document in enumerate(documents) if document.place not in faulty]
        if not options.are_corrections:
            others = Dataset.of(targets, documents, labels).take(sound)
            faults += others.broken_groups(options.new_labels)
        raise Faults(faults)

    documents, targets = joined(corpus, export, documents, targets, bool(gold.label_of))
    records = records_of(corpus, documents)
    targets = with_unknowns(targets, records, labels)
    done = np.flatnonzero(~np.isnan(targets).all(axis=1))
    if not done.size:
        raise _nothing_labelled(corpus, gold)
    if waiting := len(documents) - len(done):
        verb = "is" if waiting == 1 else "are"
        log.info(f"{corpus.name}: {counted(waiting, 'row')} {verb} not yet labelled, and left out.")
    found = replace(
        Dataset.of(targets, documents, labels),
        origins=np.array(list(map(origin_of, documents, records))),
        unreadable=unreadable,
        is_sheet=corpus.is_sheet,
        others=np.nan if gold.label_of else 0,
    )
    return found.take(done).settled(options.new_labels, options.are_corrections)


def _readable(corpus: Corpus) -> tuple[list[Document], int]:
    """The rows that could be read, and how many could not."""
    documents = []
    unreadable = 0
    for document in corpus:
        if document.error:
            log.warning(f"Left out an unreadable row: {document.complaint}")
            unreadable += 1
        else:
            documents.append(document)
    if not documents:
        raise SetscError(f"{corpus.name} has no documents. Add rows with a text and its labels.")
    return documents, unreadable


def _answers(
    corpus: Corpus, documents: list[Document], column: str, labels: Sequence[Label] | None
) -> list[GoldCell]:
    """A column's cells, parsed, and with names in place of numbers."""
    names = LabelNames(labels or ())
    offers = [offered_choices(document, column, names) for document in documents]
    values = []
    for document, offer in zip(documents, offers, strict=True):
        value = cell(document.cells, column)
        if not names.knows(as_text(value)):
            value = parsing.parsed(value)
        if offer and isinstance(value, list):
            value = [offer.get(as_text(chosen), chosen) for chosen in value]
        values.append(value)
    values = parsing.with_names(values, column, corpus, documents, labels)
    both = zip(values, offers, strict=True)
    return [GoldCell(column, value, list(offer.values())) for value, offer in both]


def _names_in(corpus: Corpus, by_column: list[list[GoldCell]]) -> Sequence[str]:
    stored = corpus.tables[0].classes.get(by_column[0][0].column)
    return stored or parsing.names_in(a.value for answers in by_column for a in answers)


def _labels_named(
    names: Sequence[str], corpus: Corpus, gold: GoldColumns, options: GoldOptions
) -> tuple[Label, ...]:
    scored = [name for name in names if not is_otherwise(name, options.otherwise)]
    if not scored:
        raise _nothing_labelled(corpus, gold)
    return make_labels((corpus.name, name) for name in scored)


def _nothing_labelled(corpus: Corpus, gold: GoldColumns) -> SetscError:
    return SetscError(
        f"{corpus.name}: no row is labelled yet. In {gold.columns[0]!r}, type each row's labels "
        "with ; between them, or none."
    )


def _take_silence_for_no(corpus: Corpus, targets: np.ndarray) -> None:
    """In a file that only ever says yes, every label would be learned as always true."""
    partial = np.isnan(targets).any(axis=1) & (targets == 1).any(axis=1)
    if partial.any() and not (targets == 0).any():
        log.info(f"{corpus.name} never says no to a label, so leaving one out counts as a no.")
        targets[partial] = targets[partial] == 1


def joined(
    corpus: Corpus, export: Export, documents: list[Document], targets: np.ndarray, are_flags: bool
) -> tuple[list[Document], np.ndarray]:
    """Rows that repeat a document for any other reason are duplicates, and stay so."""
    grouped = _rows_by_document(corpus, export, documents)
    may_have_a_row_a_label = not are_flags and not corpus.is_sheet
    if any(len(people) > 1 for people in grouped):
        log.info(f"{corpus.name} has a row for each person who answered, so the majority counts.")
    elif may_have_a_row_a_label and _has_a_row_a_label(corpus, export, documents, targets, grouped):
        log.info(f"{corpus.name} has a row for each label, so its rows are joined by document.")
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
