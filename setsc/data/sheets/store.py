"""A sheet as the only store of a person's answers. Each is saved whole, or not at all."""

import io
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from setsc.data.cells import as_cell, as_text
from setsc.data.headers import SHEET_ANSWER, SHEET_GOLD, SHEET_RECORD
from setsc.data.labels import fold
from setsc.data.read.documents import Corpus
from setsc.data.read.sources import open_file
from setsc.data.table import Document, Layout
from setsc.data.write.guard import check_writable, scratch_copy, write_file
from setsc.data.write.writers import quoted
from setsc.messages import Faults, SetscError, UsageError
from setsc.storage import create_private, note_on

if TYPE_CHECKING:
    from setsc.data.sheets.workbook import WorkbookEditor

EDITABLE = (".xlsx", ".csv", ".tsv")
MOST_ROWS = 20_000
_REMEDY = "Open it in a spreadsheet, check it, and save it as xlsx."

Rows = Mapping[int, list[Any]]  # cells, by line
Editor: TypeAlias = "DelimitedEditor | WorkbookEditor"


class SheetStore:
    def __init__(self, sheet: Corpus) -> None:
        layout = layout_to_edit(sheet)
        self.path = layout.path
        self.sheet = sheet
        self._saved = self.path.read_bytes()
        self.documents = _documents(sheet)
        self._heading = SHEET_ANSWER if sheet.has_questions else SHEET_GOLD
        self.answers = [document.typed(self._heading) for document in self.documents]
        self._first_answers = list(self.answers)
        self._column = list(map(fold, sheet.columns)).index(fold(self._heading))
        self._editor = _editor_of(layout, self._saved, self._column)
        self._changes: dict[int, str] = {}
        records = {record.line: record.cells for record in layout.records()}
        self._rehearse(records)
        # In such a row, a separator within the text may have pushed its end into the answer.
        width = len(records[layout.header_line]) if layout.delimiter else float("inf")
        self.overflowing = [len(records[each.line]) > width for each in self.documents]

    def save(self, row: int, answer: str, was: str | None = None) -> None:
        """`was` is what the person last saw there."""
        if was not in (None, self.answers[row]):
            raise SetscError("This row was answered in another tab meanwhile. Reload the page.")
        if not self.path.is_file() or self.path.read_bytes() != self._saved:
            raise SetscError(
                f"{self.path} was changed by another program, so this answer was not saved. Stop "
                "`setsc label`, and start it again to go on from the file as it is now."
            )
        check_free(self.path)
        line = self.documents[row].line
        changes = self._changes | {line: self._editor.answered(line, answer)}
        if answer == self._first_answers[row]:  # The row then gets its own bytes back.
            del changes[line]
        before = self._editor.read_back(self._changes, line)
        after = self._editor.read_back(changes, line)
        if not _differs_only_by(before, after, {line: answer}, self._column):
            raise SetscError(
                f"{self.documents[row].place}: this answer would not be read back as it was "
                f"given, so it was not saved. {_REMEDY}"
            )
        content = self._editor.content(changes)
        write_file(self.path, content)
        self._changes = changes
        self._saved = content
        self.answers[row] = answer

    def set_records(self, records: Mapping[int, str]) -> "SheetStore":
        """Save these rows' records, by line, and give the store of the sheet as it then is."""
        layout = layout_to_edit(self.sheet)
        before = {record.line: record.cells for record in layout.records()}
        headers = list(map(fold, self.sheet.columns))
        if fold(SHEET_RECORD) in headers:
            column = headers.index(fold(SHEET_RECORD))
        else:
            column = max(map(len, before.values()))
            records = {layout.header_line: SHEET_RECORD, **records}
        editor = _editor_of(layout, self._saved, column)
        if not (content := self._with_texts(editor, records, before)):
            raise SetscError(f"{SHEET_RECORD} cannot be saved into {self.path}. {_REMEDY}")
        write_file(self.path, content)
        return SheetStore(Corpus([self.sheet.name], self.sheet.options))

    def _rehearse(self, before: Rows) -> None:
        """Answer every row in a copy, and read that as the next command will read the sheet."""
        for document in self.documents:
            if obstacle := self._editor.obstacle(document.line):
                raise SetscError(f"{document.place}: the cell for {self._heading} {obstacle}.")
        answers = {each.line: f'="a, b"; {each.line}' for each in self.documents}
        if not self._with_texts(self._editor, answers, before):
            raise SetscError(f"Answers cannot be saved into {self.path} without harm. {_REMEDY}")

    def _with_texts(self, editor: Editor, texts: Mapping[int, str], before: Rows) -> bytes | None:
        """The file with these in one column, unless the next command would read it otherwise."""
        content = editor.content({n: editor.answered(n, text) for n, text in texts.items()})
        cells = []
        with scratch_copy(self.path, content) as copy, suppress(SetscError):
            layout = open_file(copy, copy.name, self.sheet.options).layout
            cells = [record.cells for record in layout.records()] if layout else []
        after = dict(zip(before, cells, strict=True)) if len(cells) == len(before) else {}
        return content if _differs_only_by(before, after, texts, editor.column) else None


