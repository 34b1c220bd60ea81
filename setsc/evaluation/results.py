"""What `calibrate` and `eval` find. The terminal, `--json` and the report all present these."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from setsc.calibration.audit import Trust
from setsc.calibration.evidence import Gold
from setsc.calibration.thresholds import Decisions
from setsc.evaluation.advice import advised
from setsc.evaluation.benchmarks import Benchmark
from setsc.evaluation.comparison import F1Change, LabelChange, ShortcutCost
from setsc.evaluation.drift import Drift, drift_of
from setsc.evaluation.labellers import Overlap
from setsc.evaluation.metrics import Bin, Ceilings, Measures, reliability
from setsc.files.gold.labelled import Labelled
from setsc.files.write.predictions import Predictions
from setsc.profile import Profile


@dataclass(frozen=True)
class Rating:
    """How a profile did on rows that had no part in its fit."""

    profile: Profile
    rows: Labelled
    gold: Gold
    decisions: Decisions
    methods: dict[str, Measures]  # the profile's own, among those that it was compared with

    @property
    def measures(self) -> Measures:
        return self.methods[self.profile.method]

    @cached_property
    def trust(self) -> dict[str, Trust]:
        by_label = advised(self.rows, self.gold, self.decisions)
        return dict(zip(self.profile.names, by_label, strict=True))

    @property
    def reliability(self) -> list[Bin]:
        return reliability(self.gold, self.decisions.probabilities)


@dataclass(frozen=True)
class Trial:
    """A prompt that was tried on dev."""

    model: str
    prompt: str
    wording: str
    documents: int  # how many it was tried on
    log_loss: float
    chosen: bool


@dataclass(frozen=True)
class RouteRating:
    name: str
    seconds: float  # to label the corpus
    micro_f1: float | None  # None for a route that is too slow to be worth rating
    macro_f1: float | None
    chosen: bool


@dataclass(frozen=True)
class Certainty:
    labels_rated: int
    precision_width: float  # the median, among the labels that were asked about
    recall_width: float

    @classmethod
    def of(cls, trust: dict[str, Trust], asked: list[str]) -> "Certainty":
        intervals = [(trust[n].precision_interval, trust[n].recall_interval) for n in asked]
        widths = np.median(np.ptp(intervals, axis=2), axis=0).tolist()
        return cls(sum(label.verdict != "unknown" for label in trust.values()), *widths)


@dataclass(frozen=True)
class Calibrated(Rating):
    """Its rows are the random ones of dev, each decided out of fold."""

    fitted_on: int
    unsupported: dict[str, str]  # why a label's precision or recall target cannot be met
    trials: list[Trial]
    routes: list[RouteRating]
    shortcuts: dict[str, ShortcutCost]
    changes: dict[str, LabelChange] | None = None  # by label, against an earlier profile
    overlap: Overlap | None = None  # of the dev sheets

    @property
    def trust(self) -> dict[str, Trust]:
        """With the answers to any questions."""
        return self.profile.record.trust

    @property
    def answers(self) -> int:
        return sum(label.answers for label in self.trust.values())

    @property
    def bought(self) -> tuple[Certainty, Certainty]:
        """Without the answers, and with them."""
        asked = [name for name, label in self.trust.items() if label.answers]
        return Certainty.of(super().trust, asked), Certainty.of(self.trust, asked)


@dataclass(frozen=True)
class Variant:
    """The same settings with another prompt, or with one model of an ensemble."""

    profile: Profile
    measures: Measures


@dataclass(frozen=True)
class Evaluated(Rating):
    """Its rows are the test documents."""

    predictions: Predictions
    profiles: dict[str, Profile]  # by method
    against_temperature: dict[str, F1Change]  # by method
    truncated: int
    seen_in_dev: int
    shortlist: Ceilings | None
    prompts: dict[str, Variant]
    members: dict[str, Variant]
    benchmark: Benchmark | None
    stored: dict[str, Trust] = field(default_factory=dict)  # of a saved profile, where they apply

    @cached_property
    def drift(self) -> dict[str, Drift]:
        return drift_of(self.stored, self.trust)
