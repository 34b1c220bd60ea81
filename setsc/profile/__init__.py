"""The profile: a recipe, its head, and the record of how well that did. format.py has its file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from setsc.data.labels import Label
from setsc.heads.decisions import Constraints, Decision, Goal
from setsc.heads.evidence import WORD_SCORES
from setsc.heads.head import FitMethod, Head
from setsc.heads.probe import Probe
from setsc.heads.residuals import Residuals
from setsc.heads.trust import Trust
from setsc.scoring.kinds import Static
from setsc.scoring.spec import EmbedderSpec, PairSpec, Phrase, ScorerSpec


@dataclass(frozen=True)
class Observables:
    """What is observed of a document besides its scores."""

    words: bool = False  # each label's two word scores
    texts: bool = False  # its embedding and its 4-grams
    anchors: bool = False  # its matches with words of the labelled texts
    states: bool = False  # the scorers' hidden states
    whole: bool = False  # A long text's embedding is of all its windows, and not of the first.


WITH_WORD_SCORES = Observables(words=True, whole=True)
FEW_SHOT = Observables(words=True, texts=True, anchors=True, states=True, whole=True)


@dataclass(frozen=True)
class Recipe:
    labels: tuple[Label, ...]
    scorers: tuple[ScorerSpec, ...]
    embedder: EmbedderSpec | None = None  # for the features, a shortlist or a cascade
    method: FitMethod = "uncalibrated"
    features: Observables = Observables()
    shortlist: int | None = None  # The scorers get only this many of each document's labels,
    cascade: float | None = None  # or this share of pairs, of which the embedder is least sure.
    clean: bool = False
    text_rules: int = 2  # 1 leaves styled letters and lone numbers, and trims what it cleans.
    otherwise: str | None = None
    new_labels: tuple[str, ...] = ()  # those that came after dev was labelled

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    @property
    def output_names(self) -> list[str]:
        """With the name for a document that gets no label, if there is one."""
        return [*self.names, self.otherwise] if self.otherwise else self.names

    @cached_property
    def phrases(self) -> list[str]:
        return [Phrase.of(label) for label in self.labels]

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.labels, self.new_labels)

    @property
    def specs(self) -> list[ScorerSpec]:
        return list(dict.fromkeys(filter(None, [*self.scorers, self.embedder])))

    @property
    def pair_scorers(self) -> list[PairSpec]:
        """The large models, if there are any."""
        return [spec for spec in self.scorers if isinstance(spec, PairSpec)]

    @property
    def slowest(self) -> Sequence[ScorerSpec]:
        """The scorers whose work is worth showing as progress."""
        return self.pair_scorers or self.scorers

    @property
    def is_remote(self) -> bool:
        return any(spec.is_remote for spec in self.scorers)

    @property
    def static(self) -> Static | None:
        return next((spec for spec in self.scorers if isinstance(spec, Static)), None)

    @property
    def is_lookup(self) -> bool:
        return self.scorers[0].is_lookup

    @property
    def name(self) -> str:
        """As outputs call its method."""
        return "cascade" if self.cascade else self.method

    @property
    def is_gated(self) -> bool:
        return bool(self.shortlist or self.cascade)

    @property
    def needs_embedder(self) -> bool:
        return bool(self.features.words or self.features.texts or self.is_gated)

    @property
    def embeds_in_windows(self) -> bool:
        """Whether an embedder alone decides, and reads all of a long text to do so."""
        is_whole = self.features.whole and self.embedder and self.embedder.long != "cut"
        return bool(is_whole) and not self.pair_scorers

    def head(self, goal: Goal | None = None) -> Head:
        """One that is still to be fitted."""
        head = Head.unfitted(self.phrases, len(self.scorers), goal=goal or Goal())
        return replace(head, method=self.method, constraints=self.constraints, cascade=self.cascade)

    def with_specs(self, change: Callable[[ScorerSpec], ScorerSpec]) -> "Recipe":
        """With a change made once to each scorer and to the embedder."""
        changed = {spec: change(spec) for spec in self.specs}
        embedder = changed[self.embedder] if self.embedder else None
        assert isinstance(embedder, EmbedderSpec | None)
        scorers = tuple(changed[spec] for spec in self.scorers)
        return replace(self, scorers=scorers, embedder=embedder)

    def pooled(self) -> "Recipe":
        """Zero-shot, only an embedder that is itself a scorer adds its word scores."""
        plain = replace(self.uncalibrated(), method="pooled")
        own = next((spec for spec in self.scorers if isinstance(spec, EmbedderSpec)), None)
        return replace(plain, embedder=own, features=WITH_WORD_SCORES) if own else plain

    def simpler_methods(self) -> dict[str, "Recipe"]:
        """By name, each simpler method that needs no other scores, and last the recipe itself."""
        plain = self.uncalibrated()
        simpler = [plain, replace(plain, method="temperature"), self.pooled()]
        if self.method == "few-shot":
            simpler.append(replace(self, cascade=None))
        return {each.name: each for each in (*simpler, self)}

    def in_one_pass(self, embedder: EmbedderSpec) -> "Recipe":
        """The same labels, few-shot, by this embedder alone."""
        alone = replace(self, scorers=(embedder,), embedder=embedder, shortlist=None, cascade=None)
        return replace(alone, method="few-shot", features=FEW_SHOT)

    def uncalibrated(self, scorers: Sequence[ScorerSpec] | None = None) -> "Recipe":
        """The same labels and way of reading, with nothing that needs a fit."""
        bare = replace(self, method="uncalibrated", features=Observables(), cascade=None)
        embedder = self.embedder if self.shortlist else None
        return replace(bare, scorers=tuple(scorers or self.scorers), embedder=embedder)


@dataclass(frozen=True)
class Student:
    """It learns a teacher's probabilities for unlabelled texts, and so keeps its thresholds."""

    embedder: EmbedderSpec  # its own, or the one that a static student's table comes from
    is_static: bool
    texts: int  # the most that it learns from


