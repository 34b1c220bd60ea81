"""A project: the table in setsc.toml that remembers the exports, the label list and the sheets."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any

from setsc.data.digests import sheet_key, text_digest
from setsc.data.labels import CATCH_ALL, Label, LabelNames, catch_all, without_otherwise
from setsc.data.read.decoding import file_encoding, open_text, read_whole
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import listed_in, read_labels
from setsc.data.sheets.questions import DESCRIPTION, record_of
from setsc.data.table import SHEET_ANSWER, SHEET_GOLD, ReadOptions
from setsc.data.write.guard import current_guard, write_text
from setsc.data.write.writers import JSON_FORMATS, TABLE_FORMATS
from setsc.errors import SetscError, UsageError, first_line
from setsc.profile import Profile, Recipe
from setsc.wording import counted, some

TABLE = "project"
OWN_KEYS = {"documents": [], "labels": "labels.csv", "sheets": [], "profile": "profile.json"}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_text_of(path))
    except (ValueError, RecursionError) as error:
        raise SetscError(
            f'{path} is not valid TOML ({first_line(error)}). Write each flag as key = "value", '
            "with / in paths."
        ) from None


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
        write_text(path, tomlkit.dumps(content))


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


class Project:
    def __init__(self, path: Path, reading: ReadOptions) -> None:
        self.path = path
        self.table = OWN_KEYS | read_toml(path)[TABLE]
        self.reading = replace(reading, is_in_order=True, unique=self.table.get("unique"))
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
            raise SetscError(
                f"{some(missing)} is missing. Put it back, or mend `{key}` in {self.path}."
            )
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
            taken = [
                re.match(r"\d+", path.name) for path in (*folder.iterdir(), *self.paths("sheets"))
            ]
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
        from setsc.profile.format import load_profile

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
        earlier = (
            name for each in self._earlier_lists for old in each for name in (old.name, *old.was)
        )
        return sorted({name for name in earlier if not names.knows(name)})

    def labels_for(self, recipe: Recipe) -> tuple[Label, ...]:
        return without_otherwise(self.labels, recipe.otherwise or catch_all(self.labels))

    @property
    def why_unusable(self) -> str | None:
        """Of the profile."""
        if not self.profile:
            return "There is no profile yet."
        then, now = (
            {replace(label, was=()) for label in labels}
            for labels in (self.profile.labels, self.labels_for(self.profile.recipe))
        )
        changed = some(sorted({label.name for label in then ^ now}), 8)
        return (
            f"{self.labels_file} has changed since the profile, in: {changed}." if changed else None
        )


def with_former_names(labels: Sequence[Label], earlier: Sequence[Label]) -> tuple[Label, ...]:
    """A new name with the description of one that has gone is the same label."""
    found = list(labels)
    _, new = differences(earlier, labels)
    for old in earlier:
        names = LabelNames(found)
        alike = [
            n
            for n, each in enumerate(found)
            if each.name in new and each.description == old.description
        ]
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
