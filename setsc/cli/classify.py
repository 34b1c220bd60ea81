"""`setsc classify`"""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.dry_run import show_forecast
from setsc.cli.opening import started
from setsc.cli.options import DECIDING, INPUT, OUTPUT, SCORING, Labelling, Reading
from setsc.cli.printing import Printer
from setsc.cli.terminal import err, out, say, table
from setsc.errors import UsageError
from setsc.files.gold.finding import GoldOptions
from setsc.files.gold.labelled import Labelled
from setsc.files.write.atomic import check_output, write_text
from setsc.files.write.predictions import Extras, prediction_file
from setsc.files.write.same_format import check_spelling, kept_layout
from setsc.files.write.writers import format_of
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.reports.periods import grouping
from setsc.reports.shares import GROUPS_ASSUME, Highlights, Shares, corpus_page, outdated_warning
from setsc.reports.summary import Summary
from setsc.settings import Settings
from setsc.wording import counted

log = logging.getLogger(__name__)

_COMPLAINTS_SHOWN = 5
_LABELS_SHOWN = 60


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
        str | None,
        OUTPUT(
            "--by", metavar="COLUMN", help="Split the summary by a column. For dates: COLUMN:month."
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
    if cascade is not None:
        raise UsageError(
            "A cascade is fixed at calibration. Run `setsc calibrate --cascade F`, then classify "
            "with just its --profile."
        )
    labels = inputs.labels(labelling, reading, settings)
    corpus = inputs.corpus(sources, reading, texts)
    saved = inputs.saved_profile(profile_file)
    sheets = [inputs.beside(n, reading, corpus) for n in corrections or ()]
    inputs.need_labels(labels, saved, settings)
    taken = inputs.files_read(labelling, settings, profile_file, corpus, *sheets)
    for path in filter(None, (output, summary_file)):
        format_of(path)
        check_output(path, taken)
        taken.append(path)
    reports.prepare(None if dry_run else report, [reports.PAGE], taken)
    layout = kept_layout(corpus.layout, output, keep_format)
    survey = corpus.survey(limit)
    groups = grouping(corpus.name, list(survey.types), by, corpus.first(limit)) if by else None

    with started(settings, labels, saved, corpus) as (runtime, profile):
        if dry_run:
            forecast = runtime.forecast(profile, (d.text for d in corpus.first(limit)))
            show_forecast(forecast, profile, runtime.hardware)
            return
        gold = GoldOptions((), profile.new_labels, profile.otherwise, are_corrections=True)
        own = inputs.labelled(sheets, profile.labels, gold)
        extras = Extras(scores, profile.scorers[0].long == "max", risk, bool(own))
        summary = Summary([*profile.names, *filter(None, [profile.otherwise])], groups)
        if layout:
            check_spelling(layout, summary.names)
        highlights = Highlights()
        printer = Printer(extras, must_finish=bool(summary_file or report))
        documents = corpus.with_pauses(limit)
        with (
            prediction_file(output, survey, profile.names, extras, layout)
            if output
            else nullcontext(printer) as write
        ):
            for block in runtime.stream(
                profile, documents, survey, Labelled.joined(own) if own else None
            ):
                if not output and out.is_terminal:
                    runtime.runner.progress.hide()
                for document, prediction in block:
                    write(document, prediction)
                    summary.add(document, prediction)
                    if report:
                        highlights.add(document, prediction)
                    if document.error and summary.unreadable <= _COMPLAINTS_SHOWN:
                        log.warning("%s", document.complaint)
            corpus.check_unchanged()

    shares = Shares(profile.residuals)
    outdated = profile.outdated_verdicts(settings.decision)
    if summary_file:
        summary.write(summary_file, shares if profile.calibrated else None)
    if report:
        kind = f"{profile.method} calibration" if profile.calibrated else "no calibration"
        notes = [f"Labelled by {', '.join(spec.model for spec in profile.scorers)}, with {kind}."]
        page = corpus_page(corpus.name, notes, summary, highlights, shares, profile.trust, outdated)
        write_text(report / reports.PAGE, page)
    _show_counts(summary, shares, runtime.runner)
    _qualify(summary, shares, profile, estimating=bool(summary_file or report))
    if outdated:
        log.warning("%s", outdated_warning(outdated))
    if own:
        say(f"{counted(summary.corrected, 'document')} got your own labels.")
    for path in filter(None, [output, summary_file, report and report / reports.PAGE]):
        say(f"Wrote {path}")
    if summary.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _show_counts(summary: Summary, shares: Shares, runner: Runner) -> None:
    total = summary.total
    rows = []
    ranked = sorted(summary.names, key=lambda name: -total.counts[name])
    counts = {name: total.counts[name] for name in ranked[:_LABELS_SHOWN]}
    rest = [("(no label)", summary.unlabelled)]
    if total.blank:
        rest.append(("(blank)", total.blank))
    for name, count in (*counts.items(), *rest):
        rows.append([name, f"{count:,}", f"{count / max(total.documents, 1):.1%}"])
        if found := shares(name, total):
            rows[-1].append("{:.1%} ({:.1%} to {:.1%})".format(*found))
    err.print()
    table(
        ["Label", "Count", "Share", *(["True share, estimated"] if shares.residuals else [])],
        rows,
        console=err,
    )
    if len(ranked) > _LABELS_SHOWN:
        say(f"… and {len(ranked) - _LABELS_SHOWN:,} more labels; --summary FILE saves them all.")
    err.print()
    cut = f"{summary.cut:,} cut" + (" (--long max reads them whole)" if summary.cut else "")
    work = f"{counted(runner.scored, 'pair')} scored, {runner.reused:,} from the cache"
    say(f"{counted(total.documents, 'document')}, {cut}; {work}.")


def _qualify(summary: Summary, shares: Shares, profile: Profile, estimating: bool) -> None:
    """What the reader of the figures has to know."""
    if summary.total.blank:
        log.warning("%s", summary.about_blanks)
    if summary.unreadable:
        log.warning(
            "%s could not be read; see `error` in the output.", counted(summary.unreadable, "row")
        )
    if not profile.calibrated:
        say("The probabilities are uncalibrated. `setsc calibrate` fits them to your examples.")
    elif estimating and not shares.residuals:
        say(
            "This profile has no record of random dev rows, so the estimated shares are left "
            "empty. Run `setsc calibrate` again to get them."
        )
    elif summary.by:
        say(GROUPS_ASSUME)
    if warning := shares.warning(summary.total):
        log.warning("%s", warning)
