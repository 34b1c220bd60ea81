"""`setsc eval`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from setsc.cli import options, setup
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.options import (
    CALIBRATION,
    INPUT,
    OUTPUT,
    Deciding,
    Fitting,
    Labelling,
    Modelling,
    Reading,
)
from setsc.cli.terminal import out, say, show
from setsc.errors import SetscError, UsageError, first_line, suggestion
from setsc.evaluation.benchmarks import benchmarks
from setsc.files.atomic import check_output, write_text
from setsc.files.documents import Survey
from setsc.files.gold import Labelled, read_labelled
from setsc.files.predictions import prediction_file
from setsc.files.writers import to_json

if TYPE_CHECKING:
    from setsc.workflows.evaluating import Evaluation

_REPORT_FILES = ("predictions.jsonl", "report.json", "report.md", "report.html")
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
    report: Annotated[
        Path | None,
        OUTPUT("--report", metavar="DIR", help="Write predictions, JSON, Markdown and HTML."),
    ] = None,
    as_json: options.AsJson = False,
    dev_file: Annotated[
        str | None,
        CALIBRATION("--dev", metavar="FILE", help="Calibrate on this labelled file first."),
    ] = None,
    dev_limit: Annotated[
        int | None,
        CALIBRATION(
            "--dev-limit", min=1, metavar="N", help="Use a seeded sample of N dev rows (200)."
        ),
    ] = None,
    fitting: Fitting,
    deciding: Deciding,
    modelling: Modelling,
) -> None:
    """Measure F1 and calibration on labelled documents, or on one of the paper's benchmarks."""
    from setsc.calibration.profile import load_profile
    from setsc.evaluation.sections import headline_sections, label_section
    from setsc.workflows.evaluating import Evaluator

    benchmark = None if Path(source).is_file() else benchmarks().get(source.lower())
    if not benchmark and not Path(source).exists() and (near := suggestion(source, benchmarks())):
        raise UsageError(f"{source} is no file or benchmark.{near}")
    if data_dir and not benchmark:
        raise UsageError(f"--data-dir goes with a benchmark's name: {', '.join(benchmarks())}.")
    if profile_file and dev_file:
        raise UsageError("--profile is already calibrated. Give either it or --dev.")
    if fitting != Fitting() and (profile_file or not (dev_file or benchmark)):
        raise UsageError("The calibration options need --dev FILE, and no --profile.")
    recipe = setup.recipe(fitting, modelling, benchmark.prompt if benchmark else None)

    given = setup.labels(labelling)
    labels = load_profile(profile_file).labels if profile_file else given
    inputs = setup.files_read(labelling, modelling, profile_file)

    def read(name: str) -> Labelled:
        corpus = setup.corpus([name], reading)
        inputs.extend(corpus.files)
        return read_labelled(corpus, labels, gold_columns or ())

    dev, test = benchmark.load(data_dir) if benchmark else (None, read(source))
    if dev_file:
        dev = read(dev_file)
    every = labels or sorted(
        {*test.labels, *(dev.labels if dev else ())}, key=lambda label: label.name
    )
    if benchmark:  # Its labels may be reworded or narrowed down, but not added to.
        every = labels or test.labels
        if unknown := {label.name for label in every} - {label.name for label in test.labels}:
            raise UsageError(
                f"{source} has no label {min(unknown)!r}. Use the benchmark's own names."
            )
    test = test.relabelled(every).take(
        range(min(limit or len(test.documents), len(test.documents)))
    )
    dev = (
        setup.dev_sample(dev.relabelled(every), dev_limit, modelling.seed, "--dev-limit")
        if dev and not profile_file
        else None
    )
    if report:
        _prepare(report, inputs)

    with setup.runner(modelling) as runner:
        searching = dev is not None or len(modelling.prompt or ()) > 1
        start = setup.profile(
            runner, profile_file, given if profile_file else every, modelling, searching
        )
        evaluation = Evaluator(runner, test, setup.decision(deciding), recipe).run(start, dev)
        setup.name_models(runner, evaluation.profile)
    summary = evaluation.summary
    if benchmark:
        partial = len(test.documents) < benchmark.test_rows or (dev_file or dev_limit)
        note = " This run does not use the whole slice as it stands." if partial else ""
        summary |= {"benchmark": benchmark.name, "published": benchmark.published}
        summary["comparable"] = benchmark.comparable + note
    if as_json:
        print(to_json(summary))
    else:
        out.print()
        for section in headline_sections(summary):
            show(section)
        if len(test.labels) <= _MOST_LABELS_SHOWN:
            show(label_section(summary))
    if report:
        _write_report(report, f"setsc on {source}", evaluation, test)
        say(f"Wrote {report / 'report.html'}, with the predictions, JSON and Markdown beside it.")
    if test.unreadable or (dev and dev.unreadable):
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _prepare(folder: Path, inputs: list[Path | None]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetscError(
            f"Cannot make the folder {folder} ({first_line(error)}). Choose another."
        ) from None
    for name in _REPORT_FILES:
        check_output(folder / name, inputs)


def _write_report(folder: Path, title: str, evaluation: "Evaluation", test: Labelled) -> None:
    from setsc.evaluation import report
    from setsc.evaluation.metrics import reliability
    from setsc.evaluation.sections import error_sections, headline_sections, label_section

    summary, outcome, names = evaluation.summary, evaluation.outcome, evaluation.profile.names
    predictions, as_json, markdown, html = (folder / name for name in _REPORT_FILES)
    with prediction_file(predictions, Survey(), names, scores=False) as write:
        for document, prediction in zip(test.documents, outcome.predictions(names), strict=True):
            write(document, prediction)
    bins = reliability(test.gold, outcome.probabilities)
    sections = [*headline_sections(summary), label_section(summary)]
    sections += error_sections(test, outcome.probabilities, outcome.chosen)
    write_text(as_json, to_json(summary | {"reliability": bins}, indent=1) + "\n")
    write_text(markdown, report.markdown(title, summary, sections))
    write_text(html, report.html(title, summary, sections, bins))
