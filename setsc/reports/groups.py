"""Grouping documents by a column's value, or by the periods of its dates."""

import datetime
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from setsc.errors import SetscError, UsageError
from setsc.files.read.columns import cell, column_for
from setsc.files.read.documents import Document
from setsc.reports.dates import (
    PERIODS,
    has_day_and_month_in_doubt,
    is_a_month,
    is_undated,
    period_of,
)
from setsc.wording import counted

log = logging.getLogger(__name__)

_SEVERAL_VALUES = re.compile(r"[;|\n]|^\[.*,")


@dataclass(frozen=True)
class Grouping:
    column: str
    period: str | None = None
    order: str = "mdy"  # of a date's day, month and year
    usual: Mapping[str, str] = field(default_factory=dict)  # for each rarer spelling of a value

    def value(self, document: Document) -> str:
        return document.typed(self.column)

    def of(self, document: Document) -> str:
        """The document's group, which is empty if it has no value or no date."""
        value = self.value(document)
        if not self.period:
            return self.usual.get(value, value)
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
        self.counts: Counter[str] = Counter()

    def add(self, document: Document) -> None:
        self.counts[self.grouping.value(document)] += 1

    def verdict(self, source: str, columns: Sequence[str]) -> Grouping:
        grouping = _as_named(self.grouping, source, columns)
        spellings = defaultdict(list)
        for value, _ in self.counts.most_common():
            spellings[" ".join(unicodedata.normalize("NFKC", value).casefold().split())].append(
                value
            )
        usual = {rarer: first for first, *others in spellings.values() for rarer in others}
        if usual:
            rarer, first = next(iter(usual.items()))
            log.info("%s: spellings such as %r and %r make one group.", source, first, rarer)
        if several := [value for value in self.counts if self._holds_several(value)]:
            log.warning(
                "%s: %r holds several values in %s, such as %s. Each such cell is a group of its "
                "own, and counts for none of its values. Give --by a column with one value a row.",
                source,
                grouping.column,
                counted(sum(self.counts[value] for value in several), "row"),
                several[0][:60],
            )
        return replace(grouping, usual=usual)

    def _holds_several(self, value: str) -> bool:
        """A comma may be part of a name, so there the pieces must also be values on their own."""
        pieces = [piece.strip() for piece in value.split(",")]
        are_values = len(pieces) > 1 and all(piece in self.counts for piece in pieces)
        return are_values or bool(_SEVERAL_VALUES.search(value))


class _OrderTrial:
    """Reads each date in every order that is still possible. The first of these is preferred."""

    def __init__(self, by: str, candidates: list[Grouping]) -> None:
        self.by = by
        self.candidates = candidates
        self.is_given = len(candidates) == 1
        self.differing: dict[tuple[str, str], Document] = {}  # by two orders, a date they split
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
                groups[candidate.order] = candidate.of(document)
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
            log.warning(
                "%s: %r mixes %s with dates that are text, such as %r in %s. A spreadsheet does "
                "that when it takes the day for the month, and those cells are then wrong. Use "
                "the export as it was before a spreadsheet opened it.",
                *(source, chosen.column, counted(self.date_cells, "date cell")),
                *(chosen.value(self.first_typed)[:40], self.first_typed.where),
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
