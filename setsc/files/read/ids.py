"""What a file's ids show: that rows share one, or that another column could serve as one."""

import logging
import re
from array import array
from collections.abc import Sequence

import numpy as np

from setsc.files.read.columns import Part, cell
from setsc.files.read.documents import Document
from setsc.files.table import as_text
from setsc.wording import counted

log = logging.getLogger(__name__)

_LIKE_AN_ID = re.compile(r"(?i:[ _-]id$)|[a-z]I[dD]$")


class IdCheck:
    """It keeps eight bytes of each id."""

    def __init__(self, parts: Sequence[Part], offers_a_column: bool) -> None:
        self._parts = {part.table.name: part for part in parts}
        self._rows = dict.fromkeys(self._parts, 0)
        self._hashes: dict[str, dict[str, array[int]]] = {}  # by file, then by column
        for name, part in self._parts.items():
            likely = filter(_LIKE_AN_ID.search, part.columns if offers_a_column else ())
            columns = [part.id_column] if part.id_column else likely
            self._hashes[name] = {column: array("q") for column in columns}

    def add(self, document: Document) -> None:
        self._rows[document.source] += 1
        for column, hashes in self._hashes[document.source].items():
            if value := as_text(cell(document.cells, column)).strip():
                hashes.append(hash(value))

    def report(self) -> None:
        for name, part in self._parts.items():
            for column, hashes in self._hashes[name].items():
                distinct = len(np.unique(hashes))
                if part.id_column and distinct < len(hashes):
                    log.warning(
                        "%s: %s have %s in %r. Each row is a document of its own, so counts and "
                        "shares are of rows. For one result an id, export a row for each.",
                        *(name, counted(len(hashes), "row"), counted(distinct, "id"), column),
                    )
                elif not part.id_column and distinct == self._rows[name] > 0:
                    log.info(
                        "Hint: rows are numbered from 1. For your own ids, add --id-column %r.",
                        column,
                    )
                    break
