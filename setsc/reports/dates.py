"""Dates as exports spell them."""

import datetime
import re

_FULL_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?!\d)")
_SINCE_1970 = re.compile(r"\d{10}(\d{3}|\.\d+)?")  # seconds or milliseconds


def is_undated(value: str) -> bool:
    """Empty, a word such as N/A, or the zeros by which a database says the same."""
    return not re.search("[1-9]", value)


def date_of(text: str, order: str) -> datetime.date | None:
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


def has_day_and_month_in_doubt(text: str) -> bool:
    return bool(_THREE_NUMBERS.match(text))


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
