"""The documents of a run's inputs, in order, and what counts as one."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from setsc.data.cells import as_text, cell
from setsc.data.headers import SHEET_ANSWER, SHEET_GOLD, stem
from setsc.data.labels import fold
from setsc.data.read import sources
from setsc.data.read.columns import text_of, with_columns
from setsc.data.read.merging import IdCheck, Merged, check_for_unique
from setsc.data.read.sources import hint_at_lines
from setsc.data.sampling import Reservoir
from setsc.data.table import BLANK, Document, Layout, ReadOptions, Row, Table
from setsc.data.write.guard import is_our_file, is_ours
from setsc.messages import SetscError, UsageError, counted, log, some

SURVEY_SAMPLE = 200
_SAMPLED_CHARACTERS = 20_000
_FILES_ANNOUNCED = 3
_FEW_GAPS = 3
_LONGEST_FOOTER = 20  # rows
Watcher = Callable[[Document], None]


@dataclass
class Survey:
    """What one pass over the input shows, before anything is scored."""

    documents: int | None = 0  # None for standard input, which can be read only once
    types: dict[str, Any] = field(default_factory=dict)  # by column, in order
    text_columns: Sequence[str] = ()
    sample: Sequence[str] = ()  # of the texts, from the whole input
    hidden: Sequence[str] = ()  # columns

    def without_hidden(self) -> "Survey":
        if self.hidden:
            log.info(f"Left out the hidden columns: {some(list(map(repr, self.hidden)))}.")
        shown = {name: kind for name, kind in self.types.items() if name not in self.hidden}
        return replace(self, types=shown, hidden=())


class Corpus:
    def __init__(
        self,
        names: Sequence[str | Table] | None,
        options: ReadOptions,
        texts: list[str] | None = None,
    ) -> None:
        if not names and not texts:
            raise UsageError('Give a file, a folder, "-" for standard input, or --text "…".')
        names = names or ()
        self.name = ", ".join(getattr(name, "name", str(name)) for name in names) or "--text"
        self.options = options
        self.files: list[Path] = []
        given = [Row(number, {"text": text}) for number, text in enumerate(texts or (), 1)]
        self.tables = [Table("--text", lambda: iter(given), ["text"], "text")] if given else []
        self._states: dict[Path, object] = {}
        for name in names:
            if isinstance(name, Table):
                self.tables.append(with_columns(name, options))
            elif name != "-" and len(name) < 255 and sources.is_plain_folder(Path(name)):
                self._add_folder(Path(name), options)
            else:
                self._states[Path(name)] = _state(Path(name))
                table = sources.open_source(name, options)
                self.tables.append(with_columns(table, options))
                self.files.append(Path(name))
                if len(names) == 1:
                    hint_at_lines(table)
        if options.unique:
            check_for_unique(self.tables, self.files)

    @classmethod
    def beside(cls, name: str, options: ReadOptions, split: str | None = None) -> "Corpus":
        """A file named by a flag. It takes those of the main files' options that fit it."""
        options = replace(options, borrowed=True, unique=None)
        if options.split and not split:
            with suppress(SetscError):
                return cls.beside(name, options, options.split)
        options = replace(options, split=split)
        if options.header_row is not None:
            with suppress(SetscError):
                found = cls([name], replace(options, header_row=None))
                # Any other file might lose its first row to a header that it does not have.
                if found.has_named_text or found.is_sheet:
                    return found
        return cls([name], options)

    def _add_folder(self, folder: Path, options: ReadOptions) -> None:
        before = len(self.tables)
        paths = sources.files_in(folder)
        has_exports = not all(map(is_our_file, paths))
        for path in paths:
            shown = path.relative_to(folder).as_posix()
            try:
                table = sources.open_file(path, shown, options)
                if has_exports and is_ours(table):
                    log.info(f"Passed over {path}, which setsc wrote.")
                    continue
                self.tables.append(with_columns(table, options))
            except SetscError as error:
                log.warning(f"Skipped a file: {error}")
            self.files.append(path)
            self._states[path] = _state(path)
        if len(self.tables) == before:
            raise SetscError(f"{folder} holds no readable documents. Check the folder.")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.columns))

    @property
    def text_columns(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.text_columns))

    @property
    def id_columns(self) -> list[str]:
        return [table.id_column for table in self.tables if table.id_column]

    @property
    def has_named_text(self) -> bool:
        return any(stem(name) in ReadOptions().known_names for name in self.text_columns)

    @property
    def is_sheet(self) -> bool:
        """Whether `setsc sample` made it."""
        return fold(SHEET_GOLD) in map(fold, self.columns)

    @property
    def has_questions(self) -> bool:
        """Whether `setsc sample --questions` made it."""
        return {fold(SHEET_ANSWER), "label"} <= set(map(fold, self.columns)) and not self.is_sheet

    @property
    def layout(self) -> Layout | None:
        return self.tables[0].layout if len(self.tables) == 1 else None

    def through(self, records: Iterator[Any]) -> "Corpus":
        """The same file, for one pass over records that the caller is reading too."""
        (table,) = self.tables
        layout = self.layout
        assert layout
        shared = copy(self)
        shared.tables = [replace(table, rows=lambda: layout.rows(records))]
        return shared

    def announce(self) -> None:
        """Say what was guessed. Of many files, only the first few and any that are not Unicode."""
        for index, table in enumerate(self.tables):
            if (notes := table.notes) and (index < _FILES_ANNOUNCED or "not UTF-8" in notes[0]):
                log.info(f"Reading {table.name}: {'; '.join(notes)}.")
            for doubt in table.doubts if index < _FILES_ANNOUNCED else ():
                log.info(f"Hint: {doubt}")

    def __iter__(self) -> Iterator[Document]:
        return self.first(None)

    def first(self, limit: int | None) -> Iterator[Document]:
        return filter(None, self.with_pauses(limit))

    def with_pauses(self, limit: int | None = None) -> Iterator[Document | None]:
        """None stands wherever standard input keeps the next line waiting."""
        self.check_unchanged()
        count = 0
        with_attachments = 0
        for table, row in self._merged if self.is_merged else self._rows():
            if row.pause:
                yield None
                continue
            count += 1
            document = _document(self.tables[table], row, count)
            with_attachments += document.unit == "message" and bool(row.cells.get("attachments"))
            yield document
            if count == limit:
                break
        if with_attachments:
            messages = counted(with_attachments, "message")
            log.info(f"{self.name}: the attachments of {messages} are named, but not read.")
        self.check_unchanged()

    @property
    def is_merged(self) -> bool:
        """A sheet of questions has a ticket once for each label."""
        joins = any(table.join_column for table in self.tables) and not self.has_questions
        with_ids = [table for table in self.tables if table.id_column and table.unit != "file"]
        may_overlap = len(with_ids) > 1 and self.options.unique is None
        return joins or may_overlap or bool(self.options.unique)

    def _rows(self) -> Iterator[tuple[int, Row]]:
        return ((n, row) for n, table in enumerate(self.tables) for row in _rows_of(table))

    @cached_property
    def _merged(self) -> Merged:
        return Merged(self.tables, self._rows(), self.options)

    def check_unchanged(self) -> None:
        for path, state in self._states.items():
            if _state(path) != state:
                raise SetscError(
                    f"{path} changed while it was being read. Run the same command again: the "
                    "scores so far are in the cache."
                )

    def survey(self, limit: int | None = None, watchers: Sequence[Watcher] = ()) -> Survey:
        """The `watchers` see each readable document on the way, and so need no pass themselves."""
        survey = Survey(0, {name: set() for name in self.columns}, self.text_columns)
        if any(table.is_stream for table in self.tables):
            return replace(survey, documents=None, sample=self._first_of_the_stream())

        sample = Reservoir[str](SURVEY_SAMPLE, seed=0)
        types = survey.types
        ids = IdCheck(() if self.is_merged else self.tables, self.options.unique)
        for document in self.first(limit):
            for name, value in document.cells.items():
                seen = types[name] if name in types else types.setdefault(name, set())
                if value is not None:
                    seen.add(str if type(value) is str else _kind(value))
            for watcher in () if document.problem else (ids.add, *watchers):
                watcher(document)
            sample.add(document.text[:_SAMPLED_CHARACTERS])
        ids.report()
        survey.documents = sample.seen
        survey.sample = sample.items
        hidden = {name for table in self.tables for name in table.hidden}
        needed = {*self.text_columns, *self.id_columns}
        survey.hidden = [name for name in types if name in hidden - needed]
        schemas = [table.schema for table in self.tables]
        if schemas[0] is not None and all(schema == schemas[0] for schema in schemas):
            survey.types |= {column.name: column.type for column in schemas[0]}
        return survey

    def _first_of_the_stream(self) -> list[str]:
        """Its texts up to the first pause after one. They are kept, to be read again."""
        index, table = next((n, table) for n, table in enumerate(self.tables) if table.is_stream)
        rows = table.rows()
        arrived: list[Row] = []
        texts: list[str] = []
        for row in rows:
            arrived.append(row)
            texts += filter(None, [row.cells.get("text", "")[:_SAMPLED_CHARACTERS]])
            if texts and (row.pause or len(texts) == SURVEY_SAMPLE):
                break
        self.tables[index] = replace(table, rows=lambda: chain(arrived, rows))
        return texts


