"""The one rule for what a command may replace, and how setsc knows its own files again."""

import glob
import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain, count, islice
from pathlib import Path

import psutil

from setsc.data.cells import cell, is_empty
from setsc.data.headers import SHEET_GOLD, is_our_output, is_predictions_column
from setsc.data.labels import fold
from setsc.data.read.sources import open_file
from setsc.data.table import ReadOptions, Table
from setsc.messages import SetscError, UsageError, first_line, log
from setsc.storage import note_on, recall, remember

_START = 4096  # bytes
_LABELLED = {"id", "labels", "probabilities"}
_SUMMARY = {"label", "documents", "count", "share"}
_FIGURES = {"figure", "label", "value", "low", "high"}


@dataclass(frozen=True)
class Output:
    name: str  # as a sentence would call it
    looks_like: Callable[[Path], bool]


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
            log.warning(f"{target.name} may hold changes of yours, so it is kept as {kept}.")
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


def _note(path: Path) -> Path:
    return note_on("written-v1", str(path.resolve()))


def _state(path: Path, kind: Output) -> str:
    with path.open("rb") as stream:
        return f"{kind.name} {hashlib.file_digest(stream, 'sha256').hexdigest()}"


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


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        if isinstance(content, str):
            draft.write_text(content, "utf-8", "replace")
        else:
            draft.write_bytes(content)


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
        fault = f"Cannot write {path} ({first_line(error)})."
        raise SetscError(f"{fault} {remedy}, then run the same command again.") from None


@contextmanager
def scratch_copy(path: Path, content: bytes) -> Iterator[Path]:
    """A private file of the same name, which the readers will take for the same kind."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy.write_bytes(content)
        yield copy


def is_ours(table: Table) -> bool:
    """Whether this is a sheet, an output or a table of figures, and so is no export."""
    columns = _columns(table)
    marks = _LABELLED, _SUMMARY, _FIGURES
    return is_our_output(columns) or any(each.issubset(columns) for each in marks)


def is_our_file(path: Path) -> bool:
    return _table_that(is_ours, "text")(path) or PROFILE.looks_like(path)


def _columns(table: Table) -> Sequence[str]:
    return table.columns or [name for row in islice(table.rows(), 1) for name in row.cells]


def _table_that(holds: Callable[[Table], bool], known: str) -> Callable[[Path], bool]:
    """`known` is a column by which the header is found."""

    def looks_like(path: Path) -> bool:
        try:
            return holds(open_file(path, path.name, ReadOptions([known])))
        except SetscError:
            return False

    return looks_like


def _starting(pattern: bytes) -> Callable[[Path], bool]:
    def looks_like(path: Path) -> bool:
        with path.open("rb") as stream:
            return re.search(pattern, stream.read(_START), re.DOTALL) is not None

    return looks_like


def _has_predictions(table: Table) -> bool:
    columns = _columns(table)
    return any(map(is_predictions_column, columns)) or _LABELLED.issubset(columns)


def _is_empty_sheet(table: Table) -> bool:
    """One with answers no longer looks like what `sample` writes."""
    rows = (row for row in table.rows() if not row.passed_over)
    filled = (row.error or not is_empty(cell(row.cells, SHEET_GOLD)) for row in rows)
    return fold(SHEET_GOLD) in map(fold, _columns(table)) and not any(filled)


PREDICTIONS = Output("labelled documents", _table_that(_has_predictions, "predicted_labels"))
SUMMARY = Output("a summary", _table_that(lambda t: _SUMMARY.issubset(_columns(t)), "label"))
FIGURES = Output("figures", _table_that(lambda t: _FIGURES.issubset(_columns(t)), "figure"))
SHEET = Output("a sheet with no answers", _table_that(_is_empty_sheet, SHEET_GOLD))
DRAFT = Output("an unchanged draft", lambda _: False)  # The user's own list looks the same.
PROFILE = Output("a profile", _starting(rb'^\s*\{.*"(format_version|calibrated|calibrator)":'))
PAGE = Output("a report", _starting(rb"^<!doctype html>.*content=\"default-src 'none'; style-src"))
FINDINGS = Output("findings", _starting(rb'^\s*\[\s*(\]|\{\s*"label":.*?"split":)'))
METRICS = Output("metrics", _starting(rb'"micro_f1":'))
MARKDOWN = Output("a report", _starting(rb"^# setsc on "))
ONNX = Output("an exported model", _starting(rb"^.{0,8}setsc"))
TOKENIZER = Output("an exported tokenizer", _starting(rb'"truncation":\{.*"post_processor":null'))
THRESHOLDS = Output("exported labels", _starting(rb'^\s*\[\s*\{\s*"name":[^{}]*"threshold":'))
