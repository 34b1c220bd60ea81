"""Texts and gold from Python: lists, arrays, and pandas' or polars' columns and tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from setsc.errors import UsageError, suggestion
from setsc.files.documents import Document
from setsc.files.gold_cells import Matcher, loosely
from setsc.files.labelled import Labelled
from setsc.labels import Label, make_labels, tidy


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def texts_from(given: Any, name: str = "X") -> Iterator[str]:
    shape: tuple[int, ...] = tuple(getattr(given, "shape", [0]))
    if shape[1:] == (1,):
        given, shape = np.asarray(given)[:, 0], shape[:1]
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
) -> Labelled:
    """Without `labels`, they are those that `y` names."""
    documents = [Document(str(n), t, {}, "y", n) for n, t in enumerate(texts_from(texts))]
    columns = list(getattr(y, "columns", ()))
    rows = list(
        map(_items, zip(*(y[c].to_list() for c in columns), strict=True) if columns else _listed(y))
    )
    if len(rows) != len(documents):
        raise UsageError(
            f"X has {len(documents)} texts but y has {len(rows)} rows. Make them equal."
        )
    named = [name for row in rows for name in row if isinstance(name, str)]
    if not labels:
        names = (
            sorted(set(map(tidy, named))) if named else [c for c in columns if isinstance(c, str)]
        )
        if not (labels := make_labels(("y", name) for name in names if name != otherwise)):
            raise UsageError("y does not name its labels. Give the Classifier its labels.")
    matcher, nothing = Matcher(labels), loosely(otherwise or "")
    places = None if named else _places(columns, matcher, labels, nothing, new_labels)
    targets = np.zeros((len(rows), len(labels)))
    for index, row in enumerate(rows):
        if named or not row:
            targets[index, _columns(row, matcher, nothing, index)] = 1
            continue
        flags = [np.nan if _is_missing(value) else value for value in row]
        if (not places and len(row) != len(labels)) or not all(
            v != v or v in (0, 1) for v in flags
        ):
            raise UsageError(f"y[{index}] must be label names, or {len(labels)} values of 0 or 1.")
        for place, flag in zip(places or range(len(row)), flags, strict=True):
            if place is not None:
                targets[index, place] = 1 if targets[index, place] == 1 else flag
    return Labelled.of(documents, labels, targets).settled(new_labels)


def _listed(y: Any) -> Iterable[Any]:
    return y.toarray() if hasattr(y, "toarray") else y.to_list() if hasattr(y, "to_list") else y


def _items(row: Any) -> list[Any]:
    """A row's values, with any list among them spread out."""
    if isinstance(row, str) or not isinstance(row, Iterable):
        return [row]
    return [item for value in row for item in _items(value)]


def _columns(row: list[Any], matcher: Matcher, nothing: str, index: int) -> list[int]:
    found = []
    for value in (value for value in row if not _is_missing(value)):
        if not isinstance(value, str):
            raise UsageError(f"y[{index}] mixes numbers with label names. Use one or the other.")
        for name in (name for name in matcher.split(value) if loosely(name) != nothing):
            if (column := matcher.find(name)) is None:
                near = suggestion(name, matcher.exact, 0)
                raise UsageError(f"y[{index}]: {name!r} is not one of the labels.{near}")
            found.append(column)
    return found


def _places(
    columns: list[Any],
    matcher: Matcher,
    labels: Sequence[Label],
    nothing: str,
    new_labels: Sequence[str],
) -> list[int | None] | None:
    """The label of each of a table's columns; None if none is named for one, so order decides."""
    places = [matcher.find(str(column)) for column in columns]
    if not set(places) - {None}:
        return None
    excused = {*new_labels, *(label.parent for label in labels)}
    missing = [
        x.name for index, x in enumerate(labels) if index not in places and x.name not in excused
    ]
    odd = [
        c
        for c, place in zip(columns, places, strict=True)
        if place is None and loosely(str(c)) != nothing
    ]
    if missing or odd:
        fault = (
            f"no column for {missing[0]!r}" if missing else f"a column {odd[0]!r} that is no label"
        )
        raise UsageError(f"y has {fault}. Give it one column for each label, and no others.")
    return places
