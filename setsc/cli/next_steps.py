"""The command to run next, ready to paste. It writes only to names that are not yet taken."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from setsc.calibration.goal import Goal
from setsc.cli.options import Labelling, Reading, Unlabelled
from setsc.files.read.documents import Corpus
from setsc.models import hub
from setsc.profile import Profile


def after_sample(
    sources: Sequence[str],
    reading: Reading,
    labelling: Labelling,
    sheets: Sequence[str | Path],
    profile_file: Path | None,
    profile: Profile | None,
) -> str:
    """In a second round, the first one's profile supplies the labels and the choices."""
    words = [*map(str, sheets), *(_labels(labelling) or _each("--labels", [profile_file]))]
    words += _how_to_read(reading)
    if profile:
        words += _how_it_was_fitted(profile)
    if len(sources) == 1 and sources[0] != "-":
        words += ["--corpus", sources[0], *_each("--corpus-split", [reading.split])]
        words += ["--within", "30m"]
    else:
        words.append("--few-shot")
    return _line("calibrate", *words, "-o", _unused("profile.json"))


def second_round(
    dev: Sequence[Corpus],
    reading: Reading,
    labelling: Labelling,
    unlabelled: Unlabelled,
    profile: Path,
) -> str:
    words = _corpus_and_profile(dev[0], reading, unlabelled, profile)
    skipped = _each("--skip", _sheets(dev))
    return _line("sample", *words, *_labels(labelling), *skipped, "-o", _unused("more.xlsx"))


def label_the_corpus(
    dev: Sequence[Corpus], reading: Reading, unlabelled: Unlabelled, profile: Path
) -> str:
    words = _corpus_and_profile(dev[0], reading, unlabelled, profile)
    words += _each("--corrections", _sheets(dev))
    words += ["-o", _unused("labelled.xlsx")]
    if str(unlabelled.corpus).lower().endswith(".xlsx"):
        words.append("--keep-format")
    return _line("classify", *words, "--report", _unused("report"))


def label_these(sources: Sequence[str], reading: Reading, profile: Path) -> str:
    words = [*sources, *_each("--sheet", [reading.split]), *_how_to_read(reading)]
    return _line("classify", *words, "--profile", str(profile), "-o", _unused("labelled.xlsx"))


def _corpus_and_profile(
    dev: Corpus, reading: Reading, unlabelled: Unlabelled, profile: Path
) -> list[str]:
    words = [str(unlabelled.corpus), *_each("--sheet", [unlabelled.corpus_split])]
    words += _how_to_read(reading)
    if not reading.text_column and not dev.has_named_text:
        words += _each("--text-column", dev.text_columns)
    return [*words, "--profile", str(profile)]


def _sheets(dev: Sequence[Corpus]) -> list[str]:
    return [each.name for each in dev if each.is_sheet]


def _labels(labelling: Labelling) -> list[str]:
    return _each("--labels", [labelling.labels]) + _each("-l", labelling.label or ())


def _how_to_read(reading: Reading) -> list[str]:
    words = _each("--text-column", reading.text_column or ())
    if reading.lines:
        words.append("--lines")
    words += _each("--id-column", [reading.id_column])
    words += _each("--header-row", [reading.header_row])
    return words + _each("--encoding", [reading.encoding])


def _how_it_was_fitted(profile: Profile) -> list[str]:
    """The user's own choices. `--within` chooses among the default models and shortcuts anew."""
    defaults = {hub.full_name(alias) for alias in ("llada", "deberta", "minilm")}
    models = [spec.model for spec in profile.scorers]
    words = [] if len(models) == 1 and models[0] in defaults else _each("--model", models)
    if profile.scorers[0].long == "max":
        words += ["--long", "max"]
    if profile.clean:
        words.append("--clean")
    words += _each("--otherwise", [profile.otherwise])
    words += _each("--new-label", profile.new_labels)
    for name, value in vars(profile.goal or Goal()).items():
        if value != getattr(Goal(), name):
            words += [f"--{name.replace('_', '-')}", str(value)]
    return words


def _unused(name: str) -> str:
    """This name or, if something has it, the first free one of name-2, name-3 and so on."""
    path = Path(name)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return name if not path.exists() else str(next(p for p in numbered if not p.exists()))


def _each(flag: str, values: Iterable[object]) -> list[str]:
    return [word for value in values if value is not None for word in (flag, str(value))]


def _line(*words: str) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["setsc", *words])
