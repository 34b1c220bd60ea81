"""What setsc keeps on disk, between runs and within one. Only its user may read any of it."""

import hashlib
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_OWN_NAMES = ("scores.", "checks-v", "endpoints-v", "weights-v", "written-v", "labelling", "next")


def cache_folder() -> Path:
    chosen = os.environ.get("SETSC_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else user_cache_path("setsc", appauthor=False)


def create_private(path: Path) -> None:
    """A file of the cache, and the folders that lead to it."""
    cache_folder().mkdir(0o700, parents=True, exist_ok=True)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not path.exists():  # Closing a database's file would drop this process's locks on it.
        path.touch(0o600)


def close_to_others() -> None:
    """An earlier setsc left its files open to all. A folder that holds others' stays as it is."""
    folder = cache_folder()
    with suppress(OSError):
        entries = list(folder.iterdir())
        own = [entry for entry in entries if entry.name.startswith(_OWN_NAMES)]
        inside = [file for entry in own if entry.is_dir() for file in entry.iterdir()]
        for path in [*own, *inside, *([folder] if own == entries else [])]:
            path.chmod(path.stat().st_mode & 0o700)


def note_on(kind: str, subject: str) -> Path:
    """Where a small fact is kept. Its name does not show the subject."""
    return cache_folder() / kind / hashlib.sha256(subject.encode(errors="replace")).hexdigest()


def remember(note: Path, text: str) -> None:
    """Nothing that is remembered here is needed, so a failure is passed over."""
    with suppress(OSError):
        create_private(note)
        note.write_text(text, "utf-8")


def recall(note: Path) -> str:
    try:
        return note.read_text("utf-8")
    except (OSError, ValueError):
        return ""


class Spool:
    """Values that wait in a nameless file, so that a killed job leaves nothing behind.

    All are appended before any is read.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts = array("q", [0])
        weakref.finalize(self, self._file.close)

    def append(self, value: object) -> None:
        self._starts.append(self._starts[-1] + self._file.write(pickle.dumps(value)))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> Any:
        self._file.seek(self._starts[number])
        return pickle.loads(self._file.read(self._starts[number + 1] - self._starts[number]))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))
