"""From labelled documents to profiles, one for each method, and the choice among them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from setsc.calibration.audit import residuals_of, trust_in_labels
from setsc.calibration.evidence import Evidence, scorer_name
from setsc.calibration.few_shot.teaching import Unlabelled
from setsc.calibration.few_shot.texts import check_example_count
from setsc.calibration.selection import Fitter, Rated
from setsc.calibration.thresholds import FEW_POSITIVES
from setsc.errors import UsageError
from setsc.evaluation import metrics
from setsc.files.gold.labelled import Labelled
from setsc.jobs.runner import Runner
from setsc.labels import places_of_new
from setsc.pipeline.corrections import text_digest
from setsc.pipeline.dev_sets import CorpusSample, Dev
from setsc.pipeline.predicting import as_read, first_look, gather, scoring_task, with_text_features
from setsc.pipeline.prompt_search import Trial, candidates, search
from setsc.pipeline.specs import embedder_for
from setsc.profile import Profile
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings
from setsc.wording import some

log = logging.getLogger(__name__)

_FEWEST_UNLABELLED = 20


@dataclass(frozen=True)
class Calibration:
    profiles: dict[str, Profile]  # by method, in the order in which to show them
    rated: dict[str, Rated]
    chosen: str
    exact: str  # the method that a cascade stands in for; otherwise the chosen one
    dev: Dev
    trials: list[Trial] = field(default_factory=list)
    routes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def profile(self) -> Profile:
        return self.profiles[self.chosen]

    def with_profile(self, **changes: Any) -> "Calibration":
        return replace(
            self, profiles=self.profiles | {self.chosen: replace(self.profile, **changes)}
        )

    def held_out(self) -> tuple[Labelled, np.ndarray, np.ndarray]:
        """The rows that are like the corpus, with their out-of-fold probabilities and labels."""
        rows = np.flatnonzero(self.dev.gold.typical)
        rated = self.rated[self.chosen]
        return self.dev.labelled.take(rows), rated.probabilities[rows], rated.predicted[rows]

    def summary(self) -> dict[str, Any]:
        """Out-of-fold figures, on the rows that are like the corpus."""
        rows = self.dev.gold.typical
        profile = self.profile
        chosen = self.rated[self.chosen]
        gold = self.dev.gold.take(rows)
        methods = {
            method: metrics.measure(gold, its.predicted[rows], its.probabilities[rows])
            for method, its in self.rated.items()
        }
        labels = metrics.by_label(profile.names, gold, chosen.predicted[rows])
        for row, threshold in zip(labels, profile.thresholds.tolist(), strict=True):
            row["threshold"] = threshold
        for index, why in chosen.fit.unsupported.items():
            labels[index]["target_unsupported"] = why
        found = methods[self.chosen] | {
            "method": self.chosen,
            "few_shot": profile.reads_texts,
            "fitted_on": len(rows),
            "models": [{"model": spec.model, "prompt": spec.wording} for spec in profile.scorers],
            "methods": methods,
            "labels": labels,
            "prompts": [vars(trial) for trial in self.trials],
            "shortcuts": profile.shortcuts,
        }
        return found | ({"routes": self.routes} if self.routes else {})


def calibrate(
    runner: Runner, settings: Settings, plain: Profile, dev: Dev, corpus: CorpusSample | None = None
) -> Calibration:
    """`plain` names the labels and scorers, with their prompts settled."""
    few_shot = settings.few_shot
    texts = dev.texts
    with scoring_task(runner, plain, "Scoring dev", len(texts)):
        # The states are kept whether or not this fit needs them, so that no refit scores again.
        evidence = gather(runner, plain, texts, states=True)[0]
        embedder = plain.embedder
    fitter = Fitter(plain.phrases, settings.goal, settings.seed, plain.constraints)
    if few_shot or settings.cascade:
        embedder = embedder or embedder_for(plain.scorers, settings, runner.host.hardware)
        evidence = with_embedder(runner, embedder, plain.phrases, texts, evidence)
        unlabelled = (
            as_read(plain, corpus.besides(dev.labelled.texts)) if corpus and few_shot else []
        )
        if len(unlabelled := list(filter(str.strip, unlabelled))) >= _FEWEST_UNLABELLED:
            log.info("Learning from %s texts of the corpus too.", f"{len(unlabelled):,}")
            seen = with_embedder(runner, embedder, plain.phrases, unlabelled)
            fitter = replace(fitter, corpus=Unlabelled(seen, plain.phrases))

    methods = ["uncalibrated", "temperature", "pooled", *(["few-shot"] if few_shot else [])]
    rated = {method: fitter.rate(method, evidence, dev.gold) for method in methods}
    bases = dict.fromkeys(methods, plain) | {"few-shot": replace(plain, embedder=embedder)}
    exact: str = settings.method
    if few_shot or settings.cascade:
        exact = methods[-1]
    elif exact == "auto":
        exact = fitter.choose(rated, dev.gold)

    if settings.cascade:
        large = tuple(spec for spec in plain.scorers if spec != embedder)
        names = {scorer_name(plain.scorers.index(s)): scorer_name(i) for i, s in enumerate(large)}
        staged = replace(
            evidence,
            scores={new: evidence.scores[old] for old, new in names.items()},
            states={
                new: evidence.states[old] for old, new in names.items() if old in evidence.states
            },
        )
        rated["cascade"] = replace(fitter, cascade=settings.cascade).rate(exact, staged, dev.gold)
        shortcuts = {"cascade": {"share": settings.cascade}}
        bases["cascade"] = replace(plain, scorers=large, embedder=embedder, shortcuts=shortcuts)

    profiles = {m: fitted(bases[m], m, its, dev, settings) for m, its in rated.items()}
    return Calibration(profiles, rated, "cascade" if settings.cascade else exact, exact, dev)


def check_plan(settings: Settings, plain: Profile, dev_rows: int) -> None:
    """Refuse before anything is scored."""
    if settings.few_shot or settings.within:
        check_example_count(dev_rows)
    if settings.cascade and (plain.shortlist or all(s.kind.embeds for s in plain.scorers)):
        raise UsageError(
            "--cascade saves a large model's work, so it needs one as --model, and no --shortlist."
        )


def with_embedder(
    runner: Runner,
    embedder: ScorerSpec,
    phrases: Sequence[str],
    texts: Sequence[str],
    evidence: Evidence | None = None,
) -> Evidence:
    with runner.progress.task("Embedding", len(texts)):
        similar = runner.scores(embedder, texts, phrases).scores
    return with_text_features(
        runner, embedder, texts, replace(evidence or Evidence({}), similar=similar)
    )


def fitted(base: Profile, method: str, rated: Rated, dev: Dev, settings: Settings) -> Profile:
    rows = dev.gold.typical
    names = base.names
    trust = trust_in_labels(dev.gold.take(rows), rated.predicted[rows])
    residuals = zip(names, residuals_of(dev.gold, rated.probabilities), strict=True)
    return replace(
        base,
        method=method,
        calibrator=rated.fit.calibrator,
        thresholds=rated.fit.thresholds,
        calibrated=method != "uncalibrated",
        goal=settings.goal,
        new_labels=tuple(names[place] for place in places_of_new(base.labels, settings.new_label)),
        trust=dict(zip(names, trust, strict=True)),
        residuals={name: its for name, its in residuals if its},
        dev_digests=tuple(sorted(set(map(text_digest, dev.labelled.texts)))),
    )


def warn_of_thin_evidence(calibration: Calibration) -> None:
    names = calibration.profile.names
    gold = calibration.dev.gold
    known = zip(names, gold.truth.sum(axis=0), gold.known.sum(axis=0), strict=True)
    support = {name: count for name, count, seen in known if seen}
    if not gold.random[gold.typical].all():
        log.warning("Dev has too few random rows, so its figures need not hold for the corpus.")
    if absent := [name for name, count in support.items() if not count]:
        log.info(
            "Hint: no dev row has %s. If a label came after dev was labelled, give --new-label %r.",
            *(some(absent), absent[0]),
        )
    if rare := [f"{name} ({count})" for name, count in support.items() if count < FEW_POSITIVES]:
        log.warning(
            "Too few positives in dev to trust the figures for: %s. Label more examples of them.",
            some(rare),
        )
    if unsupported := calibration.rated[calibration.chosen].fit.unsupported:
        log.warning(
            "The dev data cannot support the precision or recall target for: %s. Lower the "
            "target, or label more examples.",
            some([f"{names[label]} ({why})" for label, why in unsupported.items()]),
        )


def with_best_prompts(
    runner: Runner, settings: Settings, plain: Profile, dev: Dev, usual: str | None = None
) -> tuple[Profile, list[Trial]]:
    """`usual` is a benchmark's own prompt."""
    best = {}
    trials = []
    # An embedder that also makes the shortlist is settled first, since the others depend on it.
    for spec in sorted(plain.scorers, key=lambda spec: spec != plain.embedder):
        wanted: np.ndarray | None = None
        if spec != plain.embedder:
            wanted = first_look(runner, plain, dev.texts)[1]
        tried = candidates(spec, settings.prompt, usual)
        best[spec], its = search(
            runner, tried, dev.texts, plain.phrases, dev.gold, wanted, settings.seed
        )
        trials += its
        if spec == plain.embedder:
            plain = replace(plain, embedder=best[spec])
    return replace(plain, scorers=tuple(best[spec] for spec in plain.scorers)), trials
