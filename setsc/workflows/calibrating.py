"""From labelled documents to profiles, one for each method, and the choice among them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from setsc.calibration.evidence import Evidence
from setsc.calibration.goal import Goal, Method
from setsc.calibration.profile import Profile
from setsc.calibration.selection import FOLDS, Fitter, Rated
from setsc.calibration.thresholds import FEW_POSITIVES
from setsc.errors import SetscError, UsageError
from setsc.jobs.cache import digest
from setsc.jobs.runner import Runner
from setsc.jobs.specs import embedder_for
from setsc.workflows.predicting import first_look, predict, scoring_task
from setsc.workflows.prompt_search import Trial, candidates, search

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    method: Method = "auto"
    few_shot: bool = False
    goal: Goal = field(default_factory=Goal)
    cascade: float | None = None
    prompts: Sequence[str] = ()
    usual_prompt: str | None = None  # a benchmark's own
    keep_prompts: bool = False  # the scorers' prompts are settled, so there is no search
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in ("auto", "temperature", "pooled"):
            raise UsageError(f"Unknown method {self.method!r}. Use auto, temperature or pooled.")
        if self.method == "temperature" and (self.few_shot or self.cascade):
            raise UsageError("--few-shot and --cascade build on pooled. Leave out --method.")
        if self.cascade is not None and not 0 < self.cascade <= 1:
            raise UsageError("--cascade is the share of pairs for the large model, such as 0.2.")


@dataclass(frozen=True)
class Calibration:
    profiles: dict[str, Profile]  # by method, in the order in which to show them
    rated: dict[str, Rated]
    chosen: str
    exact: str  # the method that a cascade stands in for; otherwise the chosen one
    trials: list[Trial]
    texts: list[str]
    gold: np.ndarray

    @property
    def profile(self) -> Profile:
        return self.profiles[self.chosen]


def text_digest(text: str) -> str:
    return digest(" ".join(text.split())).hex()[:12]


def calibrate(
    runner: Runner, plain: Profile, texts: Sequence[str], gold: np.ndarray, recipe: Recipe
) -> Calibration:
    """`plain` names the labels and scorers."""
    texts, gold = _usable(texts, gold)
    if recipe.cascade and (plain.shortlist or all(s.kind == "embedding" for s in plain.scorers)):
        raise UsageError(
            "--cascade saves a large model's work, so it needs one as --model, and no --shortlist."
        )
    plain, trials = _with_best_prompts(runner, plain, texts, gold, recipe)
    with scoring_task(runner, plain, "Scoring dev", len(texts)):
        evidence = predict(runner, plain, texts).evidence
    embedder = plain.embedder
    if recipe.few_shot or recipe.cascade:
        embedder = embedder or embedder_for(plain.scorers, runner.host.hardware)
        evidence = replace(
            evidence, vectors=runner.vectors(embedder, texts) if recipe.few_shot else None
        )

    fitter = Fitter(plain.phrases, recipe.goal, recipe.seed)
    methods = ["uncalibrated", "temperature", "pooled"] + ["few-shot"] * recipe.few_shot
    rated = {method: fitter.rate(method, evidence, gold) for method in methods}
    profiles = dict.fromkeys(methods, plain) | {"few-shot": replace(plain, embedder=embedder)}
    exact: str = recipe.method
    if recipe.few_shot or recipe.cascade:
        exact = methods[-1]
    elif exact == "auto":
        exact = fitter.choose(rated, gold)

    if recipe.cascade and embedder:
        large = [index for index, spec in enumerate(plain.scorers) if spec != embedder]
        cheap = runner.scores(embedder, texts, plain.phrases, counted=False).scores
        staged = Evidence((*(evidence.scores[i] for i in large), cheap), texts, evidence.vectors)
        rated["cascade"] = replace(fitter, cascade=recipe.cascade).rate(exact, staged, gold)
        scorers = tuple(plain.scorers[index] for index in large)
        profiles["cascade"] = replace(plain, scorers=scorers, embedder=embedder)

    digests = tuple(sorted(set(map(text_digest, texts))))
    profiles = {
        method: replace(
            profiles[method],
            method=method,
            calibrator=its.fit.calibrator,
            thresholds=its.fit.thresholds,
            calibrated=method != "uncalibrated",
            dev_digests=digests,
        )
        for method, its in rated.items()
    }
    chosen = "cascade" if recipe.cascade else exact
    return Calibration(profiles, rated, chosen, exact, trials, texts, gold)


def warn_of_thin_evidence(calibration: Calibration) -> None:
    names, support = calibration.profile.names, calibration.gold.sum(axis=0)
    if rare := [
        f"{n} ({count})" for n, count in zip(names, support, strict=True) if count < FEW_POSITIVES
    ]:
        log.warning(
            "Too few positives in dev to trust the figures for: %s. Label more examples of them.",
            _some(rare),
        )
    if unsupported := calibration.rated[calibration.chosen].unsupported:
        log.warning(
            "The dev data cannot support the precision or recall target for: %s. Lower the "
            "target, or label more examples.",
            _some([f"{names[label]} ({why})" for label, why in unsupported.items()]),
        )


def _some(items: list[str], most: int = 30) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")


def _usable(texts: Sequence[str], gold: np.ndarray) -> tuple[list[str], np.ndarray]:
    rows = [row for row, text in enumerate(texts) if text.strip()]
    if len(rows) < len(texts):
        log.info("%d dev rows have no text, and are left out.", len(texts) - len(rows))
    if len(rows) < FOLDS:
        raise SetscError(
            f"Calibration needs at least {FOLDS} labelled documents and has {len(rows)}. "
            "Label more: 200 work well."
        )
    if not gold[rows].any():
        raise SetscError("No dev document has a label. Fill in the gold labels, or add rows.")
    return [texts[row] for row in rows], gold[rows]


def _with_best_prompts(
    runner: Runner, plain: Profile, texts: Sequence[str], gold: np.ndarray, recipe: Recipe
) -> tuple[Profile, list[Trial]]:
    if recipe.keep_prompts:
        return plain, []
    best, trials = {}, []
    # An embedder that also makes the shortlist is settled first, since the others depend on it.
    for spec in sorted(plain.scorers, key=lambda spec: spec != plain.embedder):
        wanted = None if spec == plain.embedder else first_look(runner, plain, texts)[1]
        tried = candidates(spec, recipe.prompts, recipe.usual_prompt)
        best[spec], its = search(runner, tried, texts, plain.phrases, gold, wanted, recipe.seed)
        trials += its
        if spec == plain.embedder:
            plain = replace(plain, embedder=best[spec])
    return replace(plain, scorers=tuple(best[spec] for spec in plain.scorers)), trials
