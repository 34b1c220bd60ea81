"""What wraps every command: groups of flags, defaults from setsc.toml, and one-line errors."""

import dataclasses
import functools
import inspect
import json
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any, get_args

import typer

from setsc.cli.flags import FITTING, as_option, settings_in
from setsc.cli.terminal import complain, notices, say
from setsc.data.write.guard import guarded
from setsc.data.write.writers import to_json
from setsc.messages import Faults, SetscError, UsageError, first_line, suggestion
from setsc.project import OWN_KEYS, TABLE, Project, has_project, read_toml

SOME_ROWS_UNREADABLE = 3
_OUTPUTS = ("output", "report", "folder")  # A command with one of these writes files.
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


@dataclass(frozen=True)
class Invocation:
    """How the command was called. One that has a parameter of this type gets it."""

    path: Path  # of the settings file, which need not exist
    typed: dict[str, Any]  # the flags, by their long names
    from_file: set[str]
    project: Project | None  # unless the command was given files


def _every_command(
    context: typer.Context,
    config: Path | None = None,
    no_config: bool = False,
    quiet: bool = False,
    force: bool = False,
) -> None:
    """Only its signature is used. A command that writes no file has no --force."""


def command(
    function: Callable[..., None], called: str, usual: Sequence[str]
) -> Callable[..., None]:
    """Some parameters stand for several flags, and --help opens with the `usual` ones.

    A dataclass stands for its fields, and `Annotated[Settings, names]` for just those.
    """
    groups: dict[str, tuple[Any, list[str]]] = {}
    parameters: list[inspect.Parameter] = []
    for name, declared in inspect.signature(function).parameters.items():
        kind, *details = get_args(declared.annotation) or [declared.annotation]
        if kind is Invocation:
            continue
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            every = inspect.signature(kind).parameters
            groups[name] = kind, list(details[0] if details else every)
            parameters += [every[member] for member in groups[name][1]]
        else:
            parameters.append(declared)
    *shared, force = inspect.signature(_every_command).parameters.values()
    parameters += shared + [force] * any(each.name in _OUTPUTS for each in parameters)
    takes_call = "call" in inspect.signature(function).parameters

    @functools.wraps(function)
    def run(context: typer.Context, config: Path | None, no_config: bool, **given: Any) -> None:
        with _one_line_errors():
            if config and no_config:
                raise UsageError("Give either --config or --no-config.")
            path = config or USUAL_FILE
            is_read = bool(config) or (path.exists() and not no_config)
            has_files = any(given.get(name) for name in ("sources", "texts"))
            in_project = takes_call and is_read and not has_files and has_project(path)
            typed, taken = fill_from(path if is_read else None, context, given, in_project)
            quiet, force = given.pop("quiet"), given.pop("force", False)
            with notices(quiet), guarded(force), naming_the_file(path, taken):
                for group, (kind, members) in groups.items():
                    values = {member: given.pop(member) for member in members}
                    given[group] = kind(**{key: v for key, v in values.items() if v is not None})
                if takes_call:
                    project = Project(path, given["reading"]) if in_project else None
                    given["call"] = Invocation(path, typed, set(taken), project)
                function(**given)
            sys.stdout.flush()

    options = (as_option(each, called, each.name in usual) for each in parameters)
    keywords = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in options]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in keywords}
    return run


def silence_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _one_line_errors() -> Iterator[None]:
    if threading.current_thread() is threading.main_thread():
        # A scheduler's SIGTERM should save scores and remove drafts, as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        complain("Interrupted. Run the same command again to go on from the cached scores.")
        raise typer.Exit(130) from None
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        silence_output()
    except Exception as error:
        if os.environ.get("SETSC_DEBUG"):
            raise
        for line in _as_said(error):
            complain(line)
        raise typer.Exit(error.exit_code if isinstance(error, SetscError) else 1) from None


def _as_said(error: Exception) -> list[str]:
    if isinstance(error, Faults) and len(error.lines) > 1:
        lead = f"Error: there are {len(error.faults):,} things to mend."
        return [lead, *(f"  {line}" for line in error.lines)]
    if isinstance(error, SetscError):
        return [f"Error: {error}", *getattr(error, "__notes__", ())]
    if isinstance(error, OSError):
        where = error.filename or f"standard output or the temporary folder {gettempdir()}"
        return [f"Error: could not use {where} ({first_line(error)}). Mend that and run again."]
    remedy = "Run with SETSC_DEBUG=1 for a traceback, and please report it."
    cause = f"{type(error).__name__}: {first_line(error)}"
    return [f"Error: setsc failed unexpectedly ({cause}). {remedy}"]


def flags_of(command: Any) -> dict[str, Any]:
    """Its options, by each of their long names."""
    options = (each for each in command.params if each.name not in ("config", "no_config"))
    spellings = ((flag, each) for each in options for flag in each.opts + each.secondary_opts)
    return {flag[2:]: each for flag, each in spellings if flag.startswith("--")}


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
        owner = min(owners, key=lambda name: name == "init", default=None)
        remedy = f" Move it under [{owner}]." if owner else near
        raise UsageError(f"{place} is unknown there.{remedy}")
    # `explain --by` is another flag than `classify --by`.
    return [table] if table else [name for name in owners if (name, key) != ("explain", "by")]


def _as_typed(value: Any, key: str, option: Any, folder: Path, place: str) -> str:
    """With a path made relative to the file."""
    if isinstance(value, list | dict) or not str(value).strip("\0") or "\0" in str(value):
        found = json.dumps(value, default=str)[:60]
        raise UsageError(f"{place} must be one value, and not {found}.")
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
