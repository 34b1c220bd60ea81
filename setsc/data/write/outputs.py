"""Predictions as JSON objects, or as columns added to the documents' own."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from setsc.data.predictions import DECIMALS, FIELDS, Predictions
from setsc.data.read.documents import Survey
from setsc.data.table import Columns, Document, Looks, as_text, values_of
from setsc.data.write.same_format import KeptFormat
from setsc.data.write.writers import (
    JSON_FORMATS,
    JsonWriter,
    Writer,
    format_of,
    open_writer,
    text_writer,
)
from setsc.messages import UsageError

_OCCASIONAL_KEYS = ("truncated", "passages", "error")

Write = Callable[[Sequence[Document], Predictions], None]


@dataclass(frozen=True)
class Extras:
    """Which of the optional fields an output has."""

    scores: bool = False
    passages: bool = False
    risk: bool = False
    corrected: bool = False
    tones: bool = False
    one_hot: Sequence[str] = ()  # the names that get a column of 0 or 1


def as_objects(
    documents: Sequence[Document], predictions: Predictions, extras: Extras
) -> Iterator[dict[str, Any]]:
    keys = [key for key in ("scores", "risk", "corrected", "tones") if getattr(extras, key)]
    usual = {key: FIELDS[key](predictions) for key in ("labels", "probabilities", *keys)}
    occasional = {key: FIELDS[key](predictions) for key in ("truncated", "passages")}
    occasional["error"] = _errors(documents, predictions)
    for row, document in enumerate(documents):
        record: dict[str, Any] = {"id": document.id}
        for key, values in usual.items():
            record[key] = values[row]
        if document.problem and extras.risk:
            record["risk"] = None
        for key, values in occasional.items():
            if values[row]:
                record[key] = values[row]
        yield record


def _errors(documents: Sequence[Document], predictions: Predictions) -> list[str | None]:
    errors = [document.problem and document.error for document in documents]
    for row, problem in predictions.errors.items():
        errors[row] = documents[row].with_problem(problem).error
    return errors


class AddedColumns:
    """Ours, beside those that a survey of the documents found."""

    def __init__(self, survey: Survey, names: Sequence[str], extras: Extras) -> None:
        self.theirs = list(survey.types)
        self.extras = extras
        added: dict[str, Any] = {"predicted_labels": {list[str]}}
        added |= {f"p_{name}": {float} for name in names}
        added |= {f"has_{name}": {int} for name in extras.one_hot}
        added |= {f"tone_{name}": {str} for name in names if extras.tones}
        added |= {f"score_{name}": {float} for name in names if extras.scores}
        added |= {f"passage_{name}": {str} for name in names if extras.passages}
        added |= {"risk": {float}} if extras.risk else {}
        added |= {"corrected": {bool}} if extras.corrected else {}
        added |= {"truncated": {bool}, "error": {str}}
        self.headers = list(map(self._beside_theirs, added))
        self.types = survey.types | dict(zip(self.headers, added.values(), strict=True))

    def of(
        self, documents: Sequence[Document], predictions: Predictions, has_lists: bool = False
    ) -> Columns:
        """In the order of the headers."""
        extras = self.extras
        labels = predictions.labels
        p = np.where(predictions.has_text[:, None], predictions.probabilities, np.nan)
        columns: list[Any] = [labels if has_lists else list(map("; ".join, labels))]
        columns += list(p.round(DECIMALS).T)
        if extras.one_hot:
            given = np.column_stack([predictions.chosen, predictions.gets_no_label]).astype(int)
            is_known = np.array([not document.problem for document in documents])
            cells = given.astype(object)
            cells[~is_known] = None
            columns += cells.T[: len(extras.one_hot)].tolist()
        if extras.tones:
            tones = list(map(predictions.tones_of, range(len(documents))))
            columns += ([own.get(name) for own in tones] for name in predictions.names)
        if extras.scores:
            columns += map(values_of, predictions.scores.astype(float).round(DECIMALS).T)
        if extras.passages:
            passages = list(map(predictions.passages_of, range(len(documents))))
            columns += ([own.get(name) for own in passages] for name in predictions.names)
        if extras.risk:
            risks = zip(documents, predictions.risks.tolist(), strict=True)
            columns.append([None if each.problem else round(r, DECIMALS) for each, r in risks])
        if extras.corrected:
            columns.append(predictions.corrected.any(axis=1).tolist())
        return [*columns, predictions.cut.tolist(), _errors(documents, predictions)]

    def after_theirs(self, writer: Writer, has_lists: bool = False) -> Write:
        def write(documents: Sequence[Document], predictions: Predictions) -> None:
            theirs = [[each.cells.get(name) for each in documents] for name in self.theirs]
            writer.write([*theirs, *self.of(documents, predictions, has_lists)])

        return write

    def _beside_theirs(self, header: str) -> str:
        taken = {name.casefold() for name in self.theirs}
        while header.casefold() in taken:
            header = f"setsc_{header}"
        return header


@contextmanager
def prediction_stream(
    stream: IO[str], kind: str, survey: Survey, names: Sequence[str], extras: Extras
) -> Iterator[Write]:
    """For `--output-format`, under which JSON Lines keep the input's columns too."""
    hidden, survey = survey.hidden, survey.without_hidden()
    if kind == "jsonl":
        objects = JsonWriter(stream)
        yield lambda documents, found: objects.write_objects(
            map(partial(_with_theirs, hidden), documents, as_objects(documents, found, extras))
        )
        return
    added = AddedColumns(survey, names, extras)
    writer = text_writer(stream, f".{kind}", list(added.types))
    yield added.after_theirs(writer)
    writer.close()


