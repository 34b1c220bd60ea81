"""The kinds of file that setsc writes, and how each is known again by its looks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from setsc.data.labels import fold
from setsc.data.read.sources import open_file
from setsc.data.table import (
    SHEET_GOLD,
    ReadOptions,
    Table,
    cell,
    is_empty,
    is_our_output,
    is_predictions_column,
)
from setsc.messages import SetscError

_START = 4096  # bytes
_LABELLED = {"id", "labels", "probabilities"}
_SUMMARY = {"label", "documents", "count", "share"}
_FIGURES = {"figure", "label", "value", "low", "high"}


@dataclass(frozen=True)
class Output:
    name: str  # as a sentence would call it
    looks_like: Callable[[Path], bool]


def is_ours(table: Table) -> bool:
    """Whether this is a sheet, an output or a table of figures, and so is no export."""
    columns = _columns(table)
    return is_our_output(columns) or any(
        marks.issubset(columns) for marks in (_LABELLED, _SUMMARY, _FIGURES)
    )


def is_our_file(path: Path) -> bool:
    return _table_that(is_ours, "text")(path) or PROFILE.looks_like(path)


def _columns(table: Table) -> Sequence[str]:
    return table.columns or [name for row in islice(table.rows(), 1) for name in row.cells]


def _table_that(holds: Callable[[Table], bool], known: str) -> Callable[[Path], bool]:
    """`known` is a column by which the header is found."""

    def looks_like(path: Path) -> bool:
        try:
            return holds(open_file(path, path.name, ReadOptions([known])))
        except SetscError:
            return False

    return looks_like


def _starting(pattern: bytes) -> Callable[[Path], bool]:
    def looks_like(path: Path) -> bool:
        with path.open("rb") as stream:
            return re.search(pattern, stream.read(_START), re.DOTALL) is not None

    return looks_like


def _has_predictions(table: Table) -> bool:
    columns = _columns(table)
    return any(map(is_predictions_column, columns)) or _LABELLED.issubset(columns)


def _is_empty_sheet(table: Table) -> bool:
    """One with answers no longer looks like what `sample` writes."""
    rows = (row for row in table.rows() if not row.passed_over)
    filled = (row.error or not is_empty(cell(row.cells, SHEET_GOLD)) for row in rows)
    return fold(SHEET_GOLD) in map(fold, _columns(table)) and not any(filled)


PREDICTIONS = Output("labelled documents", _table_that(_has_predictions, "predicted_labels"))
SUMMARY = Output("a summary", _table_that(lambda t: _SUMMARY.issubset(_columns(t)), "label"))
FIGURES = Output("figures", _table_that(lambda t: _FIGURES.issubset(_columns(t)), "figure"))
SHEET = Output("a sheet with no answers", _table_that(_is_empty_sheet, SHEET_GOLD))
DRAFT = Output("an unchanged draft", lambda _: False)  # The user's own list looks the same.
PROFILE = Output("a profile", _starting(rb'^\s*\{.*"(format_version|calibrated|calibrator)":'))
PAGE = Output("a report", _starting(rb"^<!doctype html>.*content=\"default-src 'none'; style-src"))
FINDINGS = Output("findings", _starting(rb'^\s*\[\s*(\]|\{\s*"label":.*?"split":)'))
METRICS = Output("metrics", _starting(rb'"micro_f1":'))
MARKDOWN = Output("a report", _starting(rb"^# setsc on "))
ONNX = Output("an exported model", _starting(rb"^.{0,8}setsc"))
TOKENIZER = Output("an exported tokenizer", _starting(rb'"truncation":\{.*"post_processor":null'))
THRESHOLDS = Output("exported labels", _starting(rb'^\s*\[\s*\{\s*"name":[^{}]*"threshold":'))
