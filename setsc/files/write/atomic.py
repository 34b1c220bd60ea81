"""Output files that are whole or absent, and never replace an input or someone's work."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from setsc.errors import SetscError, UsageError, first_line
from setsc.files.ours import Output
from setsc.files.write.guard import current_guard


def claim(path: Path, kind: Output, inputs: Iterable[Path | None] = ()) -> None:
    """Fail now, before any scoring, if `path` could not or must not be written at the end."""
    inputs = list(inputs)
    check_writable(path, inputs)
    guard = current_guard()
    guard.inputs.update(filter(None, inputs))
    with _explained(path):
        guard.claim(path, kind)


def check_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    with _explained(path):
        for source in filter(None, inputs):
            same = path.samefile(source) if path.exists() and source.exists() else False
            if same or path.resolve() == source.resolve():
                raise UsageError(f"{path} is also read or written by this run. Use another name.")
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a regular file. Give the output a file name.")
        if not path.parent.is_dir():
            raise SetscError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
        if path.exists():
            if not path.stat().st_mode & stat.S_IWUSR or not os.access(path, os.W_OK):
                raise SetscError(f"{path} is read-only. Make it writable, or use another file.")
            # This changes nothing, but Windows refuses it for a file that Excel has open.
            path.rename(path)
        draft = _draft(path.resolve())
        draft.touch()
        draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only if all goes well."""
    target = path.resolve()
    draft = _draft(target)
    guard = current_guard()
    try:
        with _explained(path):
            _remove_abandoned_drafts(target)
            draft.touch()
            wanted = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
            with suppress(PermissionError):  # Some file systems have no permissions to set.
                draft.chmod(guard.permissions(draft, wanted) | stat.S_IWUSR)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            guard.put_in_place(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "replace")


def _draft(target: Path) -> Path:
    return target.with_name(f".{target.name}.{os.getpid()}.partial")


def _remove_abandoned_drafts(target: Path) -> None:
    for draft in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
        owner = draft.suffixes[-2][1:]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            draft.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "Free some space or choose another place"
        if isinstance(error, PermissionError):
            remedy = "Close it if Excel or another program has it open, or choose another place"
        raise SetscError(
            f"Cannot write {path} ({first_line(error)}). {remedy}, then run the same command again."
        ) from None
