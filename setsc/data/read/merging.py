"""Rows that belong together or come twice, wherever in the files they stand.

The rows wait on disk, and memory holds a few numbers for each.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from setsc.data.cells import BETWEEN_TEXTS, as_text, cell, is_empty
from setsc.data.headers import SHEET_GOLD
from setsc.data.labels import fold
from setsc.data.read.columns import text_of
from setsc.data.table import MAX_ROW_CHARACTERS, Document, ReadOptions, Row, Table
from setsc.messages import UsageError, counted, log
from setsc.storage import Spool

_SAVED_TOGETHER = 60  # seconds
_TOO_LONG = f"its rows hold over {MAX_ROW_CHARACTERS:,} characters; check the column of --join"
_NEARLY_ALL = 0.9  # If so many of a file's ids had other texts, it may number its own rows.
_COMMONPLACE = 20  # Rows with no more characters than this may be alike by chance.


class Merged:
    def __init__(
        self, tables: Sequence[Table], rows: Iterable[tuple[int, Row]], options: ReadOptions
    ) -> None:
        """Each row comes with the number of its table."""
        self._tables = tables
        self._joins = any(table.join_column for table in tables)
        self._answer_columns = {
            table.name: [name for name in table.columns if fold(name) == fold(SHEET_GOLD)]
            for table in tables
        }
        self._rows = Spool()
        facts = array("q")
        for index, row in rows:
            facts.extend(self._facts(index, row))
            self._rows.append((index, row.line, row.cells, row.error))
        # For each row: its table, and hashes of its key, and of its key with its text.
        self._places, self._keys, self._versions = np.reshape(facts, (-1, 3)).T
        self._kept = np.arange(len(self._rows))
        if options.unique:
            self._keep_the_last()
        elif options.unique is None and len(tables) > 1:
            self._count_overlap_once(options.is_in_order)

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        kept = self._kept
        firsts = -_highest(-kept, self._keys[kept]) if self._joins else kept
        in_order = np.lexsort((kept, firsts))
        for _, places in groupby(in_order, key=firsts.__getitem__):
            rows = (self._row(kept[place]) for place in places)
            table, first = next(rows)
            yield table, self._joined(self._tables[table], first, rows)

    def _row(self, number: int) -> tuple[int, Row]:
        index, *fields = self._rows[number]
        return index, Row(*fields)

    def _key(self, index: int, row: Row) -> str:
        column = self._tables[index].join_column if self._joins else self._tables[index].id_column
        return as_text(cell(row.cells, column)).strip() if column else ""

    def _facts(self, index: int, row: Row) -> tuple[int, int, int]:
        text, error = text_of(self._tables[index], row.cells)
        # A row with no key stands alone. So does an unreadable one, whose cells may have slipped.
        key = hash((not (row.error or error) and self._key(index, row)) or len(self._rows))
        return index, key, hash((key, " ".join(text.split())))

    def _keep_the_last(self) -> None:
        order = self._places if self._joins else self._kept
        is_last = order == _highest(order, self._keys)
        self._kept = np.flatnonzero(is_last)
        if gone := int((~is_last).sum()):
            log.info(f"Left out {counted(gone, 'row')} whose id comes again later (--unique).")
        if differing := len(np.setdiff1d(self._versions, self._versions[is_last])):
            log.info(f"{differing:,} of those had another text than the row that was kept.")

    def _count_overlap_once(self, is_in_order: bool) -> None:
        self._kept = kept = np.flatnonzero(self._places == _highest(self._places, self._versions))
        if gone := len(self._rows) - len(kept):
            log.info(f"Left out {counted(gone, 'row')} that a later file has too.")
        lasts = _highest(self._places[kept], self._keys[kept])
        clashes = np.flatnonzero(self._places[kept] < lasts)
        if self._joins or not clashes.size:
            return
        sizes = np.bincount(self._places)
        room = np.minimum(sizes, np.r_[0, np.maximum.accumulate(sizes)[:-1]]).clip(10)
        edited = np.bincount(lasts[clashes], minlength=len(room))
        if is_in_order and (edited < _NEARLY_ALL * room).all():
            log.info(f"Left out {counted(len(clashes), 'row')} that a later file has edited.")
            self._kept = np.delete(kept, clashes)
            return
        index, row = self._row(kept[clashes[0]])
        earlier, later = (self._tables[n].name for n in (index, lasts[clashes[0]]))
        raise UsageError(
            f"The id {self._key(index, row)[:40]!r} has one text in {earlier} and another in "
            f"{later}. If the later file is newer, add --unique to keep its row. If each file "
            "numbers its own rows, add --no-unique to keep both. If each row is a message of "
            "a ticket, use --join."
        )

    def _joined(self, table: Table, first: Row, others: Iterator[tuple[int, Row]]) -> Row:
        """The later texts follow the first row's last, so that a sheet gives the same document."""
        texts = []
        size = 0
        lines = []
        cells = first.cells
        answers = self._answer_columns[table.name]
        for index, row in others:
            lines.append(row.line)
            if size <= MAX_ROW_CHARACTERS:
                texts.append(text_of(self._tables[index], row.cells)[0])
                size += len(texts[-1])
            for name in answers:  # It may be typed beside any message.
                cells[name] = cell(row.cells, name) if is_empty(cells.get(name)) else cells[name]
        if not lines:
            return first
        if size > MAX_ROW_CHARACTERS:
            return replace(first, error=_TOO_LONG, more_lines=lines)
        last = table.text_columns[-1]
        own, _ = text_of(replace(table, text_columns=[last]), cells)
        cells[last] = BETWEEN_TEXTS.join(filter(None, [own, *texts]))
        return replace(first, more_lines=lines)


