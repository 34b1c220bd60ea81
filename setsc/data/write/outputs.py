"""Predictions as JSON objects, or as columns added to the documents' own or to their file."""

import json
import re
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import tee
from pathlib import Path
from typing import IO, Any

import numpy as np

from setsc.data.cells import as_text, values_of
from setsc.data.predictions import DECIMALS, Predictions
from setsc.data.read.decoding import extension, open_text
from setsc.data.read.documents import Corpus, Survey, Watcher
from setsc.data.read.header import RawRow
from setsc.data.table import MAX_COLUMNS, MAX_ROWS, Document, Layout, Looks, Put
from setsc.data.write import writers
from setsc.data.write.guard import replacing
from setsc.data.write.writers import DelimitedWriter, JsonWriter, Writer
from setsc.messages import UsageError, counted, log, some
from setsc.storage import Spool

_OCCASIONAL_KEYS = ("truncated", "passages", "error")

Write = Callable[[Sequence[Document], Predictions], None]
_LINES_THAT_SHOW_THE_DECIMAL_SIGN = 1000

Add = Callable[[int, Sequence[Any]], None]  # takes a row's line, and the values to add to it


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
    documents: Sequence[Document], found: Predictions, extras: Extras
) -> Iterator[dict[str, Any]]:
    probabilities = found.by_name(found.probabilities)
    scores = found.by_name(found.scores) if extras.scores else []
    risks = _risks(documents, found) if extras.risk else []
    for row, (document, error) in enumerate(zip(documents, _errors(documents, found), strict=True)):
        record: dict[str, Any] = {"id": document.id, "labels": found.labels[row]}
        record["probabilities"] = probabilities[row]
        if extras.scores:
            record["scores"] = scores[row]
        if extras.risk:
            record["risk"] = risks[row]
        if extras.corrected:
            record["corrected"] = bool(found.corrected[row].any())
        if extras.tones:
            record["tones"] = found.tones_of(row)
        if found.cut[row]:
            record["truncated"] = True
        if row in found.passages and (passages := found.passages_of(row)):
            record["passages"] = passages
        yield record | {"error": error} if error else record


def as_columns(
    documents: Sequence[Document], found: Predictions, extras: Extras, has_lists: bool
) -> Iterator[tuple[str, Any, Any]]:
    """Each column's header, type and values."""
    rows = range(len(documents))

    def by_label(prefix: str, kind: type, columns: Iterable[Any]) -> Iterator[tuple[str, Any, Any]]:
        return ((prefix + name, kind, own) for name, own in zip(found.names, columns, strict=True))

    def spread(records: list[dict[str, str]]) -> Iterator[list[str | None]]:
        return ([record.get(name) for record in records] for name in found.names)

    labels = found.labels if has_lists else list(map("; ".join, found.labels))
    yield "predicted_labels", list[str], labels
    p = np.where(found.has_text[:, None], found.probabilities, np.nan)
    yield from by_label("p_", float, p.round(DECIMALS).T)
    if extras.one_hot:
        given = np.column_stack([found.chosen, found.gets_no_label]).astype(int).astype(object)
        given[[row for row in rows if documents[row].problem]] = None
        for name, own in zip(extras.one_hot, given.T.tolist(), strict=False):
            yield f"has_{name}", int, own
    if extras.tones:
        yield from by_label("tone_", str, spread(list(map(found.tones_of, rows))))
    if extras.scores:
        scores = found.scores.astype(float).round(DECIMALS)
        yield from by_label("score_", float, map(values_of, scores.T))
    if extras.passages:
        yield from by_label("passage_", str, spread(list(map(found.passages_of, rows))))
    if extras.risk:
        yield "risk", float, _risks(documents, found)
    if extras.corrected:
        yield "corrected", bool, found.corrected.any(axis=1).tolist()
    yield "truncated", bool, found.cut.tolist()
    yield "error", str, _errors(documents, found)


