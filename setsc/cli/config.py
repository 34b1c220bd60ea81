"""setsc.toml: defaults under the flags that are typed."""

import json
import os
from pathlib import Path
from typing import Any

import typer

from setsc.cli.options import FITTING
from setsc.messages import UsageError, suggestion
from setsc.project import OWN_KEYS, TABLE, read_toml

USUAL_FILE = Path("setsc.toml")
# The file may have come with a stranger's folder.
_NEVER_FROM_A_FILE = ("endpoint", "host", "port", "scheduler", "workers", "force")
_PERHAPS_FILES = ("model", "prompt", "student", "corpus")  # or else a name on the hub, or our own
# Flags that say one thing in two ways. Either, if it is typed, sets aside the file's other.
_RIVALS = [{"label", "labels"}, {"output", "output-format"}, {"dev", "profile"}]  # last: `eval`
# One sentence has no columns, and must not replace the month's files.
_ONLY_FOR_FILES = (
    "unique",
    "by",
    "outcome",
    "weight",
    "output",
    "keep-format",
    "summary",
    "report",
)
# `calibrate` may choose another route than these ask for, and the profile then supplies them.
_IN_THE_PROFILE = (
    "model",
    "prompt",
    "max-tokens",
    "long",
    "read-once",
    "clean",
    "mode",
    "shortlist",
    "int8",
)
_ONLY_WITH_DEV = {name.replace("_", "-") for name in (*FITTING, "corpus", "corpus_split")}


def flags_of(command: Any) -> dict[str, Any]:
    """Its options, by each of their long names."""
    options = (each for each in command.params if each.name not in ("config", "no_config"))
    return {
        flag[2:]: each
        for each in options
        for flag in each.opts + each.secondary_opts
        if flag.startswith("--")
    }


def defaults_in(path: Path, context: typer.Context, of_project: bool = False) -> dict[str, Any]:
    """Click's `default_map` for this command. The other commands' keys are checked too.

    The flags that a project keeps serve only the commands that are given no file.
    """
    group: Any = context.find_root().command
    commands = {name: flags_of(command) for name, command in group.commands.items()}
    defaults: dict[str, dict[str, Any]] = {name: {} for name in commands}
    content = read_toml(path)
    tables = {key: content.pop(key) for key in list(content) if isinstance(content[key], dict)}
    kept = {key: value for key, value in tables.pop(TABLE, {}).items() if key not in OWN_KEYS}
    # A command's own table wins.
    for table, entries in [(None, kept)] if of_project else [(None, content), *tables.items()]:
        if table and table not in commands:
            raise UsageError(f"{path}: [{table}] is no command.{suggestion(table, commands, 0)}")
        for key, value in entries.items():
            place = f"{path}: {key}" + (f" under [{table}]" if table else "")
            for name in _commands_served(key, table, commands, place):
                if of_project and key in _IN_THE_PROFILE and name not in ("calibrate", "init"):
                    continue
                option = commands[name][key]
                items = value if option.multiple and isinstance(value, list) else [value]
                texts = [_as_typed(item, key, option, path.parent, place) for item in items]
                try:
                    taken = option.process_value(context, texts if option.multiple else texts[0])
                except typer.BadParameter as error:
                    cause = error.message.removeprefix("Value error, ")
                    raise UsageError(f"{place}: {cause}") from None
                if f"--{key}" in option.secondary_opts:  # as no-clean is
                    taken = False if taken else None
                defaults[name][option.name] = taken
    return defaults[context.info_name or ""]


def set_aside(command: str, typed: set[str], in_file: set[str]) -> set[str]:
    """The file's keys that do not serve a run in which these are typed."""
    aside = set(typed)
    for rivals in _RIVALS if command == "eval" else _RIVALS[:-1]:
        aside |= rivals if rivals & typed else set()
    if command == "classify" and "text" in typed:
        aside.update(_ONLY_FOR_FILES)
    if command == "eval" and "dev" not in (in_file - aside) | typed:
        aside |= _ONLY_WITH_DEV
    return aside


def _commands_served(
    key: str, table: str | None, commands: dict[str, dict[str, Any]], place: str
) -> list[str]:
    if key in _NEVER_FROM_A_FILE:
        raise UsageError(
            f"{place} could send texts away, open a port or destroy files, so a file cannot set "
            f"it. Remove it, and type --{key} on the command line."
        )
    owners = [name for name, flags in commands.items() if key in flags]
    if table not in (None, *owners) or not owners:
        known = {flag for name in commands if table in (None, name) for flag in commands[name]}
        near = suggestion(key, sorted(known - set(_NEVER_FROM_A_FILE)), 0)
        remedy = (
            f" Move it under [{min(owners, key=lambda name: name == 'init')}]." if owners else near
        )
        raise UsageError(f"{place} is unknown there.{remedy}")
    # `explain --by` is another flag than `classify --by`.
    return [table] if table else [name for name in owners if (name, key) != ("explain", "by")]


def _as_typed(value: Any, key: str, option: Any, folder: Path, place: str) -> str:
    """With a path made relative to the file."""
    if isinstance(value, list | dict) or not str(value).strip("\0") or "\0" in str(value):
        raise UsageError(
            f"{place} must be one value, and not {json.dumps(value, default=str)[:60]}."
        )
    text = str(value)
    is_file = option.metavar in ("FILE", "DIR", "OLD")
    if is_file or key in _PERHAPS_FILES:
        path = folder / os.path.expanduser(text)  # noqa: PTH111 (an unknown user is no error)
        is_a_name = key in _PERHAPS_FILES and (len(text) > 200 or not path.exists())
        text = text if is_a_name or path == Path(text) else str(path)
    return text
