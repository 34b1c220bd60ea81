"""The options that commands share, and the files, runtime and profile that they lead to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli.terminal import TerminalProgress, hide_notices, next_step
from setsc.data.labels import Label, make_labels, without_otherwise
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.sampling import CorpusSample
from setsc.data.table import ReadOptions
from setsc.data.write.guard import is_our_file
from setsc.fit.runtime import Runtime
from setsc.messages import SetscError, UsageError, counted, log, some
from setsc.profile import Profile
from setsc.profile.format import load_profile
from setsc.project import Project
from setsc.scoring.kinds import LocalSpec
from setsc.settings import Settings

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILES",
        help="Text, CSV, TSV, xlsx, Parquet or JSON files, folders, a data set, or - for "
        "standard input.",
        show_default=False,
    ),
]


_NO_FLAGS = ("is_in_order", "other_columns", "borrowed")
_READING = [each.name for each in fields(ReadOptions) if each.name not in _NO_FLAGS]
ReadingExports = Annotated[ReadOptions, _READING]
Reading = Annotated[ReadOptions, [name for name in _READING if name != "unique"]]


@dataclass(frozen=True)
class Labelling:
    label: list[str] | None = None
    labels: Path | None = None


@dataclass(frozen=True)
class CorpusFile:
    corpus: str | None = None
    corpus_split: str | None = None


def exports_among(names: Sequence[str] | None, *named: Path | None) -> list[str]:
    """*.xlsx also finds sheets, outputs, Excel's locks, and the files that flags have `named`."""
    names = names or []
    known = {path.resolve() for path in named if path}

    def is_own(name: str) -> bool:
        path = Path(name)
        if len(name) > 255 or not path.is_file():
            return False
        return path.resolve() in known or path.name.startswith("~$") or is_our_file(path)

    others = list(filter(is_own, names)) if len(names) > 1 else []
    if not others or len(others) == len(names):
        return list(names)
    log.warning(f"Passed over setsc's own files: {some(others, 8)}. Name one alone to read it.")
    return [name for name in names if name not in others]


def beside(
    name: str, reading: ReadOptions, main: Corpus | None, split: str | None = None
) -> Corpus:
    """A file named by a flag. If it has the column that holds the main files' text, so does it."""
    if main and not reading.text_columns and (main.is_sheet or not main.has_named_text):
        reading = replace(reading, text_columns=main.text_columns)
    return Corpus.beside(name, reading, split)


def dev_files(names: Sequence[str] | None, reading: ReadOptions) -> list[Corpus]:
    """For a sheet from `setsc sample`, the flags that suit its source do no harm."""

    def opened(name: str) -> Corpus:
        if reading != ReadOptions() and name != "-":
            with suppress(SetscError):
                if (found := beside(name, reading, None)).is_sheet or found.has_questions:
                    return found
        return Corpus([name], reading)

    return list(map(opened, names)) if names else [Corpus(None, reading)]


def unlabelled(given: CorpusFile, reading: ReadOptions, main: Corpus | None) -> Corpus | None:
    return beside(given.corpus, reading, main, given.corpus_split) if given.corpus else None


def corpus_sample(found: Corpus | None, seed: int) -> CorpusSample | None:
    if not found:
        return None
    found.announce()
    sample = CorpusSample.of((document.text for document in found), seed)
    if not sample.documents:
        raise SetscError(f"{found.name} has no documents with text. Check --text-column.")
    return sample


def labels(
    labelling: Labelling, reading: ReadOptions, settings: Settings
) -> tuple[Label, ...] | None:
    typed = labelling.label or []
    if len(typed) == 1 and "," in typed[0] and not labelling.labels:
        notice = f"{typed[0]!r} is taken as one label."
        log.info(f"{notice} For several, repeat -l, as in: -l billing -l bug")
    listed = read_labels(labelling.labels, reading.encoding) if labelling.labels else ()
    entries: list[tuple[str, object]] = [(str(labelling.labels), vars(label)) for label in listed]
    found = make_labels(entries + [("-l", name) for name in typed])
    return without_otherwise(found, settings.otherwise) if found else None


def labels_or_profile(
    labelling: Labelling, profile_file: Path | None, reading: ReadOptions, settings: Settings
) -> tuple[tuple[Label, ...] | None, Profile | None]:
    """For a command that needs one of the two, and fits nothing."""
    given = labels(labelling, reading, settings)
    saved = load_profile(profile_file) if profile_file else None
    if not given and not saved:
        raise UsageError("Give the labels with -l, with --labels FILE, or with --profile FILE.")
    if len(settings.prompt) > 1:
        raise UsageError("Give one --prompt here. `setsc calibrate` chooses among several.")
    return given, saved


def files_read(
    labelling: Labelling, settings: Settings, *more: Path | Corpus | None
) -> list[Path | None]:
    """The inputs, which an output must not replace."""
    prompts = [Path(name) for name in settings.prompt if "{" not in name]
    files = [file for each in more for file in (each.files if isinstance(each, Corpus) else [each])]
    return [labelling.labels, *prompts, *files]


@contextmanager
def started(
    settings: Settings,
    labels: Sequence[Label] | None,
    saved: Profile | None = None,
    corpus: Corpus | None = None,
    prompts: bool = True,
    is_dry: bool = False,
    texts: Sequence[str] = (),
) -> Iterator[tuple[Runtime, Profile]]:
    """`prompts` is false where they are still to be chosen. `texts` show the language."""
    with Runtime(settings, TerminalProgress()) as runtime:
        runtime.check(saved)
        if corpus:
            corpus.announce()
        count = len(saved.labels if saved else labels or ())
        log.debug(f"Starting, with {counted(count, 'label')}.")
        profile = runtime.start(labels, saved, is_dry, texts)
        name_models(runtime, profile, prompts)
        yield runtime, profile


def name_models(runtime: Runtime, profile: Profile, prompts: bool = True) -> None:
    for spec in profile.recipe.specs:
        details = ["on the server" if spec.is_remote else "as a static student's table"]
        if isinstance(spec, LocalSpec):
            details = [runtime.hardware.device, str(spec.precision)]
        if spec.joint:
            details.append(spec.mode)
        if spec.read_once:
            details.append("read once")
        log.debug(f"Model: {spec.model} ({', '.join(details)})")
        if prompts and spec in profile.recipe.scorers:
            wording = "one list of all the labels" if spec.only_lists_labels else spec.wording
            log.debug(f"Prompt: {wording}")


def say_next(project: Project) -> None:
    """From the folder as the command has left it."""
    hide_notices()
    with suppress(SetscError):  # The command that meets the fault will name it.
        next_step(*Project(project.path, project.reading).next_command)
