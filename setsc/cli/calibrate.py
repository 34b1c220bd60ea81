"""`setsc calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, next_steps, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.opening import name_models, started
from setsc.cli.options import FITTING, SCORING, Labelling, Reading, Unlabelled
from setsc.cli.terminal import hide_routine, out, say, show, table
from setsc.errors import UsageError
from setsc.evaluation.results import Calibrated
from setsc.files.gold.finding import GoldOptions
from setsc.files.write.atomic import check_output
from setsc.files.write.writers import to_json
from setsc.pipeline.adopting import save_profile
from setsc.reports.as_json import calibration_json
from setsc.reports.sections import calibration_sections, label_section, lead, what_was_chosen
from setsc.settings import Settings
from setsc.workflows import calibrate as workflow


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
    verbose: Annotated[
        bool, options.OUTPUT("--verbose", help="Also show each prompt, method and route tried.")
    ] = False,
    unlabelled: Unlabelled,
    settings: Annotated[Settings, (*SCORING, *FITTING, "within", "otherwise")],
) -> None:
    """Fit probabilities, thresholds and the prompt to labelled examples, and save a profile."""
    if not verbose:
        hide_routine()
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
        result = workflow.calibrate(runtime, plain, dev, sample)
        name_models(runtime, result.profile)
    save_profile(result.profile, output)

    if as_json:
        print(to_json(calibration_json(result)))
    else:
        _show(result, verbose)
    if report:
        title = f"setsc on {sheets[0].name}, out of fold"
        record = calibration_json(result)
        reports.write_measured(report, title, result, record, calibration_sections(result))
    if not unlabelled.corpus:
        trial = next_steps.label_these([sheets[0].name], reading, output)
        say(f"Wrote {output}. Try it on these rows, and then on your other files: {trial}")
    else:
        has_weak_label = any(label.verdict != "good" for label in result.trust.values())
        if dev.is_sheet and dev.random.all() and has_weak_label:
            more = next_steps.second_round(sheets, reading, labelling, unlabelled, output)
            say(f"For the rows that would teach it most: {more}")
        labelling_all = next_steps.label_the_corpus(sheets, reading, unlabelled, output)
        say(f"Wrote {output}. Use it with: {labelling_all}")
    if not settings.few_shot and not settings.within:
        say("Hint: --few-shot also learns from the dev labels, and is usually more accurate.")
    if dev.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _show(result: Calibrated, verbose: bool) -> None:
    say(f"{lead(result.measures)} These figures are from rows held out of the fit.", "bold", out)
    if verbose:
        out.print()
        for section in calibration_sections(result):
            show(section)
        return
    say(what_was_chosen(result), console=out)
    verdicts = label_section(result.trust)
    table(verdicts.header, verdicts.rows, verdicts.text_columns)
    say(verdicts.note, "dim", out)
