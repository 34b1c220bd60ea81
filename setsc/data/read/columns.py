"""Which of a table's columns is the text, and which the id. A path such as a.b is one too."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice, takewhile
from typing import Any

from setsc.data.cells import BETWEEN_TEXTS, as_text, cell, is_empty
from setsc.data.headers import HOLDERS_OF_TEXT, ID_NAMES, SHEET_GOLD, TEXT_NAMES, stem
from setsc.data.labels import fold
from setsc.data.table import ReadOptions, Row, Table
from setsc.messages import SetscError, UsageError, log, suggestion

_ROWS_THAT_SHOW_THE_COLUMNS = 1000
_LIKE_AN_ID = re.compile(r"(?i:[ _-]id$)|[a-z]I[dD]$")
_PATHS_OFFERED = 5


def with_columns(table: Table, options: ReadOptions) -> Table:
    if table.unit == "file":
        return replace(table, id_column="id")
    if table.wrapper:
        options = _within(options, table.wrapper)
    asked = [*options.text_columns, options.id_column, options.join, *options.other_columns]
    dotted = [name for name in asked if name and "." in name]
    kinds = map(str, table.schema.types) if table.schema is not None else ()
    is_flat = table.columns and not any("struct<" in kind for kind in kinds)
    top = [] if is_flat else list(islice(table.rows(), _ROWS_THAT_SHOW_THE_COLUMNS))
    columns = list(table.columns) or _keys_of(top)
    if not columns and top and top[0].error:
        raise SetscError(f"{table.name}, line {top[0].line}: {top[0].error}.")
    if not columns:
        return replace(table, text_columns=())
    present = set(map(fold, columns))  # A column that really has the name wins.
    dotted = [name for name in dotted if fold(name) not in present]
    if paths := [name for name in dotted if any(_followed(row.cells, name) for row in top)]:
        table = with_paths(table, paths)
        top = list(islice(table.rows(), len(top)))
        columns += dict.fromkeys(paths)
    if options.borrowed:
        options = _as_far_as_they_fit(options, columns)
    try:
        named = options.text_columns
        texts = [named_column(table.name, columns, name, "--text-column") for name in named]
        texts = _with_copies(texts, columns) or _text_columns(table.name, columns)
        _check_not_nested(table.name, texts, top)
    except UsageError as error:
        raise UsageError(f"{error}{offer_of_paths(table, top)}") from None
    doubts = []
    id_column: str | None
    join = column_for(table.name, columns, options.join, "--join") if options.join else None
    if options.id_column:
        id_column = column_for(table.name, columns, options.id_column, "--id-column")
    else:
        id_column = join or obvious_column(table.name, columns, ID_NAMES, "--id-column")
    _check_calculated(table, [*texts, id_column, join, *options.other_columns])
    rivals = [name for name in columns if stem(name) in options.known_names and name not in texts]
    if rivals and not options.text_columns:
        doubts.append(f"the text could also be {_listing(rivals)}. Choose with --text-column.")
    if not id_column and (like_ids := list(filter(_LIKE_AN_ID.search, columns))):
        doubts.append(f"rows are numbered from 1. --id-column may name {_listing(like_ids)}.")
    had_a_choice = len(columns) > 1 or len(table.notes) > 1
    if had_a_choice:
        table = replace(table, notes=[*table.notes, f"text from {_listing(texts)} (--text-column)"])
    table = replace(table, columns=columns, has_header=bool(table.columns), doubts=doubts)
    return replace(table, text_columns=texts, id_column=id_column, join_column=join)


def _within(options: ReadOptions, wrapper: str) -> ReadOptions:
    """A path may start with the name of the list that holds the rows."""
    start = f"{wrapper}."
    return replace(
        options,
        text_columns=[name.removeprefix(start) for name in options.text_columns],
        id_column=options.id_column and options.id_column.removeprefix(start),
        join=options.join and options.join.removeprefix(start),
    )


def _keys_of(rows: Sequence[Row]) -> list[str]:
    """A key that a later row spells in another way is the same column."""
    columns: list[str] = []
    seen: set[str] = set()
    for row in rows:
        columns += [name for name in row.cells if fold(name) not in seen]
        seen.update(map(fold, row.cells))
    return columns


def _check_not_nested(source: str, text_columns: Sequence[str], rows: Sequence[Row]) -> None:
    for column in text_columns:
        values = [value for row in rows if not is_empty(value := cell(row.cells, column))]
        if values and all(any(map(_is_nested, _pieces(value))) for value in values):
            raise UsageError(
                f"{source}: {column!r} holds nested values, and not text. Give --text-column a "
                "path into them, with a dot between its keys."
            )


def text_of(table: Table, cells: dict[str, Any]) -> tuple[str, str | None]:
    """A row's, or else why it has none."""
    names = table.text_columns
    if len(names) == 1 and type(text := cells.get(names[0])) is str:  # as nearly always
        return ("" if text.isspace() else text), None
    if cells and not table.has_header and set(map(fold, cells)).isdisjoint(map(fold, names)):
        return "", f"it has no {' or '.join(map(repr, names))} field; add one"
    pieces = [piece for name in names for piece in _pieces(cell(cells, name))]
    if any(map(_is_nested, pieces)):
        return "", "its text is a nested value; make it a string"
    return BETWEEN_TEXTS.join(as_text(piece) for piece in pieces if not is_empty(piece)), None


