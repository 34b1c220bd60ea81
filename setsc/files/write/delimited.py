"""Writing CSV and TSV, a block of columns at a time."""

from collections.abc import Sequence
from itertools import groupby
from typing import IO, Any

import numpy as np

from setsc.files.formulas import FormulaGuard
from setsc.files.table import Columns, as_text

_MILLIONTHS = 1_000_000
_END = "\r\n"


class DelimitedWriter:
    def __init__(self, stream: IO[str], columns: Sequence[str], delimiter: str) -> None:
        self.stream = stream
        self.delimiter = delimiter
        self.guard = FormulaGuard()
        # Each probability after its delimiter, spelled when it is first met. The last is for NaN.
        self._spelled = np.zeros(_MILLIONTHS + 2, "S9")
        self._spelled[-1] = delimiter
        self.write([[name] for name in columns])

    def write(self, columns: Columns) -> None:
        runs = groupby(columns, key=lambda column: isinstance(column, np.ndarray))
        parts = [
            self._probabilities(list(run)) if are_probabilities else self._cells(list(run))
            for are_probabilities, run in runs
        ]
        lines = (line[1:] or '""' for line in map("".join, zip(*parts, strict=True)))
        self.stream.write(_END.join([*lines, ""]))

    def close(self) -> None:
        self.guard.report()

    def _cells(self, columns: Sequence[Any]) -> list[str]:
        """Each row's, with a delimiter before each cell."""
        quoted = (self._quoted(self.guard.column(column)) for column in columns)
        return list(map(self.delimiter.join, zip([""] * len(columns[0]), *quoted, strict=True)))

    def _quoted(self, cells: Sequence[str]) -> Sequence[str]:
        """As the csv module would, which takes several times as long."""
        delimiter = self.delimiter
        return [
            '"' + cell.replace('"', '""') + '"'
            if delimiter in cell or '"' in cell or "\n" in cell or "\r" in cell
            else cell
            for cell in cells
        ]

    def _probabilities(self, columns: Sequence[Any]) -> list[str]:
        """The same. They are most of a file, and spelling each would take most of its time."""
        places = np.nan_to_num(np.rint(np.column_stack(columns) * _MILLIONTHS), nan=-1).astype(int)
        is_new = self._spelled.view(np.uint8)[:: self._spelled.itemsize][places] == 0
        new = np.unique(places[is_new])
        self._spelled[new] = [self.delimiter + as_text(p) for p in (new / _MILLIONTHS).tolist()]
        rows = np.full((len(places), len(columns) + 1), b"\n", self._spelled.dtype)
        rows[:, :-1] = self._spelled[places]
        return rows.tobytes().translate(None, b"\0").decode().splitlines()
