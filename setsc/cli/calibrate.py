"""`setsc calibrate`"""

from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, next_steps, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.flags import flags_of
from setsc.cli.opening import name_models, started
from setsc.cli.options import FITTING, SCORING, Labelling, Reading, Unlabelled
from setsc.cli.terminal import hide_routine, out, say, show, table
from setsc.engine.adopting import save_profile
from setsc.engine.answers import with_answers
from setsc.errors import UsageError
from setsc.evaluation.advice import QUESTIONS
from setsc.evaluation.labellers import overlap
from setsc.evaluation.results import Calibrated
from setsc.files import ours
from setsc.files.gold.finding import GoldOptions
from setsc.files.gold.labelled import Labelled
from setsc.files.write.atomic import claim
from setsc.files.write.writers import to_json
from setsc.jobs.digests import row_keys
from setsc.reports.as_json import calibration_json
from setsc.reports.sections import (
    calibration_sections,
    change_section,
    label_section,
    lead,
    overlap_in_short,
    questions_section,
    what_was_chosen,
)
from setsc.settings import Settings
from setsc.wording import some
from setsc.workflows import calibrate as workflow


def calibrate(
    *,
    sources: options.Sources = None,
    reading: Reading,
    gold_columns: options.GoldColumns = None,
    limit: Annotated[
        int | None,
        options.limit_option("Use a seeded sample of N rows, and not all that time allows."),
    ] = None,
    is_random: Annotated[
        bool,
        options.INPUT("--random", help="Your own rows are a random sample, so estimate shares."),
    ] = False,
    labelling: Labelling,
    output: Annotated[Path, options.output_option("Where the profile goes (profile.json).")] = Path(
        "profile.json"
    ),
    report: options.Report = None,
    as_json: options.AsJson = False,
    verbose: Annotated[
        bool, options.OUTPUT("--verbose", help="Also show each prompt, method and route tried.")
    ] = False,
    examples: Annotated[
        list[str] | None,
        options.CALIBRATION(
            "--examples", metavar="FILE", help="Labelled rows that you sought out. They only teach."
        ),
    ] = None,
    compare: Annotated[
        Path | None,
        options.CALIBRATION(
            "--compare", metavar="OLD", help="Show each label beside this profile's."
        ),
    ] = None,
    unlabelled: Unlabelled,
    settings: Annotated[Settings, (*SCORING, *FITTING, "within", "otherwise")],
) -> None:
    """Fit probabilities, thresholds and the prompt to labelled examples, and save a profile."""
    if not verbose:
        hide_routine()
    if settings.within and not unlabelled.corpus:
        raise UsageError("--within needs the documents that are to be labelled. Add --corpus FILE.")
    if examples:
        settings = settings.for_examples()
    files = inputs.dev_files(sources, reading)
    sheets, question_sheets = inputs.apart(files)
    if not sheets:
        raise UsageError(
            f"The answers in {files[0].name} count only beside the dev rows. Give that sheet too."
        )
    sought = [inputs.beside(name, reading, sheets[0]) for name in examples or ()]
    earlier = inputs.saved_profile(compare)
    corpus = inputs.unlabelled(unlabelled, reading, sheets[0])
    taken = inputs.files_read(labelling, settings, *files, *sought, corpus)
    claim(output, ours.PROFILE, taken)
    reports.prepare(report, reports.MEASURED, [*taken, compare])
    gold = GoldOptions(gold_columns or (), settings.new_label, settings.otherwise)
    parts = inputs.labelled([*sheets, *sought], inputs.labels(labelling, reading, settings), gold)
    of_dev, of_examples = parts[: len(sheets)], parts[len(sheets) :]

    def dev_of_size(rows: int | None) -> Labelled:
        dev = inputs.dev_sample(of_dev, rows, settings.seed, is_random)
        return reduce(Labelled.with_examples, of_examples, dev)

    dev = dev_of_size(limit)
    settings = inputs.with_new_labels(settings, dev)
    questions = inputs.questions(question_sheets, dev.labels)
    shared = overlap(of_dev, row_keys(sheets)) if len(sheets) > 1 else None
    if shared:
        say(overlap_in_short(shared))
        if shared.unsettled:
            names = [each.name for each in sheets]
            settling = next_steps.label_sheets(names, reading, flags_of(labelling))
            say(f"Where people differ, no model can be right. To settle it: {settling}")
    sample = inputs.corpus_sample(corpus, settings.seed)
    texts = sample.texts if sample else dev.texts
    with started(settings, dev.labels, prompts=False, texts=texts) as (runtime, plain):
        limit = limit or inputs.affordable_limit(runtime, plain, of_dev, "--limit")
        dev = with_answers(dev_of_size(limit), questions)
        result = workflow.calibrate(runtime, plain, dev, sample, earlier)
        name_models(runtime, result.profile)
    result = replace(result, overlap=shared)
    given: dict[str, object] = {"gold_column": gold_columns, "limit": limit, "examples": examples}
    given["random"] = is_random
    flags = flags_of(labelling, reading, unlabelled, settings, **given)
    is_remote = result.profile.recipe.is_remote
    run = next_steps.Calibration(files, reading, unlabelled, flags, output, is_remote)
    profile = result.profile.with_record(call=run.call, example_files=tuple(examples or ()))
    save_profile(profile, output)

    if as_json:
        print(to_json(calibration_json(result)))
    else:
        _show(result, verbose)
    if report:
        title = f"setsc on {sheets[0].name}, out of fold"
        record = calibration_json(result)
        reports.write_measured(report, title, result, record, calibration_sections(result))
    _suggest(run, result)
    if not dev.is_random_sample:
        say("The profile estimates no shares. If the rows are a random sample, add --random.")
    if dev.unreadable or runtime.runner.progress.unscored:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _show(result: Calibrated, verbose: bool) -> None:
    say(f"{lead(result.measures)} All figures are from held-out rows.", "bold", out)
    if verbose:
        out.print()
        for section in calibration_sections(result):
            show(section)
        return
    say(what_was_chosen(result), console=out)
    verdicts = label_section(result.trust)
    if result.changes is not None:
        verdicts = change_section(result.trust, result.changes)
    table(verdicts.header, verdicts.rows, verdicts.text_columns)
    if verdicts.note:
        say(verdicts.note, "dim", out)
    if result.answers:
        out.print()
        show(questions_section(result))


def _suggest(call: next_steps.Calibration, result: Calibrated) -> None:
    advice = {label.advice for label in result.trust.values()} - {""}
    if advice - {QUESTIONS}:
        say(f"After editing descriptions or gold: {call.again()}")
    new = [name for name in result.profile.recipe.new_labels if result.trust[name].advice]
    if advice and not call.unlabelled.corpus:
        say(
            "Yes/no questions rate the unknown labels and mend the weak ones. Add --corpus with "
            "your unlabelled documents, and the command that draws them is printed here."
        )
    elif new:
        say(f"To teach and rate {some(new, 5)}, answer yes/no questions: {call.questions(new)}")
    elif advice:
        say(f"To rate the unknown labels and mend the weak ones: {call.questions()}")
    if call.unlabelled.corpus:
        say(f"Wrote {call.profile}. Use it with: {call.label_the_corpus()}")
    else:
        trial = call.label_dev()
        say(f"Wrote {call.profile}. Try it on these rows, and then on your other files: {trial}")
