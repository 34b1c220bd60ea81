"""`setsc eval`"""

from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.opening import name_models, started
from setsc.cli.options import (
    CALIBRATION,
    DECIDING,
    FITTING,
    INPUT,
    SCORING,
    Labelling,
    Reading,
    Unlabelled,
)
from setsc.cli.terminal import out, say, show
from setsc.errors import UsageError, suggestion
from setsc.evaluation.benchmarks import RECIPE_DIFFERENCES, benchmarks
from setsc.files.gold.finding import GoldOptions
from setsc.files.read.documents import Survey
from setsc.files.write.predictions import Extras, prediction_file
from setsc.files.write.writers import to_json
from setsc.reports.sections import headline_sections, label_section, lead
from setsc.settings import Settings

_PREDICTIONS = "predictions.jsonl"
_MOST_LABELS_SHOWN = 30


def evaluate(
    *,
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE|BENCHMARK",
            help="A labelled file, or goemotions, reuters, eurlex, ecthr, jigsaw or aapd.",
        ),
    ],
    reading: Reading,
    gold_columns: options.GoldColumns = None,
    data_dir: Annotated[
        Path | None,
        INPUT("--data-dir", metavar="DIR", help="Read the benchmark from here, not the hub."),
    ] = None,
    limit: Annotated[
        int | None, options.limit_option("Use only the first N test documents.")
    ] = None,
    labelling: Labelling,
    profile_file: options.ProfileFile = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
    dev_file: Annotated[
        str | None,
        CALIBRATION("--dev", metavar="FILE", help="Calibrate on this labelled file first."),
    ] = None,
    dev_split: Annotated[
        str | None,
        CALIBRATION(
            "--dev-split", metavar="NAME", help="Dev's split or sheet, in --dev or in FILE."
        ),
    ] = None,
    dev_limit: Annotated[
        int | None,
        CALIBRATION(
            "--dev-limit", min=1, metavar="N", help="Use a seeded sample of N dev rows (200)."
        ),
    ] = None,
    unlabelled: Unlabelled,
    settings: Annotated[Settings, (*FITTING, *DECIDING, *SCORING, "otherwise")],
) -> None:
    """Measure F1 and calibration on labelled documents, or on one of the paper's benchmarks."""
    benchmark = None if Path(source).is_file() else benchmarks().get(source.lower())
    if not benchmark and not Path(source).exists() and (near := suggestion(source, benchmarks())):
        raise UsageError(f"{source} is no file or benchmark.{near}")
    if data_dir and not benchmark:
        raise UsageError(f"--data-dir goes with a benchmark's name: {', '.join(benchmarks())}.")
    dev_file = dev_file or (source if dev_split and not benchmark else None)
    if profile_file and dev_file:
        raise UsageError("--profile is already calibrated. Give either it or --dev.")
    fitting = any(getattr(settings, name) != getattr(Settings, name) for name in FITTING)
    if (fitting or unlabelled.corpus) and (profile_file or not (dev_file or benchmark)):
        raise UsageError("The calibration options need --dev FILE, and no --profile.")

    given = inputs.labels(labelling, reading, settings)
    saved = inputs.saved_profile(profile_file)
    labels = saved.labels if saved else given
    otherwise = settings.otherwise or (saved.otherwise if saved else None)
    main = None if benchmark else inputs.corpus([source], reading)
    sheet = inputs.beside(dev_file, reading, main, dev_split) if dev_file else None
    corpus = inputs.unlabelled(unlabelled, reading, main)
    taken = inputs.files_read(labelling, settings, profile_file, main, sheet, corpus)
    reports.prepare(report, [_PREDICTIONS, *reports.MEASURED], taken)
    dev, test = benchmark.load(data_dir) if benchmark else (None, None)
    if main:
        (test,) = inputs.labelled([main], labels, GoldOptions(gold_columns or (), (), otherwise))
    if sheet:
        (dev,) = inputs.labelled(
            [sheet], labels, GoldOptions(gold_columns or (), settings.new_label, otherwise)
        )
    assert test
    every = labels or sorted(
        {*test.labels, *(dev.labels if dev else ())}, key=lambda label: label.name
    )
    if benchmark:  # Its labels may be reworded or narrowed down, but not added to.
        every = labels or test.labels
        if unknown := {label.name for label in every} - {label.name for label in test.labels}:
            raise UsageError(
                f"{source} has no label {min(unknown)!r}. Use the benchmark's own names."
            )
    test = test.relabelled(every).settled().take(range(len(test.documents))[:limit])
    if dev:
        whole = dev.relabelled(every).settled(settings.new_label)
        dev = None if saved else inputs.dev_sample([whole], dev_limit, settings.seed, "--dev-limit")
    sample = inputs.corpus_sample(corpus, settings.seed)
    searching = bool(dev or settings.prompt[1:])

    with started(settings, given if saved else every, saved, prompts=not searching) as (
        runtime,
        start,
    ):
        evaluation = runtime.evaluate(
            start, test, dev, sample, benchmark.prompt if benchmark else None
        )
        name_models(runtime, evaluation.profile)
    summary = evaluation.summary
    if benchmark:
        partial = len(test.documents) < benchmark.test_rows or (dev_file or dev_limit)
        note = " This run does not use the whole slice as it stands." if partial else ""
        summary |= {"benchmark": benchmark.name, "published": benchmark.published}
        summary["comparable"] = f"{benchmark.comparable}{note} {RECIPE_DIFFERENCES}"
    sections = [*headline_sections(summary), label_section(summary)]
    if as_json:
        print(to_json(summary))
    else:
        out.print()
        say(lead(summary), "bold", out)
        out.print()
        for section in sections if len(test.labels) <= _MOST_LABELS_SHOWN else sections[:-1]:
            show(section)
    if report:
        outcome = evaluation.outcome
        profile = evaluation.profile
        with prediction_file(report / _PREDICTIONS, Survey(), profile.names, Extras()) as write:
            for document, prediction in zip(
                test.documents, outcome.predictions(profile), strict=True
            ):
                write(document, prediction)
        found = test.relabelled(profile.labels), outcome.probabilities, outcome.chosen
        reports.write_measured(report, f"setsc on {source}", summary, sections, *found)
    if test.unreadable or (dev and dev.unreadable):
        raise typer.Exit(SOME_ROWS_UNREADABLE)
