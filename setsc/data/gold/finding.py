"""Which of a table's columns hold the gold labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from setsc.data.cells import as_text, cell, is_empty
from setsc.data.gold import parsing
from setsc.data.gold.parsing import FLAGS
from setsc.data.gold.rows import answer_columns
from setsc.data.headers import GOLD_NAMES, SHEET_GOLD, is_predictions_column, stem
from setsc.data.labels import Label, LabelNames, fold, name_key
from setsc.data.read.columns import named_column, obvious_column
from setsc.data.read.documents import Corpus
from setsc.data.table import Document
from setsc.messages import SetscError, UsageError, counted, log, some, suggestion

_NEGATION = re.compile(r"\b(not?|non|without)\W*$")


@dataclass(frozen=True)
class GoldOptions:
    columns: Sequence[str] = ()
    new_labels: Sequence[str] = ()
    otherwise: str | None = None  # a name that means no label
    are_corrections: bool = False  # they outrank the label list's groups
    is_random: bool = False  # the user calls the rows a random sample
    dropped: Sequence[str] = ()  # labels that the list no longer has, whose answers are passed over


@dataclass(frozen=True)
class GoldColumns:
    """Their cells name the labels that apply, or else each says yes or no to one label."""

    columns: list[str]
    label_of: dict[str, str] | None = None


@dataclass
class ColumnFinder:
    corpus: Corpus
    documents: Sequence[Document]
    labels: Sequence[Label]  # Without any, the label set is whatever the columns hold.
    options: GoldOptions

    def __post_init__(self) -> None:
        corpus, documents = self.corpus, self.documents
        self.names = LabelNames(self.labels)
        in_rows = (column for document in documents for column in document.cells)
        self.every = list(dict.fromkeys([*corpus.columns, *in_rows]))
        taken = corpus.text_columns + corpus.id_columns
        self.candidates = [column for column in self.every if column not in taken]

    def find(self) -> GoldColumns:
        found = self._as_asked() if self._is_asked() else self._by_header()
        if not found.label_of:
            found = self._with_continuations(found.columns)
            self._warn_of_unread_names(found.columns)
        if self.options.are_corrections:
            self._announce_corrections(found)
        return found

    def _is_asked(self) -> bool:
        """A sheet from `setsc sample` may be read beside other files, which the flag is for."""
        asked = set(map(fold, self.options.columns))
        is_for_others = self.corpus.is_sheet and asked.isdisjoint(map(fold, self.every))
        return bool(asked) and not is_for_others

    def _as_asked(self) -> GoldColumns:
        source = self.corpus.name
        asked = self.options.columns
        chosen = [named_column(source, self.every, name, "--gold-column") for name in asked]
        are_flags = all(map(self._holds_flags, chosen))
        if not self.labels:
            if are_flags and len(chosen) > 1:
                return GoldColumns(chosen, {column: column for column in chosen})
            return GoldColumns(chosen)
        label_of = self._flag_columns(chosen)
        if len(label_of) == len(chosen) and not self._is_place_of_two(label_of):
            if missing := self._missing(label_of):
                self._say_unknown(missing)
            return GoldColumns(list(label_of), label_of)
        if are_flags and len(chosen) > 1 and not self._share_of_names(chosen[0], self.names):
            unmatched = next(column for column in chosen if column not in label_of)
            raise UsageError(
                f"{source}: {unmatched!r} holds a yes or no, but its name does not end in a label. "
                f"Rename it to the one that it stands for.{suggestion(unmatched, self.names.exact)}"
            )
        return GoldColumns(chosen)

    def _is_place_of_two(self, label_of: dict[str, str]) -> bool:
        """With two labels, a lone 0/1 column such as `is_positive` also gives the first at 0."""
        if len(self.labels) != 2 or list(label_of.values()) != [self.labels[1].name]:
            return False
        (column,) = label_of
        return not self.names.knows(column) and self._values(column) <= {"0", "1", ""}

    def _by_header(self) -> GoldColumns:
        if self.labels:
            # A label may be called `gold` or `topic`, as a column of names often is.
            usual = {name for group in GOLD_NAMES for name in group}
            possible = [c for c in self.candidates if fold(c) not in usual or self._holds_flags(c)]
            label_of = self._flag_columns(possible)
            rest = [column for column in self.candidates if column not in label_of]
        else:
            label_of = {c: c for c in self.candidates if self._holds_flags(c)}
            rest = self.candidates
        rest = [column for column in rest if stem(column) == fold(column)]
        answers = [stem(column) for column in answer_columns(self.documents, rest)]
        named = obvious_column(self.corpus.name, rest, [answers, *GOLD_NAMES], "--gold-column")
        missing = self._missing(label_of)
        # A flag for every label outranks a column that is only called `tags` or the like.
        has_every_flag = bool(self.labels and label_of) and not missing
        if named and (not has_every_flag or fold(named) in GOLD_NAMES[0] + GOLD_NAMES[1]):
            return GoldColumns([named])
        if not label_of:
            raise self._no_column()
        for name in missing:
            if near := suggestion(name, list(filter(self._holds_flags, rest))):
                raise SetscError(
                    f"{self.corpus.name} has a 0/1 column for some labels, but none for {name!r}."
                    f"{near} Rename that, or give --new-label."
                )
        if missing:
            self._say_unknown(missing)
        return GoldColumns(list(label_of), label_of)

    def _say_unknown(self, missing: Sequence[str]) -> None:
        log.info(f"{self.corpus.name} has no column for {some(missing)}, so that is unknown.")

    def _flag_columns(self, columns: Sequence[str]) -> dict[str, str]:
        """Those that are named for a label, and those with flags whose names end in one."""
        label_of = {}
        by_prefix: dict[str, dict[str, str]] = {}
        for column in columns:
            if (place := self.names.find(column)) is not None:
                label_of[column] = self.labels[place].name
            elif (ending := self._label_at_end(column)) and self._holds_flags(column):
                prefix, name = ending
                by_prefix.setdefault(prefix, {})[column] = name
        # Two questions can offer the same choices, and only the user can say which is meant.
        if len(by_prefix) == 1 or (by_prefix and self._is_asked()):
            for prefixed in by_prefix.values():
                label_of |= {c: n for c, n in prefixed.items() if n not in label_of.values()}
        return label_of

    def _label_at_end(self, column: str) -> tuple[str, str] | None:
        """What comes before the label, and the label: `theme/` and `price`, in `theme/price`."""
        key = name_key(column)
        for gap in re.finditer(r"\W+", key):
            prefix = key[: gap.end()]
            ending = key[gap.end() :]
            for name in (ending, ending[:-1] if ending.endswith((")", "]")) else ending):
                place = self.names.find(name)
                if place is not None and not _NEGATION.search(prefix):
                    return prefix, self.labels[place].name
        return None

    def _missing(self, label_of: dict[str, str]) -> list[str]:
        """The labels that need a column and have none."""
        new = {self.names.find(name) for name in self.options.new_labels}
        covered = {*label_of.values(), *(label.parent for label in self.labels)}
        labels = (label for place, label in enumerate(self.labels) if place not in new)
        return [label.name for label in labels if label.name not in covered]

    def _with_continuations(self, chosen: list[str]) -> GoldColumns:
        """A row's labels may go on in more columns: repeated, numbered, or with no header."""
        names = self._names_in(chosen)
        firsts = set(map(fold, chosen))
        repeated = [c for c in self.candidates if stem(c) != fold(c) and stem(c) in firsts]
        more = []
        for column in self.every[self.every.index(chosen[-1]) + 1 :]:
            is_free = column in self.candidates and column not in repeated
            if not is_free or not self._values(column) - {""}:
                continue
            is_numbered = re.sub(r"[ .#]*\d+$", "", fold(column)) in firsts
            if is_numbered and not self._is_asked():
                is_read = not self.labels or self._could_be_labels(column)
            else:
                has_no_header = re.fullmatch(r"column_\d+", column) is not None
                is_read = has_no_header and self._share_of_names(column, names) >= 0.5
            if is_read:
                more.append(column)
        if more:
            log.info(
                f"{self.corpus.name}: the labels go on in {some(list(map(repr, more)))}, which is "
                "read too."
            )
        return GoldColumns([*chosen, *repeated, *more])

    def _warn_of_unread_names(self, chosen: list[str]) -> None:
        names = self._names_in(chosen)
        for column in self.candidates:
            if column in chosen or is_predictions_column(column) or column == "options":
                continue
            # Any column of numbers would pass for one of codes.
            words = [text for text in self._cells(column) if parsing.numbers(text) is None]
            if count := sum(parsing.holds_names(text, names) for text in words):
                log.warning(
                    f"{self.corpus.name}: the column {column!r} has label names in "
                    f"{counted(count, 'row')}, and is not read. The labels come from "
                    f"{chosen[0]!r}; move them there, or repeat --gold-column."
                )

    def _announce_corrections(self, found: GoldColumns) -> None:
        is_output = any(map(is_predictions_column, self.every))
        if is_output and not self.corpus.is_sheet:  # Any other column is the export's own.
            raise self._no_column()
        columns = some(list(map(repr, found.columns)))
        log.info(f"{self.corpus.name}: the corrections come from {columns}.")

    def _no_column(self) -> UsageError:
        listing = f"The columns: {', '.join(map(repr, self.every))}."
        if not self.options.are_corrections:
            fault = f"{self.corpus.name}: no column is clearly the gold labels."
            return UsageError(f"{fault} Name it with --gold-column. {listing}")
        if not any(map(is_predictions_column, self.every)):
            fault = f"{self.corpus.name}: no column is clearly the corrections."
            return UsageError(f"{fault} Rename it to {SHEET_GOLD}. {listing}")
        return UsageError(
            f"{self.corpus.name} is an output of setsc, which cannot tell the cells of "
            f"predicted_labels that you changed from its own. Add a column {SHEET_GOLD}, and fill "
            f"it in for the rows to correct. If you checked every row, rename predicted_labels to "
            f"{SHEET_GOLD}, and write none in its empty cells."
        )

    def _names_in(self, columns: Sequence[str]) -> LabelNames:
        if self.labels:
            return self.names
        values = (parsing.parsed(cell(d.cells, c)) for c in columns for d in self.documents)
        return LabelNames([Label(name, name) for name in parsing.names_in(values)])

    def _share_of_names(self, column: str, names: LabelNames) -> float:
        cells = self._cells(column)
        return sum(parsing.holds_names(text, names) for text in cells) / max(len(cells), 1)

    def _could_be_labels(self, column: str) -> bool:
        are_numbers = all(parsing.numbers(text) for text in self._cells(column))
        return are_numbers or self._share_of_names(column, self.names) > 0

    def _holds_flags(self, column: str) -> bool:
        values = self._values(column)
        return values <= FLAGS.keys() and not values <= {"", "na"}

    def _values(self, column: str) -> set[str]:
        return {as_text(cell(d.cells, column)).strip().lower() for d in self.documents}

    def _cells(self, column: str) -> list[str]:
        """Those that hold something."""
        values = (cell(document.cells, column) for document in self.documents)
        return [as_text(value) for value in values if not is_empty(value) and value != "NA"]
