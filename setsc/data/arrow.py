"""Parquet files, read and written, and `datasets` sources."""

import datetime
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import Any

import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from setsc.data.cells import as_text
from setsc.data.headers import column_names
from setsc.data.table import MAX_ROW_CHARACTERS, TOO_LARGE, Columns, Row, Table
from setsc.messages import SetscError, UsageError, encodable, explained

_ROWS_READ_AT_ONCE = 64
_MOST_BYTES_A_ROW = 4 * MAX_ROW_CHARACTERS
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


def read_parquet(path: Path) -> Table:
    def rows() -> Iterator[Row]:
        with _opened(path) as file:
            batches = (b.rename_columns(names) for b in file.iter_batches(_ROWS_READ_AT_ONCE))
            for number, record in enumerate(chain.from_iterable(map(_records, batches)), 1):
                yield Row(number, record or {}, None if record is not None else TOO_LARGE)

    with _opened(path) as file:
        stored, layout = file.schema_arrow, file.metadata
    for group in map(layout.row_group, range(layout.num_row_groups)):
        if group.total_byte_size > max(group.num_rows, 1) * _MOST_BYTES_A_ROW:
            raise SetscError(f"{path} has huge rows: {TOO_LARGE}.")
    names = column_names(stored.names) if len(set(stored.names)) < len(stored) else stored.names
    schema = pa.schema(map(pa.Field.with_name, stored, names), stored.metadata)
    return Table(str(path), rows, names, "row", schema, classes=_class_names(schema))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Spark's timestamps reach the year 9999, which nanoseconds do not."""
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    fault = f"{path} is not readable Parquet"
    with explained(fault, "Export it again."), pq.ParquetFile(path, **options) as file:
        yield file


class Unconverted:
    """A value that Python has no room for, such as a date of infinity. It passes through."""

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar

    def __str__(self) -> str:
        with suppress(pa.ArrowException):
            return self.scalar.cast(pa.string()).as_py()
        return pa.repeat(self.scalar, 1).to_string(skip_new_lines=True)[1:-1].strip()


def _in_python(batch: Any) -> list[Any]:
    def value(scalar: Any) -> Any:
        try:
            return scalar.as_py()
        except (OverflowError, ValueError):
            return Unconverted(scalar)

    with suppress(OverflowError, ValueError):
        return batch.to_pylist()
    rows = zip(*(map(value, column) for column in batch.columns), strict=True)
    return [dict(zip(batch.schema.names, row, strict=True)) for row in rows]


def _records(batch: Any) -> list[dict[str, Any] | None]:
    """None for a row that is too large, which is measured before Python copies it."""
    if batch.nbytes <= MAX_ROW_CHARACTERS:
        return _in_python(batch)

    def size(column: Any) -> int:
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        return (pc.utf8_length(column)[0].as_py() or 0) if is_text else column.nbytes

    rows = (batch.slice(index, 1) for index in range(len(batch)))
    sizes = ((row, sum(map(size, row.columns))) for row in rows)
    return [_in_python(row)[0] if total <= MAX_ROW_CHARACTERS else None for row, total in sizes]


def _class_names(schema: Any) -> dict[str, list[str]]:
    """The names that `datasets` stores for a column of class indices."""
    found: dict[str, list[str]] = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            found |= {column: inner["names"]} if "names" in inner else {}
    return found


def load_split(source: str, split: str | None) -> Any:
    """A split of a saved folder, or of a hub data set given as owner/name or owner/name:config."""
    import datasets

    datasets.disable_progress_bars()
    with explained(f"Could not load the data set {source}", ""):
        if Path(source).is_dir():
            data = datasets.load_from_disk(source)
        else:
            name, _, config = source.partition(":")
            _check_reachable(name)
            data = datasets.load_dataset(name, config or None)
    if not isinstance(data, Mapping):
        return data
    if split in data or (split is None and len(data) == 1):
        return data[split or next(iter(data))]
    raise UsageError(f"{source} has the splits {', '.join(data)}. Choose one with --split.")


def _check_reachable(name: str) -> None:
    """Fail at once where `datasets` would retry for minutes, unless it has a copy to use."""
    import datasets
    from datasets.naming import camelcase_to_snakecase

    *owner, own_name = name.split("/")
    folder = "___".join([*owner, camelcase_to_snakecase(own_name)])
    if not (Path(datasets.config.HF_DATASETS_CACHE) / folder).exists():
        huggingface_hub.dataset_info(name, timeout=10)


def dataset_table(name: str, data: Any) -> Table:
    """Class indices are given as their names."""
    classes = {}
    for column, feature in data.features.items():
        if names := getattr(getattr(feature, "feature", feature), "names", None):
            classes[column] = names

    def named(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):
            return [named(item, names) for item in value]
        return names[value] if value is not None and value >= 0 else None

    def rows() -> Iterator[Row]:
        for number, record in enumerate(data.with_format(None), 1):
            yield Row(number, record | {c: named(record[c], names) for c, names in classes.items()})

    schema = pa.schema([field for field in data.data.schema if field.name not in classes])
    return Table(name, rows, data.column_names, "row", schema)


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
    values = [None if v is None else encodable(as_text(v)) if is_text else float(v) for v in column]
    return pa.array(values, kind)
