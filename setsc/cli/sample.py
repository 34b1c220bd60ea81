"""`setsc sample`"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from setsc.cli import inputs, next_steps, notes, options
from setsc.cli.flags import Flags
from setsc.cli.opening import started
from setsc.cli.options import INPUT, Labelling, Reading
from setsc.cli.terminal import say
from setsc.engine.hints import about_language
from setsc.errors import SetscError, UsageError, suggestion
from setsc.files import ours
from setsc.files.edit.store import EDITABLE
from setsc.files.gold.finding import GoldOptions
from setsc.files.gold.labelled import Labelled
from setsc.files.questions import HOW_TO_ANSWER, Question, write_questions
from setsc.files.read.documents import Corpus, Document
from setsc.files.table import SHEET_GOLD
from setsc.files.write.atomic import claim
from setsc.files.write.sheets import how_to_label, write_sheet
from setsc.files.write.writers import format_of
from setsc.jobs.digests import sheet_key
from setsc.labels import Label, LabelNames
from setsc.models import hub
from setsc.profile import Profile
from setsc.settings import Settings
from setsc.wording import counted
from setsc.workflows.questions import Wish, draw_questions
from setsc.workflows.sample import at_random, most_instructive

log = logging.getLogger(__name__)

_SECOND_ROUND = 100
_MOST_QUESTIONS = 8000


def sample(
    *,
    sources: options.Sources = None,
    reading: Reading,
    overlapping: options.Overlapping,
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
    questions: Annotated[
        int | None,
        options.LABELS(
            "--questions",
            metavar="N",
            min=1,
            max=_MOST_QUESTIONS,
            help="With --profile: about N yes/no questions, which both teach and measure.",
        ),
    ] = None,
    about: Annotated[
        list[str] | None,
        options.LABELS("--about", metavar="LABEL", help="Ask only about this label. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None, options.output_option("The sheet to fill in, such as dev.xlsx.")
    ] = None,
    settings: Annotated[Settings, ("model", "endpoint", "device", "dtype", "no_cache", "seed")],
) -> None:
    """Draw rows to label, or yes/no questions to answer, for `calibrate`."""
    if not output:
        raise UsageError("Name the sheet to write with -o, as in: -o dev.xlsx")
    if about and not questions:
        raise UsageError("--about keeps yes/no questions to some labels. Add --questions N.")
    if questions and (limit or not profile_file):
        raise UsageError("--questions needs the --profile that they are to teach, and no --limit.")
    labels = inputs.labels(labelling, reading, settings)
    sources = inputs.exports_among(sources, labelling.labels, *map(Path, skip or ()))
    corpus = inputs.corpus(sources, reading, unique=overlapping.choice)
    saved = inputs.saved_profile(profile_file)
    earlier = (profile_file, saved) if profile_file and saved else _as_profile(labelling.labels)
    later = next_steps.after_sample(
        sources or (), reading, labelling, settings, skip or (), earlier
    )
    names = later.earlier_sheets if questions else skip or ()
    skipped = [inputs.beside(name, reading, corpus) for name in names]
    format_of(output)
    taken = inputs.files_read(labelling, settings, profile_file, corpus, *skipped)
    claim(output, ours.SHEET, taken)
    if corpus.is_sheet:
        raise SetscError(f"{corpus.name} already has a column {SHEET_GOLD}. Rename it.")
    corpus.announce()

    if saved and questions:
        wish = Wish(questions, _places(about, saved))
        dev, asked = _labelled_so_far(skipped, saved, later.flags)
        with started(settings, labels, saved) as (runtime, profile):
            found = draw_questions(runtime, profile, corpus, dev, asked, wish)
        write_questions(output, found, profile.labels)
        rows = [question.document for question in found]
        _announce(output, found)
        later = later.without("compare")
        page = next_steps.label_sheets([output], Reading(), {})
    else:
        learned = earlier[1].record.dev_digests if earlier else ()
        rows = _rows(corpus, skipped, learned, limit, settings, labels, saved)
        labels = saved.labels if saved else labels
        write_sheet(output, corpus, rows, labels or (), are_random=not saved)
        say(f"Wrote {counted(len(rows), 'row')} to {output}. {how_to_label(labels or ())}")
        page = next_steps.label_sheets([output], reading, later.labels)

    if (labels or saved) and output.suffix.lower() in EDITABLE:
        say(f"Or do it in a browser: {page}")
    say(f"Then run: {later.line(output)}")
    if not settings.no_cache:
        notes.leave(notes.Note(later, [label.name for label in labels or ()]), rows)
    if not settings.endpoint:
        _warn_of_language(earlier[1] if earlier else None, settings, rows)


def _rows(
    corpus: Corpus,
    skipped: Sequence[Corpus],
    learned: Sequence[str],
    limit: int | None,
    settings: Settings,
    labels: Sequence[Label] | None,
    saved: Profile | None,
) -> list[Document]:
    """Without the `skipped` rows, and the digests that an earlier profile has `learned`."""
    done = [row for sheet in inputs.apart(skipped)[0] for row in sheet if row.text.strip()]
    if not saved:
        taken = {*map(sheet_key, done), *learned}
        return at_random(corpus, taken, limit or inputs.DEV_SIZE, settings.seed)
    with started(settings, labels, saved) as (runtime, profile):
        return most_instructive(runtime, profile, corpus, done, limit or _SECOND_ROUND)


def _places(about: Sequence[str] | None, profile: Profile) -> list[int]:
    names = LabelNames(profile.labels)
    places = set()
    for name in about or profile.names:
        if (place := names.find(name)) is None:
            raise UsageError(
                f"--about {name!r} is not one of the profile's labels."
                f"{suggestion(name, names.exact)} To add a label, put it in the list, and first "
                f"run `setsc calibrate` with --new-label {name!r}."
            )
        places.add(place)
    return sorted(places)


def _labelled_so_far(
    files: Sequence[Corpus], profile: Profile, flags: Flags
) -> tuple[Labelled, list[Question]]:
    """Dev as the next `calibrate`, which has these `flags`, will read it."""
    sheets, question_sheets = inputs.apart(files)
    if not sheets:
        raise UsageError("Questions build on the labelled rows. Give the dev sheet to --skip.")
    recipe = profile.recipe
    gold = GoldOptions(flags.get("gold_column", ()), recipe.new_labels, recipe.otherwise)
    parts = inputs.labelled(sheets, recipe.labels, gold)
    limit, seed = (int(flags.get(name, ["0"])[0]) for name in ("limit", "seed"))
    dev = inputs.dev_sample(parts, limit or None, seed, "random" in flags)
    return dev, inputs.questions(question_sheets, recipe.labels)


def _announce(output: Path, found: Sequence[Question]) -> None:
    asked = [question for question in found if question.record.turn]
    labels = counted(len({question.label for question in asked}), "label")
    say(f"Wrote {counted(len(asked), 'question')} on {labels} to {output}. {HOW_TO_ANSWER}")
    if known := len(found) - len(asked):
        say(f"Below them are {counted(known, 'row')} from earlier sheets. Leave those as they are.")


def _as_profile(labels_file: Path | None) -> tuple[Path, Profile] | None:
    """A profile may stand for its labels, in a round of rows that are drawn at random."""
    if labels_file and labels_file.suffix.lower() == ".json":
        with suppress(SetscError):
            if profile := inputs.saved_profile(labels_file):
                return labels_file, profile
    return None


def _warn_of_language(profile: Profile | None, settings: Settings, rows: list[Document]) -> None:
    """Before anyone spends an afternoon on labels that the models they chose cannot use."""
    models = [spec.model for spec in profile.recipe.specs] if profile else settings.model
    for found, remedy in about_language(list(map(hub.full_name, models)), [r.text for r in rows]):
        log.warning("%s %s", found, remedy)
