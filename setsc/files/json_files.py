"""JSON Lines and JSON arrays, a row at a time."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from setsc.errors import SetscError
from setsc.files.decoding import file_encoding, flaw, lines_of, open_text
from setsc.files.table import MAX_NESTING, MAX_ROW_CHARACTERS, TOO_LARGE, Row, Table

# Decimal keeps an id such as 1.10 as it was typed.
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep; flatten it"
_BETWEEN = re.compile(r"[\s,\x1a]*")


def read_json(path: Path) -> Table:
    """The content decides between the two forms, since either turns up under either extension."""
    encoding = file_encoding(path)
    with open_text(path, encoding) as stream:
        start = stream.read(4096).lstrip()
    # A broken first line spoils one row of JSON Lines, but the whole of a JSON file.
    named_json = ".json" in (suffix.lower() for suffix in path.suffixes)
    spread = r'(?!\{[^\n]*\}\s*(\n|$)|")' if named_json else r"\[\s*([{\]]|$)|\{\s*\n"

    def rows() -> Iterator[Row]:
        with open_text(path, encoding) as stream:
            if re.match(spread, start):
                yield from _values(stream, path, is_array=start.startswith("["))
            else:
                yield from _lines(stream)

    return Table(str(path), rows)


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


def _values(stream: IO[str], path: Path, is_array: bool) -> Iterator[Row]:
    """The items of an array, or objects that each span several lines."""
    text, at, line = stream.read(1 << 16), 0, 1
    if is_array:
        at = text.index("[") + 1
        line += text.count("\n", 0, at)
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        if is_array and text.startswith("]", at):
            if (text[at + 1 :] + stream.read(4096)).strip("\x1a \t\n"):
                raise SetscError(f"{path}, line {line}: text follows the array. Make it one array.")
            return
        try:
            value, end = _DECODER.raw_decode(text, at)
            problem = None
        except RecursionError:
            raise SetscError(f"{path}, line {line}: {_TOO_DEEP}.") from None
        except ValueError as failure:
            value, end, problem = None, len(text), failure
        if end == len(text):  # The value may go on in the part not yet read.
            if len(text) - at > MAX_ROW_CHARACTERS:
                raise SetscError(f"{path}, line {line}: it is not valid JSON, or {TOO_LARGE}.")
            if more := stream.read(max(1 << 16, len(text) - at)):
                text, at = text[at:] + more, 0
                continue
            if at == len(text) and not is_array:
                return
        if problem:
            line += text.count("\n", at, getattr(problem, "pos", at))
            cause = "the closing ] is missing" if at == len(text) else _cause(problem)
            raise SetscError(f"{path}, line {line}: it is not valid JSON ({cause}). Mend it.")
        error = flaw(text[at:end])
        yield Row(line, {}, error) if error else _row(line, value)
        line, at = line + text.count("\n", at, end), end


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
