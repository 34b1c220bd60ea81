"""A project: what setsc.toml remembers of its files, and what it needs next."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

from setsc.data.dataset import DEV_ROWS, Dataset
from setsc.data.digests import sheet_key, text_digest
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_dataset
from setsc.data.headers import SHEET_ANSWER, SHEET_GOLD
from setsc.data.labels import CATCH_ALL, Label, LabelNames, catch_all, without_otherwise
from setsc.data.read.decoding import file_encoding, open_text, read_whole
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import listed_in, read_labels
from setsc.data.sheets.formats import DESCRIPTION, Question, record_of
from setsc.data.table import ReadOptions
from setsc.data.write.guard import current_guard, write_file
from setsc.data.write.writers import JSON_FORMATS, TABLE_FORMATS
from setsc.fit.questions import WORTH_ASKING, expected_gain, is_part, on_dev_rows
from setsc.heads.trust import Trust
from setsc.messages import SetscError, UsageError, counted, explained, some
from setsc.profile import Profile, Recipe
from setsc.profile.format import load_profile

TABLE = "project"
OWN_KEYS = {"documents": [], "labels": "labels.csv", "sheets": [], "profile": "profile.json"}
_QUESTIONS = 400
ON_ONE_LABEL = 60
_FEWEST_TO_CHECK = 20  # rows


def read_toml(path: Path) -> dict[str, Any]:
    remedy = 'Write each flag as key = "value", with / in paths.'
    with explained(f"{path} is not valid TOML", remedy, ValueError, RecursionError):
        return tomllib.loads(_text_of(path))


def has_project(path: Path) -> bool:
    return path.exists() and isinstance(read_toml(path).get(TABLE), dict)


def _text_of(path: Path) -> str:
    with open_text(path, file_encoding(path, ReadOptions())) as stream:
        return read_whole(stream)


@contextmanager
def editing(path: Path) -> Iterator[Any]:
    """The project's table as it is now, to be changed by one command at a time."""
    import tomlkit
    from filelock import FileLock

    with FileLock(path.with_name(f".{path.name}.lock")):
        content = tomlkit.parse(_text_of(path) if path.exists() else "")
        table = content.setdefault(TABLE, {})
        table.update({key: value for key, value in OWN_KEYS.items() if key not in table})
        yield table
        write_file(path, tomlkit.dumps(content))


@dataclass(frozen=True)
class Sheet:
    file: Corpus
    answers: list[tuple[str, ...]]  # Each row's text key and any label, and last its answer.
    labels: Sequence[Label]  # as they were called when it was drawn

    @classmethod
    def of(cls, file: Corpus) -> "Sheet":
        rows = [row for row in file if row.text.strip()]
        if not file.has_questions:
            said = (row.typed(SHEET_GOLD) if file.is_sheet else str(row.cells) for row in rows)
            answers = zip(map(sheet_key, rows), said, strict=True)
            return cls(file, list(answers), listed_in(file) or ())
        labels = {Label(row.typed("label"), row.typed(DESCRIPTION)) for row in rows}
        asked = (row for row in rows if record_of(row).turn)
        columns = "label", SHEET_ANSWER
        return cls(file, [(sheet_key(row), *map(row.typed, columns)) for row in asked], [*labels])

    @property
    def answered(self) -> int:
        return sum(bool(row[-1]) for row in self.answers)

    @property
    def progress(self) -> str:
        asked = counted(len(self.answers), "question" if self.file.has_questions else "row")
        return f"{self.file.name} has answers for {self.answered} of {asked}"


@dataclass(frozen=True)
class Need:
    """A sheet of rows or, if it is `about` some labels, of questions."""

    why: str
    count: int  # 0 for questions on dev's own rows
    about: Sequence[int] = ()
    passed_over: frozenset[str] = frozenset()  # the keys of texts from which no row is drawn
    may_wait: bool = False  # until the documents have been labelled
    pays: bool = True


