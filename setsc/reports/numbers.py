"""The columns of numbers that `--weight` and `--outcome` name."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from setsc.errors import SetscError
from setsc.files.read.columns import cell, column_for
from setsc.files.read.documents import Document
from setsc.wording import counted

log = logging.getLogger(__name__)

_LARGEST = 1e30  # Its cube must still be a number.
_WITH_A_POINT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# In 1,250 the comma may stand for thousands.
_WITH_A_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d\d?|\d{4,}))")
_IN_DOUBT = re.compile(r"[-+]?\d+,\d{3}")
_NO_ANSWER = re.compile(r"#?n/?a|n\.a\.|nan|none|null|\\N|[-–.?]*", re.IGNORECASE)


@dataclass(frozen=True)
class NumberColumn:
    name: str

    def of(self, documents: Sequence[Document]) -> np.ndarray:
        return np.array([_number(document, self.name) for document in documents], float)


def _number(document: Document, column: str) -> float:
    """NaN where the cell holds none."""
    value = cell(document.cells, column)
    if isinstance(value, int | float | Decimal):
        return float(value) if abs(float(Decimal(value))) < _LARGEST else math.nan
    text = document.typed(column).replace("−", "-")
    if not any(form.fullmatch(text) for form in (_WITH_A_POINT, _WITH_A_COMMA, _IN_DOUBT)):
        return math.nan
    number = float(text.replace(",", "."))
    return number if abs(number) < _LARGEST else math.nan


class NumberTrial:
    """It sees every row before any is scored. A row may lack an outcome, but not a weight."""

    def __init__(self, column: str, flag: str) -> None:
        self.column = column
        self.flag = flag
        self.numbers = 0
        self.lowest = math.inf
        self.highest = -math.inf
        self.words = 0
        self.has_decimal_commas = False
        self.first: dict[str, Document] = {}  # of each kind of cell that is in question

    def add(self, document: Document) -> None:
        number = _number(document, self.column)
        text = document.typed(self.column)
        if not number >= 0:
            self.first.setdefault("no weight", document)
        if not math.isnan(number):
            self.numbers += 1
            self.lowest = min(self.lowest, number)
            self.highest = max(self.highest, number)
            if _WITH_A_COMMA.fullmatch(text):
                self.has_decimal_commas = True
            elif _IN_DOUBT.fullmatch(text):
                self.first.setdefault("comma", document)
            elif _IN_DOUBT.fullmatch(text.replace(".", ",")):
                self.first.setdefault("point", document)
        elif re.search(r"\d", text):
            self.first.setdefault("mixed", document)
        elif not _NO_ANSWER.fullmatch(text):
            self.words += 1
            self.first.setdefault("word", document)

    def as_weight(self, source: str, columns: Sequence[str]) -> NumberColumn:
        column = self._checked(source, columns)
        if "no weight" in self.first:
            raise self._fault(
                "no weight", "Give every row a plain number of 0 or more, such as 1.25."
            )
        if self.highest == 0:
            raise SetscError(f"{source}: every weight in {column.name!r} is 0. Check --weight.")
        return column

    def as_outcome(self, source: str, columns: Sequence[str]) -> NumberColumn:
        column = self._checked(source, columns)
        if self.words and self.words >= self.numbers:
            raise self._fault("word", "--outcome needs numbers. Turn the words into a score.")
        # Leaving out "5 - very good" would take the ends off a scale.
        if "mixed" in self.first:
            raise self._fault("mixed", "Keep the number alone, or empty the cell.")
        if self.lowest >= self.highest:
            raise SetscError(
                f"{source}: {column.name!r} holds no two different numbers. Check --outcome."
            )
        if example := self.first.get("word"):
            log.warning(
                "%s: %r has words in %s, such as %r in %s. They count as having no number.",
                *(source, column.name, counted(self.words, "row")),
                *(example.typed(self.column)[:40], example.where),
            )
        return column

    def _checked(self, source: str, columns: Sequence[str]) -> NumberColumn:
        name = column_for(source, columns, self.column, self.flag)
        mark = "point" if self.has_decimal_commas else "comma"
        if mark in self.first:
            raise self._fault(mark, f"Its {mark} may mark thousands or decimals. Use 1250 or 1.25.")
        return NumberColumn(name)

    def _fault(self, kind: str, remedy: str) -> SetscError:
        document = self.first[kind]
        text = document.typed(self.column)
        holds = f"holds {text[:40]!r}" if text else "is empty"
        return SetscError(f"{document.place}: {self.column!r}, for {self.flag}, {holds}. {remedy}")
