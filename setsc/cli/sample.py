"""`setsc sample`"""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from setsc.cli import inputs, next_steps, notes, options
from setsc.cli.opening import started
from setsc.cli.options import INPUT, Labelling, Reading
from setsc.cli.terminal import say
from setsc.engine.hints import about_language
from setsc.engine.specs import DEFAULT_MODEL
from setsc.errors import SetscError, UsageError
from setsc.files.edit.store import EDITABLE
from setsc.files.read.documents import Document
from setsc.files.table import SHEET_GOLD
from setsc.files.write.atomic import check_output
from setsc.files.write.sheets import how_to_label, is_untouched_sheet, write_sheet
from setsc.files.write.writers import format_of
from setsc.models import hub
from setsc.profile import Profile
from setsc.settings import Settings
from setsc.wording import counted
from setsc.workflows.sample import at_random, most_instructive

log = logging.getLogger(__name__)

_SECOND_ROUND = 100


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
    settings: Annotated[Settings, ("model", "endpoint", "device", "dtype", "no_cache", "seed")],
) -> None:
    """Draw rows to label in a spreadsheet, for `calibrate`."""
    labels = inputs.labels(labelling, reading, settings)
    corpus = inputs.corpus(sources, reading)
    saved = inputs.saved_profile(profile_file)
    skipped = [inputs.beside(name, reading, corpus) for name in skip or ()]
    format_of(output)
    check_output(output, inputs.files_read(labelling, settings, profile_file, corpus, *skipped))
    if output.exists() and not is_untouched_sheet(output):
        raise UsageError(f"{output} holds work that would be lost. Use another name, or delete it.")
    if corpus.is_sheet:
        raise SetscError(f"{corpus.name} already has a column {SHEET_GOLD}. Rename it.")
    corpus.announce()
    done = [document for sheet in skipped for document in sheet if document.text.strip()]
    if saved:
        with started(settings, labels, saved) as (runtime, profile):
            rows = most_instructive(runtime, profile, corpus, done, limit or _SECOND_ROUND)
        labels = profile.labels
    else:
        rows = at_random(corpus, done, limit or inputs.DEV_SIZE, settings.seed)
    write_sheet(output, corpus, rows, labels or (), are_random=not saved)

    say(f"Wrote {counted(len(rows), 'row')} to {output}. {how_to_label(labels or ())}")
    earlier = (profile_file, saved) if profile_file and saved else _as_profile(labelling.labels)
    later = next_steps.after_sample(
        sources or (), reading, labelling, settings, skip or (), earlier
    )
    if labels and output.suffix.lower() in EDITABLE:
        say(f"Or label it in a browser: {next_steps.label_sheets([output], reading, later.labels)}")
    say(f"Then run: {later.line(output)}")
    if not settings.no_cache:
        notes.leave(notes.Note(later, [label.name for label in labels or ()]), rows)
    if not settings.endpoint:
        _warn_of_language(earlier[1] if earlier else None, settings, rows)


def _as_profile(labels_file: Path | None) -> tuple[Path, Profile] | None:
    """A profile may stand for its labels, in a round of rows that are drawn at random."""
    if labels_file and labels_file.suffix.lower() == ".json":
        with suppress(SetscError):
            if profile := inputs.saved_profile(labels_file):
                return labels_file, profile
    return None


def _warn_of_language(profile: Profile | None, settings: Settings, rows: list[Document]) -> None:
    """Before anyone spends an afternoon on labels that the default models cannot use."""
    if profile:
        models = [spec.model for spec in profile.recipe.specs]
    else:
        models = [hub.full_name(name) for name in settings.model or [DEFAULT_MODEL]]
    for found, remedy in about_language(models, [row.text for row in rows]):
        log.warning("%s %s", found, remedy)
