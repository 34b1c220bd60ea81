"""Options that several commands share, in groups. Each is declared once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from setsc.calibration.goal import Method, Objective
from setsc.scoring.spec import Long, Mode


def _panel(title: str) -> Any:
    def option(*names: str, help: str, **more: Any) -> Any:
        return typer.Option(*names, help=help, rich_help_panel=title, show_default=False, **more)

    return option


INPUT, LABELS, MODEL, OUTPUT, DECISION, CALIBRATION, ADVANCED = map(
    _panel, ("Input", "Labels", "Model", "Output", "Decision", "Calibration", "Advanced")
)

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILES",
        help="Text, CSV, TSV, xlsx, Parquet or JSON files, folders, a data set, or - for lines on "
        "standard input.",
        show_default=False,
    ),
]
Texts = Annotated[
    list[str] | None, INPUT("--text", metavar="TEXT", help="One document. Repeatable.")
]
GoldColumns = Annotated[
    list[str] | None,
    INPUT(
        "--gold-column",
        metavar="NAME",
        help="The column of true labels. Repeat it for 0/1 columns.",
    ),
]
ProfileFile = Annotated[
    Path | None,
    LABELS("--profile", metavar="FILE", help="Supplies the labels, model, prompt and calibration."),
]
AsJson = Annotated[bool, OUTPUT("--json", help="Print one JSON object instead of tables.")]
Seed = Annotated[int, ADVANCED("--seed", min=0, metavar="N", help="Seeds samples and folds (0).")]


def limit_option(help: str) -> Any:
    return INPUT("--limit", min=1, metavar="N", help=help)


def output_option(help: str) -> Any:
    return OUTPUT("-o", "--output", metavar="FILE", help=help)


@dataclass(frozen=True)
class Reading:
    lines: Annotated[bool, INPUT("--lines", help="Each line of a text file is a document.")] = False
    text_column: Annotated[
        list[str] | None,
        INPUT("--text-column", metavar="NAME", help="The column to read. Several are joined."),
    ] = None
    id_column: Annotated[
        str | None, INPUT("--id-column", metavar="NAME", help="The column of ids.")
    ] = None
    split: Annotated[
        str | None,
        INPUT(
            "--split", "--sheet", metavar="NAME", help="A data set's split, or a workbook's sheet."
        ),
    ] = None


@dataclass(frozen=True)
class Labelling:
    label: Annotated[
        list[str] | None, LABELS("-l", "--label", metavar="TEXT", help="One label. Repeatable.")
    ] = None
    labels: Annotated[
        Path | None,
        LABELS(
            "--labels",
            metavar="FILE",
            help="One label a line, as `name` or `name = description`; or JSON.",
        ),
    ] = None


@dataclass(frozen=True)
class Modelling:
    model: Annotated[
        list[str] | None,
        MODEL(
            "--model",
            metavar="NAME",
            help="An alias (llada, dream, deberta, minilm, mpnet…), hub id or folder. The default "
            "is LLaDA on a big GPU, otherwise deberta. Repeat it for an ensemble.",
        ),
    ] = None
    prompt: Annotated[
        list[str] | None,
        MODEL(
            "--prompt",
            metavar="NAME|FILE|TEXT",
            help="A template (see `setsc prompts`), a file, or text with {label}.",
        ),
    ] = None
    max_tokens: Annotated[
        int | None,
        MODEL(
            "--max-tokens",
            min=1,
            metavar="N",
            help="How much of a document is read: 600, or what fits.",
        ),
    ] = None
    long: Annotated[
        Long | None,
        MODEL(
            "--long", help="Cut a long document (the default), or keep each label's best window."
        ),
    ] = None
    device: Annotated[
        str, ADVANCED("--device", metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")
    ] = "auto"
    dtype: Annotated[
        Literal["auto", "float32", "float16", "bfloat16"],
        ADVANCED("--dtype", metavar="NAME", help="auto, float32, float16 or bfloat16."),
    ] = "auto"
    mode: Annotated[
        Mode | None,
        ADVANCED(
            "--mode",
            metavar="NAME",
            help="For mask-slot models: per-label (the default), all-masked, permuted or jsr. "
            "The paper found jsr harmful.",
        ),
    ] = None
    shortlist: Annotated[
        int | None,
        ADVANCED(
            "--shortlist",
            min=1,
            metavar="K",
            help="Score only each document's K most similar labels.",
        ),
    ] = None
    int8: Annotated[
        bool, ADVANCED("--int8", help="8-bit weights, so that an 8B model fits 12 GB.")
    ] = False
    batch_tokens: Annotated[
        int | None,
        ADVANCED(
            "--batch-tokens",
            min=1,
            metavar="N",
            help="Tokens in a batch: 8192 on a GPU, else 2048.",
        ),
    ] = None
    workers: Annotated[
        int | None,
        ADVANCED("--workers", min=1, metavar="N", help="Score on N Dask workers, one GPU each."),
    ] = None
    scheduler: Annotated[
        str | None,
        ADVANCED("--scheduler", metavar="ADDRESS", help="Use this Dask scheduler's workers."),
    ] = None
    no_cache: Annotated[
        bool, ADVANCED("--no-cache", help="Neither read nor write the score cache.")
    ] = False
    seed: Seed = 0


@dataclass(frozen=True)
class Deciding:
    threshold: Annotated[
        float | None,
        DECISION(
            "--threshold",
            metavar="P",
            help="Give a label from this probability up: 0.5, or the profile's.",
        ),
    ] = None
    min_labels: Annotated[
        int, DECISION("--min-labels", min=0, metavar="K", help="Give each document at least K.")
    ] = 0
    max_labels: Annotated[
        int | None,
        DECISION("--max-labels", min=1, metavar="K", help="Give each document at most K."),
    ] = None


@dataclass(frozen=True)
class Fitting:
    method: Annotated[
        Method,
        CALIBRATION(
            "--method",
            metavar="NAME",
            help="temperature (the paper's), pooled, or auto, which cross-validates.",
        ),
    ] = "auto"
    few_shot: Annotated[bool, CALIBRATION("--few-shot", help="Also learn from the dev texts.")] = (
        False
    )
    objective: Annotated[
        Objective,
        CALIBRATION(
            "--objective",
            metavar="NAME",
            help="The F1 to aim for: micro, macro or balanced (the default).",
        ),
    ] = "balanced"
    min_precision: Annotated[
        float | None,
        CALIBRATION("--min-precision", metavar="P", help="The least precision for each label."),
    ] = None
    min_recall: Annotated[
        float | None,
        CALIBRATION("--min-recall", metavar="R", help="The least recall for each label."),
    ] = None
    cost_fp: Annotated[
        float | None,
        CALIBRATION(
            "--cost-fp", metavar="C", help="The cost of a wrong label; sets the threshold."
        ),
    ] = None
    cost_fn: Annotated[
        float | None,
        CALIBRATION(
            "--cost-fn", metavar="C", help="The cost of a missed label; sets the threshold."
        ),
    ] = None
    cascade: Annotated[
        float | None,
        CALIBRATION(
            "--cascade",
            metavar="F",
            help="Send only the uncertain share F of pairs to the large model.",
        ),
    ] = None
