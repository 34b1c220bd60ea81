"""`setsc sample`"""

from pathlib import Path
from typing import Annotated

from setsc.cli import options, setup
from setsc.cli.options import Labelling, Reading
from setsc.cli.terminal import counted, say
from setsc.errors import SetscError, UsageError
from setsc.files.atomic import check_output
from setsc.files.gold import seeded_sample
from setsc.files.table import SHEET_GOLD, fold
from setsc.files.writers import format_of, open_writer

_HOW = (
    f"In the column {SHEET_GOLD}, type each row's labels with ; between them, or none if no label "
    "applies. A row left empty is not used."
)


def sample(
    *,
    sources: options.Sources = None,
    reading: Reading,
    limit: Annotated[int, options.limit_option("How many rows to draw (200).")] = setup.DEV_SIZE,
    labelling: Labelling,
    output: Annotated[Path, options.output_option("The sheet to fill in, such as dev.xlsx.")],
    seed: options.Seed = 0,
) -> None:
    """Draw random rows to label in a spreadsheet, for `calibrate`."""
    from setsc.files.spreadsheet import WorkbookWriter

    labels, corpus = setup.labels(labelling) or (), setup.corpus(sources, reading)
    format_of(output)
    check_output(output, [labelling.labels, *corpus.files])
    if output.exists() and _has_answers(output):
        raise UsageError(
            f"{output} holds labels that would be lost. Use another name, or delete it."
        )
    types = corpus.survey().types
    if fold(SHEET_GOLD) in map(fold, types):
        raise SetscError(f"{corpus.name} already has a column {SHEET_GOLD}. Rename it.")
    drawn = seeded_sample((document for document in corpus if document.text.strip()), limit, seed)
    if not drawn:
        raise SetscError(f"{corpus.name} has no documents with text. Check --text-column.")
    # The text and the empty column come first, side by side, for whoever does the labelling.
    first = [*corpus.id_columns[:1], *corpus.text_columns, SHEET_GOLD]
    types = {name: types.get(name, {str}) for name in (*first, *types)}
    with open_writer(output, types, wide=corpus.text_columns) as writer:
        for document in drawn:
            writer.write({name: document.cells.get(name) for name in types} | {SHEET_GOLD: ""})
        if isinstance(writer, WorkbookWriter):
            guide = [[_HOW], [], *([label.name, label.description] for label in labels)]
            writer.add_sheet("How to label", guide)
    say(f"Wrote {counted(len(drawn), 'row')} to {output}. {_HOW}")
    given = f"--labels {labelling.labels}" if labelling.labels else "--labels FILE"
    columns = "".join(f" --text-column {name!r}" for name in reading.text_column or ())
    say(f"Then run: setsc calibrate {output} {given}{columns} -o profile.json")


def _has_answers(sheet: Path) -> bool:
    """An afternoon's work must not go to a command repeated from the shell's history."""
    from setsc.files.sources import open_file

    try:
        rows = open_file(sheet, sheet.name, {fold(SHEET_GOLD)}, False, None).rows()
        return any(row.cells.get(SHEET_GOLD) for row in rows)
    except SetscError:
        return False
