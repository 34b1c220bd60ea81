"""JSON Lines and JSON arrays, a row at a time."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

from setsc.data.headers import HOLDERS_OF_TEXT
from setsc.data.labels import fold
from setsc.data.read.decoding import encoding_note, file_encoding, flaw, lines_of, open_text
from setsc.data.table import MAX_NESTING, MAX_ROW_CHARACTERS, TOO_LARGE, ReadOptions, Row, Table
from setsc.messages import SetscError

# Decimal keeps an id such as 1.10 as it was typed.
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep; flatten it"
_BETWEEN = re.compile(r"[\s,\x1a]*")
_LISTS_OF_RECORDS = {"data", "results", "items", "records", "rows", "value", "hits", "documents"}


def read_json(path: Path, options: ReadOptions, name: str) -> Table:
    """The content decides between the two forms, since either turns up under either extension."""
    encoding = file_encoding(path, options, name)
    with open_text(path, encoding) as stream:
        start = stream.read(4096).removeprefix("\ufeff").lstrip()
    # A broken first line spoils one row of JSON Lines, but the whole of a JSON file.
    named_json = ".json" in (suffix.lower() for suffix in path.suffixes)
    spread = r'(?!\{[^\n]*\}\s*(\n|$)|")' if named_json else r"\[\s*([{\]]|$)|\{\s*\n"

    def rows() -> Iterator[Row]:
        with open_text(path, encoding) as stream:
            if re.match(spread, start):
                yield from _values(stream, name, is_array=start.startswith("["))
            else:
                yield from _lines(stream)

    notes = [encoding_note(encoding, options)]
    known = options.known_names
    starts = {fold(column.partition(".")[0]) for column in options.text_columns if "." in column}
    top = list(islice(rows(), 2))
    table = Table(name, rows, notes=notes)
    is_one_object = len(top) == 1 and named_json and start.startswith("{")
    # One ticket, with a path into its own messages, is not a wrapper of them.
    is_a_ticket = is_one_object and "id" in top[0].cells and starts & set(map(fold, top[0].cells))
    may_wrap = is_one_object and not is_a_ticket
    whole = top[0].cells if may_wrap else {}
    if may_wrap and (inside := _records_inside(whole, known, starts, name)):
        top = [_row(number, record) for number, record in enumerate(inside[1], 1)]
        wrapper = next((key for key, value in whole.items() if value is inside[1]), None)
        notes = [*notes, inside[0]]
        table = Table(name, lambda: iter(top), (), "row", notes=notes, wrapper=wrapper)
        within = (column.removeprefix(f"{wrapper}.") for column in options.text_columns)
        starts |= {fold(column.partition(".")[0]) for column in within}
    known |= starts
    holder = _holder(top[0], known) if top else None
    return replace(table, rows=lambda: (_lifted(row, known) for row in table.rows()), holder=holder)


def _records_inside(
    whole: dict[str, Any], known: set[str], starts_of_paths: set[str], source: str
) -> tuple[str, list[Any]] | None:
    """The rows of a file that is one object, if it is a table and not a document."""
    values = list(whole.values())
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        if not known.isdisjoint(map(fold, whole)):  # As pandas writes by default.
            return "rows from its columns", [{n: whole[n][key] for n in whole} for key in values[0]]
        return "a row for each key", [{"id": key} | record for key, record in whole.items()]
    lists = {name: value for name, value in whole.items() if isinstance(value, list) and value}
    if lists.keys() >= {"columns", "data"} and all(isinstance(r, list) for r in lists["data"]):
        names = list(map(str, lists["columns"]))
        return "rows from 'data'", [dict(zip(names, r, strict=False)) for r in lists["data"]]
    tables = [name for name, items in lists.items() if all(isinstance(i, dict) for i in items)]
    if named := [name for name in tables if fold(name) in starts_of_paths]:
        return f"rows from {named[0]!r}", lists[named[0]]
    has_text = not known.isdisjoint(map(fold, whole))
    if len(lists) == len(whole) and len(set(map(len, values))) == 1 and (has_text or not tables):
        rows = zip(*values, strict=True)
        return "rows from its columns", [dict(zip(whole, row, strict=True)) for row in rows]
    # A wrapper's "message" is a brief status, whereas a post with replies has a text of its own.
    own = {fold(name): str(value) for name, value in whole.items() if fold(name) in known}
    is_document = any(name != "message" or text.split()[4:] for name, text in own.items())
    wrapped = [name for name in tables if fold(name) in _LISTS_OF_RECORDS or not is_document]
    wanted = known | starts_of_paths
    likely = [name for name in wrapped if wanted & set(map(fold, lists[name][0]))]
    likely = likely or ([] if has_text else wrapped)
    likely = [name for name in likely if fold(name) == "tickets"] or likely  # as Zendesk's
    if len(likely) > 1:
        fault = f"{source} holds several lists ({', '.join(likely)})."
        raise SetscError(f"{fault} Choose one with a path, as in --text-column {likely[0]}.NAME.")
    return (f"rows from {likely[0]!r}", lists[likely[0]]) if likely else None


def _holder(row: Row, known: set[str]) -> str | None:
    holders = (key for key in HOLDERS_OF_TEXT if isinstance(row.cells.get(key), dict))
    return next((key for key in holders if known.isdisjoint(map(fold, row.cells))), None)


def _lifted(row: Row, known: set[str]) -> Row:
    if not (holder := _holder(row, known)):
        return row
    others = {key: value for key, value in row.cells.items() if key != holder}
    return Row(row.line, others | row.cells[holder])


def _lines(stream: IO[str]) -> Iterator[Row]:
    for number, line in lines_of(stream):
        if error := flaw(line):
            yield Row(number, {}, error)
        elif line.strip():
            try:
                yield _row(number, _DECODER.decode(line.strip().removesuffix(",")))
            except RecursionError:
                yield Row(number, {}, _TOO_DEEP)
            except ValueError as failure:
                yield Row(number, {}, f"it is not valid JSON ({_cause(failure)}); mend the line")


def _values(stream: IO[str], source: str, is_array: bool) -> Iterator[Row]:
    """The items of an array, or objects that each span several lines."""
    text = stream.read(1 << 16).removeprefix("\ufeff")
    at = 0
    line = 1
    if is_array:
        at = text.index("[") + 1
        line += text.count("\n", 0, at)
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line = line + text.count("\n", at, start)
        at = start
        if is_array and text.startswith("]", at):
            if (text[at + 1 :] + stream.read(4096)).strip("\x1a \t\n"):
                fault = f"{source}, line {line}: text follows the array."
                raise SetscError(f"{fault} Make it one array.")
            return
        try:
            value, end = _DECODER.raw_decode(text, at)
            problem = None
        except RecursionError:
            raise SetscError(f"{source}, line {line}: {_TOO_DEEP}.") from None
        except ValueError as failure:
            value = None
            end = len(text)
            problem = failure
        if end == len(text):  # The value may go on in the part not yet read.
            if len(text) - at > MAX_ROW_CHARACTERS:
                raise SetscError(f"{source}, line {line}: it is not valid JSON, or {TOO_LARGE}.")
            if more := stream.read(max(1 << 16, len(text) - at)):
                text = text[at:] + more
                at = 0
                continue
            if at == len(text) and not is_array:
                return
        if problem:
            line += text.count("\n", at, getattr(problem, "pos", at))
            cause = "the closing ] is missing" if at == len(text) else _cause(problem)
            raise SetscError(f"{source}, line {line}: it is not valid JSON ({cause}). Mend it.")
        error = flaw(text[at:end])
        yield Row(line, {}, error) if error else _row(line, value)
        line = line + text.count("\n", at, end)
        at = end


def _cause(failure: ValueError) -> str:
    return str(getattr(failure, "msg", failure)).removesuffix(" at").lower()[:80]


def _row(line: int, value: Any) -> Row:
    if isinstance(value, str):
        return Row(line, {"text": value})
    if not isinstance(value, dict):
        return Row(line, {}, 'it is not an object; write it as {"text": "…"}')
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        inside = (v.values() if isinstance(v, dict) else v for v in level)
        if not (level := [v for values in inside for v in values if isinstance(v, dict | list)]):
            return Row(line, value)
    return Row(line, {}, _TOO_DEEP)
