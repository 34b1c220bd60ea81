"""Texts and gold from Python: lists, arrays, and pandas' or polars' columns and tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.gold.parsing import split
from setsc.data.labels import Label, LabelNames, is_otherwise, make_labels, places_of_new, tidy
from setsc.data.read.documents import Document
from setsc.errors import UsageError, suggestion


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def texts_from(given: Any, name: str = "X") -> Iterator[str]:
    shape: tuple[int, ...] = tuple(getattr(given, "shape", [0]))
    if shape[1:] == (1,):
        given = np.asarray(given)[:, 0]
        shape = shape[:1]
    if isinstance(given, str) or len(shape) != 1:
        raise UsageError(f"{name} must be a list of texts. For one text, pass [text].")
    for index, text in enumerate(given):
        if not isinstance(text, str) and not _is_missing(text):
            raise UsageError(f"{name}[{index}] is of type {type(text).__name__}. Make it a string.")
        yield text if isinstance(text, str) else ""


def labelled_from(
    texts: Any,
    y: Any,
    labels: Sequence[Label] | None,
    otherwise: str | None,
    new_labels: Sequence[str] = (),
) -> Dataset:
    """Without `labels`, they are those that `y` names."""
    documents = [Document(str(n), t, {}, "y", n) for n, t in enumerate(texts_from(texts))]
    columns = list(getattr(y, "columns", ()))
    rows = [_items(row) for row in _rows_of(y, columns)]
    if len(rows) != len(documents):
        raise UsageError(
            f"X has {len(documents)} texts but y has {len(rows)} rows. Make them equal."
        )
    named = sorted({tidy(name) for row in rows for name in row if isinstance(name, str)})
    if not labels:
        in_y = named or [column for column in columns if isinstance(column, str)]
        labels = make_labels(("y", name) for name in in_y if not is_otherwise(name, otherwise))
    if not labels:
        raise UsageError("y does not name its labels. Give the Classifier its labels.")
    if named:
        targets = _from_names(rows, labels, otherwise)
    else:
        targets = _from_flags(rows, _places(columns, labels, otherwise, new_labels), len(labels))
    return Dataset.of(targets, documents, labels).settled(new_labels)


def _rows_of(y: Any, columns: list[Any]) -> Iterable[Any]:
    if columns:
        return zip(*(y[column].to_list() for column in columns), strict=True)
    if hasattr(y, "toarray"):
        return y.toarray()
    return y.to_list() if hasattr(y, "to_list") else y


def _items(row: Any) -> list[Any]:
    """A row's values, with any list among them spread out."""
    if isinstance(row, str) or not isinstance(row, Iterable):
        return [row]
    return [item for value in row for item in _items(value)]


def _from_names(
    rows: list[list[Any]], labels: Sequence[Label], otherwise: str | None
) -> np.ndarray:
    names = LabelNames(labels)
    targets = np.zeros((len(rows), len(labels)))
    for index, row in enumerate(rows):
        values = [value for value in row if not _is_missing(value)]
        if not all(isinstance(value, str) for value in values):
            raise UsageError(f"y[{index}] mixes numbers with label names. Use one or the other.")
        for name in (name for value in values for name in split(value, names)):
            if names.knows(name):
                targets[index, names.find(name)] = 1
            elif not is_otherwise(name, otherwise):
                near = suggestion(name, names.exact, 0)
                raise UsageError(f"y[{index}]: {name!r} is not one of the labels.{near}")
    return targets


def _from_flags(rows: list[list[Any]], places: list[int | None], labels: int) -> np.ndarray:
    targets = np.zeros((len(rows), labels))
    for index, row in enumerate(rows):
        if not row:  # An empty list of names.
            continue
        if len(row) != len(places) or not all(_is_missing(v) or v in (0, 1) for v in row):
            raise UsageError(f"y[{index}] must be label names, or {labels} values of 0 or 1.")
        for place, flag in zip(places, row, strict=True):
            # A merged label has a column for each former one, and any yes counts.
            if place is not None and targets[index, place] != 1:
                targets[index, place] = np.nan if _is_missing(flag) else flag
    return targets


def _places(
    columns: list[Any], labels: Sequence[Label], otherwise: str | None, new_labels: Sequence[str]
) -> list[int | None]:
    """The label of each of y's columns. If none is named for one, their order decides."""
    names = LabelNames(labels)
    places = [names.find(str(column)) for column in columns]
    if all(place is None for place in places):
        return list(range(len(labels)))
    parents = [names.find(label.parent) for label in labels if label.parent]
    covered = {*places, *parents, *places_of_new(labels, new_labels)}
    remedy = "Give it one column for each label, and no others."
    for place, label in enumerate(labels):
        if place not in covered:
            raise UsageError(f"y has no column for {label.name!r}. {remedy}")
    for column in columns:
        if not names.knows(str(column)) and not is_otherwise(str(column), otherwise):
            raise UsageError(f"y has a column {column!r} that is no label. {remedy}")
    return places
