"""setsc.toml: defaults under the flags that are typed."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from setsc.cli.flags import FITTING, settings_in
from setsc.cli.terminal import say
from setsc.data.write.writers import to_json
from setsc.messages import Faults, SetscError, UsageError, suggestion
from setsc.project import OWN_KEYS, TABLE, read_toml

USUAL_FILE = Path("setsc.toml")
# The file may have come with a stranger's folder.
_NEVER_FROM_A_FILE = ("endpoint", "host", "port", "scheduler", "workers", "force")
_PERHAPS_FILES = ("model", "prompt", "student", "corpus")  # or else a name on the hub, or our own
# Flags that say one thing in two ways. Either, if it is typed, sets aside the file's other.
_RIVALS = [{"label", "labels"}, {"output", "output-format"}, {"dev", "profile"}]  # last: `eval`
# One sentence has no columns, and must not replace the month's files.
_FOR_FILES = {"unique", "by", "outcome", "weight", "output", "keep-format", "summary", "report"}
# `calibrate` may choose another route than these ask for, and the profile then supplies them.
_IN_THE_PROFILE = {*settings_in("Model"), "mode", "shortlist", "int8"}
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
    """This command's, by parameter. The other commands' keys are checked too.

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
                option = commands[name][key]
                is_fitted = option.name in _IN_THE_PROFILE
                if of_project and is_fitted and name not in ("calibrate", "init"):
                    continue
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


def fill_from(
    path: Path | None, context: typer.Context, given: dict[str, Any], in_project: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """`given` gains the file's flags that serve this run. Returns the typed ones, and those."""
    flags = flags_of(context.command)
    names = {key: each.name for key, each in flags.items() if f"--{key}" in each.opts}
    sources = {key: context.get_parameter_source(name) for key, name in names.items()}
    typed = {key for key, source in sources.items() if source and source.name == "COMMANDLINE"}
    of_file = defaults_in(path, context) if path else {}
    defaults = defaults_in(path, context, of_project=True) if path and in_project else {}
    chosen = given | of_file | {names[key]: given[names[key]] for key in typed}
    if chosen.get("few_shot") is False or chosen.get("method") == "temperature":
        defaults.pop("within", None)
    defaults |= of_file
    in_file = {key for key, name in names.items() if name in defaults} - typed
    for rivals in _RIVALS if context.info_name == "eval" else _RIVALS[:-1]:
        in_file -= rivals if rivals & typed else set()
    if context.info_name == "classify" and "text" in typed:
        in_file -= _FOR_FILES
    if context.info_name == "eval" and "dev" not in in_file | typed:
        in_file -= _ONLY_WITH_DEV
    taken = {key: defaults[name] for key, name in names.items() if key in in_file}
    given |= {names[key]: value for key, value in taken.items()}
    return {key: given[name] for key, name in names.items() if key in typed}, taken


@contextmanager
def naming_the_file(path: Path, taken: dict[str, Any]) -> Iterator[None]:
    """Say what came from it, and again after an error about any of that."""
    lines = {key: f"{key} = {to_json(value)}" for key, value in taken.items()}
    if lines:
        say(f"From {path}: {'; '.join(lines.values())}")
    try:
        yield
    except SetscError as error:
        meant = [lines[key] for key, value in taken.items() if _speaks_of(str(error), key, value)]
        if meant and not isinstance(error, Faults):
            error.add_note(f"{path} has {'; '.join(meant)}. Mend it, or give --no-config.")
        raise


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


def _speaks_of(message: str, key: str, value: Any) -> bool:
    values = value if isinstance(value, list | tuple) else [value]
    words = [f"--{key}", *(str(each) for each in values if isinstance(each, str | Path))]
    return any(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", message) for word in words)
