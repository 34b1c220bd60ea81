"""What `calibrate` and `eval` find, as values and as the JSON whose keys are public."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.labels import lineages
from setsc.data.predictions import Decisions, Predictions
from setsc.data.sheets.settling import Overlap
from setsc.heads.trust import Trust, trust_in_labels
from setsc.profile import Profile
from setsc.report import metrics
from setsc.report.benchmarks import Benchmark

QUESTIONS = "answer questions on it"

_ENOUGH_EXAMPLES = 10
_A_PATTERN = 3  # mistakes
_SHARE_OF_MISTAKES = 0.3
_SURE = 0.85  # A model this sure against the gold has often found a slip in it.
_ROWS_NAMED = 3
_ACCURATE = 0.8
Json = dict[str, Any]


@dataclass(frozen=True)
class Rating:
    """How a profile did on rows that had no part in its fit."""

    profile: Profile
    rows: Dataset
    decisions: Decisions
    methods: dict[str, metrics.Measures]  # the profile's own, among those that it was compared with

    @property
    def measures(self) -> metrics.Measures:
        return self.methods[self.profile.method]

    @cached_property
    def trust(self) -> dict[str, Trust]:
        by_label = advised(self.rows, self.decisions)
        return dict(zip(self.profile.names, by_label, strict=True))

    @property
    def reliability(self) -> list[metrics.Bin]:
        return metrics.reliability(self.rows, self.decisions.probabilities)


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
    micro_f1: float | None = None  # None for a route that is too slow to be worth rating
    macro_f1: float | None = None
    chosen: bool = False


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
    shortcuts: dict[str, metrics.ShortcutCost]
    changes: dict[str, metrics.LabelChange] | None = None  # by label, against an earlier profile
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
    measures: metrics.Measures
    against_first: metrics.F1Change | None


@dataclass(frozen=True)
class Baseline:
    """Always giving the commonest labels."""

    labels: list[str]
    source: str  # where they are the commonest
    measures: metrics.Measures
    leads: dict[str, metrics.F1Change]  # each method's, over it

    def is_beaten_by(self, method: str) -> bool:
        return self.leads[method].micro_f1_interval[0] > 0


@dataclass(frozen=True)
class Evaluated(Rating):
    """Its rows are the test documents."""

    decisions: Predictions
    profiles: dict[str, Profile]  # by method
    decided: Mapping[str, Decisions]  # by method
    against_temperature: dict[str, metrics.F1Change]  # by method
    seen_in_dev: int
    shortlist: metrics.Ceilings | None
    prompts: dict[str, Variant]
    members: dict[str, Variant]
    benchmark: Benchmark | None
    baseline: Baseline
    stored: dict[str, Trust] = field(default_factory=dict)  # of a saved profile, where they apply
    against_first: metrics.F1Change | None = None  # of several models, by the paper's method

    @cached_property
    def drift(self) -> dict[str, metrics.Drift]:
        return metrics.drift_of(self.stored, self.trust)


Results = dict[str, dict[str, Evaluated]]  # by benchmark and model


def advised(rows: Dataset, decisions: Decisions) -> list[Trust]:
    mistakes = _Mistakes(rows, decisions)
    each = enumerate(trust_in_labels(rows, decisions.chosen))
    return [replace(trust, advice=_advice(label, trust, mistakes)) for label, trust in each]


def _advice(label: int, trust: Trust, mistakes: "_Mistakes") -> str:
    if trust.verdict == "good":
        return ""
    recall = 1.0 if trust.recall is None else trust.recall
    if trust.verdict == "unknown" or min(trust.precision, recall) >= _ACCURATE:
        return QUESTIONS  # The intervals are the trouble.
    if other := mistakes.confused_with(label):
        return f"tell it apart from {other}"
    if places := mistakes.doubted(label):
        return f"check the gold in {places}"
    if trust.support < _ENOUGH_EXAMPLES:
        return QUESTIONS
    return "narrow its description" if trust.precision < recall else "widen its description"


@dataclass
class _Mistakes:
    rows: Dataset
    decisions: Decisions

    def __post_init__(self) -> None:
        self.truth = self.rows.truth
        self.missed = self.truth & ~self.decisions.chosen
        self.wrong = (self.rows.targets == 0) & self.decisions.chosen
        self.lineages = lineages(self.rows.labels)

    def confused_with(self, label: int) -> str | None:
        """The label that takes this one's documents, or whose documents this one takes."""
        missed = self.missed[:, label]
        wrong = self.wrong[:, label]
        counts = self.wrong[missed].sum(axis=0) + self.truth[wrong].sum(axis=0)
        # A common label is in many of those documents by chance.
        expected = missed.sum() * self.wrong.mean(axis=0) + wrong.sum() * self.truth.mean(axis=0)
        counts[counts < 2 * expected] = 0
        for other, lineage in enumerate(self.lineages):
            if label in lineage or other in self.lineages[label]:
                counts[other] = 0
        other = int(counts.argmax())
        return self.rows.labels[other].name if self._is_pattern(label, counts[other]) else None

    def doubted(self, label: int) -> str | None:
        """The rows in which the model is surest of a label that the gold lacks."""
        p = np.where(self.wrong[:, label], self.decisions.probabilities[:, label], 0)
        surest = [row for row in np.argsort(-p).tolist() if p[row] >= _SURE]
        if not self._is_pattern(label, len(surest)):
            return None
        first, *others = (self.rows.documents[row] for row in sorted(surest[:_ROWS_NAMED]))
        is_one_file = len({document.source for document in self.rows.documents}) == 1
        places = [str(each.line) if each.source == first.source else each.place for each in others]
        return ", ".join([first.where if is_one_file else first.place, *places])

    def _is_pattern(self, label: int, count: int) -> bool:
        mistakes = self.missed[:, label].sum() + self.wrong[:, label].sum()
        return bool(count >= max(_A_PATTERN, _SHARE_OF_MISTAKES * mistakes))


