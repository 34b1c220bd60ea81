"""Grouping documents by a column's value, or by the periods of its dates."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations

from setsc.data.cells import as_text, cell
from setsc.data.gold.parsing import parsed
from setsc.data.read.columns import column_for
from setsc.data.read.documents import Corpus
from setsc.data.table import Document
from setsc.messages import SetscError, UsageError, counted, log

MOST_GROUPS = 1000
_BETWEEN_VALUES = re.compile(r"[;|\n]")
_FEWEST_IDS = 100
_BARE_NUMBER = re.compile(r"\d+([.,]\d+)?")
_WHEN_IT_CAME = re.compile(r"creat|open|receiv|submit|sent|post|^date$", re.I)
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
_DATES_REMEMBERED = 1 << 14


@dataclass(frozen=True)
class Grouping:
    column: str
    period: str | None = None
    order: str = "mdy"  # of a date's day, month and year
    # The groups of each cell that holds several values, or a rarer spelling of one.
    meanings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def value(self, document: Document) -> str:
        return document.typed(self.column)

    def of(self, document: Document) -> tuple[str, ...]:
        """The document's groups. That of a document with no value or no date has an empty name."""
        value = self.value(document)
        return (self.period_of(document),) if self.period else self.meanings.get(value, (value,))

    def period_of(self, document: Document) -> str:
        assert self.period
        value = self.value(document)
        if is_undated(value):
            return ""
        if not (period := period_of(value, self.order, self.period)):
            where = f"{document.place}: {value[:40]!r} in {self.column!r}"
            raise SetscError(f"{where} {self._why(value)}")
        return period

    def _why(self, value: str) -> str:
        """Why it has no period, and the remedy."""
        if is_a_month(value) and self.period in ("week", "day"):
            return f"has no day. Give --by {self.column}:month."
        if re.search(r"[^\W\d]{3}", value):
            return (
                "is not a date that setsc knows, since the names of months must be English. "
                "Export the dates as numbers, such as 2026-03-31."
            )
        return (
            "is not a date such as 2026-03-31, or is unlike the others. Correct it, add :ymd to "
            f"--by if the year comes first, or add a {self.period} column."
        )


def trial_of(by: str, columns: Sequence[str]) -> "_ValueTrial | _OrderTrial":
    """It sees every document before any is scored, so that a bad one does not fail hours in.

    `by` is a column's name. For dates it goes on with the period, and perhaps their order.
    """
    asked = re.fullmatch(rf"(.*?):({'|'.join(PERIODS)})(?::(dmy|mdy|ymd))?", by)
    if by not in columns and not asked and by.partition(":")[0] in columns:
        raise UsageError(f"--by {by}: after the colon comes one of {', '.join(PERIODS)}.")
    if by in columns or not asked:
        return _ValueTrial(Grouping(by))
    orders = [asked[3]] if asked[3] else ["dmy", "mdy", "ymd"]
    return _OrderTrial(by, [Grouping(asked[1], asked[2], order) for order in orders])


def _as_named(grouping: Grouping, source: str, columns: Sequence[str]) -> Grouping:
    return replace(grouping, column=column_for(source, columns, grouping.column, "--by"))


class _ValueTrial:
    def __init__(self, grouping: Grouping) -> None:
        self.grouping = grouping
        self.counts: Counter[str] = Counter()  # of whole cells
        self._values: set[str] = set()

    def add(self, document: Document) -> None:
        value = self.grouping.value(document)
        if value not in self.counts:
            for each in _values_in(value):
                self._values.update(part.strip() for part in each.split(","))
            if len(self._values) > MOST_GROUPS:
                raise self._too_many(
                    f"{document.place}: {self.grouping.column!r} has over {MOST_GROUPS:,}"
                )
        self.counts[value] += 1

    def _too_many(self, start: str) -> UsageError:
        return UsageError(
            f"{start} different values, which is too many to compare. Give --by a column of "
            f"groups or, for dates, --by {self.grouping.column}:month."
        )

    def verdict(self, source: str, columns: Sequence[str]) -> Grouping:
        grouping = _as_named(self.grouping, source, columns)
        if _FEWEST_IDS < len(self.counts) == self.counts.total() <= len(self._values):
            raise self._too_many(
                f"{source}: every row of {grouping.column!r} has one of its {len(self.counts)}"
            )
        values = {whole: self._split(whole) for whole in self.counts}
        counts: Counter[str] = Counter()
        for whole, count in self.counts.items():
            counts.update(dict.fromkeys(values[whole], count))
        commonest: dict[str, str] = {}
        usual = {each: commonest.setdefault(_plain(each), each) for each, _ in counts.most_common()}
        if rarer := next((value for value in usual if usual[value] != value), None):
            log.info(f"{source}: spellings such as {usual[rarer]!r} and {rarer!r} make one group.")
        meanings = {whole: tuple(sorted({usual[v] for v in own})) for whole, own in values.items()}
        if any(len(groups) > 1 for groups in meanings.values()):
            log.info(f"{source}: a row with several values in {grouping.column!r} counts for each.")
        return replace(grouping, meanings=meanings)

    def _split(self, whole: str) -> list[str]:
        """A comma may be part of a name, so there the pieces must also be values on their own."""
        pieces = [piece.strip() for piece in whole.split(",")]
        is_a_list = len(pieces) > 1 and all(piece in self.counts for piece in pieces)
        return pieces if is_a_list else _values_in(whole)