def _highest(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each value, the highest of those with its key."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    highest = values[firsts]
    np.maximum.at(highest, groups, values)
    return highest[groups]


def check_for_unique(tables: Sequence[Table], files: Sequence[Path]) -> None:
    for table in tables:
        if table.columns and not table.id_column:
            fault = f"{table.name} has no column of ids, by which --unique knows a row again."
            raise UsageError(f"{fault} Name one with --id-column.")
    for earlier, later in pairwise(filter(Path.is_file, files)):
        if earlier.stat().st_mtime > later.stat().st_mtime + _SAVED_TOGETHER:
            notice = f"Hint: --unique prefers the rows of {later}, though {earlier} is newer."
            log.info(f"{notice} Name the newest last.")
            break


class IdCheck:
    """It keeps eight bytes of each row."""

    def __init__(self, tables: Sequence[Table], unique: bool | None) -> None:
        self._tables = {table.name: table for table in tables}
        self._may_overlap = len(self._tables) > 1 and unique is None
        self._ids = {name: array("q") for name in self._tables}
        self._rows = {name: array("q") for name in self._tables}

    def add(self, document: Document) -> None:
        if not (table := self._tables.get(document.source)):
            return
        if table.id_column and (value := document.typed(table.id_column)):
            self._ids[document.source].append(hash(value))
        # Two tickets may well have one text, so a text alone shows no overlap.
        has_other_columns = len(table.columns) > len(table.text_columns)
        has_more = has_other_columns and len(document.text) > _COMMONPLACE
        if self._may_overlap and has_more and not table.id_column:
            cells = frozenset((name, document.typed(name)) for name in document.cells)
            self._rows[document.source].append(hash(cells))

    def report(self) -> None:
        for name, hashes in self._ids.items():
            if (distinct := len(np.unique(hashes))) < len(hashes):
                log.info(
                    f"{name}: {counted(len(hashes), 'row')} have {counted(distinct, 'id')} in "
                    f"{self._tables[name].id_column!r}. Each row is a document of its own, so "
                    "counts and shares are of rows. --join makes one of each id's rows, and "
                    "`classify --unique` keeps the last."
                )
        if not self._may_overlap:
            return
        files = np.repeat(np.arange(len(self._rows)), list(map(len, self._rows.values())))
        if count := int((_highest(files, np.concatenate(list(self._rows.values()))) > files).sum()):
            raise UsageError(
                f"A later file has the very same cells as {counted(count, 'row')}, and no id "
                "tells whether the files overlap. Name a column of ids with --id-column, or add "
                "--no-unique to count them all."
            )
