"""`setsc sample`"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from setsc.cli import inputs
from setsc.cli.command import Invocation
from setsc.cli.inputs import Labelling, ReadingExports, say_next, started
from setsc.cli.terminal import next_step, say
from setsc.data.dataset import DEV_ROWS, Dataset
from setsc.data.digests import sheet_key
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_dataset
from setsc.data.headers import SHEET_GOLD
from setsc.data.labels import Label, places_of
from setsc.data.read.documents import Corpus
from setsc.data.sheets import formats
from setsc.data.sheets.formats import Question
from setsc.data.sheets.store import EDITABLE
from setsc.data.write import guard
from setsc.data.write.guard import claim
from setsc.data.write.writers import format_of
from setsc.messages import SetscError, UsageError, counted
from setsc.profile import Profile
from setsc.profile.format import load_profile
from setsc.project import ON_ONE_LABEL, Need, Project
from setsc.settings import Settings
from setsc.workflows.sample import Questioner, at_random, most_instructive

_SECOND_ROUND = 100


def sample(
    *,
    call: Invocation,
    sources: inputs.Sources = None,
    reading: ReadingExports,
    limit: int | None = None,
    skip: list[str] | None = None,
    labelling: Labelling,
    profile_file: Path | None = None,
    questions: int | None = None,
    about: list[str] | None = None,
    output: Path | None = None,
    settings: Annotated[Settings, ("model", "endpoint", "device", "dtype", "no_cache", "seed")],
) -> None:
    """Draw the next sheet: rows to label, or yes/no questions."""
    if about and not questions and not call.project:
        raise UsageError("--about keeps yes/no questions to some labels. Add --questions N.")
    if project := call.project:
        if output or skip or profile_file:
            fault = "A project has its own sheets and profile."
            raise UsageError(f"{fault} For others, name the documents too.")
        draw_next(project, settings, limit, questions, about)
        say_next(project)
        return
    if not output:
        raise UsageError("Name the sheet to write with -o, as in: -o dev.xlsx")
    if questions and (limit or not profile_file):
        raise UsageError("--questions needs the --profile that they are to teach, and no --limit.")
    labels = inputs.labels(labelling, reading, settings)
    sources = inputs.exports_among(sources, labelling.labels, *map(Path, skip or ()))
    corpus = Corpus(sources, reading)
    saved = load_profile(profile_file) if profile_file else None
    earlier = saved or _as_profile(labelling.labels)
    names = list(skip or ())
    if saved and questions:  # The sheets that the profile has learned come first.
        learned = [name for name in saved.record.dev.sheets if Path(name).exists()]
        names = list({Path(name).resolve(): name for name in (*learned, *names)}.values())
    skipped = [inputs.beside(name, reading, corpus) for name in names]
    format_of(output)
    taken = inputs.files_read(labelling, settings, profile_file, corpus, *skipped)
    claim(output, guard.SHEET, taken)
    if corpus.is_sheet:
        raise SetscError(f"{corpus.name} already has a column {SHEET_GOLD}. Rename it.")
    corpus.announce()

    if saved and questions:
        places = _places(about, saved.labels)
        dev, asked = _labelled_so_far(skipped, saved)
        with started(settings, labels, saved) as (runtime, profile):
            found = Questioner(runtime, profile.recipe, corpus, dev, asked).draw(questions, places)
        formats.write_questions(output, found, profile.labels)
        _announce(output, found)
    else:
        sheets = (each for each in skipped if not each.has_questions)
        done = [row for sheet in sheets for row in sheet if row.text.strip()]
        if saved:
            with started(settings, labels, saved) as (runtime, profile):
                rows = most_instructive(runtime, profile, corpus, done, limit or _SECOND_ROUND)
        else:
            seen = {*map(sheet_key, done), *(earlier.record.dev_digests if earlier else ())}
            rows = at_random(corpus, seen, limit or DEV_ROWS, settings.seed)
        labels = saved.labels if saved else labels
        formats.write_sheet(output, corpus, rows, labels or (), are_random=not saved)
        say(f"Wrote {counted(len(rows), 'row')} to {output}. {formats.how_to_label(labels or ())}")
    if output.suffix.lower() in EDITABLE:
        has_its_labels = questions or (labels and output.suffix.lower() == ".xlsx")
        listed = [] if has_its_labels else ["--labels", labelling.labels or profile_file or "FILE"]
        # A sheet shows which column is its text, unless an id of any name stands before that.
        if not questions and (len(corpus.text_columns) > 1 or reading.id_column or reading.join):
            listed += [word for name in corpus.text_columns for word in ("--text-column", name)]
        next_step("label", output, *listed)


def draw_next(
    project: Project,
    settings: Settings,
    limit: int | None = None,
    questions: int | None = None,
    about: Sequence[str] | None = None,
) -> None:
    """The sheet that is worth most, unless the flags say which."""
    for sheet in project.unfinished:
        # Dev must not gain rows after questions, whose chances rest on it.
        if not (sheet.file.has_questions and sheet.answered):
            say(f"{sheet.progress}. Finish it first, or take it out of `sheets` in {project.path}.")
            return
    if questions or about:
        places = _places(about, project.labelled[0].labels)
        need = Need("", questions or ON_ONE_LABEL * len(places), places)
    else:
        need = Need("", limit) if limit else project.need
    if need.why:
        say(need.why)

    corpus = project.corpus
    if need.about:
        dev, earlier = project.labelled
        new = tuple(label.name for n, label in enumerate(dev.labels) if not dev.labels_known[n])
        with started(settings, None, project.profile) as (runtime, profile):
            recipe = replace(profile.recipe, labels=dev.labels, new_labels=new)
            found = Questioner(runtime, recipe, corpus, dev, earlier).draw(need.count, need.about)
        with project.new_sheet("questions") as path:
            formats.write_questions(path, found, dev.labels)
        _announce(path, found)
        return
    of_rows = (sheet for sheet in project.sheets if not sheet.file.has_questions)
    seen = {row[0] for sheet in of_rows for row in sheet.answers}
    rows = at_random(corpus, seen | need.passed_over, need.count, settings.seed)
    labels = project.labels
    with project.new_sheet("rows") as path:
        formats.write_sheet(path, corpus, rows, labels, are_random=True)
    say(f"Wrote {counted(len(rows), 'row')} to {path}.")


def _places(about: Sequence[str] | None, labels: Sequence[Label]) -> list[int]:
    return sorted(set(places_of(labels, about, "--about") if about else range(len(labels))))


def _labelled_so_far(files: Sequence[Corpus], profile: Profile) -> tuple[Dataset, list[Question]]:
    """Dev as `calibrate` read it."""
    if all(file.has_questions for file in files):
        raise UsageError("Questions build on the labelled rows. Give the dev sheet to --skip.")
    recipe = profile.recipe
    source = profile.record.dev
    gold = GoldOptions(source.gold_columns, recipe.new_labels, recipe.otherwise)
    gold = replace(gold, is_random=source.is_random)
    rows, questions = load_dataset(files, recipe.labels, gold)
    return rows.sampled(source.limit, source.seed), questions


def _announce(output: Path, found: Sequence[Question]) -> None:
    asked = [question for question in found if question.record.turn]
    labels = counted(len({question.label for question in asked}), "label")
    say(f"Wrote {counted(len(asked), 'question')} on {labels} to {output}. {formats.HOW_TO_ANSWER}")
    if known := len(found) - len(asked):
        say(f"Below them are {counted(known, 'row')} from earlier sheets. Leave those as they are.")


def _as_profile(labels_file: Path | None) -> Profile | None:
    """A profile may stand for its labels, in a round of rows that are drawn at random."""
    if labels_file and labels_file.suffix.lower() == ".json":
        with suppress(SetscError):
            return load_profile(labels_file)
    return None