def _values_in(whole: str) -> list[str]:
    values = _BETWEEN_VALUES.split(whole)
    if whole.startswith("[") and isinstance(listed := parsed(whole), list):
        values = list(map(as_text, listed))
    return [value.strip() for value in values if value.strip()] or [""]


def _plain(value: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())


class _OrderTrial:
    """Reads each date in every order that is still possible. The first of these is preferred."""

    def __init__(self, by: str, candidates: list[Grouping]) -> None:
        self.by = by
        self.candidates = candidates
        self.is_given = len(candidates) == 1
        self.differing: dict[tuple[str, str], Document] = {}  # by two orders, a date they split
        self.years: dict[str, set[str]] = {each.order: set() for each in candidates}
        self.dated = 0
        self.undated = 0
        self.first_word: Document | None = None  # the first with a word in place of its date
        self._tried: set[str] = set()
        self.date_cells = 0
        self.first_typed: Document | None = None  # the first whose date is text, such as 13/02/2026

    def add(self, document: Document) -> None:
        value = self.candidates[0].value(document)
        if is_undated(value):
            self.undated += 1
            if value and not self.first_word:
                self.first_word = document
            return
        self.dated += 1
        if isinstance(cell(document.cells, self.candidates[0].column), datetime.date):
            self.date_cells += 1
        elif not self.first_typed and has_day_and_month_in_doubt(value):
            self.first_typed = document
        if value not in self._tried:
            self._try(document)
            self._tried.update([value] if len(self._tried) < _DATES_REMEMBERED else ())

    def _try(self, document: Document) -> None:
        groups = {}
        for candidate in list(self.candidates):
            try:
                groups[candidate.order] = candidate.period_of(document)
                self.years[candidate.order].add(groups[candidate.order][:4])
            except SetscError:
                self.candidates.remove(candidate)
                # A short year is taken to come first only when the user says so.
                if not any(self.is_given or c.order != "ymd" for c in self.candidates):
                    raise
        for first, second in combinations(groups, 2):
            if groups[first] != groups[second]:
                self.differing.setdefault((first, second), document)

    def verdict(self, source: str, columns: Sequence[str]) -> Grouping:
        by = self.by
        chosen = _as_named(self.candidates[0], source, columns)
        if self.date_cells and self.first_typed:
            raise SetscError(
                f"{self.first_typed.place}: {chosen.value(self.first_typed)[:40]!r} is text, but "
                f"{chosen.column!r} also has {counted(self.date_cells, 'date cell')}. A "
                "spreadsheet does that when it takes the day for the month, and those cells are "
                "then wrong. "
                "Use the export as it was before a spreadsheet opened it."
            )
        if self.first_word and not self.dated:
            raise SetscError(
                f"{self.first_word.place}: {chosen.column!r} holds no date, here or in any other "
                "row. Give --by another column."
            )
        others = (other.order for other in self.candidates[1:])
        doubts = {order: self.differing.get((chosen.order, order)) for order in others}
        # Dates with dots have the day first wherever they are written.
        if (example := doubts.get("mdy")) and "." not in chosen.value(example)[:3]:
            year_first = f", or --by {by}:ymd if the year comes first" if "ymd" in doubts else ""
            raise UsageError(
                f"{example.place}: {chosen.value(example)[:40]!r} could have the day or the month "
                f"first, and no other date tells. Give --by {by}:dmy or --by {by}:mdy{year_first}."
            )
        # Days that are taken for years spread an export over decades.
        years = {order: len(seen) for order, seen in self.years.items()}
        if (example := doubts.get("ymd")) and years["ymd"] < years[chosen.order]:
            raise UsageError(
                f"{example.place}: {chosen.value(example)[:40]!r} may have the year first. Give "
                f"--by {by}:ymd, or --by {by}:{chosen.order} if the year comes last."
            )
        if self.undated:
            notice = f"{source}: {chosen.column!r} has no date in {counted(self.undated, 'row')}."
            log.info(f"{notice} Undated rows make a group of their own, with no name.")
        return chosen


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
    found = (parse(text, default=d, ignoretz=True, yearfirst=order == "ymd") for d in defaults)
    days = {each.date() for each in found}
    return days.pop() if len(days) == 1 else None


def date_column(corpus: Corpus) -> str | None:
    """The one that most likely says when a document came. A bare number is not taken for a date."""
    first = list(corpus.first(_FEWEST_IDS))

    def has_dates(column: str) -> bool:
        values = [value for row in first if not is_undated(value := row.typed(column))]
        dates = (period_of(v, "dmy", "month") or period_of(v, "mdy", "month") for v in values)
        return bool(values) and all(dates) and not any(map(_BARE_NUMBER.fullmatch, values))

    columns = dict.fromkeys(name for row in first for name in row.cells)
    found = [name for name in columns if name not in corpus.text_columns and has_dates(name)]
    for column in sorted(found, key=lambda name: not _WHEN_IT_CAME.search(name)):
        trial = trial_of(f"{column}:month", corpus.columns)
        try:
            return trial.verdict(corpus.name, list(corpus.survey(None, [trial.add]).types)).column
        except SetscError as error:
            log.warning(f"The report is not split by {column!r}. {error}")
    return None
