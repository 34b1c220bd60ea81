"""Writing Parquet files."""

import datetime
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from setsc.data.read.arrow import Unconverted
from setsc.data.table import Columns, as_text
from setsc.messages import encodable

_BYTES_A_GROUP = 16_000_000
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
        # Probabilities seldom repeat, so a dictionary of them would only cost time.
        repeating = [column.name for column in self.schema if column.type != pa.float64()]
        self.file = pq.ParquetWriter(path, self.schema, use_dictionary=repeating)
        self.waiting: list[Any] = []

    def write(self, columns: Columns) -> None:
        arrays = map(_array, columns, self.schema.types)
        self.waiting.append(pa.record_batch(list(arrays), schema=self.schema))
        if sum(batch.nbytes for batch in self.waiting) > _BYTES_A_GROUP:
            self._flush()

    def _flush(self) -> None:
        self.file.write_table(pa.Table.from_batches(self.waiting))
        self.waiting.clear()

    def close(self) -> None:
        if self.waiting:
            self._flush()
        self.file.close()


def _array(column: Sequence[Any] | np.ndarray, kind: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column, kind, mask=np.isnan(column))
    if kind != pa.string() and Unconverted in map(type, column):
        scalars = (v.scalar if isinstance(v, Unconverted) else pa.scalar(v, kind) for v in column)
        return pa.array(list(scalars), kind)
    is_plain_text = kind == pa.string() and set(map(type, column)) <= {str, NoneType}
    if is_plain_text or kind not in (pa.string(), pa.float64()):
        with suppress(UnicodeError):  # as for half of an emoji
            return pa.array(column, kind)
    is_text = kind == pa.string()
    return pa.array(
        [None if v is None else encodable(as_text(v)) if is_text else float(v) for v in column],
        kind,
    )
