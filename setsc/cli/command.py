"""What wraps every command: shared groups of options, the settings file, and one-line errors."""

import dataclasses
import functools
import inspect
import os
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

from setsc.cli.config import (
    USUAL_FILE,
    fill_from,
    naming_the_file,
)
from setsc.cli.flags import as_option
from setsc.cli.terminal import complain, notices
from setsc.data.write.guard import guarded
from setsc.messages import Faults, SetscError, UsageError, first_line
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
