"""The one rule for what a command may replace, and for who may read what it writes."""

import hashlib
import logging
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from setsc.errors import UsageError
from setsc.files.ours import Output
from setsc.storage import recall, remember

log = logging.getLogger(__name__)


@dataclass
class Guard:
    force: bool = False
    inputs: set[Path] = field(default_factory=set)
    _claims: dict[Path, Output] = field(default_factory=dict)

    def claim(self, path: Path, kind: Output) -> None:
        """Refuse now, before any long work, a file that is someone else's."""
        if path.resolve() in self._claims:
            raise UsageError(f"{path} is also read or written by this run. Use another name.")
        if not (self.force or _is_expendable(path, kind) or kind.looks_like(path)):
            raise UsageError(
                f"{path} is there already, and is not {kind.name} from setsc, so its contents "
                "would be lost. Use another name, or add --force to replace it."
            )
        self._claims[path.resolve()] = kind

    def permissions(self, draft: Path, wanted: int) -> int:
        """Those of the `wanted` that leave the draft no more open than the most private input."""
        for source in filter(Path.exists, self.inputs):
            found = source.stat()
            if not found.st_mode & stat.S_IROTH:
                wanted &= ~stat.S_IRWXO
                if not found.st_mode & stat.S_IRGRP or found.st_gid != draft.stat().st_gid:
                    wanted &= ~stat.S_IRWXG
        return wanted

    def put_in_place(self, draft: Path, target: Path) -> None:
        """The target is judged again, since it may have been edited during the run."""
        kind = self._claims.get(target)
        if kind and not self.force and not _is_expendable(target, kind):
            kept = target.rename(name_for_former(target))
            log.warning("%s may hold changes of yours, so it is kept as %s.", target.name, kept)
        draft.replace(target)
        if kind:
            remember(_note(target), _state(target, kind))


_current: ContextVar[Guard | None] = ContextVar("guard", default=None)


def current_guard() -> Guard:
    return _current.get() or Guard()


@contextmanager
def guarded(force: bool = False) -> Iterator[None]:
    """For the whole of one command."""
    token = _current.set(Guard(force))
    try:
        yield
    finally:
        _current.reset(token)


def unused(path: Path) -> Path:
    """This name or, if something has it, the first free one of name-2, name-3 and so on."""
    stem = re.sub(r"-\d{1,2}$", "", path.stem)
    numbered = (path.with_stem(f"{stem}-{number}") for number in count(2))
    return next(name for name in chain([path], numbered) if not name.exists())


def name_for_former(path: Path) -> Path:
    return unused(path.with_stem(f"{path.stem}-before"))


def _is_expendable(path: Path, kind: Output) -> bool:
    """Missing, empty, or just as setsc wrote it."""
    if not path.exists() or not path.stat().st_size:
        return True
    written = recall(_note(path))
    return bool(written) and written == _state(path, kind)


def _note(path: Path) -> str:
    return f"written-v1/{hashlib.sha256(bytes(path.resolve())).hexdigest()}"


def _state(path: Path, kind: Output) -> str:
    with path.open("rb") as stream:
        return f"{kind.name} {hashlib.file_digest(stream, 'sha256').hexdigest()}"
