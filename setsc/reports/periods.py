"""Grouping documents by a column's value, or by the year, month or day of its dates."""

import datetime
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from setsc.errors import SetscError, UsageError
from setsc.files.read.columns import cell, named_column
from setsc.files.read.documents import Document
from setsc.files.table import as_text
from setsc.wording import counted

log = logging.getLogger(__name__)

_PERIOD_LENGTHS = {"year": 4, "month": 7, "day": 10}  # of its name, as in 2026-03
_FULL_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?!\d)")
_SINCE_1970 = re.compile(r"\d{10}(\d{3}|\.\d+)?")  # seconds or milliseconds


@dataclass(frozen=True)
class Grouping:
    column: str
    period: str | None = None
    order: str = "mdy"  # of a date's day, month and year

    def value(self, document: Document) -> str:
        return as_text(cell(document.cells, self.column)).strip()

    def of(self, document: Document) -> str:
        """The document's group, which is empty if it has no value or no date."""
        value = self.value(document)
        if not self.period:
            return value
        if _is_undated(value):
            return ""
        day = _date(value, self.order)
        if not day:
            raise SetscError(
                f"{document.place}: {value[:40]!r} in {self.column!r} is not a date such as "
                f"2026-03-31, or is unlike the others. Correct it, add :ymd to --by if the year "
                f"comes first, or add a {self.period} column."
            )
        return day.isoformat()[: _PERIOD_LENGTHS[self.period]]


def grouping(
    source: str, columns: Sequence[str], by: str, documents: Iterable[Document]
) -> Grouping:
    """`by` is a column's name. For dates it goes on with the period, and perhaps their order."""
    asked = re.fullmatch(r"(.*?):(year|month|day)(?::(dmy|mdy|ymd))?", by)
    if by in columns or not asked:
        return Grouping(named_column(source, columns, by, "--by"))
    column = named_column(source, columns, asked[1], "--by")
    orders = [asked[3]] if asked[3] else ["dmy", "mdy", "ymd"]
    trial = _OrderTrial([Grouping(column, asked[2], order) for order in orders])
    # Every date is tried now, so that a bad one does not fail hours in.
    for document in documents:
        if not document.error:
            trial.add(document)
    return trial.verdict(source, by)


class _OrderTrial:
    """Reads each date in every order that is still possible. The first of these is preferred."""

    def __init__(self, candidates: list[Grouping]) -> None:
        self.candidates = candidates
        self.is_given = len(candidates) == 1
        self.differing: dict[tuple[str, str], Document] = {}  # by two orders, a date they split
        self.dated = 0
        self.undated = 0
        self.first_word: Document | None = None  # the first with a word in place of its date

    def add(self, document: Document) -> None:
        value = self.candidates[0].value(document)
        if _is_undated(value):
            self.undated += 1
            if value and not self.first_word:
                self.first_word = document
            return
        self.dated += 1
        groups = {}
        for candidate in list(self.candidates):
            try:
                groups[candidate.order] = candidate.of(document)
            except SetscError:
                self.candidates.remove(candidate)
                # A short year is taken to come first only when the user says so.
                if not any(self.is_given or c.order != "ymd" for c in self.candidates):
                    raise
        for first, second in combinations(groups, 2):
            if groups[first] != groups[second]:
                self.differing.setdefault((first, second), document)

    def verdict(self, source: str, by: str) -> Grouping:
        chosen = self.candidates[0]
        if self.first_word and not self.dated:
            raise SetscError(
                f"{self.first_word.place}: {chosen.column!r} holds no date, here or in any other "
                "row. Give --by another column."
            )
        doubts = {
            other.order: self.differing.get((chosen.order, other.order))
            for other in self.candidates[1:]
        }
        # Dates with dots have the day first wherever they are written.
        if (example := doubts.get("mdy")) and "." not in chosen.value(example)[:3]:
            year_first = f", or --by {by}:ymd if the year comes first" if "ymd" in doubts else ""
            raise UsageError(
                f"{example.place}: {chosen.value(example)[:40]!r} could have the day or the month "
                f"first, and no other date tells. Give --by {by}:dmy or --by {by}:mdy{year_first}."
            )
        if example := doubts.get("ymd"):
            log.warning(
                "%s: %r is read as %s. If the year comes first, give --by %s:ymd.",
                example.place,
                chosen.value(example)[:40],
                replace(chosen, period="day").of(example),
                by,
            )
        if self.undated:
            log.warning(
                "%s: %r has no date in %s. Undated rows make a group of their own, with no name.",
                source,
                chosen.column,
                counted(self.undated, "row"),
            )
        return chosen


def _is_undated(value: str) -> bool:
    """Empty, a word such as N/A, or the zeros by which a database says the same."""
    return not re.search("[1-9]", value)


def _date(text: str, order: str) -> datetime.date | None:
    try:
        if _SINCE_1970.fullmatch(text):
            return datetime.datetime.fromtimestamp(int(text[:10]), datetime.UTC).date()
        if (found := _FULL_YEAR_FIRST.match(text)) and (found[2] or len(found[0]) == 8):
            return datetime.date(*map(int, found.group(1, 3, 4)))
        if found := _THREE_NUMBERS.match(text):
            parts = dict(zip(order, found.group(1, 3, 4), strict=True))
            form = "%d %m %Y" if len(parts["y"]) == 4 else "%d %m %y"
            return datetime.datetime.strptime("{d} {m} {y}".format(**parts), form).date()
        return _date_in_words(text, order)
    except (ValueError, OverflowError):
        return None


def _date_in_words(text: str, order: str) -> datetime.date | None:
    if len(text) > 60 or not re.search("[A-Za-z]{3}", text):
        return None
    from dateutil.parser import parse

    # It fills in what is missing, which two different defaults bring to light.
    defaults = (datetime.datetime(2001, 1, 1), datetime.datetime(2003, 3, 3))
    days = {
        parse(text, default=d, ignoretz=True, yearfirst=order == "ymd").date() for d in defaults
    }
    return days.pop() if len(days) == 1 else None
