"""The command to run next, ready to paste. It writes only to names that are not yet taken."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from setsc.calibration.goal import Goal
from setsc.cli.options import Labelling, Reading, Unlabelled
from setsc.files.read.documents import Corpus
from setsc.files.write.atomic import unused
from setsc.models import hub
from setsc.profile import Profile
from setsc.settings import Settings


def after_sample(
    sources: Sequence[str],
    reading: Reading,
    labelling: Labelling,
    sheets: Sequence[str | Path],
    profile_file: Path | None,
    profile: Profile | None,
    endpoint: str | None,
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
    words += _each("--endpoint", [endpoint]) + _each("--compare", [profile_file])
    return _line("calibrate", *words, "-o", _unused("profile.json"))


@dataclass(frozen=True)
class Calibration:
    """A run of `calibrate`, from which the commands after it follow."""

    dev: Sequence[Corpus]
    reading: Reading
    labelling: Labelling
    unlabelled: Unlabelled
    settings: Settings
    gold_columns: Sequence[str]
    examples: Sequence[str]
    limit: int | None
    profile: Path
    endpoint: str | None  # if the profile needs it

    @property
    def can_draw_more(self) -> bool:
        return bool(self.unlabelled.corpus) and all(each.is_sheet for each in self.dev)

    def again(self) -> str:
        words = [*(each.name for each in self.dev), *_labels(self.labelling)]
        words += _each("--sheet", [self.reading.split]) + _how_to_read(self.reading)
        words += _each("--gold-column", self.gold_columns) + _each("--limit", [self.limit])
        words += _each("--examples", self.examples) + _changed(self.unlabelled)
        words += _changed(self.settings)
        return _line(
            "calibrate", *words, "--compare", str(self.profile), "-o", _unused(self.profile)
        )

    def second_round(self) -> str:
        return self._sample(*_profile(self.profile, self.endpoint))

    def more_random_rows(self) -> str:
        return self._sample()

    def label_the_corpus(self) -> str:
        words = [*self._corpus, *_profile(self.profile, self.endpoint)]
        words += _each("--corrections", self._sheets)
        words += ["-o", _unused("labelled.xlsx")]
        if str(self.unlabelled.corpus).lower().endswith(".xlsx"):
            words.append("--keep-format")
        return _line("classify", *words, "--report", _unused("report"))

    def _sample(self, *more: str) -> str:
        words = [*self._corpus, *more, *_labels(self.labelling), *_each("--skip", self._sheets)]
        return _line("sample", *words, "-o", _unused("more.xlsx"))

    @property
    def _sheets(self) -> list[str]:
        return [each.name for each in self.dev if each.is_sheet]

    @property
    def _corpus(self) -> list[str]:
        words = [str(self.unlabelled.corpus), *_each("--sheet", [self.unlabelled.corpus_split])]
        words += _how_to_read(self.reading)
        if not self.reading.text_column and not self.dev[0].has_named_text:
            words += _each("--text-column", self.dev[0].text_columns)
        return words


def label_sheets(
    sheets: Sequence[str | Path],
    reading: Reading,
    labelling: Labelling,
    profile: Path | None = None,
) -> str:
    words = [*map(str, sheets), *(_labels(labelling) or _each("--labels", [profile]))]
    if len(reading.text_column or ()) > 1:
        words += _each("--text-column", reading.text_column or ())
    if len(sheets) > 1:
        words += ["-o", _unused("settled.xlsx")]
    return _line("label", *words)


def after_label(sheet: Path, reading: Reading, labelling: Labelling) -> str:
    words = [str(sheet), *_labels(labelling), *_how_to_read(reading), "--few-shot"]
    return _line("calibrate", *words, "-o", _unused("profile.json"))


def after_discover(source: str, reading: Reading, labels: Path) -> str:
    words = [source, *_each("--sheet", [reading.split]), *_how_to_read(reading)]
    return _line("sample", *words, "--labels", str(labels), "-o", _unused("dev.xlsx"))


def label_these(
    sources: Sequence[str], reading: Reading, profile: Path, endpoint: str | None = None
) -> str:
    words = [*sources, *_each("--sheet", [reading.split]), *_how_to_read(reading)]
    return _line("classify", *words, *_profile(profile, endpoint), "-o", _unused("labelled.xlsx"))


def _profile(path: Path, endpoint: str | None) -> list[str]:
    return ["--profile", str(path), *_each("--endpoint", [endpoint])]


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
    defaults = {hub.full_name(alias) for alias in ("llada", "deberta", "minilm", "e5-base")}
    models = [spec.model for spec in profile.recipe.scorers]
    words = [] if len(models) == 1 and models[0] in defaults else _each("--model", models)
    if profile.recipe.scorers[0].long == "max":
        words += ["--long", "max"]
    if profile.recipe.clean:
        words.append("--clean")
    words += _each("--otherwise", [profile.recipe.otherwise])
    words += _each("--new-label", profile.record.new_labels)
    words += _changed(profile.record.goal or Goal())
    return words + _each(
        "--examples", (f for f in profile.record.example_files if Path(f).exists())
    )


def _changed(options: Settings | Goal | Unlabelled) -> list[str]:
    """The flags for those of its fields that are not at their default."""
    words = []
    for field in fields(options):
        flag = f"--{field.name.replace('_', '-')}"
        value = getattr(options, field.name)
        if value is True:
            words.append(flag)
        elif value != field.default:
            words += _each(flag, value if isinstance(value, list | tuple) else [value])
    return words


def _unused(name: str | Path) -> str:
    return str(unused(Path(name)))


def _each(flag: str, values: Iterable[object]) -> list[str]:
    return [word for value in values if value is not None for word in (flag, str(value))]


def _line(*words: str) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["setsc", *words])
