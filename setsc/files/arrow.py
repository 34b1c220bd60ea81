"""Parquet files and `datasets` sources in, and Parquet out."""

import datetime
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from setsc.errors import SetscError, UsageError, first_line
from setsc.files.table import Row, Table, as_text

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 1024
_TYPES: dict[frozenset[Any], Any] = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({datetime.datetime}): pa.timestamp("us"),
    frozenset({list[str]}): pa.list_(pa.string()),
    **{
        frozenset({kind, *also}): pa.float64() for kind in (float, Decimal) for also in ((), (int,))
    },
}


def read_parquet(path: Path) -> Table:
    def explained(error: Exception) -> SetscError:
        return SetscError(f"{path} is not readable Parquet ({first_line(error)}). Export it again.")

    def records() -> Iterator[dict[str, Any]]:
        try:
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                for batch in file.iter_batches(_ROWS_AT_ONCE):
                    yield from batch.to_pylist()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise explained(error) from None

    try:
        schema = pq.read_schema(path)
    except (pa.ArrowException, OSError) as error:
        raise explained(error) from None
    return Table(str(path), _numbered(records), schema.names, "row", schema)


def is_saved_dataset(folder: Path) -> bool:
    marks = (("dataset_dict.json",), ("state.json", "dataset_info.json"))
    return any(all((folder / name).is_file() for name in mark) for mark in marks)


def load_dataset(source: str, split: str | None) -> Any:
    """A split of a saved folder, or of a hub data set given as owner/name or owner/name:config."""
    import datasets

    datasets.disable_progress_bars()
    try:
        if is_saved_dataset(Path(source)):
            data = datasets.load_from_disk(source)
        else:
            name, _, config = source.partition(":")
            _check_reachable(name)
            data = datasets.load_dataset(name, config or None)
    except Exception as error:  # Network, cache and format errors have no common base class.
        raise SetscError(f"Could not load the data set {source} ({first_line(error)}).") from None
    if not isinstance(data, Mapping):
        return data
    if split in data or (split is None and len(data) == 1):
        return data[split or next(iter(data))]
    raise UsageError(f"{source} has the splits {', '.join(data)}. Choose one with --split.")


def _check_reachable(name: str) -> None:
    """Fail at once where `datasets` would retry for minutes, unless it has a copy to use."""
    import datasets
    from huggingface_hub import dataset_info

    if not (Path(datasets.config.HF_DATASETS_CACHE) / name.replace("/", "___")).exists():
        dataset_info(name, timeout=10)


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

    def records() -> Iterator[dict[str, Any]]:
        for record in data.with_format(None):
            yield record | {column: named(record[column], n) for column, n in classes.items()}

    schema = pa.schema([field for field in data.data.schema if field.name not in classes])
    return Table(name, _numbered(records), data.column_names, "row", schema)


def _numbered(records: Callable[[], Iterable[dict[str, Any]]]) -> Callable[[], Iterator[Row]]:
    return lambda: (Row(number, record) for number, record in enumerate(records(), 1))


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
