"""setsc.toml: a project's flags, as defaults under those that are typed."""

import json
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from setsc.cli.options import FITTING, SettingsFile
from setsc.errors import SetscError, UsageError, first_line, suggestion
from setsc.files.read.decoding import file_encoding, open_text, read_whole
from setsc.files.table import ReadOptions

USUAL_FILE = Path("setsc.toml")
# The file may have come with a stranger's folder.
NEVER_FROM_A_FILE = ("endpoint", "host", "port", "scheduler", "workers")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}
_PERHAPS_FILES = ("model", "prompt", "student", "corpus")  # or else a name on the hub, or our own
# Flags that say one thing in two ways. Either, if it is typed, sets aside the file's other.
_RIVALS = [
    {"label", "labels"},
    {"output", "output-format"},
    {"unique", "no-unique"},
    {"clean", "no-clean"},
    {"few-shot", "zero-shot"},
    {"dev", "profile"},  # only for `eval`
]
# At the top of the file, these keys are meant for other commands.
_NAMESAKES = [("explain", "by"), ("classify", "cascade")]
# One sentence has no columns, and must not replace the month's files.
_ONLY_FOR_FILES = {
    "unique",
    "by",
    "outcome",
    "weight",
    "output",
    "keep-format",
    "summary",
    "report",
}
_ONLY_WITH_DEV = {name.replace("_", "-") for name in (*FITTING, "corpus", "corpus_split")}


@dataclass(frozen=True)
class Option:
    """A flag of one command."""

    name: str  # its parameter's
    spellings: tuple[str, ...]  # the long ones, without dashes in front
    kind: type  # of one value
    is_repeatable: bool = False
    is_file: bool = False
    least: int | None = None
    most: int | None = None

    @property
    def key(self) -> str:
        return self.spellings[0]


Commands = Mapping[str, list[Option]]
Values = dict[Option, Any]


@dataclass(frozen=True)
class Project:
    """What one run was given, by flags and by a file."""

    choice: SettingsFile = field(default_factory=SettingsFile)
    path: Path | None = None
    by_command: Mapping[str, Values] = field(default_factory=dict)
    typed: Values = field(default_factory=dict)

    def supplies(self, command: str, typed: Collection[str]) -> Values:
        """The file's values for a run in which these keys are typed."""
        values = self.by_command.get(command, {})
        aside = set(typed)
        for rivals in _RIVALS if command == "eval" else _RIVALS[:-1]:
            aside |= rivals if rivals.intersection(typed) else set()
        if command == "classify" and "text" in typed:
            aside |= _ONLY_FOR_FILES
        keys = {option.key for option in values} - aside
        if command == "eval" and "dev" not in {*keys, *typed}:
            aside |= _ONLY_WITH_DEV
        return {option: value for option, value in values.items() if option.key not in aside}


current = ContextVar("project", default=Project())  # noqa: B039


def read_project(choice: SettingsFile, commands: Commands, typed: Values) -> Project:
    if choice.config and choice.no_config:
        raise UsageError("Give either --config or --no-config.")
    path = choice.config or USUAL_FILE
    if choice.no_config or not (choice.config or path.exists()):
        return Project(choice, typed=typed)
    content = _parsed(path)
    by_command: dict[str, Values] = {name: {} for name in commands}
    # A command's own table comes last, and so wins.
    for key, value in sorted(content.items(), key=lambda entry: isinstance(entry[1], dict)):
        if not isinstance(value, dict):
            served = {name: own for name, own in commands.items() if (name, key) not in _NAMESAKES}
            entries = [(key, value, served)]
        elif key in commands:
            entries = [(inner, each, {key: commands[key]}) for inner, each in value.items()]
        else:
            raise UsageError(f"{path}: [{key}] is no command.{suggestion(key, commands, 0)}")
        for inner, each, served in entries:
            place = f"{path}: {inner}" + (f" under [{key}]" if isinstance(value, dict) else "")
            for command, option in _options_named(inner, served, commands, place):
                by_command[command][option] = _checked(each, option, path.parent, place)
    return Project(choice, path, by_command, typed)


def as_line(option: Option, value: Any) -> str:
    """As the file would have it."""
    spelled = json.dumps(value, ensure_ascii=False, default=lambda path: path.as_posix())
    return f"{option.key} = {spelled}"


def _parsed(path: Path) -> dict[str, Any]:
    with open_text(path, file_encoding(path, ReadOptions())) as stream:
        text = read_whole(stream)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SetscError(
            f'{path} is not valid TOML ({first_line(error)}). Write each flag as key = "value", '
            "with / in paths."
        ) from None


def _options_named(
    key: str, served: Commands, commands: Commands, place: str
) -> Iterator[tuple[str, Option]]:
    if key == "force":
        raise UsageError(f"{place} could destroy files, so a file cannot set it. Type --force.")
    if key in NEVER_FROM_A_FILE:
        raise UsageError(
            f"{place} could send texts away or open a port, so a file cannot set it. Remove it, "
            f"and type --{key} on the command line."
        )
    found = [(name, each) for name, own in served.items() for each in own if key in each.spellings]
    if not found:
        owners = [name for name, own in commands.items() if any(key in o.spellings for o in own)]
        known = {each.key for own in served.values() for each in own} - set(NEVER_FROM_A_FILE)
        remedy = f" Move it under [{owners[0]}]." if owners else suggestion(key, sorted(known), 0)
        raise UsageError(f"{place} is unknown there.{remedy}")
    return iter(found)


def _checked(value: Any, option: Option, folder: Path, place: str) -> Any:
    if option.is_repeatable:
        items = value if isinstance(value, list) else [value]
        return [_one(item, option, folder, place) for item in items]
    return _one(value, option, folder, place)


def _one(value: Any, option: Option, folder: Path, place: str) -> Any:
    kind: Any = str if option.kind is Path else option.kind
    if type(value) is int and kind in (str, float):
        value = kind(value)
    if type(value) is not kind or value == "":
        wanted = _KINDS[kind] + (", or a list of such" if option.is_repeatable else "")
        raise UsageError(
            f"{place} must be {wanted}, and not {json.dumps(value, default=str)[:60]}."
        )
    if isinstance(value, str) and "\0" in value:
        raise UsageError(f"{place} holds a null character. Remove it.")
    if option.least is not None and value < option.least:
        raise UsageError(f"{place} must be at least {option.least}.")
    if option.most is not None and value > option.most:
        raise UsageError(f"{place} must be at most {option.most}.")
    if option.is_file or option.key in _PERHAPS_FILES:
        try:
            path = folder / Path(value).expanduser()
        except RuntimeError:
            raise UsageError(f"{place}: {value!r} names no user's home. Give the path.") from None
        is_a_name = option.key in _PERHAPS_FILES and (len(value) > 200 or not path.exists())
        if not is_a_name and (path != Path(value) or option.kind is Path):
            return option.kind(path)
    return value