def calibration_json(result: Calibrated) -> Json:
    profile = result.profile
    record = _rating(result)
    for label, threshold in zip(record["labels"], profile.head.thresholds.tolist(), strict=True):
        label["threshold"] = threshold
        if why := result.unsupported.get(label["label"]):
            label["target_unsupported"] = why
    record["fitted_on"] = result.fitted_on
    record["prompts"] = [asdict(trial) for trial in result.trials]
    record["shortcuts"] = profile.shortcuts
    if result.changes is not None:
        record["comparison"] = [{"label": n} | asdict(each) for n, each in result.changes.items()]
        for change in record["comparison"]:
            del change["before"]["advice"], change["after"]["advice"]
    if shared := result.overlap:
        unsettled = len(shared.unsettled)
        record["agreement"] = {"rows": shared.rows, "unsettled": unsettled, "kappa": shared.kappas}
    if result.answers:
        before, after = map(asdict, result.bought)
        record["questions"] = {"answers": result.answers, "before": before, "after": after}
    if result.routes:
        record["routes"] = [asdict(route) for route in result.routes]
    return record


def evaluation_json(result: Evaluated) -> Json:
    record = _rating(result)
    for method, figures in record["methods"].items():
        figures["few_shot"] = result.profiles[method].recipe.features.texts
        figures["against_baseline"] = _change(result.baseline.leads[method])
        if change := result.against_temperature.get(method):
            figures["against_temperature"] = _change(change)
    record |= record["methods"][result.profile.method]
    for label in record["labels"]:
        if drift := result.drift.get(label["label"]):
            label["stored"] = {k: v for k, v in asdict(drift.stored).items() if k != "advice"}
            label["fell"] = bool(drift.fell)
    baseline = result.baseline
    beaten = baseline.is_beaten_by(result.profile.method)
    record["baseline"] = asdict(baseline.measures) | {"labels": baseline.labels, "beaten": beaten}
    record["truncated"] = int(result.decisions.cut.sum())
    record["seen_in_dev"] = result.seen_in_dev
    if result.against_first:
        record["against_first"] = _change(result.against_first)
    if result.shortlist:
        record["shortlist"] = _ceilings(result.shortlist, result.profile.names)
    if result.prompts:
        record["prompts"] = {name: _variant(each) for name, each in result.prompts.items()}
    if result.members:
        record["members"] = {name: _variant(each) for name, each in result.members.items()}
    if benchmark := result.benchmark:
        record["benchmark"] = benchmark.name
        record["published"] = benchmark.published
        record["comparable"] = benchmark.caveats
    return record


def table_json(results: Results) -> Json:
    """Of `eval all`, by benchmark."""
    table = {}
    for name, by_model in results.items():
        models = {model: evaluation_json(result) for model, result in by_model.items()}
        first = next(iter(models.values()))
        table[name] = {key: first[key] for key in ("baseline", "published", "comparable")}
        table[name]["models"] = models
    return table


def _rating(result: Rating) -> Json:
    profile = result.profile
    return asdict(result.measures) | {
        "method": profile.method,
        "few_shot": profile.recipe.features.texts,
        "models": [
            {"model": spec.model, "prompt": spec.wording} for spec in profile.recipe.scorers
        ],
        "methods": {method: asdict(measures) for method, measures in result.methods.items()},
        "labels": [{"label": name} | asdict(trust) for name, trust in result.trust.items()],
    }


def _change(change: metrics.F1Change) -> Json:
    keys = "micro_f1", "micro_f1_interval", "macro_f1", "macro_f1_interval"
    return {key: getattr(change, key) for key in keys}


def _variant(variant: Variant) -> Json:
    profile = variant.profile
    return asdict(variant.measures) | {
        "few_shot": profile.recipe.features.texts,
        "method": profile.method,
        "against_first": variant.against_first and _change(variant.against_first),
    }


def _ceilings(ceilings: metrics.Ceilings, names: list[str]) -> Json:
    labels = [
        {"label": name, "support": best.support, "recall": best.recall, "f1": best.f1}
        for name, best in zip(names, ceilings.labels, strict=True)
    ]
    return asdict(ceilings) | {"labels": labels}
