"""`setsc sample`"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from setsc.cli import inputs, next_steps, options
from setsc.cli.opening import started
from setsc.cli.options import INPUT, Labelling, Reading
from setsc.cli.terminal import say
from setsc.errors import SetscError, UsageError
from setsc.files.read.columns import cell
from setsc.files.read.documents import Document
from setsc.files.read.sources import open_file
from setsc.files.table import SHEET_GOLD, SHEET_MARK, ReadOptions, is_empty
from setsc.files.write.atomic import check_output
from setsc.files.write.writers import format_of, open_writer
from setsc.labels import Label, fold
from setsc.pipeline.corrections import sheet_key
from setsc.pipeline.dev_sets import CORPUS_SAMPLE
from setsc.sampling import seeded_sample
from setsc.settings import Settings
from setsc.wording import counted

_SECOND_ROUND = 100
_HOW = (
    f"In the column {SHEET_GOLD}, type each row's labels with ; between them, or none if no label "
    "applies. A row left empty is not used."
)


def sample(
    *,
    sources: options.Sources = None,
    reading: Reading,
    limit: Annotated[
        int | None, options.limit_option("How many rows (200; with --profile, 100).")
    ] = None,
    skip: Annotated[
        list[str] | None,
        INPUT("--skip", metavar="FILE", help="Leave out this sheet's rows. Repeatable."),
    ] = None,
    labelling: Labelling,
    profile_file: Annotated[
        Path | None,
        options.LABELS(
            "--profile", metavar="FILE", help="Pick the rows that would teach this profile most."
        ),
    ] = None,
    output: Annotated[Path, options.output_option("The sheet to fill in, such as dev.xlsx.")],
    settings: Annotated[Settings, ("model", "device", "dtype", "no_cache", "seed")],
) -> None:
    """Draw rows to label in a spreadsheet, for `calibrate`."""
    labels = inputs.labels(labelling, reading, settings)
    corpus = inputs.corpus(sources, reading)
    saved = inputs.saved_profile(profile_file)
    skipped = [inputs.beside(n, reading, corpus) for n in skip or ()]
    format_of(output)
    check_output(output, inputs.files_read(labelling, settings, profile_file, corpus, *skipped))
    if output.exists() and not _is_untouched_sheet(output):
        raise UsageError(f"{output} holds work that would be lost. Use another name, or delete it.")
    if corpus.is_sheet:
        raise SetscError(f"{corpus.name} already has a column {SHEET_GOLD}. Rename it.")
    corpus.announce()
    types = corpus.survey().types
    done = [d for sheet in skipped for d in sheet if d.text.strip()]
    taken = set(map(sheet_key, done))
    fresh: Iterator[Document] = (
        d for d in corpus if d.text.strip() and not (taken and sheet_key(d) in taken)
    )
    size = limit or (_SECOND_ROUND if saved else inputs.DEV_SIZE)
    drawn = seeded_sample(fresh, max(CORPUS_SAMPLE, size) if saved else size, settings.seed)
    if not drawn:
        raise SetscError(
            f"{corpus.name} has no documents with text left to draw. Check --text-column."
        )
    if saved:
        with started(settings, labels, saved) as (runtime, profile):
            rows = runtime.pick(profile, [d.text for d in drawn], [d.text for d in done], size)
        drawn = [drawn[row] for row in rows]
        labels = profile.labels

    # The text and the empty column come first, side by side, for whoever does the labelling.
    first = [*corpus.id_columns[:1], *corpus.text_columns, SHEET_GOLD]
    added = {SHEET_GOLD: ""} | ({SHEET_MARK: "chosen, not random"} if saved else {})
    types = {name: types.get(name, {str}) for name in (*first, *types, *added)}
    with open_writer(
        output, types, corpus.text_columns, {"How to label": _guide(labels or ())}
    ) as writer:
        for document in drawn:
            writer.write({name: cell(document.cells, name) for name in types} | added)
    say(f"Wrote {counted(len(drawn), 'row')} to {output}. {_HOW}")
    sheets = [*(skip or ()), output]
    later = next_steps.after_sample(sources or (), reading, labelling, sheets, profile_file, saved)
    say(f"Then run: {later}")


def _guide(labels: Sequence[Label]) -> list[list[str]]:
    def rules(label: Label) -> str:
        said = {
            "implies": label.parent,
            "exactly one of": label.one_of,
            "at most one of": label.at_most_one_of,
        }
        return "; ".join(f"{rule} {name}" for rule, name in said.items() if name)

    return [[_HOW], [], *([label.name, label.description, rules(label)] for label in labels)]


def _is_untouched_sheet(path: Path) -> bool:
    """An afternoon's work must not go to a command repeated from the shell's history."""
    try:
        table = open_file(path, path.name, ReadOptions([SHEET_GOLD]))
        rows = [row for row in table.rows() if not row.passed_over]
    except SetscError:
        return not path.stat().st_size
    columns = table.columns or (list(rows[0].cells) if rows else [])
    filled = (row.error or not is_empty(cell(row.cells, SHEET_GOLD)) for row in rows)
    return fold(SHEET_GOLD) in map(fold, columns) and not any(filled)
