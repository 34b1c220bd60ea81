"""Tables to documents: which column is the text, which the id, and what counts as a row."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from setsc.errors import SetscError, UsageError, suggestion
from setsc.files import sources
from setsc.files.table import ID_NAMES, TEXT_NAMES, Row, Table, as_text, fold, is_empty, known_names

log = logging.getLogger(__name__)

_ROWS_THAT_SHOW_THE_COLUMNS = 1000


@dataclass(frozen=True)
class ReadOptions:
    text_columns: Sequence[str] = ()
    id_column: str | None = None
    lines: bool = False
    split: str | None = None


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    cells: dict[str, Any]
    source: str
    where: str  # such as "line 7"
    problem: str | None = None  # why the row could not be read

    @property
    def place(self) -> str:
        return f"{self.source}, {self.where}"

    @property
    def error(self) -> str | None:
        return self.problem and f"{self.where}: {self.problem}"

    @property
    def complaint(self) -> str:
        return f"{self.source}, {self.error}."


@dataclass
class Survey:
    """What one pass over the input shows, before anything is scored."""

    documents: int | None = 0  # None for standard input, which can be read only once
    types: dict[str, Any] = field(default_factory=dict)  # by column, in order


@dataclass(frozen=True)
class _Part:
    table: Table
    columns: Sequence[str]
    text_columns: Sequence[str]
    id_column: str | None


class Corpus:
    def __init__(
        self, names: Sequence[str], options: ReadOptions, texts: Sequence[str] = ()
    ) -> None:
        if not names and not texts:
            raise UsageError('Give a file, a folder, "-" for standard input, or --text "…".')
        self.name = ", ".join(names) or "--text"
        self.files: list[Path] = []
        self.parts = [_plain(sources.given_texts(texts))] if texts else []
        known = known_names(options.text_columns)
        for name in names:
            if name != "-" and len(name) < 255 and sources.is_plain_folder(Path(name)):
                self._add_folder(Path(name), known, options)
            else:
                table = sources.open_source(name, known, options.lines, options.split)
                self.parts.append(_part(table, options))
                self.files.append(Path(name))
                if len(names) == 1:
                    sources.hint_at_lines(table)

    def _add_folder(self, folder: Path, known: set[str], options: ReadOptions) -> None:
        before = len(self.parts)
        for path in sources.files_in(folder):
            self.files.append(path)
            shown = path.relative_to(folder).as_posix()
            try:
                table = sources.open_file(path, shown, known, options.lines, options.split)
                self.parts.append(_part(table, options))
            except SetscError as error:
                log.warning("Skipped a file: %s", error)
        if len(self.parts) == before:
            raise SetscError(f"{folder} holds no readable documents. Check the folder.")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.columns))

    @property
    def text_columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.text_columns))

    @property
    def id_columns(self) -> list[str]:
        return [part.id_column for part in self.parts if part.id_column]

    def __iter__(self) -> Iterator[Document]:
        number = 0
        for part in self.parts:
            table = part.table
            for row in table.rows():
                if row.error or table.unit == "text" or not all(map(is_empty, row.cells.values())):
                    number += 1
                    yield _document(part, row, number)

    def survey(self, limit: int | None = None) -> Survey:
        survey = Survey(types={name: set() for name in self.columns})
        if any(part.table.name == sources.STANDARD_INPUT for part in self.parts):
            return Survey(None, survey.types)
        for count, document in enumerate(islice(self, limit), 1):
            survey.documents = count
            for name, value in document.cells.items():
                seen = survey.types.setdefault(name, set())
                if value is not None:
                    seen.add(_kind(value))
        schemas = [part.table.schema for part in self.parts]
        if schemas[0] is not None and all(schema == schemas[0] for schema in schemas):
            survey.types |= {column.name: column.type for column in schemas[0]}
        return survey


def _kind(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return list[str]
    return str if type(value) is int and abs(value) >= 2**63 else type(value)


def _plain(table: Table) -> _Part:
    return _Part(table, table.columns, ["text"], "id" if table.unit == "file" else None)


def _part(table: Table, options: ReadOptions) -> _Part:
    if table.unit == "file":
        return _plain(table)
    columns = list(table.columns)
    if not columns:
        top = list(islice(table.rows(), _ROWS_THAT_SHOW_THE_COLUMNS))
        seen: set[str] = set()
        for row in top:  # A key that a later row spells in another way is the same column.
            columns += [name for name in row.cells if fold(name) not in seen]
            seen.update(map(fold, row.cells))
        if not columns and top and top[0].error:
            raise SetscError(f"{table.name}, line {top[0].line}: {top[0].error}.")
        if not columns:
            return _Part(table, [], [], None)
    texts = [named_column(table.name, columns, n, "--text-column") for n in options.text_columns]
    if not texts:
        text = obvious_column(table.name, columns, TEXT_NAMES, "--text-column")
        others = [name for name in columns if fold(name) != "id"]
        # A lone column is the text, unless its "header" is plainly the first document.
        if text is None and len(others) == 1 and len(others[0].split()) <= 3:
            text = others[0]
        if text is None:
            raise UsageError(
                f"{table.name}: no column is clearly the text. Name it with --text-column, or add "
                f"a header row if there is none. The columns: {_listing(columns)}."
            )
        texts = [text]
    if options.id_column:
        id_column: str | None = named_column(table.name, columns, options.id_column, "--id-column")
    else:
        id_column = obvious_column(table.name, columns, ID_NAMES, "--id-column")
    return _Part(table, columns, texts, id_column)


def _document(part: _Part, row: Row, number: int) -> Document:
    table, error = part.table, row.error
    values = [cell(row.cells, name) for name in part.text_columns]
    if not error and not table.columns:
        keys = {fold(key) for key in row.cells}
        if not any(fold(name) in keys for name in part.text_columns):
            error = f"it has no {' or '.join(map(repr, part.text_columns))} field; add one"
    pieces = [piece for v in values for piece in (v if isinstance(v, list) else [v])]
    if not error and any(isinstance(piece, dict | list) for piece in pieces):
        error = "its text is a nested value; make it a string"
    text = "\n\n".join(as_text(piece) for piece in pieces if not is_empty(piece))
    given = as_text(cell(row.cells, part.id_column)).strip() if part.id_column else ""
    text = "" if error else re.sub(r"\r\n?", "\n", text).replace("\xa0", " ")
    where = f"{'row' if table.unit == 'row' else 'line'} {row.line}"
    return Document(given or str(number), text, row.cells, table.name, where, error)


def cell(cells: dict[str, Any], column: str) -> Any:
    """A cell by its column's name, however this row spells it."""
    if column in cells:
        return cells[column]
    return next((value for name, value in cells.items() if fold(name) == fold(column)), None)


def named_column(source: str, columns: Sequence[str], asked: str, flag: str) -> str:
    found = [asked] if asked in columns else [c for c in columns if fold(c) == fold(asked)]
    if len(found) != 1:
        raise UsageError(
            f"{source} has no column {asked!r} for {flag}.{suggestion(asked, columns)} "
            f"The columns: {_listing(columns)}."
        )
    return found[0]


def obvious_column(
    source: str, columns: Sequence[str], groups: Sequence[Sequence[str]], flag: str
) -> str | None:
    for group in groups:
        found = [name for name in columns if re.sub(r" \(\d+\)$", "", fold(name)) in group]
        if len(found) > 1:
            raise UsageError(
                f"{source}: more than one column could be meant ({_listing(found)}). Choose with "
                f"{flag}. The columns: {_listing(columns)}."
            )
        if found:
            return found[0]
    return None


def _listing(columns: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in columns[:30])
    return shown + (", …" if len(columns) > 30 else "")