def _risks(documents: Sequence[Document], found: Predictions) -> list[float | None]:
    risks = zip(documents, found.risks.tolist(), strict=True)
    return [None if document.problem else round(risk, DECIMALS) for document, risk in risks]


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
        self.types = dict(survey.types)
        taken = {name.casefold() for name in self.theirs}
        for header, kind, _ in as_columns([], Predictions.blank(names, None, 0), extras, False):
            while header.casefold() in taken:
                header = f"setsc_{header}"
            self.types[header] = {kind}

    def after_theirs(self, writer: Writer, has_lists: bool = False) -> Write:
        def write(documents: Sequence[Document], predictions: Predictions) -> None:
            theirs = [[each.cells.get(name) for each in documents] for name in self.theirs]
            ours = as_columns(documents, predictions, self.extras, has_lists)
            writer.write([*theirs, *(values for *_, values in ours)])

        return write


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
    writer = writers.text_writer(stream, f".{kind}", list(added.types))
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


class KeptFormat:
    """It takes the file's records from the survey and from the labelling, and makes no pass."""

    def __init__(self, corpus: Corpus, layout: Layout) -> None:
        self.layout = layout
        self._source = corpus
        self._to_copy = layout.records()
        self.corpus = corpus  # to be labelled once, while the output is written
        if not corpus.is_merged:
            self._to_copy, to_label = tee(self._to_copy)
            self.corpus = corpus.through(to_label)
        self._width = 0
        self._damaged: list[str] = []
        self._decimal_signs: Counter[str] = Counter()

    def survey(self, limit: int | None, watchers: Sequence[Watcher]) -> Survey:
        records = map(self._measured, self.layout.records())
        source = self._source if self._source.is_merged else self._source.through(records)
        survey = source.survey(limit, watchers)
        deque(records, maxlen=0)  # The rows beyond the limit are copied too.
        return survey

    @contextmanager
    def extended(self, path: Path, headers: Sequence[str]) -> Iterator[Add]:
        with replacing(path) as draft:
            if self.layout.sheet:
                from setsc.data.write.workbooks import extended_workbook

                writing = extended_workbook(self.layout, draft, headers)
            else:
                writing = self._extended_csv(draft)
            with writing as put:

                def add(line: int, values: Sequence[Any]) -> None:
                    while (record := next(self._to_copy)).line < line:
                        put(record, [])
                    put(record, values)

                if self.layout.header_line:
                    add(self.layout.header_line, headers)
                if self._source.is_merged:
                    with _in_order_of_lines(add) as later:
                        yield later
                else:
                    yield add
                for record in self._to_copy:
                    put(record, [])
        if self._damaged:
            log.warning(
                f"{self.layout.path}: the output has "
                f"{counted(len(self._damaged), 'unreadable row')} changed or blank (line "
                f"{some(self._damaged, 5)}). Only the input has that whole."
            )

    def _measured(self, record: RawRow) -> RawRow:
        self._width = max(self._width, len(record.cells))
        if record.error:
            self._damaged.append(str(record.line))
        if self.layout.delimiter and record.line <= _LINES_THAT_SHOW_THE_DECIMAL_SIGN:
            numbers = (re.fullmatch(r"-?\d+([.,])\d+", cell) for cell in record.cells)
            self._decimal_signs.update(number[1] for number in numbers if number)
        return record

    @property
    def _decimal_sign(self) -> str:
        """Excel separates by semicolons where the comma is the decimal sign."""
        commas, points = self._decimal_signs[","], self._decimal_signs["."]
        is_comma = commas > points or (self.layout.delimiter == ";" and not points)
        return "," if is_comma and self.layout.delimiter != "," else "."

    @contextmanager
    def _extended_csv(self, draft: Path) -> Iterator[Put]:
        layout = self.layout
        assert layout.delimiter
        with open_text(layout.path, layout.encoding) as original:
            mark = "\ufeff" if original.read(4096).startswith("\ufeff") else ""
            ending = original.newlines if isinstance(original.newlines, str) else "\r\n"
        decimal_sign = self._decimal_sign

        def shown(value: Any) -> Any:
            if not isinstance(value, float):
                return value
            return f"{value:.6f}".rstrip("0").rstrip(".").replace(".", decimal_sign)

        with draft.open("w", encoding=layout.encoding, errors="replace", newline="") as stream:
            stream.write(mark)
            writer = DelimitedWriter(stream, layout.delimiter, ending)
            width = self._width
            yield lambda row, ours: writer.write_row(row.followed_by([*map(shown, ours)], width))
        writer.close()


