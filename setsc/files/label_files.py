"""A list of labels, from a text file, JSON or a table."""

import json
import logging
import re
from pathlib import Path

from setsc.errors import SetscError, suggestion
from setsc.files.decoding import file_encoding, flaw, open_text, read_whole
from setsc.files.sources import extension, open_file
from setsc.files.table import ReadOptions, as_text, fold
from setsc.labels import Label, make_labels

log = logging.getLogger(__name__)

_COLUMNS = ("name", "description", "parent", "one_of", "at_most_one_of", "was")
_KEYS = {fold(key): key for key in _COLUMNS} | {"label": "name", "labels": "name"}


def read_labels(path: Path, encoding: str | None = None) -> tuple[Label, ...]:
    if not path.is_file():
        raise SetscError(f"No such labels file: {path}. For labels given one by one, use -l.")
    options = ReadOptions(("name", "label", "labels"), encoding=encoding, borrowed=True)
    if extension(path) in (".csv", ".tsv", ".xlsx", ".xlsm") and (rows := _table(path, options)):
        return make_labels(rows)
    with open_text(path, file_encoding(path, options)) as stream:
        text = read_whole(stream).lstrip("\ufeff")
    if problem := flaw(text):
        raise SetscError(f"{path}: {problem}.")
    entries: list[tuple[str, object]] = []
    if extension(path) == ".json" or re.match(r'\s*\[\s*["{]', text):
        entries = [(f"{path}, item {n}", item) for n, item in enumerate(_json_list(path, text), 1)]
    else:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                entries.append((f"{path}, line {number}", _entry(line)))
    if not entries:
        raise SetscError(f"{path} has no labels. Write one a line, as: name = description")
    return make_labels(entries)


def _table(path: Path, options: ReadOptions) -> list[tuple[str, object]]:
    """Nothing for a CSV file that is just a list, with a label on each line."""
    table = open_file(path, path.name, options)
    keys = {column: _KEYS[fold(column)] for column in table.columns if fold(column) in _KEYS}
    if list(keys.values()).count("name") > 1:
        keys = {column: key for column, key in keys.items() if key != "name" or fold(column) == key}
    rows = [row for row in table.rows() if not row.passed_over]
    # In a list, a label that happens to be called "name" is no header for those after it.
    if (
        table.unit == "line"
        and table.layout
        and table.layout.header_line > 1
        and not table.columns[1:]
    ):
        return []
    if "name" not in keys.values():
        is_list = any(len(row.cells) < 2 or row.error for row in rows) or len(table.columns) < 2
        if table.unit == "line" and (is_list or " = " in table.columns[0] or not rows):
            return []
        raise SetscError(f"{path} needs a header row: name, then any of {', '.join(_COLUMNS[1:])}.")
    for column in table.columns:
        if column not in keys:
            log.warning(
                "%s: the column %r is not used.%s", path, column, suggestion(column, _COLUMNS)
            )
    if broken := next((row for row in rows if row.error), None):
        raise SetscError(f"{path}, {table.unit} {broken.line}: {broken.error}.")
    if not rows:
        raise SetscError(f"{path} has no labels. Add a row for each.")
    return [
        (
            f"{path}, {table.unit} {row.line}",
            {key: as_text(row.cells.get(c)) for c, key in keys.items()},
        )
        for row in rows
    ]


def _json_list(path: Path, text: str) -> list[object]:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        where = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise SetscError(
            f'{path}{where}: not valid JSON. Write a list: ["billing", "bug"]'
        ) from None
    if not isinstance(items, list):
        raise SetscError(f'{path} must hold a list of names, or of {{"name", "description"}}.')
    return items


def _entry(line: str) -> dict[str, str]:
    # A spaced sign comes first, and comparisons never count, so "size>=10" can be a name.
    sign = re.search(r"\s=\s", line) or re.search(r"(?<=[^<>!=])=(?!=)", line)
    if not sign:
        return {"name": line}
    return {"name": line[: sign.start()], "description": line[sign.end() :]}
