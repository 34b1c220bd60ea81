"""What wraps every command: shared groups of options, the project's file, and one-line errors."""

import dataclasses
import functools
import inspect
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal, get_args, get_origin

import typer

from setsc.cli import project
from setsc.cli.options import FORCE, QUIET, SettingsFile, setting
from setsc.cli.project import Commands, Option, Project, Values, as_line, read_project
from setsc.cli.terminal import complain, notices, say
from setsc.errors import Faults, SetscError, first_line
from setsc.files.write.guard import guarded
from setsc.settings import Settings

SOME_ROWS_UNREADABLE = 3
_OUTPUTS = ("output", "report", "folder")  # A command with one of these writes files.
_CONTEXT = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Some parameters stand for several flags.

    A dataclass stands for its fields, and `Annotated[Settings, names]` for those settings.
    Any flag that is not typed may come from the project's file.
    """
    groups: dict[str, tuple[Any, list[str]]] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        kind, *details = get_args(parameter.annotation) or [parameter.annotation]
        if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
            parameters.append(parameter)
            continue
        if kind is Settings:
            members = [setting(member) for member in details[0]]
        else:
            members = list(inspect.signature(kind).parameters.values())
        groups[name] = kind, [member.name for member in members]
        parameters += members
    if any(parameter.name in _OUTPUTS for parameter in parameters):
        parameters.append(FORCE)
    parameters += [*inspect.signature(SettingsFile).parameters.values(), QUIET, _CONTEXT]

    @functools.wraps(function)
    def run(context: typer.Context, config: Path | None, no_config: bool, **given: Any) -> None:
        with _one_line_errors():
            name = context.info_name or ""
            commands = _options_of_each(context)
            typed = {o: given[o.name] for o in commands[name] if _was_typed(context, o.name)}
            found = read_project(SettingsFile(config, no_config), commands, typed)
            taken = found.supplies(name, [option.key for option in typed])
            given |= {option.name: value for option, value in taken.items()}
            force = given.pop("force", False)
            with notices(given.pop("quiet")), _within(found, taken), guarded(force):
                for group, (kind, members) in groups.items():
                    values = {member: given.pop(member) for member in members}
                    given[group] = kind(**{key: v for key, v in values.items() if v is not None})
                function(**given)
                sys.stdout.flush()

    keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _was_typed(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _options_of_each(context: typer.Context) -> Commands:
    group: Any = context.find_root().command
    return {name: list(_options_of(each)) for name, each in group.commands.items()}


def _options_of(command: Any) -> Iterator[Option]:
    annotations = inspect.signature(command.callback).parameters
    for parameter in command.params:
        spellings = tuple(flag[2:] for flag in parameter.opts if flag.startswith("--"))
        if not spellings or parameter.name in ("config", "no_config", "help"):
            continue
        kind, declared = get_args(annotations[parameter.name].annotation)
        while get_args(kind):  # as in `list[str] | None`
            kind = str if get_origin(kind) is Literal else get_args(kind)[0]
        is_file = kind is Path or declared.metavar in ("FILE", "OLD")
        limits = declared.min, declared.max
        yield Option(parameter.name, spellings, kind, parameter.multiple, is_file, *limits)


@contextmanager
def _within(found: Project, taken: Values) -> Iterator[None]:
    """An error that speaks of a flag or a value from the file says where that is set."""
    lines = {option: as_line(option, value) for option, value in taken.items()}
    if lines:
        say(f"From {found.path}: {'; '.join(lines.values())}")
    token = project.current.set(found)
    try:
        yield
    except SetscError as error:
        meant = [lines[option] for option in taken if _speaks_of(str(error), option, taken[option])]
        if meant and not isinstance(error, Faults):
            error.add_note(f"{found.path} has {'; '.join(meant)}. Mend it, or give --no-config.")
        raise
    finally:
        project.current.reset(token)


def _speaks_of(message: str, option: Option, value: Any) -> bool:
    texts = [str(each) for each in (value if isinstance(value, list) else [value])]
    words = [f"--{option.key}", *(text for text in texts if option.kind in (str, Path))]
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
