"""A list of labels, from a text file, JSON or a table."""

import json
import re
from dataclasses import replace
from pathlib import Path

from setsc.data.cells import as_text
from setsc.data.headers import GUIDE_NONE, SHEET_GUIDE
from setsc.data.labels import Label, fold, make_labels
from setsc.data.read.decoding import extension, file_encoding, flaw, open_text, read_whole
from setsc.data.read.delimited import read_delimited
from setsc.data.read.documents import Corpus
from setsc.data.read.sources import open_file
from setsc.data.table import ReadOptions, Table
from setsc.messages import SetscError, log, suggestion

Entries = list[tuple[str, object]]  # each label's place in the file, and what is said of it

_COLUMNS = ("name", "description", "parent", "one_of", "at_most_one_of", "was", "code")
_KEYS = {fold(key): key for key in _COLUMNS}
# These count where the table has no column under the key's own name.
_OTHER_HEADERS = {"label": "name", "labels": "name", "id": "code", "number": "code"}
_NOTHING = {"n/a", "#n/a", "na", "none", "null", "nan", "-", "–", "—"}
_NEEDS_HEADER = f"needs a header row: name, then any of {', '.join(_COLUMNS[1:])}."


def read_labels(path: Path, encoding: str | None = None) -> tuple[Label, ...]:
    if not path.is_file():
        raise SetscError(f"No such labels file: {path}. For labels given one by one, use -l.")
    options = ReadOptions(("name", "label", "labels"), encoding=encoding, borrowed=True)
    entries = _entries(path, options)
    if not entries:
        raise SetscError(f"{path} has no labels. Write one a line, as: name = description")
    return make_labels(entries)


def _entries(path: Path, options: ReadOptions) -> Entries:
    if extension(path) in (".csv", ".tsv", ".xlsx", ".xlsm", ".xls"):
        table = open_file(path, path.name, options)
        if _has_guide(table):
            guide = open_file(path, path.name, replace(options, split=SHEET_GUIDE, header_row=2))
            return _table_entries(guide)[:-1]  # The last stands for no label.
        if not _is_a_plain_list(table):
            return _table_entries(table)
    with open_text(path, file_encoding(path, options)) as stream:
        if extension(path) == ".json":  # It may be a profile, which can be past a row's limit.
            return _json_entries(path, stream.read().lstrip("\ufeff"))
        text = read_whole(stream).lstrip("\ufeff")
    if problem := flaw(text):
        raise SetscError(f"{path}: {problem}.")
    if re.match(r'\s*\[\s*["{]', text):
        return _json_entries(path, text)
    if _starts_with_a_header(text):
        return _table_entries(read_delimited(path, options, "\t", str(path)))
    return _line_entries(path, text)


def listed_in(sheet: Corpus) -> tuple[Label, ...] | None:
    """The labels of a workbook from `setsc sample`."""
    return read_labels(sheet.files[0]) if _has_guide(sheet.tables[0]) else None


def _has_guide(table: Table) -> bool:
    """Whether this is a workbook from `setsc sample` that lists its labels."""
    layout = table.layout
    if not layout or SHEET_GUIDE not in (layout.sheet, *layout.other_sheets):
        return False
    from setsc.data.read.spreadsheet import open_workbook, sheet_records

    with open_workbook(layout.path, computed=True) as book:
        filled = [each.cells for each in sheet_records(book[SHEET_GUIDE]) if not each.is_blank]
    return bool(filled) and filled[-1][1:2] == [GUIDE_NONE]


def _starts_with_a_header(text: str) -> bool:
    """A lone `name` is no sign of one, since "name, address" could be a label."""
    first_line = text.strip().partition("\n")[0]
    cells = [fold(cell.strip('" ')) for cell in re.split("[,;\t|]", first_line)]
    names_a_column = any(cell in _KEYS and cell != "name" for cell in cells)
    return len(cells) > 1 and names_a_column and "=" not in first_line


def _is_a_plain_list(table: Table) -> bool:
    """Whether a CSV file has just a label on each line, and perhaps commas in some."""
    if table.unit != "line":
        return False
    if len(table.columns) == 1 and table.layout and table.layout.header_line > 1:
        return True  # A label that happens to be called "name" is no header for those after it.
    if "name" in _keys_of(table).values():
        return False
    rows = [row for row in table.rows() if not row.passed_over]
    is_ragged = any(len(row.cells) < 2 or row.error for row in rows)
    return not rows or is_ragged or len(table.columns) == 1 or " = " in table.columns[0]


