"""Options that several commands share, in groups. Each is declared once."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from setsc.data.table import ReadOptions
from setsc.messages import Flag
from setsc.settings import Settings


def _settings_in(*panels: str) -> tuple[str, ...]:
    return tuple(each.name for each in fields(Settings) if get_args(each.type)[1].panel in panels)


# The names of the settings that a command may take, by group.
SCORING = _settings_in("Model", "Advanced")
DECIDING = _settings_in("Decision")
FITTING = tuple(name for name in _settings_in("Calibration") if name != "within")


Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILES",
        help="Text, CSV, TSV, xlsx, Parquet or JSON files, folders, a data set, or - for "
        "standard input.",
        show_default=False,
    ),
]
Texts = Annotated[
    list[str] | None, Flag("Input", "TEXT", "One document. Repeatable.", names="--text")
]
GoldColumns = Annotated[
    list[str] | None,
    Flag(
        "Input",
        "NAME",
        "The column of true labels. Repeat it for 0/1 columns.",
        names="--gold-column",
    ),
]
ProfileFile = Annotated[
    Path | None,
    Flag(
        "Labels", "FILE", "Supplies the labels, model, prompt and calibration.", names="--profile"
    ),
]
AsJson = Annotated[
    bool, Flag("Output", None, "Print one JSON object instead of tables.", names="--json")
]
DryRun = Annotated[bool, Flag("Output", None, "Show what the job would take, and stop.")]
Report = Annotated[
    Path | None, Flag("Output", "DIR", "Write report.html into this folder.", names="--report")
]


def limit_option(help: str) -> Any:
    return Flag("Input", "N", help, 1)


def port_option(help: str) -> Any:
    return Flag("Output", "N", f"The port to listen on. {help}", 0, 65535)


def output_option(help: str) -> Any:
    return Flag("Output", "FILE", help, names="-o --output")


Reading = Annotated[
    ReadOptions, [each.name for each in fields(ReadOptions) if get_origin(each.type) is Annotated]
]


Unique = Annotated[
    bool | None,
    Flag(
        "Input",
        None,
        "Keep just the last row of each id, or every row.",
        names="--unique/--no-unique",
    ),
]


@dataclass(frozen=True)
class Labelling:
    label: Annotated[
        list[str] | None, Flag("Labels", "TEXT", "One label. Repeatable.", names="-l --label")
    ] = None
    labels: Annotated[
        Path | None,
        Flag(
            "Labels",
            "FILE",
            "One label a line, as `name` or `name = description`; JSON; or a table.",
        ),
    ] = None


@dataclass(frozen=True)
class CorpusFile:
    corpus: Annotated[
        str | None,
        Flag("Calibration", "FILE", "The unlabelled documents, for --within and for checks."),
    ] = None
    corpus_split: Annotated[str | None, Flag("Calibration", "NAME", "Their split or sheet.")] = None
