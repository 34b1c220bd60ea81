"""The command to run next, ready to paste. It writes only to names that are not yet taken."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from setsc.cli import project
from setsc.cli.flags import Flags, flags_of, line, without
from setsc.cli.options import FITTING, SCORING, Labelling, Reading, Unlabelled
from setsc.engine.adopting import settings_of
from setsc.files.read.documents import Corpus
from setsc.files.write.guard import unused
from setsc.profile import Call, Profile
from setsc.scoring.spec import DEFAULT_MAX_TOKENS
from setsc.settings import Settings

_QUESTIONS = 400
_QUESTIONS_ON_A_NEW_LABEL = 30
_CHOOSING = ("profile", "questions", "about")  # With these, `sample` does not draw at random.
_LABELS = ("labels", "label")
_MACHINE = ("device", "batch_tokens", "workers", "scheduler", "no_cache")
# What a profile hands on to a later round. It may be a stranger's, so it never names a server.
_HANDED_ON = {*SCORING, *FITTING, *_LABELS, "within", "otherwise", "examples", "gold_column"}
_HANDED_ON |= {"corpus", "corpus_split", "limit", "random"}
_HANDED_ON -= {"endpoint", "scheduler"}


@dataclass(frozen=True)
class NextFit:
    """The `calibrate` that follows a `sample`, once its sheet is filled in."""

    earlier_sheets: Sequence[str]
    flags: Flags

    @property
    def labels(self) -> Flags:
        return {name: self.flags[name] for name in _LABELS if name in self.flags}

    def with_labels(self, labels: Flags) -> "NextFit":
        return NextFit(self.earlier_sheets, labels | without(self.flags, *_LABELS))

    def without(self, *names: str) -> "NextFit":
        return NextFit(self.earlier_sheets, without(self.flags, *names))

    def line(self, sheet: Path) -> str:
        sheets = dict.fromkeys([*self.earlier_sheets, str(sheet)])
        return line("calibrate", sheets, self.labels | self.flags | _fresh("profile.json"))


def after_sample(
    sources: Sequence[str],
    reading: Reading,
    labelling: Labelling,
    settings: Settings,
    skipped: Sequence[str],
    earlier: tuple[Path, Profile] | None,
) -> NextFit:
    """In a later round, the `earlier` profile supplies all that this command does not say."""
    sheets = list(skipped)
    flags = flags_of(labelling, settings)
    if earlier:
        path, profile = earlier
        call = _call_of(profile, path)
        sheets = [*call.sheets, *(name for name in sheets if not _is_among(name, call.sheets))]
        if labelling in (Labelling(), Labelling(labels=path)):
            flags = without(flags, *_LABELS)
        if len(profile.recipe.scorers) > 1:  # It only says where the weights of one now are.
            flags = without(flags, "model")
        handed_on = without(call.flags, *_LABELS) if flags.keys() & _LABELS else call.flags
        flags = handed_on | flags | flags_of(compare=path)
    else:
        flags |= flags_of(within="30m")

    flags |= _how_to_read(reading)
    if len(sources) == 1 and sources[0] != "-":
        flags = without(flags, "corpus_split") | flags_of(Unlabelled(sources[0], reading.split))
    if "corpus" not in flags:
        flags = without(flags, "within")
    return NextFit(sheets, flags)


def _call_of(profile: Profile, path: Path) -> Call:
    """How it was fitted, less the files that are gone. If it does not say, its recipe does."""
    call = profile.record.call or Call((), _recipe_as_flags(profile))
    flags = {name: list(values) for name, values in call.flags.items() if name in _HANDED_ON}
    for name in ("labels", "examples", "corpus"):
        flags = without(flags, name) | flags_of(**{name: _existing(flags.get(name, ()))})
    if "labels" not in flags and ("labels" in call.flags or "label" not in flags):
        flags = without(flags, "label") | flags_of(labels=path)
    return Call(_existing(call.sheets), flags)


def _recipe_as_flags(profile: Profile) -> Flags:
    flags = flags_of(Settings.of(**settings_of(profile)), examples=profile.record.example_files)
    usual = flags_of(
        mode="per-label", long="whole", clean=True, few_shot=True, max_tokens=DEFAULT_MAX_TOKENS
    )
    if flags.get("dtype") != flags_of(dtype="float8")["dtype"]:  # Any other follows the machine.
        flags = without(flags, "dtype")
    return without(flags, *(name for name in usual if flags.get(name) == usual[name]))


def _existing(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if not name.startswith("-") and Path(name).exists())


def _is_among(name: str, others: Sequence[str]) -> bool:
    return Path(name).resolve() in [Path(other).resolve() for other in others]


@dataclass(frozen=True)
class Calibration:
    """A run of `calibrate`, from which the commands after it follow."""

    dev: Sequence[Corpus]
    reading: Reading
    unlabelled: Unlabelled
    flags: Flags  # all but those that name an output
    profile: Path
    is_remote: bool

    @property
    def call(self) -> Call:
        kept = {name: values for name, values in self.flags.items() if name in _HANDED_ON}
        return Call(tuple(each.name for each in self.dev), kept)

    def again(self) -> str:
        flags = self.flags | flags_of(compare=self.profile) | _fresh(self.profile)
        return line("calibrate", self.call.sheets, flags)

    def questions(self, about: Sequence[str] = ()) -> str:
        count = _QUESTIONS_ON_A_NEW_LABEL * len(about) or _QUESTIONS
        flags = self._how_to_read_the_corpus | flags_of(profile=self.profile, questions=count)
        flags |= flags_of(about=about, skip=self.call.sheets)
        flags |= without(self._machine, "batch_tokens", "workers", "scheduler")
        return line("sample", [self.unlabelled.corpus], flags | _fresh("questions.xlsx"))

    def label_the_corpus(self) -> str:
        flags = self._how_to_read_the_corpus | flags_of(profile=self.profile) | self._machine
        flags |= flags_of(corrections=self._sheets) | _fresh("labelled.xlsx")
        flags |= flags_of(
            keep_format=_is_keepable(Path(str(self.unlabelled.corpus))),
            report=unused(Path("report")),
        )
        return line("classify", [self.unlabelled.corpus], flags)

    def label_dev(self) -> str:
        return label_these([self._first.name], self.reading, self.profile, self._machine)

    @property
    def _first(self) -> Corpus:
        return next(each for each in self.dev if not each.has_questions)

    @property
    def _machine(self) -> Flags:
        names = [*_MACHINE, *(["endpoint"] if self.is_remote else [])]
        return {name: self.flags[name] for name in names if name in self.flags}

    @property
    def _sheets(self) -> list[str]:
        return [each.name for each in self.dev if each.is_sheet or each.has_questions]

    @property
    def _how_to_read_the_corpus(self) -> Flags:
        flags = flags_of(split=self.unlabelled.corpus_split) | _how_to_read(self.reading)
        if not self.reading.text_column and not self._first.has_named_text:
            flags |= flags_of(text_column=self._first.text_columns)
        return flags


def _is_keepable(path: Path) -> bool:
    if path.suffix.lower() != ".xlsx":
        return False
    from setsc.files.write.same_workbook import CannotKeep, check_keepable

    try:
        check_keepable(path)
    except CannotKeep:
        return False
    return True


def label_sheets(sheets: Sequence[str | Path], reading: Reading, labels: Flags) -> str:
    flags = dict(labels)
    # A sheet shows which column is its text, unless an id of any name stands before that.
    if len(reading.text_column or ()) > 1 or reading.id_column or reading.join:
        flags |= flags_of(
            text_column=reading.text_column, id_column=reading.id_column or reading.join
        )
    return line("label", sheets, flags | (_fresh("settled.xlsx") if len(sheets) > 1 else {}))


def after_discover(source: str, reading: Reading, labels: Path) -> str:
    return line(
        "sample", [source], flags_of(reading, labels=labels) | _fresh("dev.xlsx"), _CHOOSING
    )


def check_the_profile(sources: Sequence[str], reading: Reading, profile: Path) -> list[str]:
    """Draw rows at random, label them, and set the profile against them."""
    sheet = unused(Path("check.xlsx"))
    files = [name for name in sources if name != "-"] or ["FILE"]
    drawing = flags_of(reading, labels=profile, output=sheet)
    typed = {option.key: value for option, value in project.current.get().typed.items()}
    machine = flags_of(**{name: typed.get(name) for name in ("endpoint", "model", "device")})
    return [
        line("sample", files, without(drawing, "input_format"), _CHOOSING),
        label_sheets([sheet], reading, flags_of(labels=profile)),
        line("eval", [sheet], _how_to_read(reading) | flags_of(profile=profile) | machine),
    ]


def repeating_lines() -> list[str]:
    """What setsc.toml would hold, to give the flags that were typed for this `classify`."""
    left_out = (*project.NEVER_FROM_A_FILE, "text", "limit", "quiet", "force")
    typed = project.current.get().typed
    lines = (project.as_line(o, value) for o, value in typed.items() if o.key not in left_out)
    return ["[classify]", *lines]


def teach_static(path: Path, profile: Profile) -> str:
    """On the corpus and the sheets that the profile was fitted with, where it names them."""
    call = _call_of(profile, path)
    flags = flags_of(profile=path, student="static", dev=call.sheets)
    flags |= flags_of(split=call.flags.get("corpus_split")) | _fresh("student.json")
    return line("distill", call.flags.get("corpus", ["FILE"]), flags)


def label_these(
    sources: Sequence[str], reading: Reading, profile: Path, machine: Flags | None = None
) -> str:
    flags = flags_of(reading, profile=profile) | (machine or {})
    return line("classify", sources, flags | _fresh("labelled.xlsx"))


def _how_to_read(reading: Reading) -> Flags:
    """The flags that hold for a file and for the sheets that are drawn from it."""
    return without(flags_of(reading), "split", "input_format")


def _fresh(output: str | Path) -> Flags:
    return flags_of(output=unused(Path(output)))
