"""From the shared options to the files that they name."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from setsc.cli.options import Labelling, Reading, Unlabelled
from setsc.engine.answers import answered_pairs
from setsc.engine.candidates import affordable_rows
from setsc.engine.dev_sets import CorpusSample
from setsc.errors import Faults, SetscError, UsageError
from setsc.files.gold.finding import GoldOptions
from setsc.files.gold.labelled import Labelled
from setsc.files.gold.reading import read_labelled
from setsc.files.ours import is_our_file
from setsc.files.questions import Question, read_questions
from setsc.files.read.documents import Corpus
from setsc.files.read.label_files import read_labels
from setsc.files.table import ReadOptions
from setsc.labels import (
    Label,
    catch_all,
    is_otherwise,
    make_labels,
    places_of_new,
    without_otherwise,
)
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.sampling import seeded_sample
from setsc.settings import Settings
from setsc.wording import some

log = logging.getLogger(__name__)

DEV_SIZE = 200


def _options(reading: Reading) -> ReadOptions:
    given = vars(reading).copy()
    return ReadOptions(given.pop("text_column") or (), **given)


def corpus(
    names: Sequence[str] | None,
    reading: Reading,
    texts: Sequence[str] | None = None,
    unique: bool | None = None,
    other_columns: Sequence[str] = (),
) -> Corpus:
    options = replace(_options(reading), unique=unique, other_columns=other_columns)
    return Corpus(names or (), options, texts or ())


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
    log.warning("Passed over setsc's own files: %s. Name one alone to read it.", some(others, 8))
    return [name for name in names if name not in others]


def beside(name: str, reading: Reading, main: Corpus | None, split: str | None = None) -> Corpus:
    """A file named by a flag. If it has the column that holds the main files' text, so does it."""
    options = _options(reading)
    if main and not options.text_columns and (main.is_sheet or not main.has_named_text):
        options = replace(options, text_columns=main.text_columns)
    return Corpus.beside(name, options, split)


def dev_files(names: Sequence[str] | None, reading: Reading) -> list[Corpus]:
    """For a sheet from `setsc sample`, the flags that suit its source do no harm."""

    def opened(name: str) -> Corpus:
        if reading != Reading() and name != "-":
            with suppress(SetscError):
                if (found := beside(name, reading, None)).is_sheet or found.has_questions:
                    return found
        return corpus([name], reading)

    return list(map(opened, names)) if names else [corpus(None, reading)]


def unlabelled(given: Unlabelled, reading: Reading, main: Corpus | None) -> Corpus | None:
    return beside(given.corpus, reading, main, given.corpus_split) if given.corpus else None


def corpus_sample(found: Corpus | None, seed: int) -> CorpusSample | None:
    if not found:
        return None
    found.announce()
    sample = CorpusSample.of((document.text for document in found), seed)
    if not sample.documents:
        raise SetscError(f"{found.name} has no documents with text. Check --text-column.")
    return sample


def labels(labelling: Labelling, reading: Reading, settings: Settings) -> tuple[Label, ...] | None:
    typed = labelling.label or []
    if len(typed) == 1 and "," in typed[0] and not labelling.labels:
        log.info(
            "%r is taken as one label. For several, repeat -l, as in: -l billing -l bug", typed[0]
        )
    listed = read_labels(labelling.labels, reading.encoding) if labelling.labels else ()
    entries: list[tuple[str, object]] = [(str(labelling.labels), vars(label)) for label in listed]
    found = make_labels(entries + [("-l", name) for name in typed])
    return without_otherwise(found, settings.otherwise) if found else None


def saved_profile(path: Path | None) -> Profile | None:
    if not path:
        return None
    from setsc.profile.format import load_profile

    return load_profile(path)


def files_read(
    labelling: Labelling, settings: Settings, *more: Path | Corpus | None
) -> list[Path | None]:
    """The inputs, which an output must not replace."""
    prompts = [Path(name) for name in settings.prompt if "{" not in name]
    files = [file for each in more for file in (each.files if isinstance(each, Corpus) else [each])]
    return [labelling.labels, *prompts, *files]


