"""What the ids show: that rows share one, that files overlap, or that a column could be the id."""

import logging
import re
from array import array

import numpy as np

from setsc.data.read.columns import Part
from setsc.data.read.documents import Corpus, Document
from setsc.errors import UsageError
from setsc.wording import counted

log = logging.getLogger(__name__)

_LIKE_AN_ID = re.compile(r"(?i:[ _-]id$)|[a-z]I[dD]$")
_COMMONPLACE = 20  # Rows with no more characters than this may be alike by chance.


class IdCheck:
    """It keeps eight bytes of each id."""

    def __init__(self, corpus: Corpus, offers_a_column: bool) -> None:
        parts = {part.table.name: part for part in corpus.parts}
        may_overlap = len(parts) > 1 and corpus.options.unique is None
        self._files = {
            name: _File(part, offers_a_column, may_overlap)
            for name, part in parts.items()
            if not corpus.is_merged  # That has settled it.
        }

    def add(self, document: Document) -> None:
        if self._files:
            self._files[document.source].add(document)

    def report(self) -> None:
        for file in self._files.values():
            file.report()
        files = list(self._files.values())
        if count := _in_an_earlier([file.whole_rows for file in files]):
            raise UsageError(
                f"An earlier file has the very same cells as {counted(count, 'row')}, and no id "
                "tells whether the files overlap. Name a column of ids with --id-column, or add "
                "--no-unique to count them all."
            )


class _File:
    def __init__(self, part: Part, offers_a_column: bool, may_overlap: bool) -> None:
        self._part = part
        self._rows = 0
        likely = filter(_LIKE_AN_ID.search, part.columns if offers_a_column else ())
        self._hashes = {
            name: array("q") for name in ([part.id_column] if part.id_column else likely)
        }
        # Two tickets may well have one text, so a text alone shows no overlap.
        has_more = len(part.columns) > len(part.text_columns)
        self._compares_rows = may_overlap and has_more and not part.id_column
        self.whole_rows = array("q")

    def add(self, document: Document) -> None:
        self._rows += 1
        for column, hashes in self._hashes.items():
            if value := document.typed(column):
                hashes.append(hash(value))
        if self._compares_rows and len(document.text) > _COMMONPLACE:
            self.whole_rows.append(hash(frozenset((n, document.typed(n)) for n in document.cells)))

    def report(self) -> None:
        for column, hashes in self._hashes.items():
            distinct = len(np.unique(hashes))
            if self._part.id_column and distinct < len(hashes):
                log.info(
                    "%s: %s have %s in %r. Each row is a document of its own, so counts and shares "
                    "are of rows. --join %r makes one of each id's rows, and `classify --unique` "
                    "keeps the last.",
                    *(self._part.table.name, counted(len(hashes), "row")),
                    *(counted(distinct, "id"), column, column),
                )
            elif not self._part.id_column and distinct == self._rows > 0:
                log.info(
                    "Hint: rows are numbered from 1. For your own ids, add --id-column %r.", column
                )
                break


def _in_an_earlier(files: list["array[int]"]) -> int:
    """How many of the hashes are in an earlier file too."""
    if len(files) < 2:
        return 0
    numbers = np.repeat(np.arange(len(files), dtype=np.int32), list(map(len, files)))
    _, firsts, which = np.unique(np.concatenate(files), return_index=True, return_inverse=True)
    return int((numbers[firsts][which] < numbers).sum())
