"""Texts and gold from Python: lists, arrays, and pandas' or polars' columns and tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label, LabelNames, is_otherwise, make_labels, tidy
from setsc.data.read.documents import Corpus
from setsc.data.table import ReadOptions, Row, Table
from setsc.messages import UsageError

_ID = "setsc_row"
_TEXT = "setsc_text"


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
    texts = list(texts_from(texts))
    columns = list(getattr(y, "columns", ()))
    rows = [_items(row) for row in _rows_of(y, columns)]
    if len(rows) != len(texts):
        raise UsageError(f"X has {len(texts)} texts but y has {len(rows)} rows. Make them equal.")
    cells: list[dict[str, Any]]
    named = sorted({tidy(name) for row in rows for name in row if isinstance(name, str)})
    if named:
        labels = labels or make_labels(("y", n) for n in named if not is_otherwise(n, otherwise))
        cells = [{"y": "; ".join(str(v) for v in row if not _is_missing(v))} for row in rows]
    else:
        names = _flag_names(columns, labels)
        cells = [_flags(names, row, number) for number, row in enumerate(rows)]
    records = [Row(n, own | {_ID: n, _TEXT: texts[n]}) for n, own in enumerate(cells)]
    table = Table("y", lambda: iter(records), [_ID, _TEXT, *cells[0]] if cells else (), "row")
    corpus = Corpus([table], ReadOptions([_TEXT], _ID))
    found = read_labelled(corpus, labels, GoldOptions(table.columns[2:], new_labels, otherwise))
    return replace(found, documents=[replace(d, text=texts[d.line]) for d in found.documents])


def _flag_names(columns: list[Any], labels: Sequence[Label] | None) -> list[str]:
    """If none of y's columns is named for a label, their order decides."""
    names = [column for column in columns if isinstance(column, str)]
    if labels and not any(map(LabelNames(labels).knows, names)):
        return [label.name for label in labels]
    if not names:
        raise UsageError("y does not name its labels. Give the Classifier its labels.")
    return names


def _flags(names: list[str], row: list[Any], number: int) -> dict[str, Any]:
    row = row or [0] * len(names)  # An empty list of names.
    if len(row) != len(names) or not all(_is_missing(v) or v in (0, 1) for v in row):
        raise UsageError(f"y[{number}] must be label names, or {len(names)} values of 0 or 1.")
    return {name: "?" if _is_missing(v) else int(v) for name, v in zip(names, row, strict=True)}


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
