"""`setsc eval`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, options, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.inputs import name_models, started
from setsc.cli.options import DECIDING, FITTING, SCORING, CorpusFile, Labelling, Reading
from setsc.cli.terminal import out, say, show
from setsc.data.dataset import DEV_ROWS
from setsc.data.gold.finding import GoldOptions
from setsc.data.sheets.loading import load_dataset
from setsc.data.write.writers import to_json
from setsc.errors import UsageError, suggestion
from setsc.fit.timing import affordable_rows
from setsc.report.benchmarks import Benchmark, benchmarks
from setsc.report.ratings import Evaluated, evaluation_json
from setsc.report.sections import evaluation_sections, label_section, lead, what_fell
from setsc.settings import Settings
from setsc.wording import Flag
from setsc.workflows import eval as workflow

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
        Flag("Input", "DIR", "Read the benchmark from here, not the hub."),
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
        Flag("Calibration", "FILE", "Calibrate on this labelled file first.", names="--dev"),
    ] = None,
    dev_split: Annotated[
        str | None,
        Flag("Calibration", "NAME", "Dev's split or sheet, in --dev or in FILE."),
    ] = None,
    dev_limit: Annotated[
        int | None,
        Flag("Calibration", "N", "Use a seeded sample of N dev rows.", 1),
    ] = None,
    unlabelled: CorpusFile,
    settings: Annotated[Settings, (*FITTING, *DECIDING, *SCORING, "otherwise")],
) -> None:
    """Measure F1 and calibration on labelled documents, or on one of the paper's benchmarks."""
    benchmark = _benchmark_named(source, data_dir)
    if dev_split and not dev_file and not benchmark:
        dev_file = source
    _check_fitting(settings, unlabelled, profile_file, dev_file, benchmark)
    if benchmark and not profile_file:
        settings = settings.for_benchmark()
    given = inputs.labels(labelling, reading, settings)
    saved = inputs.saved_profile(profile_file)
    main = None if benchmark else inputs.corpus([source], reading)
    sheet = inputs.beside(dev_file, reading, main, dev_split) if dev_file else None
    corpus = inputs.unlabelled(unlabelled, reading, main)
    taken = inputs.files_read(labelling, settings, profile_file, main, sheet, corpus)
    reports.prepare(report, reports.EVALUATED, taken)

    labels = saved.labels if saved else given
    otherwise = settings.otherwise or (saved.recipe.otherwise if saved else None)
    gold = GoldOptions(gold_columns or (), (), otherwise)
    dev, test = benchmark.load(data_dir) if benchmark else (None, None)
    if main:
        test, _ = load_dataset([main], labels, gold)
    if sheet:
        dev, _ = load_dataset([sheet], labels, replace(gold, new_labels=settings.new_label))
    assert test
    in_play = workflow.labels_in_play(labels, test, dev, benchmark)
    test = test.relabelled(in_play).settled().take(slice(limit))
    if dev and not saved:
        whole = dev.relabelled(in_play).settled(settings.new_label)
        dev = whole.sampled(dev_limit or (DEV_ROWS if benchmark else None), settings.seed)
        settings = inputs.with_new_labels(settings, dev)
    else:
        dev = None
    if benchmark and (len(test.documents) < benchmark.test_rows or dev_file or dev_limit):
        benchmark = benchmark.in_part()
    sample = inputs.corpus_sample(corpus, settings.seed)

    has_prompt = not dev and len(settings.prompt) < 2
    asked = given if saved else in_play
    texts = [] if benchmark else (dev or test).texts
    with started(settings, asked, saved, prompts=has_prompt, texts=texts) as (runtime, start):
        if dev and not dev_limit:
            dev = dev.sampled(affordable_rows(runtime.runner, settings, start, dev), settings.seed)
        result = workflow.evaluate(runtime, start, test, dev, sample, benchmark)
        name_models(runtime, result.profile)
    _present(result, as_json, report, f"setsc on {source}")
    if test.unreadable or (dev and dev.unreadable) or runtime.runner.progress.unscored:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _benchmark_named(source: str, data_dir: Path | None) -> Benchmark | None:
    benchmark = None if Path(source).is_file() else benchmarks().get(source.lower())
    if not benchmark and not Path(source).exists() and (near := suggestion(source, benchmarks())):
        raise UsageError(f"{source} is no file or benchmark.{near}")
    if data_dir and not benchmark:
        raise UsageError(f"--data-dir goes with a benchmark's name: {', '.join(benchmarks())}.")
    return benchmark


def _check_fitting(
    settings: Settings,
    unlabelled: CorpusFile,
    profile_file: Path | None,
    dev_file: str | None,
    benchmark: Benchmark | None,
) -> None:
    if profile_file and dev_file:
        raise UsageError("--profile is already calibrated. Give either it or --dev.")
    has_options = any(getattr(settings, name) != getattr(Settings, name) for name in FITTING)
    will_fit = (dev_file or benchmark) and not profile_file
    if (has_options or unlabelled.corpus) and not will_fit:
        raise UsageError("The calibration options need --dev FILE, and no --profile.")


def _present(result: Evaluated, as_json: bool, report: Path | None, title: str) -> None:
    sections = evaluation_sections(result)
    each_label = label_section(result.trust)
    if as_json:
        print(to_json(evaluation_json(result)))
    else:
        out.print()
        say(lead(result.measures), "bold", out)
        if fell := what_fell(result):
            say(fell, "bold", out)
        out.print()
        for section in sections:
            show(section)
        if len(result.trust) <= _MOST_LABELS_SHOWN:
            show(each_label)
    if report:
        reports.write_predictions(report, result)
        record = evaluation_json(result)
        reports.write_measured(report, title, result, record, [*sections, each_label])