def _with_theirs(hidden: Sequence[str], document: Document, ours: dict[str, Any]) -> dict[str, Any]:
    """Programs rely on our keys, so here it is the input's column that gives way."""
    record = dict(ours)
    for name, value in document.cells.items():
        if name in hidden or (name == "id" and document.typed(name) == document.id):
            continue
        while name in record or name in _OCCASIONAL_KEYS:
            name = f"input_{name}"
        record[name] = _as_json(value)
    return record


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal | list | dict):  # Their numbers would otherwise become strings.
        return json.loads(as_text([value]))[0]
    return None if value != value else value


@contextmanager
def prediction_file(
    path: Path, survey: Survey, names: Sequence[str], extras: Extras, kept: KeptFormat | None = None
) -> Iterator[Write]:
    """In a `kept` format, the output is the input with our columns added."""
    kind = format_of(path)
    if kind in JSON_FORMATS:
        with open_writer(path, {}) as writer:
            assert isinstance(writer, JsonWriter)
            objects = writer
            yield lambda documents, found: objects.write_objects(
                as_objects(documents, found, extras)
            )
        return

    can_hide = kind == ".xlsx"
    added = AddedColumns(survey if can_hide else survey.without_hidden(), names, extras)
    if kind == ".xlsx":
        _check_room(path, survey.documents or 0, len(added.types))
    if not kept:
        with open_writer(path, added.types, Looks(survey.text_columns, survey.hidden)) as writer:
            yield added.after_theirs(writer, has_lists=kind == ".parquet")
        return

    with kept.extended(path, added.headers) as add:

        def write(documents: Sequence[Document], predictions: Predictions) -> None:
            rows = zip(*map(values_of, added.of(documents, predictions)), strict=True)
            for document, values in zip(documents, rows, strict=True):
                for line in (document.line, *document.more_lines):
                    add(line, values)

        yield write


def _check_room(path: Path, rows: int, columns: int) -> None:
    from setsc.data.write.workbooks import MAX_COLUMNS, MAX_ROWS

    if rows >= MAX_ROWS or columns > MAX_COLUMNS:
        raise UsageError(
            f"{path}: a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this "
            "job has more. Write .csv or .parquet."
        )