@dataclass(frozen=True)
class Route:
    """One way to label a corpus."""

    name: str
    recipe: Recipe
    student: Student | None = None  # The recipe is then its teacher.

    @property
    def is_static(self) -> bool:
        return bool(self.student and self.student.is_static)


@dataclass(frozen=True)
class DevSource:
    """How dev was read, so that a later round of questions starts from the same rows."""

    sheets: tuple[str, ...] = ()
    gold_columns: tuple[str, ...] = ()
    limit: int | None = None
    seed: int = 0
    is_random: bool = False
    answers: str = ""  # In a project, a digest of the sheets' answers,
    search: str = ""  # and one of the conditions under which the route was chosen.


@dataclass(frozen=True)
class Record:
    """How a fit came about, and how it did. No probability depends on it."""

    calibrated: bool = False  # whether gold labels stand behind the probabilities
    is_student: bool = False
    goal: Goal | None = None
    # By label name, from held-out dev rows. Residuals need random ones.
    trust: dict[str, Trust] = field(default_factory=dict)
    residuals: dict[str, Residuals] = field(default_factory=dict)
    # The thresholds at which `trust` was measured, where the user may since have edited them.
    rated_thresholds: np.ndarray | None = None
    # For each hub revision, a hash of its files, by which a copy in a folder is recognised.
    fingerprints: dict[str, str] = field(default_factory=dict)
    dev_digests: tuple[str, ...] = ()  # to notice test documents that were fitted on
    # By a dev text's digest, the places of the labels that it got when it was held out.
    held_out: dict[str, tuple[int, ...]] = field(default_factory=dict)
    example_files: tuple[str, ...] = ()
    dev: DevSource = field(default_factory=DevSource)
    # What each shortcut was found to cost.
    shortcuts: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    recipe: Recipe
    head: Head
    record: Record = field(default_factory=Record)

    @classmethod
    def of(cls, recipe: Recipe) -> "Profile":
        """With no fit."""
        return cls(recipe, recipe.head())

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.recipe.labels

    @property
    def names(self) -> list[str]:
        return self.recipe.names

    @property
    def method(self) -> str:
        return "distilled" if self.record.is_student else self.recipe.name

    @property
    def is_fitted(self) -> bool:
        """A student of an uncalibrated teacher is fitted, though not on gold."""
        return self.recipe.method != "uncalibrated"

    @property
    def rated_thresholds(self) -> np.ndarray:
        rated = self.record.rated_thresholds
        return self.head.thresholds if rated is None else rated

    @property
    def shortcuts(self) -> dict[str, dict[str, float]]:
        """Their costs as the file and `--json` give them, with a cascade's share among its own."""
        costs = self.record.shortcuts
        if not self.recipe.cascade:
            return costs
        return costs | {"cascade": {"share": self.recipe.cascade} | costs.get("cascade", {})}

    @property
    def never_checked(self) -> list[str]:
        """The new labels of which no row or question has said yes or no."""
        record = self.record
        checked = {name for name, label in record.trust.items() if label.answers or label.support}
        checked |= record.residuals.keys()
        return [name for name in self.recipe.new_labels if name not in checked]

    def with_record(self, **changes: object) -> "Profile":
        return replace(self, record=replace(self.record, **changes))  # type: ignore[arg-type]

    def with_specs(self, change: Callable[[ScorerSpec], ScorerSpec]) -> "Profile":
        return replace(self, recipe=self.recipe.with_specs(change))

    def outdated_verdicts(self, decision: Decision) -> list[str]:
        """The labels that are no longer decided as they were when their verdict was measured."""
        in_use = self.head.thresholds if decision.threshold is None else decision.threshold
        changed = np.flatnonzero(np.abs(self.rated_thresholds - in_use) > 1e-9).tolist()
        columns = self.recipe.constraints.tied_to(changed)
        most = len(self.labels) if decision.max_labels is None else decision.max_labels
        if decision.min_labels or most < len(self.labels):
            columns = set(range(len(self.labels)))
        names = self.names
        return [names[column] for column in sorted(columns) if names[column] in self.record.trust]


def narrowed(recipe: Recipe, head: Head) -> Recipe:
    """With just the features that the fit kept, so that nothing else is observed."""
    features = Observables(
        words=any(WORD_SCORES[0] in stage.moments for stage in head.calibrator.stages),
        texts=bool(head.learned),
        anchors=head.anchors is not None,
        states=any(isinstance(model, Probe) for model in head.learned),
        whole=recipe.features.whole,
    )
    recipe = replace(recipe, features=features)
    return recipe if recipe.needs_embedder else replace(recipe, embedder=None)
