"""What wraps every command: shared groups of options, and errors as one line."""

import dataclasses
import functools
import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import typer

from setsc.cli.options import QUIET, setting
from setsc.cli.terminal import complain, notices
from setsc.errors import Faults, SetscError, first_line
from setsc.settings import Settings

SOME_ROWS_UNREADABLE = 3


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Some parameters stand for several flags.

    A dataclass stands for its fields, and `Annotated[Settings, names]` for those settings.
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
    parameters.append(QUIET)

    @functools.wraps(function)
    def run(quiet: bool, **given: Any) -> None:
        with notices(quiet), _one_line_errors():
            for name, (kind, members) in groups.items():
                values = {member: given.pop(member) for member in members}
                given[name] = kind(**{key: v for key, v in values.items() if v is not None})
            function(**given)
            sys.stdout.flush()

    keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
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
        if isinstance(error, Faults) and len(error.lines) > 1:
            complain(f"Error: there are {len(error.faults):,} things to mend.")
            for line in error.lines:
                complain(f"  {line}")
            raise typer.Exit(error.exit_code) from None
        if isinstance(error, SetscError):
            complain(f"Error: {error}")
            raise typer.Exit(error.exit_code) from None
        if isinstance(error, OSError):
            where = error.filename or "a file"
            complain(
                f"Error: could not use {where} ({first_line(error)}). Mend that and run again."
            )
        else:
            complain(
                f"Error: setsc failed unexpectedly ({type(error).__name__}: {first_line(error)}). "
                "Run with SETSC_DEBUG=1 for a traceback, and please report it."
            )
        raise typer.Exit(1) from None
