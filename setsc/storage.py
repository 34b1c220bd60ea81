"""Where setsc keeps what it remembers between runs. Only its user may read any of it."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_OWN_NAMES = (
    "scores.sqlite",
    "checks-v",
    "endpoints-v",
    "weights-v",
    "written-v",
    "labelling",
    "next",
)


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


def remember(name: str, text: str) -> None:
    """Nothing that is remembered here is needed, so a failure is passed over."""
    with suppress(OSError):
        create_private(cache_folder() / name)
        (cache_folder() / name).write_text(text, "utf-8")


def recall(name: str) -> str:
    try:
        return (cache_folder() / name).read_text("utf-8")
    except (OSError, ValueError):
        return ""
