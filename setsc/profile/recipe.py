"""The recipe: what to run on a document, and what kind of fit turns that into probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from setsc.data.labels import Label
from setsc.heads.constraints import Constraints
from setsc.heads.head import FitMethod, Head
from setsc.heads.texts import UnlabelledTexts
from setsc.heads.thresholds import Goal
from setsc.scoring.spec import EmbedderSpec, PairSpec, ScorerSpec
from setsc.scoring.static import Static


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
class Shortlist:
    """The scorers get each document's most similar labels."""

    size: int


@dataclass(frozen=True)
class Deferral:
    """The scorers get the pairs of which a fit on the embedder alone is least sure."""

    share: float


@dataclass(frozen=True)
class Recipe:
    labels: tuple[Label, ...]
    scorers: tuple[ScorerSpec, ...]
    embedder: EmbedderSpec | None = None  # for the features and the gate
    method: FitMethod = "uncalibrated"
    features: Observables = Observables()
    gate: Shortlist | Deferral | None = None  # without one, the scorers get every pair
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

    @property
    def phrases(self) -> list[str]:
        return [label.description for label in self.labels]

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
    def shortlist(self) -> int | None:
        return self.gate.size if isinstance(self.gate, Shortlist) else None

    @property
    def cascade(self) -> float | None:
        return self.gate.share if isinstance(self.gate, Deferral) else None

    @property
    def name(self) -> str:
        """As outputs call its method."""
        return "cascade" if self.cascade else self.method

    @property
    def needs_embedder(self) -> bool:
        return bool(self.features.words or self.features.texts or self.gate)

    @property
    def embeds_in_windows(self) -> bool:
        """Whether an embedder alone decides, and reads all of a long text to do so."""
        is_whole = self.features.whole and self.embedder and self.embedder.long != "cut"
        return bool(is_whole) and not self.pair_scorers

    def head(self, goal: Goal | None = None, corpus: UnlabelledTexts | None = None) -> Head:
        """One that is still to be fitted."""
        return Head.unfitted(
            self.phrases,
            len(self.scorers),
            method=self.method,
            goal=goal or Goal(),
            constraints=self.constraints,
            cascade=self.cascade,
            corpus=corpus,
        )

    def with_specs(self, change: Callable[[ScorerSpec], ScorerSpec]) -> "Recipe":
        """With a change made once to each scorer and to the embedder."""
        changed = {spec: change(spec) for spec in self.specs}
        embedder = changed[self.embedder] if self.embedder else None
        assert isinstance(embedder, EmbedderSpec | None)
        scorers = tuple(changed[spec] for spec in self.scorers)
        return replace(self, scorers=scorers, embedder=embedder)

    def without_cascade(self) -> "Recipe":
        return replace(self, gate=None) if self.cascade else self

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
            simpler.append(self.without_cascade())
        return {each.name: each for each in (*simpler, self)}

    def in_one_pass(self, embedder: EmbedderSpec) -> "Recipe":
        """The same labels, few-shot, by this embedder alone."""
        alone = replace(self, scorers=(embedder,), embedder=embedder, gate=None)
        return replace(alone, method="few-shot", features=FEW_SHOT)

    def uncalibrated(self, scorers: Sequence[ScorerSpec] | None = None) -> "Recipe":
        """The same labels and way of reading, with nothing that needs a fit."""
        scorers = tuple(scorers or self.scorers)
        bare = Recipe(self.labels, scorers, clean=self.clean, otherwise=self.otherwise)
        bare = replace(bare, new_labels=self.new_labels, text_rules=self.text_rules)
        return replace(bare, embedder=self.embedder, gate=self.gate) if self.shortlist else bare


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