def labelled(
    sheets: Sequence[Corpus], labels: Sequence[Label] | None, options: GoldOptions
) -> list[Labelled]:
    """Each file is read apart, since each may hold its gold in another form."""
    found = []
    errors = []
    for sheet in sheets:
        sheet.announce()
        try:
            found.append(_one_labelled(sheet, labels, options, has_others=len(sheets) > 1))
        except SetscError as error:
            errors.append(error)
    if len(errors) > 1:
        faults = (error.faults if isinstance(error, Faults) else [str(error)] for error in errors)
        raise Faults(list(chain.from_iterable(faults)))
    if errors:
        raise errors[0]
    return found


def _one_labelled(
    sheet: Corpus, labels: Sequence[Label] | None, options: GoldOptions, has_others: bool
) -> Labelled:
    part = read_labelled(sheet, labels, options)
    # A later sheet that uses the new label was labelled with it in mind.
    places = places_of_new(part.labels, options.new_labels)
    new_labels = zip(options.new_labels, places, strict=True)
    unused = [name for name, place in new_labels if not part.gold[:, place].any()]
    if len(unused) < len(places) and (has_others or options.are_corrections):
        return read_labelled(sheet, labels, replace(options, new_labels=unused))
    return part


def apart(files: Sequence[Corpus]) -> tuple[list[Corpus], list[Corpus]]:
    """The files of labelled rows, and the sheets of questions."""
    return [f for f in files if not f.has_questions], [f for f in files if f.has_questions]


def questions(sheets: Sequence[Corpus], labels: Sequence[Label]) -> list[Question]:
    return [question for sheet in sheets for question in read_questions(sheet, labels)]


def corrections(files: Sequence[Corpus], profile: Profile) -> Labelled | None:
    """In the order given, but after any answers that a sheet only repeats from an earlier one."""
    recipe = profile.recipe
    options = GoldOptions((), recipe.new_labels, recipe.otherwise, are_corrections=True)
    rows = iter(labelled(apart(files)[0], recipe.labels, options))
    parts: list[Labelled] = []
    for file in files:
        if not file.has_questions:
            parts.append(next(rows))
            continue
        found = read_questions(file, recipe.labels)
        repeated, own = (
            answered_pairs((q for q in found if bool(q.record.turn) == is_own), recipe.labels)
            for is_own in (False, True)
        )
        parts = [repeated, *parts, own.settled(may_break=True)]
    return Labelled.joined(parts) if parts else None


def dev_sample(
    parts: Sequence[Labelled], limit: int | None, seed: int, is_random: bool = False
) -> Labelled:
    """A seeded sample of `limit` rows, or else all."""
    dev = Labelled.joined(parts).as_dev(is_random)
    rows = range(len(dev.documents))
    return dev.take(sorted(seeded_sample(rows, limit, seed))) if limit else dev


def affordable_limit(
    runtime: Runtime, plain: Profile, parts: Sequence[Labelled], flag: str
) -> int | None:
    """None if there is time for every row. Sheets from `setsc sample` are used whole."""
    if all(part.is_sheet for part in parts):
        return None
    texts = [text for part in parts for text in part.texts]
    rows = affordable_rows(runtime.runner, runtime.settings, plain, texts)
    if rows == len(texts):
        return None
    log.info(
        "There is time for %s of the %s dev rows; %s N uses more.",
        f"{rows:,}",
        f"{len(texts):,}",
        flag,
    )
    return rows


def with_new_labels(settings: Settings, dev: Labelled) -> Settings:
    """A label of which dev says nothing came after it."""
    named = {dev.labels[place].name for place in places_of_new(dev.labels, settings.new_label)}
    otherwise = settings.otherwise or catch_all(dev.labels)
    new = [n for n in dev.unknown_labels if n not in named and not is_otherwise(n, otherwise)]
    if new:
        log.info("Dev was labelled without %s, which is unknown there.", some(new, 8))
    return replace(settings, new_label=[*settings.new_label, *new]) if new else settings


def need_labels(given: Sequence[Label] | None, saved: Profile | None, settings: Settings) -> None:
    if not given and not saved:
        raise UsageError("Give the labels with -l, with --labels FILE, or with --profile FILE.")
    if len(settings.prompt) > 1:
        raise UsageError("Give one --prompt here. `setsc calibrate` chooses among several.")
