"""Grouping documents by a column's value, or by the year, month or day of its dates."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from setsc.errors import SetscError, UsageError
from setsc.files.columns import cell, named_column
from setsc.files.documents import Document
from setsc.files.table import as_text

_PERIODS = {"year": 4, "month": 7, "day": 10}
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")


@dataclass(frozen=True)
class Grouping:
    column: str
    period: str | None = None
    day_first: bool | None = None

    def value(self, document: Document) -> str:
        return as_text(cell(document.cells, self.column)).strip()

    def of(self, document: Document) -> str:
        value = self.value(document)
        if not value or not self.period:
            return value
        if not (day := _date(value, bool(self.day_first))):
            raise SetscError(
                f"{document.place}: {value[:40]!r} in {self.column!r} is not a date such as "
                f"2026-03-31, or is unlike the others. Correct it, or add a {self.period} column."
            )
        return day.isoformat()[: _PERIODS[self.period]]


def grouping(
    source: str, columns: Sequence[str], by: str, documents: Iterable[Document]
) -> Grouping:
    """`by` is a column's name. For dates it goes on with the period, and perhaps :dmy or :mdy."""
    asked = re.fullmatch(r"(.*?):(year|month|day)(?::(dmy|mdy))?", by)
    if by in columns or not asked:
        return Grouping(named_column(source, columns, by, "--by"))
    found = Grouping(named_column(source, columns, asked[1], "--by"), asked[2])
    # Every date is tried now, under both orders, so that a bad one does not fail hours in.
    orders = {
        its: replace(found, day_first=its == "dmy")
        for its in [asked[3] or "mdy", asked[3] or "dmy"]
    }
    doubtful = None
    for document in documents:
        groups = {}
        for name, order in list(orders.items()):
            try:
                groups[name] = order.of(document)
            except SetscError:
                if len(orders) == 1:
                    raise
                del orders[name]
        if len(set(groups.values())) > 1:
            doubtful = doubtful or document
    # Dates with dots have the day first wherever they are written.
    if len(orders) > 1 and doubtful and "." not in found.value(doubtful)[:3]:
        raise UsageError(
            f"{doubtful.place}: {found.value(doubtful)[:40]!r} could have the day or the month "
            f"first, and no other date tells. Give --by {by}:dmy or --by {by}:mdy."
        )
    return list(orders.values())[-1]


def _date(text: str, day_first: bool) -> datetime.date | None:
    try:
        if re.fullmatch(r"\d{10}(\d{3}|\.\d+)?", text):  # Seconds or milliseconds since 1970.
            return datetime.datetime.fromtimestamp(int(text[:10]), datetime.UTC).date()
        if (found := _YEAR_FIRST.match(text)) and (found[2] or len(found[0]) == 8):
            return datetime.date(*map(int, found.group(1, 3, 4)))
        if found := _YEAR_LAST.match(text):
            day, month = found.group(1, 3) if day_first else found.group(3, 1)
            form = "%d %m %Y" if len(found[4]) == 4 else "%d %m %y"
            return datetime.datetime.strptime(f"{day} {month} {found[4]}", form).date()
        if len(text) > 60 or not re.search("[A-Za-z]{3}", text):
            return None
        from dateutil.parser import parse

        # It fills in what is missing, which two different defaults bring to light.
        defaults = (datetime.datetime(year, year - 2000, year - 2000) for year in (2001, 2003))
        first, second = (parse(text, default=d, ignoretz=True).date() for d in defaults)
        return first if first == second else None
    except (ValueError, OverflowError):
        return None
