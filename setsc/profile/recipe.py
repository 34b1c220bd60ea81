"""The recipe: what to run on a document, and what kind of fit turns that into probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from setsc.calibration.constraints import Constraints
from setsc.labels import Label
from setsc.scoring.kinds.static import Static
from setsc.scoring.spec import EmbedderSpec, PairSpec, ScorerSpec

Method = Literal["uncalibrated", "temperature", "pooled", "few-shot"]


@dataclass(frozen=True)
class Features:
    """What is observed of a document besides its scores."""

    words: bool = False  # each label's two word scores
    texts: bool = False  # its embedding and its 4-grams
    anchors: bool = False  # its matches with words of the labelled texts
    states: bool = False  # the scorers' hidden states
    whole: bool = False  # In windows, its embedding is of all windows. Format 2 cut the text.


WORD_SCORES = Features(words=True, whole=True)
FEW_SHOT = Features(words=True, texts=True, anchors=True, states=True, whole=True)


@dataclass(frozen=True)
class Shortlist:
    """The scorers get each document's most similar labels."""

    size: int


@dataclass(frozen=True)
class Cascade:
    """The scorers get the pairs of which a fit on the embedder alone is least sure."""

    share: float


@dataclass(frozen=True)
class Recipe:
    labels: tuple[Label, ...]
    scorers: tuple[ScorerSpec, ...]
    embedder: EmbedderSpec | None = None  # for the features and the gate
    method: Method = "uncalibrated"
    features: Features = Features()
    gate: Shortlist | Cascade | None = None  # without one, the scorers get every pair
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
    def scoring_embedder(self) -> EmbedderSpec | None:
        return next((spec for spec in self.scorers if isinstance(spec, EmbedderSpec)), None)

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
    def block_scale(self) -> int:
        return min(spec.block_scale for spec in self.specs)

    @property
    def shortlist(self) -> int | None:
        return self.gate.size if isinstance(self.gate, Shortlist) else None

    @property
    def cascade(self) -> float | None:
        return self.gate.share if isinstance(self.gate, Cascade) else None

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

    def with_specs(self, change: Callable[[ScorerSpec], ScorerSpec]) -> "Recipe":
        """With a change made once to each scorer and to the embedder."""
        changed = {spec: change(spec) for spec in self.specs}
        embedder = changed[self.embedder] if self.embedder else None
        assert isinstance(embedder, EmbedderSpec | None)
        scorers = tuple(changed[spec] for spec in self.scorers)
        return replace(self, scorers=scorers, embedder=embedder)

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
