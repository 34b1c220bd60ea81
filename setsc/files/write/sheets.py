"""The sheet on which a person labels rows."""

from collections.abc import Sequence
from pathlib import Path

from setsc.errors import SetscError
from setsc.files.read.columns import cell
from setsc.files.read.documents import Corpus, Document
from setsc.files.read.sources import open_file
from setsc.files.table import SHEET_GOLD, SHEET_MARK, ReadOptions, is_empty
from setsc.files.write.writers import open_writer
from setsc.labels import Label, fold

HOW_TO_LABEL = (
    f"In the column {SHEET_GOLD}, type each row's labels with ; between them, or none if no label "
    "applies. A row left empty is not used."
)


def write_sheet(
    path: Path, corpus: Corpus, rows: Sequence[Document], labels: Sequence[Label], are_random: bool
) -> None:
    added = {SHEET_GOLD: ""}
    if not are_random:
        added[SHEET_MARK] = "chosen, not random"
    # The text and the empty column come first, side by side, for whoever does the labelling.
    first = [*corpus.id_columns[:1], *corpus.text_columns, SHEET_GOLD]
    surveyed = corpus.survey().types
    types = {name: surveyed.get(name, {str}) for name in (*first, *surveyed, *added)}
    with open_writer(path, types, corpus.text_columns, {"How to label": _guide(labels)}) as writer:
        for document in rows:
            writer.write({name: cell(document.cells, name) for name in types} | added)


def _guide(labels: Sequence[Label]) -> list[list[str]]:
    rows = [[label.name, label.description, _rules(label)] for label in labels]
    return [[HOW_TO_LABEL], [], *rows]


def _rules(label: Label) -> str:
    rules = {
        "implies": label.parent,
        "exactly one of": label.one_of,
        "at most one of": label.at_most_one_of,
    }
    return "; ".join(f"{rule} {name}" for rule, name in rules.items() if name)


def is_untouched_sheet(path: Path) -> bool:
    """An afternoon's work must not go to a command repeated from the shell's history."""
    try:
        table = open_file(path, path.name, ReadOptions([SHEET_GOLD]))
        rows = [row for row in table.rows() if not row.passed_over]
    except SetscError:
        return not path.stat().st_size
    columns = table.columns or (list(rows[0].cells) if rows else [])
    filled = (row.error or not is_empty(cell(row.cells, SHEET_GOLD)) for row in rows)
    return fold(SHEET_GOLD) in map(fold, columns) and not any(filled)
