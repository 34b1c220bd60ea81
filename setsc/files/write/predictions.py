"""Predictions, which are arrays up to here, as JSON objects or as columns added to each row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from setsc.errors import UsageError
from setsc.files.read.documents import Document, Survey
from setsc.files.write.same_format import KeptFormat
from setsc.files.write.writers import JSON_FORMATS, format_of, open_writer

_DECIMALS = 6
_ARRAYS = ("scores", "masked", "chosen", "corrected", "cut")
_BY_ROW = ("passages", "errors")


@dataclass(frozen=True)
class Predictions:
    """Each matrix has a row for each document and a column for each label."""

    names: Sequence[str]
    otherwise: str | None  # the name for a document that gets no label
    scores: np.ndarray  # of an ensemble, its first model's; NaN where a pair was not scored
    masked: np.ndarray  # the probabilities, NaN where a pair has none
    chosen: np.ndarray
    corrected: np.ndarray  # the pairs that the user decided
    cut: np.ndarray  # [documents]
    passages: dict[int, list[str]] = field(default_factory=dict)  # by row: each label's best window
    errors: dict[int, str] = field(default_factory=dict)  # by row: why some pairs have no score

    @classmethod
    def blank(cls, names: Sequence[str], otherwise: str | None, documents: int) -> "Predictions":
        shape = (documents, len(names))
        return cls(
            names,
            otherwise,
            scores=np.full(shape, np.nan, np.float32),
            masked=np.full(shape, np.nan),
            chosen=np.zeros(shape, bool),
            corrected=np.zeros(shape, bool),
            cut=np.zeros(documents, bool),
        )

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        starts = np.cumsum([0, *(len(part.cut) for part in parts[:-1])]).tolist()
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS
        }
        for name in _BY_ROW:
            notes = zip(starts, (getattr(part, name) for part in parts), strict=True)
            joined[name] = {start + row: by_row[row] for start, by_row in notes for row in by_row}
        return replace(parts[0], **joined)

    def between(self, start: int, stop: int) -> "Predictions":
        part: dict[str, Any] = {name: getattr(self, name)[start:stop] for name in _ARRAYS}
        for name in _BY_ROW:
            notes = getattr(self, name).items()
            part[name] = {row - start: note for row, note in notes if start <= row < stop}
        return replace(self, **part)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return np.nan_to_num(self.masked)

    @cached_property
    def has_text(self) -> np.ndarray:
        found = np.any(~np.isnan(self.masked), axis=1)
        found[list(self.errors)] = True
        return found

    @cached_property
    def gets_no_label(self) -> np.ndarray:
        """The documents that were judged in full, and to which no label applies."""
        found = self.has_text & ~self.chosen.any(axis=1)
        found[list(self.errors)] = False
        return found

    @cached_property
    def risks(self) -> np.ndarray:
        """Each document's expected number of wrong decisions."""
        p = self.probabilities
        return np.where(self.chosen, 1 - p, p).sum(axis=1, where=~self.corrected)

    def labels(self, row: int) -> list[str]:
        """From most to least probable."""
        if self.otherwise and self.gets_no_label[row]:
            return [self.otherwise]
        return [self.names[column] for column in self._given(row)]

    def fields(self, row: int) -> dict[str, Any]:
        """All that an output may say of one document."""
        names = self.names if self.has_text[row] else ()
        scores = self.scores[row].astype(float).round(_DECIMALS).tolist()
        probabilities = self.probabilities[row].round(_DECIMALS).tolist()
        passages = self.passages.get(row)
        return {
            "labels": self.labels(row),
            "probabilities": dict(zip(names, probabilities, strict=False)),
            "scores": {n: s if s == s else None for n, s in zip(names, scores, strict=False)},
            "risk": round(float(self.risks[row]), _DECIMALS),
            "corrected": bool(self.corrected[row].any()),
            "truncated": bool(self.cut[row]),
            "passages": {names[i]: passages[i] for i in self._given(row)} if passages else {},
        }

    def with_corrections(self, targets: np.ndarray) -> "Predictions":
        """`targets` has the user's 1 or 0 for a pair, or else NaN."""
        corrected = ~np.isnan(targets) & self.has_text[:, None]
        return replace(
            self, chosen=np.where(corrected, targets == 1, self.chosen), corrected=corrected
        )

    def _given(self, row: int) -> list[int]:
        columns = np.flatnonzero(self.chosen[row])
        return columns[np.argsort(-self.probabilities[row, columns], kind="stable")].tolist()


