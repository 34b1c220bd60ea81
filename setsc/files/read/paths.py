"""Paths into nested records, such as comments.body. Each that a flag names becomes a column."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from setsc.files.table import BETWEEN_TEXTS, HOLDERS_OF_TEXT, Row, Table, as_text, is_empty
from setsc.labels import fold

_PATHS_OFFERED = 5


def with_paths(table: Table, paths: Sequence[str]) -> Table:
    def rows() -> Iterator[Row]:
        for row in table.rows():
            found = {
                path: _cell(_followed(row.cells, path)) for path in paths if _starts(row, path)
            }
            yield replace(row, cells=row.cells | found)

    return replace(table, rows=rows)


def leads_somewhere(path: str, rows: Iterable[Row]) -> bool:
    return any(_followed(row.cells, path) for row in rows)


def offer_of_paths(table: Table, rows: Iterable[Row]) -> str:
    """A sentence on those that lead to most text, or nothing if the rows are flat."""
    words: Counter[str] = Counter()
    for row in rows:
        for name, value in row.cells.items():
            for path, text in _texts_in(value, name):
                words[path] += len(text.split()) * (path != name)
    holder = f"{table.holder}." if table.holder else ""
    paths = [repr(holder + path) for path, count in words.most_common(_PATHS_OFFERED) if count]
    return f" These paths lead to text: {', '.join(paths)}." if paths else ""


def _texts_in(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _texts_in(inner, f"{path}.{key}")


def _starts(row: Row, path: str) -> bool:
    return _step(row.cells, _less_the_holder(row.cells, path)) is not None


def _followed(cells: dict[str, Any], path: str) -> list[Any]:
    return list(_values(cells, _less_the_holder(cells, path)))


def _less_the_holder(cells: dict[str, Any], path: str) -> str:
    """The reader may have lifted what was under the path's first key."""
    first, _, rest = path.partition(".")
    return rest if first in HOLDERS_OF_TEXT and first not in cells else path


def _step(record: dict[str, Any], path: str) -> tuple[str, str] | None:
    """The longest key with which the path starts, since a key may hold dots, and the rest."""
    parts = path.split(".")
    for count in range(len(parts), 0, -1):
        start = ".".join(parts[:count])
        alike = (key for key in record if fold(str(key)) == fold(start))
        if (key := start if start in record else next(alike, None)) is not None:
            return key, ".".join(parts[count:])
    return None


def _values(value: Any, path: str, last_key: str = "") -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _values(item, path, last_key)
    elif not path:
        yield value
    elif isinstance(value, dict):
        if step := _step(value, path):
            yield from _values(value[step[0]], step[1], step[0])
        elif last_key in value:  # Rich text nests deeper for a list or a quotation.
            yield from _values(value[last_key], path, last_key)


def _cell(values: list[Any]) -> Any:
    values = [value for value in values if not is_empty(value)]
    if len(values) < 2:
        return values[0] if values else None
    is_nested = any(isinstance(value, dict) for value in values)
    return values if is_nested else BETWEEN_TEXTS.join(map(as_text, values))
