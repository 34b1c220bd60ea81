"""`setsc calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, next_steps, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.opening import name_models, started
from setsc.cli.options import FITTING, SCORING, Labelling, Reading, Unlabelled
from setsc.cli.terminal import out, say, show
from setsc.errors import UsageError
from setsc.files.gold.finding import GoldOptions
from setsc.files.write.atomic import check_output
from setsc.files.write.writers import to_json
from setsc.pipeline.fitting import warn_of_thin_evidence
from setsc.reports.sections import calibration_sections, lead
from setsc.settings import Settings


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
    sheets = inputs.dev_files(sources, reading)
    corpus = inputs.unlabelled(unlabelled, reading, sheets[0])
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
        title = f"setsc on {sheets[0].name}, out of fold"
        reports.write_measured(report, title, summary, sections, *calibration.held_out())
    if not unlabelled.corpus:
        trial = next_steps.label_these([sheets[0].name], reading, output)
        say(f"Wrote {output}. Try it on these rows, and then on your other files: {trial}")
    else:
        has_weak_label = any(row["verdict"] != "good" for row in summary["labels"])
        if dev.is_sheet and dev.random.all() and has_weak_label:
            more = next_steps.second_round(sheets, reading, labelling, unlabelled, output)
            say(f"For the rows that would teach it most: {more}")
        labelling_all = next_steps.label_the_corpus(sheets, reading, unlabelled, output)
        say(f"Wrote {output}. Use it with: {labelling_all}")
    if not settings.few_shot and not settings.within:
        say("Hint: --few-shot also learns from the dev labels, and is usually more accurate.")
    if dev.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)
