"""Grouping documents by a column's value, or by the periods of its dates."""

import datetime
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from setsc.errors import SetscError, UsageError
from setsc.files.gold.parsing import parsed
from setsc.files.read.columns import cell, column_for
from setsc.files.read.documents import Document
from setsc.files.table import as_text
from setsc.reports.dates import (
    PERIODS,
    has_day_and_month_in_doubt,
    is_a_month,
    is_undated,
    period_of,
)
from setsc.wording import counted

log = logging.getLogger(__name__)

MOST_GROUPS = 1000
_BETWEEN_VALUES = re.compile(r"[;|\n]")
_FEWEST_IDS = 100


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
            raise SetscError(
                f"{document.place}: {value[:40]!r} in {self.column!r} {self._why(value)}"
            )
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
            self._values.update(
                part.strip() for each in _values_in(value) for part in each.split(",")
            )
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
            log.info("%s: spellings such as %r and %r make one group.", source, usual[rarer], rarer)
        meanings = {whole: tuple(sorted({usual[v] for v in own})) for whole, own in values.items()}
        if any(len(groups) > 1 for groups in meanings.values()):
            log.info(
                "%s: a row with several values in %r counts for each.", source, grouping.column
            )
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
        # Days that are taken for years spread an export over decades.
        if (example := doubts.get("ymd")) and len(self.years["ymd"]) < len(
            self.years[chosen.order]
        ):
            raise UsageError(
                f"{example.place}: {chosen.value(example)[:40]!r} may have the year first. Give "
                f"--by {by}:ymd, or --by {by}:{chosen.order} if the year comes last."
            )
        if self.undated:
            log.info(
                "%s: %r has no date in %s. Undated rows make a group of their own, with no name.",
                source,
                chosen.column,
                counted(self.undated, "row"),
            )
        return chosen
