"""Adding labels to the list that a workbook from `setsc sample` holds."""

from collections.abc import Sequence
from pathlib import Path

from setsc.errors import SetscError
from setsc.files.edit.store import scratch_copy
from setsc.files.edit.workbook import with_sheet, without_sheet, xml_of
from setsc.files.read.documents import Corpus
from setsc.files.read.label_files import listed_in
from setsc.files.read.spreadsheet import open_workbook, sheet_records
from setsc.files.table import SHEET_GUIDE
from setsc.files.write.atomic import replacing
from setsc.files.write.sheets import guide_of
from setsc.labels import Label


def lengthen_list(sheet: Corpus, listed: Sequence[Label], added: Sequence[Label]) -> bool:
    """False, with nothing changed, if the workbook would not read back right."""
    (path,) = sheet.files
    content = _with_longer_list(path, listed, added)
    try:
        with scratch_copy(path, content) as copy:
            after = Corpus([str(copy)], sheet.options)
            names = [label.name for label in listed_in(after) or ()]
            rows = list(after.parts[0].table.rows())
    except SetscError:
        return False
    if names != [label.name for label in (*listed, *added)]:
        return False
    if rows != list(sheet.parts[0].table.rows()):
        return False
    with replacing(path) as draft:
        draft.write_bytes(content)
    return True


def _with_longer_list(path: Path, listed: Sequence[Label], added: Sequence[Label]) -> bytes:
    """The workbook's content. The new rows take the place of the last, which is for no label."""
    content = path.read_bytes()
    guide = guide_of([*listed, *added])
    with open_workbook(path, computed=True) as book:
        last = max(each.line for each in sheet_records(book[SHEET_GUIDE]) if not each.is_blank)
    if listed:
        rows = enumerate(guide.choices[len(listed) :], last)
    else:
        rows = enumerate([*guide.heading[1:], *guide.choices], last + 1)
    for sheet in book.worksheets:
        xml = xml_of(content, sheet)
        if sheet.title == SHEET_GUIDE:
            texts = {line: dict(enumerate(cell or "" for cell in row)) for line, row in rows}
            changed = xml.text({line: xml.row_with(line, row) for line, row in texts.items()})
        else:  # The drop-down's range grows with the list.
            choices = f"'{SHEET_GUIDE}'!$A$3:$A$"
            changed = xml.text({}).replace(f"{choices}{last}<", f"{choices}{last + len(added)}<")
        if changed != xml.text({}):
            content = with_sheet(without_sheet(content, sheet), sheet, changed)
    return content
