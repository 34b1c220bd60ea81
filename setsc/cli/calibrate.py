"""`setsc calibrate`"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from setsc.cli import inputs, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.opening import name_models, started
from setsc.cli.options import FITTING, SCORING, Labelling, Reading, Unlabelled
from setsc.cli.terminal import command_line, out, say, show
from setsc.errors import UsageError
from setsc.evaluation.sections import calibration_sections, lead
from setsc.files.atomic import check_output
from setsc.files.gold import GoldOptions
from setsc.files.writers import to_json
from setsc.settings import Settings
from setsc.workflows.calibrating import warn_of_thin_evidence


def calibrate(
    *,
    sources: options.Sources = None,
    reading: Reading,
    gold_columns: options.GoldColumns = None,
    limit: Annotated[
        int | None,
        options.limit_option("Use a seeded sample of N rows (200, or all of a `sample` sheet)."),
    ] = None,
    labelling: Labelling,
    output: Annotated[Path, options.output_option("Where the profile goes (profile.json).")] = Path(
        "profile.json"
    ),
    report: options.Report = None,
    as_json: options.AsJson = False,
    unlabelled: Unlabelled,
    settings: Annotated[Settings, (*SCORING, *FITTING, "within", "otherwise")],
) -> None:
    """Fit probabilities, thresholds and the prompt to labelled examples, and save a profile."""
    if settings.within and not unlabelled.corpus:
        raise UsageError("--within needs the documents that are to be labelled. Add --corpus FILE.")
    sheets = [inputs.corpus([name], reading) for name in sources or ()] or [
        inputs.corpus([], reading)
    ]
    corpus = (
        inputs.beside(unlabelled.corpus, reading, sheets[0], unlabelled.corpus_split)
        if unlabelled.corpus
        else None
    )
    taken = inputs.files_read(labelling, settings, *sheets, corpus)
    check_output(output, taken)
    reports.prepare(report, reports.MEASURED, [*taken, output])
    gold = GoldOptions(gold_columns or (), settings.new_label, settings.otherwise)
    parts = inputs.labelled(sheets, inputs.labels(labelling, reading, settings), gold)
    dev = inputs.dev_sample(parts, limit, settings.seed, "--limit")
    sample = inputs.corpus_sample(corpus, settings.seed)
    with started(settings, dev.labels, prompts=False) as (runtime, plain):
        calibration = runtime.calibrate(plain, dev, sample)
        name_models(runtime, calibration.profile)
        runtime.save(calibration.profile, output)

    summary = calibration.summary()
    sections = calibration_sections(summary)
    if as_json:
        print(to_json(summary))
    else:
        out.print()
        say(f"{lead(summary)} These figures are from rows held out of the fit.", "bold", out)
        out.print()
        for section in sections:
            show(section)
    warn_of_thin_evidence(calibration)
    if report:
        rows, rated = (
            np.flatnonzero(calibration.dev.gold.typical),
            calibration.rated[calibration.chosen],
        )
        held_out = (
            calibration.dev.labelled.take(rows),
            rated.probabilities[rows],
            rated.predicted[rows],
        )
        reports.write_measured(
            report, f"setsc on {sheets[0].name}, out of fold", summary, sections, *held_out
        )
    source: list[object] = [
        unlabelled.corpus or "FILE",
        *(["--sheet", unlabelled.corpus_split] if unlabelled.corpus_split else []),
    ]
    source += (
        []
        if sheets[0].has_named_text
        else options.repeated("--text-column", sheets[0].text_columns)
    )
    done = [sheet.name for sheet in sheets if sheet.is_sheet]
    if done and any(row["verdict"] != "good" for row in summary["labels"]) and dev.random.all():
        more = ["--profile", output, *options.repeated("--skip", done), "-o", "more.xlsx"]
        say(f"For the rows that would teach it most: {command_line('sample', *source, *more)}")
    ending = [
        "--profile",
        output,
        *options.repeated("--corrections", done),
        "-o",
        "labelled.xlsx",
        "--report",
        "report",
    ]
    say(f"Wrote {output}. Use it with: {command_line('classify', *source, *ending)}")
    if not settings.few_shot and not settings.within:
        say("Hint: --few-shot also learns from the dev labels, and is usually more accurate.")
    if dev.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)