class Project:
    def __init__(self, path: Path, reading: ReadOptions) -> None:
        self.path = path
        self.table = OWN_KEYS | read_toml(path)[TABLE]
        unique = self.table.get("unique") if reading.unique is None else reading.unique
        self.reading = replace(reading, is_in_order=True, unique=unique)
        (self.labels_file,) = self.paths("labels")
        (self.profile_file,) = self.paths("profile")

    def paths(self, key: str) -> list[Path]:
        names = self.table[key]
        if isinstance(names, str):
            return [self.path.parent / names]
        if isinstance(names, list) and isinstance(OWN_KEYS[key], list):
            return [self.path.parent / str(name) for name in dict.fromkeys(map(str, names))]
        raise UsageError(f"{self.path}: {key} under [{TABLE}] must name files, in quotation marks.")

    def _present(self, key: str) -> list[str]:
        if missing := [str(path) for path in self.paths(key) if not path.exists()]:
            fault = f"{some(missing)} is missing."
            raise SetscError(f"{fault} Put it back, or mend `{key}` in {self.path}.")
        return list(map(str, self.paths(key)))

    @property
    def exports(self) -> list[str]:
        """The newest last."""
        if not self.table["documents"]:
            raise UsageError(f"{self.path} lists no documents. Add an export with `setsc add`.")
        return self._present("documents")

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.exports, self.reading)

    @cached_property
    def sheets(self) -> list[Sheet]:
        """A sheet begins with the columns that were read, whichever export has them."""
        reading = replace(self.reading, text_columns=self.corpus.text_columns)
        return [Sheet.of(Corpus.beside(name, reading)) for name in self._present("sheets")]

    @contextmanager
    def new_sheet(self, kind: str) -> Iterator[Path]:
        """It is listed once it is whole. Its number is new, so that no file is replaced."""
        folder = self.path.parent / "sheets"
        folder.mkdir(exist_ok=True)
        current_guard().inputs.update(self.paths("documents"))
        with editing(self.path) as table:
            if table["sheets"] != self.table["sheets"]:
                raise SetscError("Another command has just drawn a sheet. Open it: setsc label")
            others = [*folder.iterdir(), *self.paths("sheets")]
            taken = [re.match(r"\d+", other.name) for other in others]
            path = folder / f"{1 + max((int(n[0]) for n in taken if n), default=0)}-{kind}.xlsx"
            yield path
            if isinstance(table["sheets"], str):
                table["sheets"] = [table["sheets"]]
            table["sheets"].append(f"{folder.name}/{path.name}")

    @property
    def answered(self) -> list[Corpus]:
        return [sheet.file for sheet in self.sheets if sheet.answered]

    @property
    def unfinished(self) -> list[Sheet]:
        return [sheet for sheet in self.sheets if sheet.answered < len(sheet.answers)]

    @property
    def answers_digest(self) -> str:
        answers = (row for sheet in self.sheets for row in sheet.answers if row[-1])
        return text_digest(repr(sorted(answers)))

    @cached_property
    def profile(self) -> Profile | None:
        return load_profile(self.profile_file) if self.profile_file.exists() else None

    @property
    def output(self) -> Path:
        kind = self.paths("documents")[0].suffix.lower()
        is_written = kind in JSON_FORMATS + TABLE_FORMATS
        return self.path.with_name(f"labelled{kind if is_written else '.csv'}")

    @cached_property
    def _earlier_lists(self) -> list[Sequence[Label]]:
        """The latest first."""
        of_sheets = [each.labels for each in self.sheets if each.answered]
        of_profile = [self.profile.labels] if self.profile else []
        return [*of_profile, *of_sheets]

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """The list as it is now, with the names by which the sheets know each label."""
        (name,) = self._present("labels")
        labels = read_labels(Path(name))
        for earlier in self._earlier_lists:
            labels = with_former_names(labels, earlier)
        gone, new = differences(next(iter(self._earlier_lists), labels), labels)
        if gone and new:
            raise SetscError(
                f"{name} no longer has {some(gone, 8)}, and has gained {some(new, 8)}. For a "
                "renamed label, put its former name in a column `was`. For a split, keep the old "
                "label as the `parent` of its parts. To drop a label, run `setsc calibrate` before "
                "you add another."
            )
        return labels

    @property
    def dropped(self) -> list[str]:
        """The labels that sheets have answers on, and the list no longer has."""
        names = LabelNames(self.labels)
        labels = (label for each in self._earlier_lists for label in each)
        earlier = (name for label in labels for name in (label.name, *label.was))
        return sorted({name for name in earlier if not names.knows(name)})

    def labels_for(self, recipe: Recipe) -> tuple[Label, ...]:
        return without_otherwise(self.labels, recipe.otherwise or catch_all(self.labels))

    @property
    def why_unusable(self) -> str | None:
        """Of the profile."""
        if not self.profile:
            return "There is no profile yet."
        then = {replace(label, was=()) for label in self.profile.labels}
        now = {replace(label, was=()) for label in self.labels_for(self.profile.recipe)}
        changed = some(sorted({label.name for label in then ^ now}), 8)
        said = f"{self.labels_file} has changed since the profile, in: {changed}."
        return said if changed else None

    @cached_property
    def labelled(self) -> tuple[Dataset, list[Question]]:
        if not self.profile:
            raise UsageError("Questions build on a profile. Run `setsc calibrate` first.")
        recipe = self.profile.recipe
        otherwise = recipe.otherwise or catch_all(self.labels)
        gold = GoldOptions(otherwise=otherwise, dropped=self.dropped)
        return load_dataset(self.answered, self.labels_for(recipe), gold)

    @cached_property
    def trust(self) -> dict[str, Trust]:
        """By each label's present name."""
        labels = self.labels
        names = LabelNames(labels)
        stored = self.profile.record.trust if self.profile else {}
        places = ((names.find(name), trust) for name, trust in stored.items())
        return {labels[place].name: trust for place, trust in places if place is not None}

    @cached_property
    def keys_by_export(self) -> dict[str, set[str]]:
        """Of its texts, without those that an earlier export has."""
        found: dict[str, set[str]] = {}
        for name in self.exports:
            rows = Corpus([name], self.reading)
            keys = {sheet_key(row) for row in rows if row.text.strip()}
            found[name] = keys.difference(*found.values())
        return found

    @cached_property
    def need(self) -> Need:
        if all(file.has_questions for file in self.answered):
            return Need("Random rows come first, since every figure rests on them.", DEV_ROWS)
        if later := self._for_later_labels():
            return later
        questions = self._questions()
        return questions if questions.pays else self._check() or questions

    def _for_later_labels(self) -> Need | None:
        dev, earlier = self.labelled
        later = [label for label in range(len(dev.labels)) if on_dev_rows(dev, earlier, label)]
        taught = {question.label for question in earlier if question.answer}
        untaught = (n for n in later if n not in taught and not dev.labels_known[n])
        new = [label for label in untaught if not is_part(dev, label)]
        names = some([dev.labels[label].name for label in new or later], 8)
        if new:
            return Need(f"Questions teach what is new: {names}.", ON_ONE_LABEL * len(new), new)
        why = f"The random rows, asked again, give a share and a recall to: {names}."
        return Need(why, 0, later) if later else None

    def _questions(self) -> Need:
        dev, earlier = self.labelled
        unlabelled = sum(map(len, self.keys_by_export.values())) - len(dev.documents)
        gains = {n: expected_gain(t) for n, t in self.trust.items() if t.answers < unlabelled}
        needy = [n for n in sorted(gains, key=lambda n: -gains[n]) if gains[n] >= WORTH_ASKING]
        about = range(len(dev.labels))
        if not needy:
            return Need("More questions would buy little.", ON_ONE_LABEL, about, pays=False)
        why = f"Questions would add most to: {some(needy, 8)}."
        count = min(_QUESTIONS, ON_ONE_LABEL * len(needy))
        return Need(why, count, about, may_wait=bool(earlier))

    def _check(self) -> Need | None:
        """Newer exports are sampled at the rate of the others, so that dev stands for them all."""
        dev, _ = self.labelled
        labelled = set(map(sheet_key, dev.documents))
        newer = {n: keys for n, keys in self.keys_by_export.items() if keys.isdisjoint(labelled)}
        sampled = frozenset().union(*(k for n, k in self.keys_by_export.items() if n not in newer))
        rate = len(labelled) / max(len(sampled), 1)
        count = min(round(rate * sum(map(len, newer.values()))), DEV_ROWS)
        why = f"Random rows check the profile on: {some([n for n in newer if newer[n]])}."
        need = Need(why, count, passed_over=sampled, may_wait=True)
        return need if count >= _FEWEST_TO_CHECK else None

    @property
    def why_calibrate(self) -> str | None:
        if self.profile and self.profile.record.dev.answers != self.answers_digest:
            unlearned = "The sheets have answers that the profile has not learned."
            return self.why_unusable or unlearned
        return self.why_unusable

    @property
    def why_classify(self) -> str | None:
        flags = read_toml(self.path)
        named = (flags | self.table | flags.get("classify", {})).get("output")
        output = self.path.parent / named if named else self.output
        if not output.exists():
            return "The documents have not been labelled yet."
        inputs = [self.path, self.profile_file, *self.paths("documents")]
        written = output.stat().st_mtime
        newer = [str(path) for path in inputs if path.exists() and path.stat().st_mtime > written]
        return f"{output} is older than {some(newer)}." if newer else None

    @property
    def next_command(self) -> list[str]:
        if self.unfinished or not self.answered:
            return ["label"]
        if self.why_calibrate:
            return ["calibrate"]
        if self.need.pays and not (self.need.may_wait and self.why_classify):
            return ["label"]
        return ["classify"] if self.why_classify else ["add", "FILE"]


def with_former_names(labels: Sequence[Label], earlier: Sequence[Label]) -> tuple[Label, ...]:
    """A new name with the description of one that has gone is the same label."""
    found = list(labels)
    _, new = differences(earlier, labels)
    for old in earlier:
        names = LabelNames(found)
        fresh = (place for place, each in enumerate(found) if each.name in new)
        alike = [place for place in fresh if found[place].description == old.description]
        place = names.find(old.name)
        if place is None and len(alike) == 1:
            place = alike[0]
        if place is not None:
            former = (name for name in (old.name, *old.was) if not names.knows(name))
            found[place] = replace(found[place], was=(*found[place].was, *former))
    return tuple(found)


def differences(earlier: Sequence[Label], labels: Sequence[Label]) -> tuple[list[str], list[str]]:
    """The names that have gone, and those that are new. A name such as "other" is neither."""
    names = LabelNames(labels)
    places = {old.name: names.find(old.name) for old in earlier}
    gone = [name for name, place in places.items() if place is None]
    new = [each.name for place, each in enumerate(labels) if place not in places.values()]
    return list(filterfalse(CATCH_ALL.fullmatch, gone)), list(filterfalse(CATCH_ALL.fullmatch, new))