@contextmanager
def prediction_file(
    path: Path, survey: Survey, names: Sequence[str], extras: Extras, kept: KeptFormat | None = None
) -> Iterator[Write]:
    """In a `kept` format, the output is the input with our columns added."""
    kind = writers.format_of(path)
    if kind in writers.JSON_FORMATS:
        with writers.open_writer(path, {}) as objects:
            assert isinstance(objects, JsonWriter)
            yield lambda rows, found: objects.write_objects(as_objects(rows, found, extras))
        return
    can_hide = kind == ".xlsx"
    added = AddedColumns(survey if can_hide else survey.without_hidden(), names, extras)
    if can_hide and ((survey.documents or 0) >= MAX_ROWS or len(added.types) > MAX_COLUMNS):
        raise UsageError(
            f"{path}: a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this "
            "job has more. Write .csv or .parquet."
        )
    if not kept:
        looks = Looks(survey.text_columns, survey.hidden)
        with writers.open_writer(path, added.types, looks) as writer:
            yield added.after_theirs(writer, has_lists=kind == ".parquet")
        return

    with kept.extended(path, list(added.types)[len(added.theirs) :]) as add:

        def write(documents: Sequence[Document], predictions: Predictions) -> None:
            ours = as_columns(documents, predictions, extras, has_lists=False)
            rows = zip(*(values_of(values) for *_, values in ours), strict=True)
            for document, values in zip(documents, rows, strict=True):
                for line in (document.line, *document.more_lines):
                    add(line, values)

        yield write


def kept_format(corpus: Corpus, output: Path | None, keep: bool) -> "KeptFormat | None":
    """If the input's format is not kept, say what the output will lack."""
    layout = corpus.layout
    source = extension(layout.path).replace(".xlsm", ".xlsx") if layout else None
    is_same = output is not None and source == output.suffix.lower()
    if keep and not is_same:
        raise UsageError(
            "--keep-format needs one CSV, TSV or xlsx input, and -o in the same format."
        )
    if keep and layout and layout.sheet:
        from setsc.data.write.workbooks import check_keepable

        check_keepable(layout.path)
    if layout and is_same and not keep:
        if layout.other_sheets:
            log.info("Hint: the output will lack the other sheets; --keep-format keeps them.")
        elif layout.delimiter not in (None, "\t" if source == ".tsv" else ","):
            log.info("Hint: the output will have another separator; --keep-format keeps this one.")
    return KeptFormat(corpus, layout) if keep and layout else None


def check_spelling(layout: Layout, names: Sequence[str]) -> None:
    for name in names:
        try:
            name.encode(layout.encoding)
        except UnicodeError:
            fault = f"{layout.path} is in {layout.encoding}, which cannot spell {name!r}."
            raise UsageError(f"{fault} Save it as UTF-8 or as xlsx.") from None


@contextmanager
def _in_order_of_lines(add: Add) -> Iterator[Add]:
    """A ticket's rows may lie anywhere, so the values wait on disk until all are there."""
    lines = array("q")
    waiting = Spool()

    def put_aside(line: int, values: Sequence[Any]) -> None:
        lines.append(line)
        waiting.append(values)

    yield put_aside
    for number in np.argsort(lines):
        add(lines[number], waiting[number])
