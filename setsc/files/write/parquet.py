"""Writing Parquet files."""

import datetime
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from setsc.files.table import as_text

_ROWS_AT_ONCE = 1024
_TYPES: dict[frozenset[Any], Any] = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({float, int}): pa.float64(),
    frozenset({Decimal}): pa.float64(),
    frozenset({Decimal, int}): pa.float64(),
    frozenset({datetime.datetime}): pa.timestamp("us"),
    frozenset({list[str]}): pa.list_(pa.string()),
}


class ParquetWriter:
    def __init__(self, path: Path, columns: Sequence[str], types: Mapping[str, Any]) -> None:
        """`types` has an Arrow type, or the set of Python types seen; a mixture becomes text."""
        kinds = (types.get(name, set()) for name in columns)
        arrow = (_TYPES.get(frozenset(k), pa.string()) if isinstance(k, set) else k for k in kinds)
        self.schema = pa.schema(zip(columns, arrow, strict=True))
        self.file = pq.ParquetWriter(path, self.schema)
        self.waiting: list[dict[str, Any]] = []

    def write(self, record: dict[str, Any]) -> None:
        self.waiting.append(record)
        if len(self.waiting) == _ROWS_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        columns = [[_fit(r.get(f.name), f.type) for r in self.waiting] for f in self.schema]
        self.file.write_table(pa.table(columns, schema=self.schema))
        self.waiting.clear()

    def close(self) -> None:
        if self.waiting:
            self._flush()
        self.file.close()


def _fit(value: Any, kind: Any) -> Any:
    if value is None:
        return None
    if kind == pa.string():
        return as_text(value).encode(errors="replace").decode()
    return float(value) if kind == pa.float64() else value