def _keys_of(table: Table) -> dict[str, str]:
    """For each column that is used, the field that it holds."""
    keys = {column: _KEYS[fold(column)] for column in table.columns if fold(column) in _KEYS}
    for column in table.columns:
        key = _OTHER_HEADERS.get(fold(column))
        if key and key not in keys.values():
            keys[column] = key
    return keys


def _table_entries(table: Table) -> Entries:
    keys = _keys_of(table)
    if "name" not in keys.values():
        raise SetscError(f"{table.name} {_NEEDS_HEADER}")
    rows = [row for row in table.rows() if not row.passed_over]
    for row in rows:
        if row.error:
            raise SetscError(f"{table.name}, {table.unit} {row.line}: {row.error}.")
    records = [{key: as_text(row.cells.get(c)) for c, key in keys.items()} for row in rows]
    codes = [record["code"] for record in records if record.get("code")]
    if len(set(codes)) < len(codes):  # Then they stand for something else than the labels.
        keys = {column: key for column, key in keys.items() if key != "code"}
    used = list(dict.fromkeys([*table.columns, *(column for row in rows for column in row.cells)]))
    for column in used:
        if column not in keys:
            near = "" if fold(column) in _KEYS else suggestion(column, _COLUMNS)
            unfilled = [key for key in _COLUMNS if key not in keys.values()]
            if near and suggestion(column, unfilled, 0.85):  # It is surely a slip.
                fault = f"{table.name}: the column {column!r} is unknown.{near}"
                raise SetscError(f"{fault} Rename it.")
            log.warning(f"{table.name}: the column {column!r} is not used.{near}")

    names = {fold(record["name"]) for record in records}
    entries: Entries = []
    for row, record in zip(rows, records, strict=True):
        said = {key: record[key] for key in keys.values() if _says_something(key, record, names)}
        entries.append((f"{table.name}, {table.unit} {row.line}", said))
    return entries


def _says_something(key: str, record: dict[str, str], names: set[str]) -> bool:
    """People fill an empty cell with N/A or a dash. A label may be called that too."""
    value = record[key]
    names_a_label = key == "name" or (key == "parent" and fold(value) in names)
    is_no_group = key.endswith("one_of") and fold(value) in ("no", "false")
    return names_a_label or not (is_no_group or value.strip().casefold() in _NOTHING)


def _json_entries(path: Path, text: str) -> Entries:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        where = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise SetscError(
            f'{path}{where}: not valid JSON. Write a list: ["billing", "bug"]'
        ) from None
    if isinstance(items, dict) and "format_version" in items:  # A profile.
        items = items.get("labels")
    if not isinstance(items, list):
        raise SetscError(f'{path} must hold a list of names, or of {{"name", "description"}}.')
    return [(f"{path}, item {number}", item) for number, item in enumerate(items, 1)]


def _line_entries(path: Path, text: str) -> Entries:
    lines = enumerate(text.split("\n"), 1)
    entries = {number: _entry(line) for number, line in lines if line.strip()}
    for number, entry in entries.items():
        if "\t" in entry["name"].strip():
            fault = f"{path}, line {number} has a tab, as a table does."
            raise SetscError(f"{fault} That {_NEEDS_HEADER}")
    bare = {n: entry["name"] for n, entry in entries.items() if "description" not in entry}
    separator = r"[,;]\S" if len(entries) > 1 else r"[,;]\s*\S"
    with_cells = [number for number, name in bare.items() if re.search(separator, name)]
    if len(with_cells) > len(entries) / 2:
        raise SetscError(
            f"{path}, line {with_cells[0]} looks like several things, but one label goes on each "
            "line. Write a label that really has commas as `name = description`, or give it with "
            f"-l. A table {_NEEDS_HEADER}"
        )
    return [(f"{path}, line {number}", entry) for number, entry in entries.items()]


def _entry(line: str) -> dict[str, str]:
    # A spaced sign comes first, and comparisons never count, so "size>=10" can be a name.
    sign = re.search(r"\s=\s", line) or re.search(r"(?<=[^<>!=])=(?!=)", line)
    if not sign:
        return {"name": line}
    return {"name": line[: sign.start()], "description": line[sign.end() :]}
