"""The sheet on which a person labels rows."""

from collections.abc import Sequence
from pathlib import Path

from setsc.files.read.columns import cell
from setsc.files.read.documents import Corpus, Document
from setsc.files.read.ids import IdCheck
from setsc.files.sheet_records import record_for
from setsc.files.table import (
    GUIDE_NONE,
    SHEET_GOLD,
    SHEET_GUIDE,
    SHEET_MARK,
    SHEET_RECORD,
    Guide,
    Looks,
)
from setsc.files.write.writers import write_table
from setsc.labels import Label, LabelNames


def how_to_label(labels: Sequence[Label]) -> str:
    return (
        f"In the column {SHEET_GOLD}, type each row's labels with ; between them, or "
        f"{LabelNames(labels).no_label} if no label applies. A row left empty is not used."
    )


def write_sheet(
    path: Path, corpus: Corpus, rows: Sequence[Document], labels: Sequence[Label], are_random: bool
) -> None:
    added = {SHEET_GOLD: ""}
    if not are_random:
        added[SHEET_MARK] = "chosen, not random"
    added[SHEET_RECORD] = record_for(labels)
    # The text and the empty column come first, side by side, for whoever does the labelling.
    first = [*corpus.id_columns[:1], *corpus.text_columns, SHEET_GOLD]
    ids = IdCheck(corpus, offers_a_column=False)
    surveyed = corpus.survey(watchers=[ids]).without_hidden().types
    ids.report()
    types = {name: surveyed.get(name, {str}) for name in (*first, *surveyed, *added)}
    records = ({name: cell(document.cells, name) for name in types} | added for document in rows)
    write_table(path, types, records, Looks(corpus.text_columns, [SHEET_RECORD], guide_of(labels)))


def guide_of(labels: Sequence[Label]) -> Guide:
    heading = [[how_to_label(labels)]]
    if not labels:
        return Guide(SHEET_GUIDE, heading, [], SHEET_GOLD)
    fields = ["name", "description", "parent", "one_of", "at_most_one_of"]
    choices = [[getattr(label, field) for field in fields] for label in labels]
    choices.append([LabelNames(labels).no_label, GUIDE_NONE])
    return Guide(SHEET_GUIDE, [*heading, fields], choices, SHEET_GOLD)
