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
from setsc.cli.terminal import say
from setsc.engine.cost import forecast
from setsc.errors import UsageError
from setsc.files.read.ids import IdCheck
from setsc.files.write.atomic import check_output
from setsc.files.write.outputs import Extras, prediction_file
from setsc.files.write.same_format import check_spelling, kept_format
from setsc.files.write.writers import format_of
from setsc.reports.corpus import corpus_page
from setsc.reports.groups import trial_of
from setsc.reports.summary_file import write_summary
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
    summary_file: Annotated[
        Path | None, OUTPUT("--summary", metavar="FILE", help="Save each label's count and share.")
    ] = None,
    by: Annotated[
        list[str] | None,
        OUTPUT(
            "--by",
            metavar="COLUMN",
            help="Split the summary by a column, or by two. For dates: COLUMN:month.",
        ),
    ] = None,
    report: options.Report = None,
    dry_run: Annotated[
        bool, OUTPUT("--dry-run", help="Show what the job would take, and stop.")
    ] = False,
    settings: Annotated[Settings, (*DECIDING, *SCORING, "otherwise")],
    cascade: Annotated[float | None, typer.Option("--cascade", hidden=True)] = None,
) -> None:
    """Label documents."""
    if by and not (summary_file or report):
        raise UsageError("--by splits a summary or a report. Add --summary FILE or --report DIR.")
    by = list(dict.fromkeys(by or ()))
    if len(by) > 2:
        raise UsageError("--by can be given twice at most. Run again for a third column.")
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
    _check_outputs([output, summary_file], None if dry_run else report, taken)
    kept = kept_format(corpus, output, keep_format)
    ids = IdCheck(corpus.parts, offers_a_column=True)
    trials = [trial_of(each, corpus.columns) for each in by]
    survey = (kept or corpus).survey(limit, [ids, *trials])
    splits = [trial.verdict(corpus.name, list(survey.types)) for trial in trials]
    ids.report()

    with started(settings, labels, saved, corpus, is_dry=dry_run) as (runtime, profile):
        if dry_run:
            hardware = runtime.hardware_for(profile)
            read = (each.text for each in corpus.first(limit))
            show_forecast(
                forecast(runtime.runner, profile, read, hardware.memory), profile, hardware
            )
            return
        own = inputs.corrections(sheets, profile)
        job = workflow.Job(
            kept.corpus if kept else corpus, survey, limit, own, splits, wants_examples=bool(report)
        )
        extras = Extras(scores, profile.recipe.scorers[0].long == "max", risk, bool(own))
        if kept:
            check_spelling(kept.layout, profile.recipe.output_names)
        if output:
            with prediction_file(output, survey, profile.names, extras, kept) as write:
                result = workflow.classify(runtime, profile, job, write)
        else:
            printer = Printer(extras, runtime.runner.progress, bool(summary_file or report))
            result = workflow.classify(runtime, profile, job, printer)

    page = report and report / reports.PAGE
    if summary_file:
        write_summary(summary_file, result.summary, result.shares, profile.record.calibrated)
    if page:
        reports.write_page(page, corpus_page(corpus.name, result))
    show_counts(result, estimating=bool(summary_file or report))
    for path in filter(None, [output, summary_file, page]):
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
    reports.prepare(report, [reports.PAGE], taken)
