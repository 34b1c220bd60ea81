"""`setsc eval`"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated, Any

import typer

from setsc.cli import inputs, reports
from setsc.cli.classify import show_forecast
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.flags import DECIDING, FITTING, SCORING
from setsc.cli.inputs import CorpusFile, Labelling, Reading, name_models, started
from setsc.cli.terminal import TerminalProgress, out, say, show
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_dataset
from setsc.data.read.documents import Corpus, Survey
from setsc.data.write.outputs import Extras, prediction_file
from setsc.data.write.writers import to_json
from setsc.fit.runtime import Runtime
from setsc.fit.timing import Forecast, affordable_rows
from setsc.fit.training import with_new_labels
from setsc.messages import SetscError, UsageError, duration, log, size_text, suggestion
from setsc.profile.format import load_profile
from setsc.report import sections
from setsc.report.benchmarks import OFFLINE, Benchmark, benchmarks
from setsc.report.ratings import Evaluated, evaluation_json, table_json
from setsc.report.sections import Section
from setsc.settings import Settings
from setsc.workflows import eval as workflow
from setsc.workflows.eval import Splits

_MOST_LABELS_SHOWN = 30


def evaluate(
    *,
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE|BENCHMARK",
            help="A labelled file, or goemotions, reuters, eurlex, ecthr, jigsaw, aapd or all.",
        ),
    ],
    reading: Reading,
    gold_columns: list[str] | None = None,
    data_dir: Path | None = None,
    limit: int | None = None,
    labelling: Labelling,
    profile_file: Path | None = None,
    report: Path | None = None,
    as_json: bool = False,
    dry_run: bool = False,
    dev_file: str | None = None,
    dev_split: str | None = None,
    dev_limit: int | None = None,
    unlabelled: CorpusFile,
    settings: Annotated[Settings, (*FITTING, *DECIDING, *SCORING, "otherwise")],
) -> None:
    """Measure F1 and calibration on labelled documents, or on one of the paper's benchmarks."""
    if source.lower() == "all" and not Path(source).is_file():
        if any([*vars(labelling).values(), profile_file, dev_file, report, unlabelled.corpus]):
            raise UsageError("Labels, --profile, --dev, --corpus and --report suit one benchmark.")
        every = _every_benchmark(data_dir)
        every = {n: each.prepared(None, limit, dev_limit, settings) for n, each in every.items()}
        return _evaluate_all(every, settings.for_benchmark(), as_json, dry_run)
    benchmark = _benchmark_named(source, data_dir)
    if dev_split and not dev_file and not benchmark:
        dev_file = source
    if profile_file and dev_file:
        raise UsageError("--profile is already calibrated. Give either it or --dev.")
    has_options = any(getattr(settings, name) != getattr(Settings, name) for name in FITTING)
    if (has_options or unlabelled.corpus) and (profile_file or not (dev_file or benchmark)):
        raise UsageError("The calibration options need --dev FILE, and no --profile.")
    if benchmark and not profile_file:
        settings = settings.for_benchmark()
    given = inputs.labels(labelling, reading, settings)
    saved = load_profile(profile_file) if profile_file else None
    main = None if benchmark else Corpus([source], reading)
    sheet = inputs.beside(dev_file, reading, main, dev_split) if dev_file else None
    corpus = inputs.unlabelled(unlabelled, reading, main)
    taken = inputs.files_read(labelling, settings, profile_file, main, sheet, corpus)
    reports.prepare(None if dry_run else report, reports.EVALUATED, taken)

    labels = saved.labels if saved else given
    otherwise = settings.otherwise or (saved.recipe.otherwise if saved else None)
    gold = GoldOptions(gold_columns or (), (), otherwise)
    dev, test = benchmark.load(data_dir) if benchmark else (None, None)
    if main:
        test, _ = load_dataset([main], labels, gold)
    if sheet:
        dev, _ = load_dataset([sheet], labels, replace(gold, new_labels=settings.new_label))
    assert test
    if benchmark and dev_file:
        benchmark = benchmark.in_part()
    splits = Splits(test, None if saved else dev, benchmark)
    splits = splits.prepared(labels, limit, dev_limit, settings)
    test, dev = splits.test, splits.dev
    if dev:
        settings = with_new_labels(settings, dev)
    sample = inputs.corpus_sample(corpus, settings.seed)

    has_prompt = not dev and len(settings.prompt) < 2
    asked = given if saved else test.labels
    texts = [] if benchmark else (dev or test).texts
    with started(settings, asked, saved, None, has_prompt, dry_run, texts) as (runtime, start):
        if dry_run:
            found = workflow.forecast_of(runtime, start, splits)
            if as_json:
                return print(to_json(_cost(found)))
            return show_forecast(found, start, runtime.hardware_for(start))
        if dev and not dev_limit:
            dev = dev.sampled(affordable_rows(runtime.runner, settings, start, dev), settings.seed)
        result = workflow.evaluate(runtime, start, replace(splits, dev=dev), sample)
        name_models(runtime, result.profile)
    _present(result, as_json, report, f"setsc on {source}")
    if test.unreadable or (dev and dev.unreadable) or runtime.progress.unscored:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _every_benchmark(data_dir: Path | None) -> dict[str, Splits]:
    """One that cannot be had is left out, but a damaged folder is an error."""
    found = {}
    for name, benchmark in benchmarks().items():
        if data_dir and not (data_dir / name).is_dir() and data_dir.resolve().name != name:
            log.warning(f"{name} is left out, since {data_dir} has no folder of that name.")
            continue
        try:
            dev, test = benchmark.load(data_dir)
            found[name] = Splits(test, dev, benchmark)
        except SetscError as error:
            if data_dir:
                raise
            log.warning(f"{name} is left out. {str(error).removesuffix(OFFLINE).strip()}")
    if not found:
        raise SetscError(
            "No benchmark can be had. Give --data-dir a folder in which each has its own, such as "
            "reuters/ with dev.jsonl, test.jsonl and labels.json."
        )
    return found


