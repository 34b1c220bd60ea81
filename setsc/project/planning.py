"""What a project needs next: which sheet is worth most, and which command to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from setsc.data.dataset import DEV_ROWS, Dataset
from setsc.data.digests import sheet_key
from setsc.data.gold.finding import GoldOptions
from setsc.data.labels import LabelNames, catch_all
from setsc.data.read.documents import Corpus
from setsc.data.sheets.loading import load_dataset
from setsc.data.sheets.questions import Question
from setsc.errors import UsageError
from setsc.fit.questions import WORTH_ASKING, expected_gain, is_part, on_dev_rows
from setsc.heads.trust import Trust
from setsc.project import Project, read_toml
from setsc.wording import some

_QUESTIONS = 400
ON_ONE_LABEL = 60
_FEWEST_TO_CHECK = 20  # rows


@dataclass(frozen=True)
class Need:
    """A sheet of rows or, if it is `about` some labels, of questions."""

    why: str
    count: int  # 0 for questions on dev's own rows
    about: Sequence[int] = ()
    passed_over: frozenset[str] = frozenset()  # the keys of texts from which no row is drawn
    may_wait: bool = False  # until the documents have been labelled
    pays: bool = True


class Plan:
    def __init__(self, project: Project) -> None:
        self.project = project

    @cached_property
    def labelled(self) -> tuple[Dataset, list[Question]]:
        project = self.project
        if not project.profile:
            raise UsageError("Questions build on a profile. Run `setsc calibrate` first.")
        recipe = project.profile.recipe
        otherwise = recipe.otherwise or catch_all(project.labels)
        gold = GoldOptions(otherwise=otherwise, dropped=project.dropped)
        return load_dataset(project.answered, project.labels_for(recipe), gold)

    @cached_property
    def trust(self) -> dict[str, Trust]:
        """By each label's present name."""
        labels = self.project.labels
        names = LabelNames(labels)
        stored = self.project.profile.record.trust if self.project.profile else {}
        places = ((names.find(name), trust) for name, trust in stored.items())
        return {labels[place].name: trust for place, trust in places if place is not None}

    @cached_property
    def keys_by_export(self) -> dict[str, set[str]]:
        """Of its texts, without those that an earlier export has."""
        found: dict[str, set[str]] = {}
        for name in self.project.exports:
            rows = Corpus([name], self.project.reading)
            keys = {sheet_key(row) for row in rows if row.text.strip()}
            found[name] = keys.difference(*found.values())
        return found

    @cached_property
    def need(self) -> Need:
        if all(file.has_questions for file in self.project.answered):
            return Need("Random rows come first, since every figure rests on them.", DEV_ROWS)
        if later := self._for_later_labels():
            return later
        questions = self._questions()
        return questions if questions.pays else self._check() or questions

    def _for_later_labels(self) -> Need | None:
        dev, earlier = self.labelled
        later = [label for label in range(len(dev.labels)) if on_dev_rows(dev, earlier, label)]
        taught = {question.label for question in earlier if question.answer}
        new = [
            n for n in later if n not in taught and not dev.labels_known[n] and not is_part(dev, n)
        ]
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
        return (
            Need(why, count, passed_over=sampled, may_wait=True)
            if count >= _FEWEST_TO_CHECK
            else None
        )

    @property
    def why_calibrate(self) -> str | None:
        project = self.project
        if project.profile and project.profile.record.dev.answers != project.answers_digest:
            return (
                project.why_unusable or "The sheets have answers that the profile has not learned."
            )
        return project.why_unusable

    @property
    def why_classify(self) -> str | None:
        project = self.project
        flags = read_toml(project.path)
        named = (flags | project.table | flags.get("classify", {})).get("output")
        output = project.path.parent / named if named else project.output
        if not output.exists():
            return "The documents have not been labelled yet."
        inputs = [project.path, project.profile_file, *project.paths("documents")]
        newer = [
            str(p) for p in inputs if p.exists() and p.stat().st_mtime > output.stat().st_mtime
        ]
        return f"{output} is older than {some(newer)}." if newer else None

    @property
    def next_command(self) -> list[str]:
        if self.project.unfinished or not self.project.answered:
            return ["label"]
        if self.why_calibrate:
            return ["calibrate"]
        if self.need.pays and not (self.need.may_wait and self.why_classify):
            return ["label"]
        return ["classify"] if self.why_classify else ["add", "FILE"]
