"""Options that several commands share, in groups. Each is declared once."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from setsc.errors import UsageError
from setsc.settings import Flag, Settings


def _panel(title: str) -> Any:
    def option(*names: str, help: str, **more: Any) -> Any:
        return typer.Option(*names, help=help, rich_help_panel=title, show_default=False, **more)

    return option


INPUT = _panel("Input")
LABELS = _panel("Labels")
MODEL = _panel("Model")
OUTPUT = _panel("Output")
CALIBRATION = _panel("Calibration")

_SETTINGS: dict[str, tuple[Any, ...]] = {
    field.name: (*get_args(field.type), field.default) for field in fields(Settings)
}


def _settings_in(*panels: str) -> tuple[str, ...]:
    return tuple(name for name, (_, flag, _) in _SETTINGS.items() if flag.panel in panels)


# The names of the settings that a command may take, by group.
SCORING = _settings_in("Model", "Advanced")
DECIDING = _settings_in("Decision")
FITTING = tuple(name for name in _settings_in("Calibration") if name != "within")


def setting(name: str) -> inspect.Parameter:
    """A field of the settings, as a parameter that typer takes for a flag."""
    flag: Flag
    kind, flag, default = _SETTINGS[name]
    if get_origin(kind) is Sequence:
        kind = list[str] | None
        default = None
    elif str in get_args(kind):
        kind = str | None
    option = _panel(flag.panel)(
        f"--{name.replace('_', '-')}", help=flag.help, metavar=flag.metavar, min=flag.least
    )
    return parameter(name, Annotated[kind, option], default)


def parameter(name: str, annotation: Any, default: Any = False) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=annotation)


_NO_CONFIG = INPUT("--no-config", help="Take no flags from a file.", is_eager=True)
NO_CONFIG = parameter("no_config", Annotated[bool, _NO_CONFIG])
QUIET = parameter(
    "quiet", Annotated[bool, OUTPUT("--quiet", help="Say nothing but warnings and errors.")]
)
FORCE = parameter(
    "force", Annotated[bool, OUTPUT("--force", help="Replace a file that setsc did not write.")]
)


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
Report = Annotated[
    Path | None, OUTPUT("--report", metavar="DIR", help="Write report.html into this folder.")
]


def limit_option(help: str) -> Any:
    return INPUT("--limit", min=1, metavar="N", help=help)


def port_option(help: str) -> Any:
    return OUTPUT("--port", min=0, max=65535, metavar="N", help=f"The port to listen on. {help}")


def output_option(help: str) -> Any:
    return OUTPUT("-o", "--output", metavar="FILE", help=help)


@dataclass(frozen=True)
class Reading:
    lines: Annotated[bool, INPUT("--lines", help="Each line of a text file is a document.")] = False
    text_column: Annotated[
        list[str] | None,
        INPUT(
            "--text-column",
            metavar="NAME",
            help="The column to read, or a path such as a.b. Several are joined.",
        ),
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
    header_row: Annotated[
        int | None,
        INPUT(
            "--header-row", min=0, metavar="N", help="The header's row. 0: none; columns are 1, 2…"
        ),
    ] = None
    encoding: Annotated[
        str | None, INPUT("--encoding", metavar="NAME", help="A text file's, such as cp1250.")
    ] = None
    join: Annotated[
        str | None,
        INPUT("--join", metavar="COLUMN", help="Rows with the same value there are one document."),
    ] = None
    input_format: Annotated[
        str | None,
        INPUT("--input-format", metavar="F", help="Standard input holds csv, tsv or jsonl."),
    ] = None

    def __post_init__(self) -> None:
        check_piped_format("--input-format", self.input_format)


def check_piped_format(flag: str, kind: str | None) -> None:
    if kind not in (None, "csv", "tsv", "jsonl"):
        raise UsageError(f"{flag} takes csv, tsv or jsonl, and not {kind!r}.")


@dataclass(frozen=True)
class Overlapping:
    unique: Annotated[
        bool, INPUT("--unique", help="Of rows with the same id, only the last counts.")
    ] = False
    no_unique: Annotated[
        bool, INPUT("--no-unique", help="Count every row, even one that another file has too.")
    ] = False

    @property
    def choice(self) -> bool | None:
        if self.unique and self.no_unique:
            raise UsageError("Give either --unique or --no-unique.")
        return self.unique if self.unique or self.no_unique else None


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
            help="One label a line, as `name` or `name = description`; JSON; or a table.",
        ),
    ] = None


@dataclass(frozen=True)
class CorpusFile:
    corpus: Annotated[
        str | None,
        CALIBRATION(
            "--corpus", metavar="FILE", help="The unlabelled documents. Few-shot learns from them."
        ),
    ] = None
    corpus_split: Annotated[
        str | None, CALIBRATION("--corpus-split", metavar="NAME", help="Their split or sheet.")
    ] = None
