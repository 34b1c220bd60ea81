"""What wraps every command: shared groups of options, the settings file, and one-line errors."""

import dataclasses
import functools
import inspect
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
from typing import Annotated, Any, get_args, get_origin

import typer

from setsc.cli.config import USUAL_FILE, defaults_in, flags_of, set_aside
from setsc.cli.terminal import complain, notices, say
from setsc.data.write.guard import guarded
from setsc.data.write.writers import to_json
from setsc.messages import Faults, Flag, SetscError, UsageError, first_line
from setsc.project import Project, has_project

SOME_ROWS_UNREADABLE = 3
_OUTPUTS = ("output", "report", "folder")  # A command with one of these writes files.


@dataclass(frozen=True)
class Invocation:
    """How the command was called. One that has a parameter of this type gets it."""

    path: Path  # of the settings file, which need not exist
    typed: dict[str, Any]  # the flags, by their long names
    from_file: set[str]
    project: Project | None  # unless the command was given files


def _every_command(
    context: typer.Context,
    config: Annotated[
        Path | None, Flag("Input", "FILE", "Take flags from this file, and not setsc.toml.")
    ] = None,
    no_config: Annotated[bool, Flag("Input", None, "Take no flags from a file.")] = False,
    quiet: Annotated[bool, Flag("Output", None, "Say nothing but warnings and errors.")] = False,
    force: Annotated[
        bool, Flag("Output", None, "Replace a file that setsc did not write.")
    ] = False,
) -> None:
    """Only its signature is used. A command that writes no file has no --force."""


def command(function: Callable[..., None], usual: Sequence[str] = ()) -> Callable[..., None]:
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
        with _one_line_errors(), notices(given.pop("quiet")), guarded(given.pop("force", False)):
            if config and no_config:
                raise UsageError("Give either --config or --no-config.")
            path = config or USUAL_FILE
            has_files = any(given.get(name) for name in ("sources", "texts"))
            in_project = takes_call and not (no_config or has_files) and has_project(path)
            with _from_the_file(context, path, given, in_project) as (typed, from_file):
                for group, (kind, members) in groups.items():
                    values = {member: given.pop(member) for member in members}
                    given[group] = kind(**{key: v for key, v in values.items() if v is not None})
                if takes_call:
                    project = Project(path, given["reading"]) if in_project else None
                    given["call"] = Invocation(path, typed, from_file, project)
                function(**given)
            sys.stdout.flush()

    keywords = [_for_typer(each, each.name in usual) for each in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in keywords}
    return run


def _for_typer(parameter: inspect.Parameter, is_usual: bool) -> inspect.Parameter:
    parameter = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
    kind, flag = get_args(parameter.annotation) or (None, None)
    if not isinstance(flag, Flag):
        return parameter
    if get_origin(kind) is Sequence:
        kind, parameter = list[str] | None, parameter.replace(default=None)
    elif {str, float} <= set(get_args(kind)):
        kind = str | None
    option = typer.Option(
        *(flag.names or f"--{parameter.name.replace('_', '-')}").split(),
        help=flag.help,
        metavar=flag.metavar,
        min=flag.least,
        max=flag.most,
        rich_help_panel=None if is_usual else flag.panel,
        show_default=False,
        is_eager=parameter.name in ("config", "no_config"),
        callback=_load_defaults if parameter.name == "config" else None,
    )
    return parameter.replace(annotation=Annotated[kind, option])


def _load_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """Click calls it before it reads the other flags, and after a --no-config that is typed."""
    if not context.params.get("no_config") and (path or USUAL_FILE.exists()):
        with _one_line_errors():
            context.default_map = defaults_in(path or USUAL_FILE, context)
    return path


@contextmanager
def _from_the_file(
    context: typer.Context, path: Path, given: dict[str, Any], in_project: bool
) -> Iterator[tuple[dict[str, Any], set[str]]]:
    """Drop its keys that do not serve this run. An error about another says where it is.

    It yields the flags that were typed, and the keys that were taken.
    """
    options = {
        key: each for key, each in flags_of(context.command).items() if f"--{key}" in each.opts
    }
    sources = {key: context.get_parameter_source(each.name) for key, each in options.items()}
    typed = {key for key, source in sources.items() if source and source.name == "COMMANDLINE"}
    defaults = defaults_in(path, context, of_project=True) if in_project else {}
    if given.get("few_shot") is False or given.get("method") == "temperature":
        defaults.pop("within", None)
    defaults |= context.default_map or {}
    in_file = {key for key, each in options.items() if each.name in defaults} - typed
    aside = set_aside(context.info_name or "", typed, in_file)
    taken = {key: defaults[options[key].name] for key in options if key in in_file - aside}
    for key in in_file:
        if options[key].name in given:
            given[options[key].name] = taken.get(key, options[key].default)
    lines = {key: f"{key} = {to_json(value)}" for key, value in taken.items()}
    if lines:
        say(f"From {path}: {'; '.join(lines.values())}")
    try:
        yield (
            {key: given.get(each.name) for key, each in options.items() if key in typed},
            set(taken),
        )
    except SetscError as error:
        meant = [lines[key] for key, value in taken.items() if _speaks_of(str(error), key, value)]
        if meant and not isinstance(error, Faults):
            error.add_note(f"{path} has {'; '.join(meant)}. Mend it, or give --no-config.")
        raise


def _speaks_of(message: str, key: str, value: Any) -> bool:
    values = value if isinstance(value, list | tuple) else [value]
    words = [f"--{key}", *(str(each) for each in values if isinstance(each, str | Path))]
    return any(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", message) for word in words)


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
        if isinstance(error, Faults) and len(error.lines) > 1:
            complain(f"Error: there are {len(error.faults):,} things to mend.")
            for line in error.lines:
                complain(f"  {line}")
            raise typer.Exit(error.exit_code) from None
        if isinstance(error, SetscError):
            complain(f"Error: {error}")
            for note in getattr(error, "__notes__", ()):
                complain(note)
            raise typer.Exit(error.exit_code) from None
        if isinstance(error, OSError):
            where = error.filename or f"standard output or the temporary folder {gettempdir()}"
            complain(
                f"Error: could not use {where} ({first_line(error)}). Mend that and run again."
            )
        else:
            complain(
                f"Error: setsc failed unexpectedly ({type(error).__name__}: {first_line(error)}). "
                "Run with SETSC_DEBUG=1 for a traceback, and please report it."
            )
        raise typer.Exit(1) from None
