"""The columns of numbers that `--weight` and `--outcome` name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from setsc.data.cells import cell
from setsc.data.read.columns import column_for
from setsc.data.table import Document
from setsc.messages import SetscError, UsageError, counted, log

_LARGEST = 1e30  # Its cube must still be a number.
_WITH_A_POINT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# In 1,250 the comma may stand for thousands.
_WITH_A_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d\d?|\d{4,}))")
_IN_DOUBT = re.compile(r"[-+]?\d+,\d{3}")
_WITH_A_SCALE = re.compile(r"(.+):(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)")
_LIKE_A_CODE = re.compile(r"-\d+|9|[6-9]{2,}")  # by which surveys mark "no answer"
_ENDS_KEPT = 8
_NO_ANSWER = re.compile(r"#?n/?a|n\.a\.|nan|none|null|\\N|[-–.?]*", re.IGNORECASE)


@dataclass(frozen=True)
class NumberColumn:
    name: str
    scale: tuple[float, float] | None = None  # Outside it, a number is no answer.

    @classmethod
    def asked_for(cls, given: str, columns: Sequence[str]) -> "NumberColumn":
        """From a column's name, which may go on with its scale, as in stars:1..5."""
        found = _WITH_A_SCALE.fullmatch(given)
        if not found or given in columns:
            return cls(given)
        low, high = float(found[2]), float(found[3])
        if low >= high:
            raise UsageError(f"--outcome {given}: the lowest value comes first, as in 1..5.")
        return cls(found[1], (low, high))

    def of(self, documents: Sequence[Document]) -> np.ndarray:
        return np.array(list(map(self.number, documents)), float)

    def number(self, document: Document) -> float:
        number = _number(document, self.name)
        return number if not self.scale or self.scale[0] <= number <= self.scale[1] else math.nan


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

    def __init__(self, asked: NumberColumn, flag: str) -> None:
        self.asked = asked
        self.column = asked.name
        self.flag = flag
        self.numbers = 0
        self.ends: dict[float, Document] = {}  # the lowest and highest numbers, each with a row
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
            if not math.isnan(self.asked.number(document)):
                self.ends.setdefault(number, document)
            if len(self.ends) > 2 * _ENDS_KEPT:
                del self.ends[sorted(self.ends)[_ENDS_KEPT]]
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
        if not any(self.ends):
            raise SetscError(f"{source}: every weight in {column.name!r} is 0. Check --weight.")
        return column

    def as_outcome(self, source: str, columns: Sequence[str]) -> NumberColumn:
        column = self._checked(source, columns)
        if self.words and self.words >= self.numbers:
            raise self._fault("word", "--outcome needs numbers. Turn the words into a score.")
        # Leaving out "5 - very good" would take the ends off a scale.
        if "mixed" in self.first:
            raise self._fault("mixed", "Keep the number alone, or empty the cell.")
        if len(self.ends) < 2:
            fault = f"{source}: {column.name!r} holds no two different numbers."
            raise SetscError(f"{fault} Check --outcome.")
        if not self.asked.scale:
            self._refuse_codes()
        if example := self.first.get("word"):
            log.info(
                f"{source}: {column.name!r} has words in {counted(self.words, 'row')}, such as "
                f"{example.typed(self.column)[:40]!r} in {example.where}. They count as having no "
                "number."
            )
        return column

    def _refuse_codes(self) -> None:
        """A value such as 99 or -1 that stands far from all the others may mean no answer."""
        values = sorted(self.ends)
        plain = [value for value in values if not _LIKE_A_CODE.fullmatch(f"{value:g}")]
        if len(plain) < 2:
            return
        low, high = plain[0], plain[-1]
        while high + 1 in values:  # as 9 does on a scale that goes up to it
            high += 1
        if -1 in values and -high in values:  # a scale around 0
            low = -high
        reach = high - low
        codes = [value for value in values if value >= high + reach or value <= low - reach]
        below = [value for value in values if value < low]
        if below == [-1]:
            codes.append(-1)
        if codes:
            self.first["code"] = self.ends[codes[0]]
            raise self._fault(
                "code",
                f"All else is from {low:g} to {high:g}, so that may mean no answer. Give the true "
                f"scale, as in --outcome {self.column}:{low:g}..{high:g}.",
            )

    def _checked(self, source: str, columns: Sequence[str]) -> NumberColumn:
        name = column_for(source, columns, self.column, self.flag)
        mark = "point" if self.has_decimal_commas else "comma"
        if mark in self.first:
            raise self._fault(mark, f"Its {mark} may mark thousands or decimals. Use 1250 or 1.25.")
        return NumberColumn(name, self.asked.scale)

    def _fault(self, kind: str, remedy: str) -> SetscError:
        document = self.first[kind]
        text = document.typed(self.column)
        holds = f"holds {text[:40]!r}" if text else "is empty"
        return SetscError(f"{document.place}: {self.column!r}, for {self.flag}, {holds}. {remedy}")
