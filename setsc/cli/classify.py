"""`setsc classify`"""

from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.counts import show_counts
from setsc.cli.dry_run import show_forecast
from setsc.cli.opening import started
from setsc.cli.options import DECIDING, INPUT, OUTPUT, SCORING, Labelling, Reading
from setsc.cli.printing import Printer
from setsc.cli.summarising import REPORT_FILES, Summarising, Trials
from setsc.cli.terminal import say
from setsc.engine.cost import forecast
from setsc.engine.tone import judge_of_tone
from setsc.errors import UsageError
from setsc.files.read.ids import IdCheck
from setsc.files.write.atomic import check_output
from setsc.files.write.outputs import Extras, prediction_file
from setsc.files.write.same_format import check_spelling, kept_format
from setsc.files.write.writers import format_of
from setsc.settings import Settings
from setsc.workflows import classify as workflow


def classify(
    *,
    sources: options.Sources = None,
    texts: options.Texts = None,
    reading: Reading,
    limit: Annotated[int | None, options.limit_option("Label only the first N documents.")] = None,
    corrections: Annotated[
        list[str] | None,
        INPUT(
            "--corrections",
            metavar="FILE",
            help="A sheet whose labels replace the model's. Repeatable.",
        ),
    ] = None,
    labelling: Labelling,
    profile_file: options.ProfileFile = None,
    output: Annotated[
        Path | None, options.output_option("A .csv, .tsv, .xlsx, .parquet, .jsonl or .json file.")
    ] = None,
    keep_format: Annotated[
        bool, OUTPUT("--keep-format", help="Write the input back as it was, with columns added.")
    ] = False,
    risk: Annotated[
        bool, OUTPUT("--risk", help="Add each row's expected number of mistakes.")
    ] = False,
    scores: Annotated[bool, OUTPUT("--scores", help="Add the raw scores.")] = False,
    one_hot: Annotated[
        bool, OUTPUT("--one-hot", help="Add a column of 0 or 1 for each label to a table.")
    ] = False,
    tone: Annotated[
        bool, OUTPUT("--tone", help="Say if the writer is positive or negative about each label.")
    ] = False,
    summarising: Summarising,
    dry_run: Annotated[
        bool, OUTPUT("--dry-run", help="Show what the job would take, and stop.")
    ] = False,
    settings: Annotated[Settings, (*DECIDING, *SCORING, "otherwise")],
    cascade: Annotated[float | None, typer.Option("--cascade", hidden=True)] = None,
) -> None:
    """Label documents."""
    if cascade is not None:
        raise UsageError(
            "A cascade is fixed at calibration. Run `setsc calibrate --cascade F`, then classify "
            "with just its --profile."
        )
    labels = inputs.labels(labelling, reading, settings)
    corpus = inputs.corpus(sources, reading, texts)
    saved = inputs.saved_profile(profile_file)
    sheets = [inputs.beside(name, reading, corpus) for name in corrections or ()]
    inputs.need_labels(labels, saved, settings)
    taken = inputs.files_read(labelling, settings, profile_file, corpus, *sheets)
    _check_outputs([output, summarising.summary], None if dry_run else summarising.report, taken)
    kept = kept_format(corpus, output, keep_format)
    ids = IdCheck(corpus.parts, offers_a_column=True)
    trials = Trials(summarising, corpus)
    survey = (kept or corpus).survey(limit, [ids, *trials.watchers])
    breakdown = trials.verdict(survey)
    ids.report()

    with workflow.empty_shelf(breakdown, settings.seed) as shelf:
        with started(settings, labels, saved, corpus, is_dry=dry_run) as (runtime, profile):
            recipe = profile.recipe
            judge = judge_of_tone(runtime.runner, recipe, settings) if tone else None
            if dry_run:
                hardware = runtime.hardware if tone else runtime.hardware_for(profile)
                read = (each.text for each in corpus.first(limit))
                found = forecast(runtime.runner, profile, read, hardware.memory, judge)
                show_forecast(found, profile, hardware)
                return
            own = inputs.corrections(sheets, profile)
            job = workflow.Job(
                corpus=kept.corpus if kept else corpus,
                survey=survey,
                breakdown=breakdown,
                limit=limit,
                corrections=own,
                judge_of_tone=judge,
                shelf=shelf if summarising.report else None,
            )
            has_passages = recipe.scorers[0].long == "max"
            names = recipe.output_names if one_hot else ()
            extras = Extras(scores, has_passages, risk, bool(own), tone, names)
            if kept:
                check_spelling(kept.layout, recipe.output_names)
            if output:
                with prediction_file(output, survey, profile.names, extras, kept) as write:
                    result = workflow.classify(runtime, profile, job, write)
            else:
                printer = Printer(extras, runtime.runner.progress, summarising.has_files)
                result = workflow.classify(runtime, profile, job, printer)
        written = summarising.write(corpus.name, result)

    show_counts(result, estimating=summarising.has_files)
    for path in filter(None, [output, *written]):
        say(f"Wrote {path}")
    if result.summary.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _check_outputs(
    tables: list[Path | None], report: Path | None, taken: list[Path | None]
) -> None:
    for path in filter(None, tables):
        format_of(path)
        check_output(path, taken)
        taken = [*taken, path]
    reports.prepare(report, REPORT_FILES, taken)
