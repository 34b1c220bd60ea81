"""Options written back as the flags that would give them, and commands made of those."""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from typing import Any

from setsc.cli import project

Flags = dict[str, list[str]]  # the values of each flag; a switch has none

_USUAL_NAMES = {"label": "-l", "split": "--sheet", "output": "-o"}


def flags_of(*groups: Any, **more: Any) -> Flags:
    """The fields of each dataclass that are not at their default, and then the keywords."""
    values = {
        field.name: getattr(group, field.name)
        for group in groups
        for field in fields(group)
        if getattr(group, field.name) != field.default
    }
    flags: Flags = {}
    for name, value in (values | more).items():
        if value is True:
            flags[name] = []
        elif isinstance(value, list | tuple):
            flags |= {name: list(map(str, value))} if value else {}
        elif value is not None and value is not False:
            flags[name] = [str(value)]
    return flags


def without(flags: Mapping[str, list[str]], *names: str) -> Flags:
    return {name: values for name, values in flags.items() if name not in names}


def line(command: str, files: Iterable[object], flags: Flags, never: Collection[str] = ()) -> str:
    """Ready to paste into this system's shell. The project's file must `never` add some flags."""
    words = ["setsc", command, *map(_as_argument, files)]
    for name, values in _less_the_files(command, flags, never).items():
        flag = _USUAL_NAMES.get(name, f"--{name.replace('_', '-')}")
        words += [word for value in values for word in (flag, value)] or [flag]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(words)


def _as_argument(file: object) -> str:
    """A name that starts with a dash would be taken for a flag."""
    name = str(file)
    return f"./{name}" if name.startswith("-") and name != "-" else name


def _less_the_files(command: str, flags: Flags, never: Collection[str]) -> Flags:
    """Without those that the project's file gives anyway."""
    found = project.current.get()

    def supplied(typed: Iterable[str]) -> Flags:
        values = found.supplies(command, [name.replace("_", "-") for name in typed])
        return flags_of(**{option.key.replace("-", "_"): each for option, each in values.items()})

    if supplied(flags).keys() & set(never):
        return flags | flags_of(no_config=True)
    from_file = supplied(())
    differing = [name for name in flags if from_file.get(name) != flags[name]]
    return without(flags, *supplied(differing)) | flags_of(found.choice)
