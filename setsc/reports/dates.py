"""Dates as exports spell them, and the periods that they fall in."""

import datetime
import re
from functools import lru_cache

PERIODS = ("year", "quarter", "month", "week", "day")

_FULL_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?!\d)")
_SINCE_1970 = re.compile(r"\d{10}(\d{3}|\.\d+)?")  # seconds or milliseconds
_SERIAL = re.compile(r"[2-7]\d{4}([.,]\d+)?")  # a spreadsheet's count of days, from 1954 to 2119
_SERIAL_ZERO = datetime.date(1899, 12, 30)
_MONTH = re.compile(r"\d{4}[-/.]\d\d|\d\d?[-/.]\d{4}|[A-Za-z]{3,9}\.?,?[ -]\d{4}")
# Oracle's 05-MAR-26, whose time has dots that no other reader of dates expects.
_NAMED_MONTH = re.compile(r"(\d\d?)[-/]([A-Za-z]{3})[-/](\d{4}|\d\d)(?!\d)")
# A weekday in any language, or a time of day, may stand before a date in numbers.
_BEFORE_THE_NUMBERS = re.compile(
    r"^(?:[^\W\d]+\.?,? +|\d\d?:\d\d(?::\d\d)? ?(?:[AaPp][Mm])?,? +)+(?=\d+([-/.])\w+\1\d)"
)
_ZONE_NAME = re.compile(r" \([^()]*\)$")  # as JavaScript adds it


def is_undated(value: str) -> bool:
    """Empty, a word such as N/A, or the zeros by which a database says the same."""
    return not re.search("[1-9]", value)


@lru_cache(maxsize=1 << 14)
def period_of(text: str, order: str, period: str) -> str | None:
    """Its name, as in 2026-03. Names of one kind sort in the order of time."""
    is_month_enough = period in ("year", "quarter", "month")
    try:
        day = _month(text) if is_month_enough and is_a_month(text) else _date(text, order)
    except (ValueError, OverflowError):
        return None
    if not day:
        return None
    if period == "week":
        return "{:04}-W{:02}".format(*day.isocalendar())
    if period == "quarter":
        return f"{day.year:04}-Q{(day.month + 2) // 3}"
    return day.isoformat()[: {"year": 4, "month": 7, "day": 10}[period]]


def day_number(period: str) -> int:
    """That of its first day."""
    year, _, part = period.partition("-")
    if part.startswith("Q"):
        period = f"{year}-{3 * int(part[1]) - 2:02}"
    first = period if part.startswith("W") else f"{period}-01-01"[:10]
    return datetime.date.fromisoformat(first).toordinal()


def is_a_month(text: str) -> bool:
    """One with no day, such as April 2026."""
    return bool(_MONTH.fullmatch(text))


def has_day_and_month_in_doubt(text: str) -> bool:
    return bool(_THREE_NUMBERS.match(_BEFORE_THE_NUMBERS.sub("", text[:200])))


def _month(text: str) -> datetime.date | None:
    year, month = sorted(re.findall(r"\w+", text), key=lambda part: not re.match(r"\d{4}", part))
    return _date(f"{year}-{month}-1" if month.isdigit() else f"1 {month} {year}", "dmy")


def _date(text: str, order: str) -> datetime.date | None:
    text = _BEFORE_THE_NUMBERS.sub("", text[:200])
    if _SINCE_1970.fullmatch(text):
        return datetime.datetime.fromtimestamp(int(text[:10]), datetime.UTC).date()
    if _SERIAL.fullmatch(text):
        return _SERIAL_ZERO + datetime.timedelta(int(text[:5]))
    if (found := _FULL_YEAR_FIRST.match(text)) and (found[2] or len(found[0]) == 8):
        return datetime.date(*map(int, found.group(1, 3, 4)))
    if found := _THREE_NUMBERS.match(text):
        parts = dict(zip(order, found.group(1, 3, 4), strict=True))
        form = "%d %m %Y" if len(parts["y"]) == 4 else "%d %m %y"
        return datetime.datetime.strptime("{d} {m} {y}".format(**parts), form).date()
    if found := _NAMED_MONTH.match(text):
        text = found[0]
    return _date_in_words(_ZONE_NAME.sub("", text), order)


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
