"""`--join` and `--unique`: rows that belong together, wherever in the files they stand.

The rows wait in a temporary database on disk, so memory does not grow with them.
"""

import logging
import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

from setsc.errors import UsageError
from setsc.files.read.columns import Part, cell, text_of
from setsc.files.table import (
    BETWEEN_TEXTS,
    MAX_ROW_CHARACTERS,
    SHEET_GOLD,
    Row,
    as_text,
    is_empty,
)
from setsc.labels import fold
from setsc.wording import counted

log = logging.getLogger(__name__)

_SAVED_TOGETHER = 60  # seconds
_TOO_LONG = f"its rows hold over {MAX_ROW_CHARACTERS:,} characters; check the column of --join"
_IN_ORDER = """
    SELECT first, part, content FROM firsts CROSS JOIN rows USING (key) ORDER BY first, number
"""
_HAS_ANOTHER = "EXISTS (SELECT 1 FROM rows AS other WHERE other.key = rows.key AND other.{})"


class Merged:
    def __init__(
        self, parts: Sequence[Part], rows: Iterable[tuple[int, Row]], unique: bool | None
    ) -> None:
        """Each row comes with the number of its part."""
        self._parts = parts
        self._joins = any(part.join_column for part in parts)
        self._answer_columns = {
            part.table.name: [name for name in part.columns if fold(name) == fold(SHEET_GOLD)]
            for part in parts
        }
        self._database = sqlite3.connect("", check_same_thread=False)
        run = self._database.execute
        run("CREATE TABLE rows (number INTEGER PRIMARY KEY, key, part, text, content)")
        self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", self._records(rows))
        run("CREATE INDEX by_key ON rows (key, number, part, text)")
        run("CREATE INDEX by_part ON rows (key, part)")
        if unique:
            self._keep_the_last()
        elif unique is None and len(parts) > 1:
            self._count_overlap_once()
        if not self._joins:
            run("UPDATE rows SET key = number")
        run("CREATE TABLE firsts (first INTEGER PRIMARY KEY, key)")
        run("INSERT INTO firsts SELECT min(number), key FROM rows GROUP BY key")

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        for _, records in groupby(self._database.execute(_IN_ORDER), key=itemgetter(0)):
            rows = ((part, Row(*pickle.loads(content))) for _, part, content in records)
            part, first = next(rows)
            yield part, self._joined(self._parts[part], first, rows)

    def _records(self, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[object, ...]]:
        for number, (index, row) in enumerate(rows):
            part = self._parts[index]
            column = part.join_column if self._joins else part.id_column
            value = as_text(cell(row.cells, column)).strip() if column else ""
            text, error = text_of(part, row.cells)
            # A row with no such value stands alone. So does an unreadable one, whose cells may be
            # out of place.
            key = value.encode(errors="replace") if value and not (row.error or error) else number
            words = hash(" ".join(text.split()))
            yield number, key, index, words, pickle.dumps((row.line, row.cells, row.error))

    def _keep_the_last(self) -> None:
        run = self._database.execute
        is_outdated = _HAS_ANOTHER.format(
            "part > rows.part" if self._joins else "number > rows.number"
        )
        run(f"CREATE TABLE gone AS SELECT number, key, text FROM rows WHERE {is_outdated}")
        gone = run("DELETE FROM rows WHERE number IN (SELECT number FROM gone)").rowcount
        (differing,) = run(
            "SELECT count(*) FROM (SELECT key, text FROM gone EXCEPT SELECT key, text FROM rows)"
        ).fetchone()
        if gone:
            log.info("Left out %s whose id comes again later (--unique).", counted(gone, "row"))
        if differing:
            log.info("%s of those had another text than the row that was kept.", f"{differing:,}")

    def _count_overlap_once(self) -> None:
        run = self._database.execute
        comes_again = _HAS_ANOTHER.format("part > rows.part AND other.text = rows.text")
        if gone := run(f"DELETE FROM rows WHERE {comes_again}").rowcount:
            log.info("Left out %s that a later file has too.", counted(gone, "row"))
        query = f"SELECT key, part FROM rows WHERE {_HAS_ANOTHER.format('part > rows.part')}"
        if not self._joins and (clash := run(query).fetchone()):
            (last,) = run("SELECT max(part) FROM rows WHERE key = ?", clash[:1]).fetchone()
            earlier, later = (self._parts[number].table.name for number in (clash[1], last))
            raise UsageError(
                f"The id {clash[0].decode()[:40]!r} has one text in {earlier} and another in "
                f"{later}. If the later file is newer, add --unique to keep its row. If each file "
                "numbers its own rows, add --no-unique to keep both. If each row is a message of "
                "a ticket, use --join."
            )

    def _joined(self, part: Part, first: Row, others: Iterator[tuple[int, Row]]) -> Row:
        """The later texts follow the first row's last, so that a sheet gives the same document."""
        texts = []
        size = 0
        lines = []
        cells = first.cells
        answers = self._answer_columns[part.table.name]
        for index, row in others:
            lines.append(row.line)
            if size <= MAX_ROW_CHARACTERS:
                texts.append(text_of(self._parts[index], row.cells)[0])
                size += len(texts[-1])
            for name in answers:  # It may be typed beside any message.
                cells[name] = cell(row.cells, name) if is_empty(cells.get(name)) else cells[name]
        if not lines:
            return first
        if size > MAX_ROW_CHARACTERS:
            return replace(first, error=_TOO_LONG, more_lines=lines)
        last = part.text_columns[-1]
        own, _ = text_of(replace(part, text_columns=[last]), cells)
        cells[last] = BETWEEN_TEXTS.join(filter(None, [own, *texts]))
        return replace(first, more_lines=lines)


def check_for_unique(parts: Sequence[Part], files: Sequence[Path]) -> None:
    for part in parts:
        if part.columns and not part.id_column:
            raise UsageError(
                f"{part.table.name} has no column of ids, by which --unique knows a row again. "
                "Name one with --id-column."
            )
    for earlier, later in pairwise(filter(Path.is_file, files)):
        if earlier.stat().st_mtime > later.stat().st_mtime + _SAVED_TOGETHER:
            log.info(
                "Hint: --unique prefers the rows of %s, though %s is newer. Name the newest last.",
                *(later, earlier),
            )
            break