def _rows_of(table: Table) -> Iterator[Row]:
    """Those that are documents or pauses. The rest are counted at the end."""
    passed: Counter[str] = Counter()
    blanks = 0  # since the last document; those at the end are not worth a word
    documents = 0
    gaps: deque[tuple[int, int]] = deque(maxlen=_FEW_GAPS + 1)  # documents above, and next line
    for row in table.rows():
        if row.pause:
            yield row
        elif row.passed_over == BLANK:
            blanks += 1
        elif row.passed_over:
            passed[row.passed_over] += 1
        else:
            if blanks and documents and table.layout:
                gaps.append((documents, row.line))
            if blanks:
                passed[BLANK] += blanks
                blanks = 0
            documents += 1
            yield row
    for what, count in passed.items():
        if count:
            rows = counted(count, f"{what} {'message' if table.unit == 'message' else 'row'}")
            log.info(f"{table.name}: passed over {rows}, which the output will not have.")
    if len(gaps) > _FEW_GAPS:  # Gaps are then the file's habit, and only its very end is in doubt.
        gaps = deque(gap for gap in [gaps[-1]] if 1 < documents - gap[0] <= _LONGEST_FOOTER)
    for above, line in gaps:
        log.warning(
            f"{table.name}: after a gap, the table goes on at {table.unit} {line} with "
            f"{counted(documents - above, 'more row')}. They are read as documents, so delete any "
            "that are notes or totals."
        )


def _state(path: Path) -> object:
    try:
        stat = path.stat()
    except (OSError, ValueError):
        return None
    return (stat.st_size, stat.st_mtime_ns, stat.st_ino) if path.is_file() else None


def _kind(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return list[str]
    is_too_large = type(value) is int and abs(value) >= 2**63
    return str if is_too_large or isinstance(value, str) else type(value)


def _document(table: Table, row: Row, number: int) -> Document:
    text, error = ("", row.error) if row.error else text_of(table, row.cells)
    if "\r" in text:
        text = re.sub(r"\r\n?", "\n", text)
    text = text.replace("\xa0", " ")
    given = as_text(cell(row.cells, table.id_column)).strip() if table.id_column else ""
    unit = table.unit if table.unit in ("row", "message") else "line"
    own_id = given or str(number)
    return Document(own_id, text, row.cells, table.name, row.line, unit, error, row.more_lines)