@dataclass(frozen=True)
class Extras:
    """Which of the optional fields an output has."""

    scores: bool = False
    passages: bool = False
    risk: bool = False
    corrected: bool = False


Write = Callable[[Sequence[Document], Predictions], None]


def as_objects(
    documents: Sequence[Document], predictions: Predictions, extras: Extras
) -> Iterator[dict[str, Any]]:
    asked = [key for key in ("scores", "risk", "corrected") if getattr(extras, key)]
    for row, document in enumerate(documents):
        fields = _fields(document, predictions, row)
        noted = [key for key in ("truncated", "passages", "error") if fields[key]]
        yield {"id": document.id} | {
            k: fields[k] for k in ("labels", "probabilities", *asked, *noted)
        }


def _fields(document: Document, predictions: Predictions, row: int) -> dict[str, Any]:
    error = document.with_problem(predictions.errors.get(row)).error
    return predictions.fields(row) | {"error": error} | ({"risk": None} if document.error else {})


@contextmanager
def prediction_file(
    path: Path, survey: Survey, names: Sequence[str], extras: Extras, kept: KeptFormat | None = None
) -> Iterator[Write]:
    """In a `kept` format, the output is the input with our columns added."""
    kind = format_of(path)
    if kind in JSON_FORMATS:
        with open_writer(path, {}) as writer:

            def write_objects(documents: Sequence[Document], predictions: Predictions) -> None:
                for record in as_objects(documents, predictions, extras):
                    writer.write(record)

            yield write_objects
        return

    added = _added_columns(names, extras)
    headers = {key: _beside_theirs(key, survey) for key in added}
    types = survey.types | {headers[key]: seen for key, seen in added.items()}
    if kind == ".xlsx":
        _check_room(path, survey.documents or 0, len(types))

    def cells(document: Document, predictions: Predictions, row: int) -> dict[str, Any]:
        values = _fields(document, predictions, row)
        labels = values["labels"]
        values["predicted_labels"] = labels if kind == ".parquet" else "; ".join(labels)
        for key, prefix in (("probabilities", "p"), ("scores", "score"), ("passages", "passage")):
            values |= {f"{prefix}_{name}": value for name, value in values[key].items()}
        return {header: values.get(key) for key, header in headers.items()}

    with _row_writer(path, types, survey, list(headers.values()), kept) as add:

        def write_rows(documents: Sequence[Document], predictions: Predictions) -> None:
            for row, document in enumerate(documents):
                add(document, cells(document, predictions, row))

        yield write_rows


@contextmanager
def _row_writer(
    path: Path, types: dict[str, Any], survey: Survey, ours: list[str], kept: KeptFormat | None
) -> Iterator[Callable[[Document, dict[str, Any]], None]]:
    if kept:
        with kept.extended(path, ours) as add:
            yield lambda document, cells: add(document.line, list(cells.values()))
    else:
        with open_writer(path, types, survey.text_columns) as writer:
            yield lambda document, cells: writer.write(document.cells | cells)


def _added_columns(names: Sequence[str], extras: Extras) -> dict[str, Any]:
    added: dict[str, Any] = {"predicted_labels": {list[str]}}
    added |= {f"p_{name}": {float} for name in names}
    added |= {f"score_{name}": {float} for name in names if extras.scores}
    added |= {f"passage_{name}": {str} for name in names if extras.passages}
    added |= {"risk": {float}} if extras.risk else {}
    added |= {"corrected": {bool}} if extras.corrected else {}
    return added | {"truncated": {bool}, "error": {str}}


def _beside_theirs(header: str, survey: Survey) -> str:
    taken = {name.casefold() for name in survey.types}
    while header.casefold() in taken:
        header = f"setsc_{header}"
    return header


def _check_room(path: Path, rows: int, columns: int) -> None:
    from setsc.files.write.workbooks import MAX_COLUMNS, MAX_ROWS

    if rows >= MAX_ROWS or columns > MAX_COLUMNS:
        raise UsageError(
            f"{path}: a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this "
            "job has more. Write .csv or .parquet."
        )
