"""`setsc calibrate`"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE, Invocation
from setsc.cli.flags import FITTING, SCORING
from setsc.cli.inputs import CorpusFile, Labelling, Reading, name_models, say_next, started
from setsc.cli.terminal import hide_notices, next_step, out, say, show, table
from setsc.data.digests import row_keys
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_dataset
from setsc.data.labels import LabelNames, without_otherwise
from setsc.data.read.documents import Corpus
from setsc.data.sheets.answers import with_answers
from setsc.data.sheets.settling import overlap
from setsc.data.sheets.store import spreadsheet_mark
from setsc.data.write import guard
from setsc.data.write.guard import claim, current_guard, write_file
from setsc.data.write.writers import to_json
from setsc.fit.runtime import save_profile
from setsc.fit.timing import affordable_rows
from setsc.fit.training import with_new_labels
from setsc.heads.decisions import Decision
from setsc.messages import SetscError, UsageError, log
from setsc.profile import DevSource, Profile
from setsc.profile.format import load_profile
from setsc.project import Project
from setsc.report import sections
from setsc.report.ratings import Calibrated, calibration_json
from setsc.settings import Settings
from setsc.workflows import calibrate as workflow


def calibrate(
    *,
    call: Invocation,
    sources: inputs.Sources = None,
    reading: Reading,
    gold_columns: list[str] | None = None,
    limit: int | None = None,
    is_random: bool = False,
    labelling: Labelling,
    output: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    verbose: bool = False,
    examples: list[str] | None = None,
    compare: Path | None = None,
    unlabelled: CorpusFile,
    settings: Annotated[Settings, (*SCORING, *FITTING, "within", "otherwise")],
) -> None:
    """Learn from your answers, rate each label, and save a profile."""
    if not verbose:
        hide_notices(below=logging.INFO)
    project = call.project
    if settings.within and not (unlabelled.corpus or project):
        raise UsageError("--within needs the documents that are to be labelled. Add --corpus FILE.")
    if examples:
        settings = settings.for_examples()
    files = _answered_in(project) if project else inputs.dev_files(sources, reading)
    output = output or (project.profile_file if project else Path("profile.json"))
    sheets = [file for file in files if not file.has_questions]
    first = (sheets or files)[0]
    sought = [inputs.beside(name, reading, first) for name in examples or ()]
    earlier = load_profile(compare) if compare else None
    corpus = inputs.unlabelled(unlabelled, reading, first)
    labels = inputs.labels(labelling, reading, settings)
    if project:
        earlier = earlier or _comparable(project)
        corpus = corpus or project.corpus
        labels = labels or without_otherwise(project.labels, settings.otherwise)
    taken = inputs.files_read(labelling, settings, *files, *sought, corpus)
    replaces_former = bool(project and project.profile and output == project.profile_file)
    if not replaces_former:
        claim(output, guard.PROFILE, taken)
    reports.prepare(report, reports.MEASURED, [*taken, compare])

    gold = GoldOptions(gold_columns or (), settings.new_label, settings.otherwise)
    gold = replace(gold, is_random=is_random, dropped=project.dropped if project else ())
    rows, questions = load_dataset(files, labels, gold, sought)
    settings = with_new_labels(settings, rows)
    shared = overlap(rows.take(rows.whole), row_keys(sheets)) if len(sheets) > 1 else None
    if shared:
        say(sections.overlap_in_short(shared))
        if shared.unsettled:
            say("Where people differ, no model can be right. Give both sheets to `setsc label`.")
    sample = inputs.corpus_sample(corpus, settings.seed)
    texts = sample.texts if sample else rows.texts
    with started(settings, rows.labels, prompts=False, texts=texts) as (runtime, plain):
        limit = limit or affordable_rows(runtime.runner, settings, plain, rows)
        dev = with_answers(rows.sampled(limit, settings.seed), questions)
        search = workflow.search_digest(runtime, dev, sample) if project else ""
        was = earlier.record if earlier and project else None
        keeps_route = bool(was and was.dev.search == search and not was.is_student)
        result = workflow.calibrate(runtime, plain, dev, sample, earlier, keeps_route)
        name_models(runtime, result.profile)
    result = replace(result, overlap=shared)
    names = tuple(file.name for file in files)
    source = DevSource(names, tuple(gold.columns), limit, settings.seed, is_random)
    source = replace(source, answers=project.answers_digest if project else "", search=search)
    profile = result.profile.with_record(dev=source, example_files=tuple(examples or ()))
    if project and replaces_former:
        _keep_the_former(project, profile)
    save_profile(profile, output)

    if as_json:
        print(to_json(calibration_json(result)))
    else:
        _show(result, verbose)
    if report:
        title = f"setsc on {first.name}, out of fold"
        record = calibration_json(result)
        reports.write_measured(report, title, result, record, sections.calibration_sections(result))
    say(f"Wrote {output}.")
    if not dev.is_random_sample:
        say("The profile estimates no shares. If the rows are a random sample, add --random.")
    if project:
        say_next(project)
    else:
        server = ["--endpoint", settings.endpoint] if settings.endpoint else []
        next_step("classify", unlabelled.corpus or "FILES", "--profile", output, *server)
    if dev.unreadable or runtime.progress.unscored:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _answered_in(project: Project) -> list[Corpus]:
    if not project.answered:
        raise SetscError("No sheet has any answers yet. Give some with: setsc label")
    for file in project.answered:
        if spreadsheet_mark(Path(file.name)):
            notice = f"{file.name} is open in a spreadsheet."
            log.warning(f"{notice} Only the answers saved there count.")
    return project.answered


def _comparable(project: Project) -> Profile | None:
    former = project.profile
    has_some = former and any(map(LabelNames(project.labels).knows, former.names))
    return former if former and has_some and former.record.held_out else None


def _keep_the_former(project: Project, new: Profile) -> None:
    """A run that only repeats the last must not push out the one before that."""
    path = project.profile_file
    former = project.profile
    current_guard().inputs.update(project.paths("documents"))
    is_same = former and (former.recipe, former.record.dev) == (new.recipe, new.record.dev)
    if not is_same or (former and former.outdated_verdicts(Decision())):
        kept = path.with_stem(f"{path.stem}-before")
        write_file(kept, path.read_bytes())
        say(f"The former profile is now {kept}.")


def _show(result: Calibrated, verbose: bool) -> None:
    say(f"{sections.lead(result.measures)} All figures are from held-out rows.", "bold", out)
    if verbose:
        out.print()
        for section in sections.calibration_sections(result):
            show(section)
        return
    say(sections.what_was_chosen(result), console=out)
    verdicts = sections.label_section(result.trust)
    if result.changes is not None:
        verdicts = sections.change_section(result.trust, result.changes)
    table(verdicts.header, verdicts.rows, verdicts.text_columns)
    if verdicts.note:
        say(verdicts.note, "dim", out)
    if result.answers:
        out.print()
        show(sections.questions_section(result))