def _differs_only_by(before: Rows, after: Rows, answers: Mapping[int, str], column: int) -> bool:
    def is_right(line: int) -> bool:
        if line not in answers:
            return after[line] == before[line]
        return _parted(after[line], column) == (answers[line], _parted(before[line], column)[1])

    return before.keys() == after.keys() and all(map(is_right, before))


def _parted(cells: Sequence[Any], column: int) -> tuple[str, dict[int, Any]]:
    """A row's answer, and its other cells that hold something."""
    filled = {place: value for place, value in enumerate(cells) if value not in (None, "")}
    return as_text(filled.pop(column, "")).strip(), filled


def _editor_of(layout: Layout, content: bytes, column: int) -> Editor:
    if not layout.sheet:
        return DelimitedEditor(layout, content, column)
    from setsc.data.sheets.workbook import WorkbookEditor

    return WorkbookEditor(layout, content, column)


def layout_to_edit(sheet: Corpus) -> Layout:
    layout = sheet.layout
    if not layout or layout.path.suffix.lower() not in EDITABLE:
        raise UsageError(f"{sheet.name} cannot be labelled in place. Save it as xlsx, CSV or TSV.")
    if not sheet.is_sheet and not sheet.has_questions:
        fault = f"{sheet.name} has no column {SHEET_GOLD}."
        raise UsageError(f"{fault} `setsc sample` makes a sheet that has.")
    check_free(layout.path)
    return layout


def spreadsheet_mark(path: Path) -> str | None:
    """Excel and LibreOffice leave one beside a file that they have open."""
    names = f"~${path.name}", f".~lock.{path.name}#"
    return next((name for name in names if path.with_name(name).exists()), None)


def check_free(path: Path) -> None:
    if name := spreadsheet_mark(path):  # It would later be saved over.
        raise SetscError(
            f"{path} is open in a spreadsheet, so nothing is saved to it. Close it there and "
            f"try again. If it is not open, delete the file {name} beside it."
        )
    check_writable(path)


def _documents(sheet: Corpus) -> list[Document]:
    documents = list(sheet.first(MOST_ROWS + 1))
    if len(documents) > MOST_ROWS:
        fault = f"{sheet.name} has over {MOST_ROWS:,} rows."
        raise SetscError(f"{fault} Draw fewer with `setsc sample`.")
    if faults := [document.complaint for document in documents if document.error]:
        raise Faults(faults)
    if not (documents := [document for document in documents if document.text.strip()]):
        raise SetscError(f"{sheet.name} has no documents with text. Check --text-column.")
    return documents


def sole_labeller(path: Path) -> AbstractContextManager[object]:
    """The system releases the lock when the process ends, however it ends."""
    from filelock import FileLock, Timeout

    create_private(held := note_on("labelling", str(path.resolve())))
    with suppress(Timeout):
        return FileLock(held, timeout=0, mode=0o600).acquire()
    raise SetscError(f"{path} is open in another `setsc label`. Use that one, or stop it.")


class DelimitedEditor:
    """Rows go by their line in the file as it was found. `changes` has some rows' new source."""

    def __init__(self, layout: Layout, content: bytes, column: int) -> None:
        assert layout.parse and layout.delimiter
        self._parse = layout.parse
        self._delimiter = layout.delimiter
        self._encoding = layout.encoding
        self.column = column
        text = content.decode(layout.encoding, "replace")
        lines = io.StringIO(text, newline="").readlines()
        records = self._records(text)
        stops = [record.line for record in records[1:]] + [len(lines) + 1]
        self._cells = {record.line: record.cells for record in records}
        spans = zip(self._cells, stops, strict=True)
        self._sources = {start: "".join(lines[start - 1 : stop - 1]) for start, stop in spans}
        if self.content({}) != content:
            fault = f"{layout.path} is not all in {layout.encoding}."
            raise SetscError(f"{fault} Save it as UTF-8, or as xlsx.")

    def obstacle(self, line: int) -> str | None:
        return None

    def answered(self, line: int, answer: str) -> str:
        source = self._sources[line]
        record = source.rstrip("\r\n")
        pieces = iter(record.split(self._delimiter))
        # However a cell was quoted, it spans one more piece than it holds separators.
        spellings = [
            self._delimiter.join(next(pieces, "") for _piece in cell.split(self._delimiter))
            for cell in self._cells[line]
        ]
        spellings += [""] * (self.column + 1 - len(spellings))
        (spellings[self.column],) = quoted([as_cell(answer)], self._delimiter)
        return self._delimiter.join(spellings) + source[len(record) :]

    def content(self, changes: Mapping[int, str]) -> bytes:
        return "".join({**self._sources, **changes}.values()).encode(self._encoding, "replace")

    def read_back(self, changes: Mapping[int, str], line: int) -> dict[int, list[Any]]:
        """Every row, since a quotation mark can reach from one into another."""
        records = self._records(self.content(changes).decode(self._encoding))
        lines = chain(self._sources, count(-1, -1))  # A row that was not there has no line.
        return {next(lines): record.cells for record in records}

    def _records(self, text: str) -> list[Any]:
        return list(self._parse(io.StringIO(text, newline=None)))
