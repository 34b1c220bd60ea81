"""What `calibrate` and `eval` find. The terminal, `--json` and the report all present these."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from setsc.calibration.audit import Trust
from setsc.calibration.evidence import Gold
from setsc.calibration.thresholds import Decisions
from setsc.evaluation.advice import advised
from setsc.evaluation.benchmarks import Benchmark
from setsc.evaluation.comparison import F1Change, LabelChange, ShortcutCost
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
    taught: np.ndarray  # each label's true examples in dev rows that were not random

    @property
    def measures(self) -> Measures:
        return self.methods[self.profile.method]

    @cached_property
    def trust(self) -> dict[str, Trust]:
        by_label = advised(self.rows, self.gold, self.decisions, self.taught)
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
class Calibrated(Rating):
    """Its rows are the random ones of dev, each decided out of fold."""

    fitted_on: int
    unsupported: dict[str, str]  # why a label's precision or recall target cannot be met
    trials: list[Trial]
    routes: list[RouteRating]
    shortcuts: dict[str, ShortcutCost]
    changes: dict[str, LabelChange] | None = None  # by label, against an earlier profile
    overlap: Overlap | None = None  # of the dev sheets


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
