"""A sheet as the only store of a person's answers. Each is saved whole, or not at all."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from setsc.errors import Faults, SetscError, UsageError
from setsc.files.read.columns import cell
from setsc.files.read.documents import Corpus, Document
from setsc.files.table import SHEET_GOLD, as_text
from setsc.files.write.atomic import check_output, replacing
from setsc.files.write.in_place import EDITABLE, editor_of
from setsc.labels import fold
from setsc.storage import cache_folder

MOST_ROWS = 20_000


class SheetStore:
    def __init__(self, sheet: Corpus) -> None:
        layout = sheet.layout
        if not layout or layout.path.suffix.lower() not in EDITABLE:
            raise UsageError(
                f"{sheet.name} cannot be labelled in place. Save it as xlsx, CSV or TSV."
            )
        if not sheet.is_sheet:
            raise UsageError(
                f"{sheet.name} has no column {SHEET_GOLD}. `setsc sample` makes a sheet that has."
            )
        self.path = layout.path
        self.encoding = layout.encoding
        self._refuse_if_open()
        check_output(self.path)
        self._saved = self.path.read_bytes()
        self.documents = _documents(sheet)
        self.answers = [as_text(cell(each.cells, SHEET_GOLD)).strip() for each in self.documents]
        self._column = list(map(fold, sheet.columns)).index(fold(SHEET_GOLD))
        self._editor = editor_of(layout, self._saved)
        self._editor.changed(self.documents[0].line, self._column, "")  # Fail before any work.

    def save(self, row: int, answer: str) -> None:
        self._refuse_if_open()
        if not self.path.is_file() or self.path.read_bytes() != self._saved:
            raise SetscError(
                f"{self.path} was changed by another program, so this answer was not saved. Stop "
                "`setsc label`, and start it again to go on from the file as it is now."
            )
        editor = self._editor.changed(self.documents[row].line, self._column, answer)
        content = editor.content()
        with replacing(self.path) as draft:
            draft.write_bytes(content)
        self._editor = editor
        self._saved = content
        self.answers[row] = answer

    def _refuse_if_open(self) -> None:
        """Excel and LibreOffice leave a mark beside a file, and would later save over it."""
        for name in (f"~${self.path.name}", f".~lock.{self.path.name}#"):
            if self.path.with_name(name).exists():
                raise SetscError(
                    f"{self.path} is open in a spreadsheet, so nothing is saved to it. Close it "
                    f"there and try again. If it is not open, delete the file {name} beside it."
                )


def _documents(sheet: Corpus) -> list[Document]:
    documents = list(sheet.first(MOST_ROWS + 1))
    if len(documents) > MOST_ROWS:
        raise SetscError(
            f"{sheet.name} has over {MOST_ROWS:,} rows. Draw fewer with `setsc sample`."
        )
    if faults := [document.complaint for document in documents if document.error]:
        raise Faults(faults)
    if not (documents := [document for document in documents if document.text.strip()]):
        raise SetscError(f"{sheet.name} has no documents with text. Check --text-column.")
    return documents


@contextmanager
def sole_labeller(path: Path) -> Iterator[None]:
    """The system releases the lock when the process ends, however it ends."""
    from filelock import FileLock, Timeout

    name = hashlib.sha256(bytes(path.resolve())).hexdigest()
    lock = FileLock(cache_folder() / "labelling" / name, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise SetscError(
            f"{path} is open in another `setsc label`. Use that one, or stop it."
        ) from None
    try:
        yield
    finally:
        lock.release()