def _pieces(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_nested(piece: Any) -> bool:
    return isinstance(piece, dict | list)


def _as_far_as_they_fit(options: ReadOptions, columns: Sequence[str]) -> ReadOptions:
    """Columns that were named for another file need not be in this one."""
    present = set(map(fold, columns))
    if not present.issuperset(map(fold, options.text_columns)):
        options = replace(options, text_columns=())
    if options.id_column and fold(options.id_column) not in present:
        options = replace(options, id_column=None)
    if options.join and fold(options.join) not in present:
        options = replace(options, join=None)
    return options


def _check_calculated(table: Table, used: Sequence[str | None]) -> None:
    for column in table.uncalculated:
        fault = (
            f"{table.name}: the column {column!r} holds formulas whose results are not stored. "
            "Open the workbook in a spreadsheet and save it first."
        )
        if fold(column) in map(fold, filter(None, used)):
            raise SetscError(fault)
        log.warning(f"{fault} Until then, each is passed on as it was typed.")


def _copies_of(column: str, columns: Sequence[str]) -> list[str]:
    """The later columns with the same header, as Jira writes one for each comment."""
    numbered = (f"{column} ({number})" for number in count(2))
    return list(takewhile(columns.__contains__, numbered))


def _with_copies(named: Sequence[str], columns: Sequence[str]) -> list[str]:
    """A name stands for all its copies, unless some of them are named too."""
    found = []
    for column in named:
        copies = _copies_of(column, columns)
        found += [column, *copies] if set(copies).isdisjoint(named) else [column]
    return found


def column_for(source: str, columns: Sequence[str], asked: str, flag: str) -> str:
    """For a flag that reads one column, though others may have the same header."""
    column = named_column(source, columns, asked, flag)
    if copies := _copies_of(column, columns):
        raise UsageError(
            f"{source} has {1 + len(copies)} columns called {column!r}, and {flag} reads one. Give "
            f"{flag} {copies[0]!r} for the second, or rename the one that is meant."
        )
    return column


def _text_columns(source: str, columns: Sequence[str]) -> list[str]:
    folded = list(map(fold, columns))
    if fold(SHEET_GOLD) in folded[1:]:  # `setsc sample` puts the text first, after any id.
        shown = list(columns[: folded.index(fold(SHEET_GOLD))])
        shown = [name for name in shown if not any(fold(name) in group for group in ID_NAMES)]
        if shown and shown[1:] == _copies_of(shown[0], shown):
            return shown
    if text := obvious_column(source, columns, TEXT_NAMES, "--text-column"):
        return [text]
    others = [name for name in columns if fold(name) != "id"]
    # A lone column is the text, unless its "header" is plainly the first document.
    if len(others) == 1 and len(others[0].split()) <= 3:
        return others
    raise UsageError(
        f"{source}: no column is clearly the text. Name it with --text-column, or give "
        f"--header-row (0 if there is no header). The columns: {_listing(columns)}."
    )


def named_column(source: str, columns: Sequence[str], asked: str, flag: str) -> str:
    found = [asked] if asked in columns else [c for c in columns if fold(c) == fold(asked)]
    if len(found) != 1:
        fault = f"{source} has no column {asked!r} for {flag}.{suggestion(asked, columns)}"
        raise UsageError(f"{fault} The columns: {_listing(columns)}.")
    return found[0]


def obvious_column(
    source: str, columns: Sequence[str], groups: Sequence[Sequence[str]], flag: str
) -> str | None:
    for group in groups:
        found = [name for name in columns if stem(name) in group]
        if len(found) > 1:
            fault = f"{source}: more than one column could be meant ({_listing(found)})."
            raise UsageError(f"{fault} Choose with {flag}. The columns: {_listing(columns)}.")
        if found:
            return found[0]
    return None


def _listing(columns: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in columns[:30])
    return shown + (", …" if len(columns) > 30 else "")


def with_paths(table: Table, paths: Sequence[str]) -> Table:
    def rows() -> Iterator[Row]:
        for row in table.rows():
            present = (path for path in paths if _starts(row, path))
            found = {path: _cell(_followed(row.cells, path)) for path in present}
            yield replace(row, cells=row.cells | found)

    return replace(table, rows=rows)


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
    for size in range(len(parts), 0, -1):
        start = ".".join(parts[:size])
        alike = (key for key in record if fold(str(key)) == fold(start))
        if (key := start if start in record else next(alike, None)) is not None:
            return key, ".".join(parts[size:])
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