def _evaluate_all(
    every: dict[str, Splits], settings: Settings, as_json: bool, is_dry: bool
) -> None:
    """A model at a time, so that each is loaded once. The cache lets a second run resume."""
    with ExitStack() as stack:
        runs = {}
        for name, model in _by_short_name(settings.model or ["auto"]).items():
            runtime = Runtime(replace(settings, model=[model]), TerminalProgress())
            stack.enter_context(runtime)
            for benchmark, splits in every.items():
                start = runtime.start(splits.test.labels, is_dry=is_dry)
                shown = PurePath(start.recipe.scorers[0].model).name if model == "auto" else name
                runs[shown, benchmark] = runtime, start, splits
        if is_dry:
            costs = [
                {"model": model, "benchmark": benchmark} | _cost(workflow.forecast_of(*run))
                for (model, benchmark), run in runs.items()
            ]
            return print(to_json({"runs": costs})) if as_json else _show_costs(costs)
        results = workflow.evaluate_all(runs)
    if as_json:
        print(to_json({"benchmarks": table_json(results)}))
    else:
        show(sections.table_section(results))
    if any(runtime.progress.unscored for runtime, *_ in runs.values()):
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _by_short_name(models: Sequence[str]) -> dict[str, str]:
    """Unless two would have the same."""
    short = {PurePath(model).name or model: model for model in models}
    return short if len(short) == len(set(models)) else {model: model for model in models}


def _cost(found: Forecast) -> dict[str, Any]:
    return {
        "documents": found.documents,
        "pairs": sum(each.work.pairs for each in found.models),
        "tokens": sum(each.work.tokens for each in found.models),
        "download": sum(each.backend.download_size() for each in found.models),
        "seconds": found.seconds,
    }


def _show_costs(costs: list[dict[str, Any]]) -> None:
    rows = []
    for each in costs:
        time = duration(each["seconds"]) if each["seconds"] else "unknown"
        sizes = f"{each['pairs']:,}", f"{each['tokens']:,}"
        rows.append([each["model"], each["benchmark"], *sizes, time])
    seconds = [each["seconds"] for each in costs]
    total = f"about {duration(sum(seconds))}" if all(seconds) else ""
    download = sum({each["model"]: each["download"] for each in costs}.values())
    note = f"With nothing cached, the time is {total or 'unknown until the weights are here'}."
    note += f" To download: {size_text(download)}."
    header = ["Model", "Benchmark", "Pairs", "Tokens", "Time"]
    show(Section("What the run would take", header, rows, note, 2))


def _benchmark_named(source: str, data_dir: Path | None) -> Benchmark | None:
    benchmark = None if Path(source).is_file() else benchmarks().get(source.lower())
    if not benchmark and not Path(source).exists() and (near := suggestion(source, benchmarks())):
        raise UsageError(f"{source} is no file or benchmark.{near}")
    if data_dir and not benchmark:
        raise UsageError(f"--data-dir goes with a benchmark's name: {', '.join(benchmarks())}.")
    return benchmark


def _present(result: Evaluated, as_json: bool, report: Path | None, title: str) -> None:
    tables = sections.evaluation_sections(result)
    each_label = sections.label_section(result.trust)
    if as_json:
        print(to_json(evaluation_json(result)))
    else:
        out.print()
        say(sections.lead(result.measures), "bold", out)
        for said in sections.alerts(result):
            say(said, "bold", out)
        out.print()
        for section in tables:
            show(section)
        if len(result.trust) <= _MOST_LABELS_SHOWN:
            show(each_label)
    if report:
        path = report / reports.PREDICTIONS
        with prediction_file(path, Survey(), result.profile.names, Extras()) as write:
            write(result.rows.documents, result.decisions)
        record = evaluation_json(result)
        reports.write_measured(report, title, result, record, [*tables, each_label])
