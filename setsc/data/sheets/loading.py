"""From labelled files to one data set: as dev, or as corrections of the model's labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.digests import sheet_key
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label, lineages, places_of
from setsc.data.read.documents import Corpus
from setsc.data.sheets.answers import answered_pairs, with_later_labels
from setsc.data.sheets.questions import Question, read_questions
from setsc.data.table import Document
from setsc.messages import Faults, SetscError, UsageError, counted, log, some


def load_dataset(
    files: Sequence[Corpus],
    labels: Sequence[Label] | None,
    options: GoldOptions,
    examples: Sequence[Corpus] = (),
) -> tuple[Dataset, list[Question]]:
    """The labelled rows, and the questions that `with_answers` adds to those that are used."""
    sheets = [file for file in files if not file.has_questions]
    if not sheets:
        raise UsageError(
            f"The answers in {files[0].name} count only beside the dev rows. Give `setsc "
            "calibrate` that sheet too."
        )
    parts = _read_each([*sheets, *examples], labels, options)
    rows = Dataset.joined(parts[: len(sheets)]).as_dev(options.is_random, parts[len(sheets) :])
    asked = (
        read_questions(file, rows.labels, options.dropped) for file in files if file.has_questions
    )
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
        return _one_labelled(sheet, every, replace(options, dropped=()), has_others).relabelled(
            labels
        )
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
                "%s matched no document of this run: %s. A row must have its document's text, "
                "which saving in another encoding can change.",
                counted(len(places), "correction"),
                some(places, 3),
            )
