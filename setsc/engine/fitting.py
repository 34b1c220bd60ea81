"""From labelled documents to profiles, one for each method, and the choice among them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from setsc.calibration.evidence import Evidence, Gold, scorer_name
from setsc.calibration.few_shot.teaching import Unlabelled
from setsc.calibration.few_shot.texts import check_example_count
from setsc.calibration.goal import Goal
from setsc.calibration.residuals import residuals_of
from setsc.calibration.selection import Fitter, Rated
from setsc.calibration.thresholds import Decisions
from setsc.engine import hints
from setsc.engine.dev_sets import CorpusSample, Dev, dev_of, evidence_of_dev, view_of_dev
from setsc.engine.embedding import FittingView
from setsc.engine.predicting import as_read
from setsc.engine.prompt_search import with_best_prompts
from setsc.engine.specs import embedder_for
from setsc.errors import UsageError
from setsc.evaluation.advice import advised
from setsc.evaluation.comparison import f1_change, predicts_better
from setsc.evaluation.results import Trial
from setsc.files.gold.labelled import Labelled
from setsc.jobs.digests import text_digest
from setsc.jobs.planning import workload
from setsc.jobs.runner import Runner
from setsc.labels import places_of_new
from setsc.profile import Profile
from setsc.scoring.spec import EmbedderSpec
from setsc.settings import Settings

log = logging.getLogger(__name__)

_FEWEST_UNLABELLED = 20
_OFTEN_CUT = 0.2


@dataclass(frozen=True)
class Fitted:
    profile: Profile
    held_out: Decisions  # of each dev row, by a fit without it
    unsupported: dict[int, str] = field(default_factory=dict)  # labels whose target dev cannot meet


@dataclass(frozen=True)
class Fits:
    """Every method that was fitted on one dev set."""

    by_method: dict[str, Fitted]  # in the order in which to show them
    chosen: Fitted
    exact: Fitted  # what a cascade stands in for; otherwise the chosen one
    dev: Dev
    unlike_corpus: list[int] = field(default_factory=list)  # labels that show dev not to be random
    trials: list[Trial] = field(default_factory=list)


def fit_from_scratch(
    runner: Runner,
    settings: Settings,
    plain: Profile,
    labelled: Labelled,
    corpus: CorpusSample | None,
    usual_prompt: str | None = None,
) -> Fits:
    """Choose the prompts, and then fit. `usual_prompt` is a benchmark's own."""
    check_plan(settings, plain, len(labelled.documents))
    hints.advise(plain, labelled.texts)
    if corpus and not settings.few_shot:
        log.warning("The corpus teaches nothing without --few-shot or --within.")
    runner.progress.hint = hints.read_once_hint(plain, labelled.texts)
    dev = dev_of(plain, labelled)
    plain, trials = with_best_prompts(runner, settings, plain, dev, usual_prompt)
    fits = fit_methods(runner, settings, plain, dev, corpus)
    if settings.few_shot and (whole := in_windows(runner, settings, plain, dev.texts)):
        log.debug("Many documents are cut, so reading them whole is tried too.")
        # The corpus is left out of the comparison, since reading it whole is slow.
        cut = fit_methods(runner, settings, plain, dev) if corpus else fits
        tried = fit_methods(runner, settings, whole, dev)
        if predicts_better(dev.gold, tried.chosen.held_out, cut.chosen.held_out):
            log.info("Long documents are read whole, which is better on dev. --long cut is faster.")
            tried = fit_methods(runner, settings, whole, dev, corpus) if corpus else tried
            by_method = fits.by_method | {"few-shot": tried.chosen}
            fits = replace(tried, by_method=by_method)
    return replace(fits, trials=trials)


def in_windows(
    runner: Runner, settings: Settings, plain: Profile, texts: Sequence[str]
) -> Profile | None:
    """An embedding model's profile with features from the whole text, if that is worth trying.

    Its raw scores stay those of the text's start.
    """
    if plain.pair_scorers or plain.shortlist or settings.long or settings.max_tokens:
        return None
    embedder = embedder_for(plain.scorers, settings, runner.host.hardware)
    if workload(runner, embedder, texts, plain.phrases).cut < _OFTEN_CUT * len(texts):
        return None
    return replace(plain, embedder=replace(embedder, long="max"))


def check_plan(settings: Settings, plain: Profile, dev_rows: int) -> None:
    """Refuse before anything is scored."""
    if settings.few_shot or settings.within:
        check_example_count(dev_rows)
    if settings.cascade and (plain.shortlist or not plain.pair_scorers):
        raise UsageError(
            "--cascade saves a large model's work, so it needs one as --model, and no --shortlist."
        )


def fit_methods(
    runner: Runner, settings: Settings, plain: Profile, dev: Dev, corpus: CorpusSample | None = None
) -> Fits:
    """`plain` names the labels and scorers, with their prompts settled."""
    fitter = Fitter(plain.phrases, settings.goal, settings.seed, plain.constraints)
    own = next((spec for spec in plain.scorers if isinstance(spec, EmbedderSpec)), None)
    embedder = plain.embedder or own
    if not embedder and (settings.few_shot or settings.cascade):
        embedder = embedder_for(plain.scorers, settings, runner.host.hardware)
    embedding = replace(plain, embedder=embedder, reads_whole=True)
    view = None
    if embedder:
        view = view_of_dev(runner, settings, embedder, plain.phrases, dev)
        if corpus and settings.few_shot:
            fitter = replace(fitter, corpus=_unlabelled(view, plain, dev, corpus))
    # The states are kept whether or not this fit needs them, so that no refit scores again.
    evidence = evidence_of_dev(runner, plain, view, dev, states=True)
    scored = Evidence(evidence.scores, evidence.states)

    def fit(base: Profile, method: str, seen: Evidence) -> Fitted:
        return fitted(base, method, fitter.rate(method, seen, dev.gold), dev, settings)

    alone = plain.uncalibrated()
    fits = {method: fit(alone, method, scored) for method in ("uncalibrated", "temperature")}
    # Zero-shot, only an embedder that is itself a scorer adds its word scores.
    fits["pooled"] = fit(embedding, "pooled", evidence) if own else fit(alone, "pooled", scored)
    if settings.few_shot:
        fits["few-shot"] = fit(embedding, "few-shot", evidence)
    method = _method(settings, fits, dev.gold)
    unlike = fitter.corpus.unlike(evidence, dev.gold) if fitter.corpus else []
    if not settings.cascade:
        return Fits(fits, fits[method], fits[method], dev, unlike)
    staged, evidence = _as_cascade(embedding, evidence, settings.cascade)
    rated = replace(fitter, cascade=settings.cascade).rate(method, evidence, dev.gold)
    fits["cascade"] = fitted(staged, "cascade", rated, dev, settings)
    return Fits(fits, fits["cascade"], fits[method], dev, unlike)


def _unlabelled(
    view: FittingView, plain: Profile, dev: Dev, corpus: CorpusSample
) -> Unlabelled | None:
    texts = [text for text in as_read(plain, corpus.besides(dev.labelled.texts)) if text.strip()]
    if len(texts) < _FEWEST_UNLABELLED:
        return None
    log.debug("Learning from %s texts of the corpus too.", f"{len(texts):,}")
    return Unlabelled(view.of(texts), plain.phrases)


def _method(settings: Settings, fits: dict[str, Fitted], gold: Gold) -> str:
    if settings.few_shot:
        return "few-shot"
    if settings.cascade:
        return "pooled"
    if settings.method != "auto":
        return settings.method
    temperature = fits["temperature"].held_out
    return zero_shot_method(
        temperature, fits["pooled"].held_out, gold, settings.goal, settings.seed
    )


def zero_shot_method(
    temperature: Decisions, pooled: Decisions, gold: Gold, goal: Goal, seed: int = 0
) -> str:
    """Pooled, unless temperature is ahead by more than chance would make it.

    Its probabilities are far less reliable, so a tie is not enough. Costs and targets, which rest
    on the probabilities, rule it out, and so does a label that it has no gold for.
    """
    rests_on_probabilities = goal.has_targets or goal.cost_threshold is not None
    if rests_on_probabilities or not gold.labels_known.all():
        return "pooled"
    is_ahead = f1_change(gold, temperature, pooled, seed).is_clear_gain(goal)
    return "temperature" if is_ahead else "pooled"


def _as_cascade(profile: Profile, evidence: Evidence, share: float) -> tuple[Profile, Evidence]:
    """The embedder becomes the first stage, so it leaves the scorers, which are numbered anew."""
    large = tuple(spec for spec in profile.scorers if spec != profile.embedder)
    scores = {}
    states = {}
    for index, spec in enumerate(large):
        former = scorer_name(profile.scorers.index(spec))
        scores[scorer_name(index)] = evidence.scores[former]
        if former in evidence.states:
            states[scorer_name(index)] = evidence.states[former]
    staged = replace(profile, scorers=large, cascade_share=share)
    return staged, replace(evidence, scores=scores, states=states)


def fitted(base: Profile, method: str, rated: Rated, dev: Dev, settings: Settings) -> Fitted:
    new_places = places_of_new(base.labels, settings.new_label)
    profile = replace(
        base,
        method=method,
        calibrator=rated.fit.calibrator,
        thresholds=rated.fit.thresholds,
        calibrated=method != "uncalibrated",
        goal=settings.goal,
        new_labels=tuple(base.labels[place].name for place in new_places),
        dev_digests=tuple(sorted(set(map(text_digest, dev.labelled.texts)))),
    )
    if not (profile.word_request or profile.reads_texts or profile.is_cascade or profile.shortlist):
        profile = replace(profile, embedder=None)
    return Fitted(audited(profile, rated.held_out, dev), rated.held_out, rated.fit.unsupported)


def audited(profile: Profile, held_out: Decisions, dev: Dev) -> Profile:
    """With the record of how it did on rows that it had not seen."""
    rows = np.flatnonzero(dev.gold.typical)
    rated = dev.take(rows.tolist())
    trust = advised(rated.labelled, rated.gold, held_out.take(rows), dev.taught)
    residuals = zip(profile.names, residuals_of(dev.gold, held_out.probabilities), strict=True)
    given = (tuple(np.flatnonzero(chosen).tolist()) for chosen in held_out.chosen[rows])
    return replace(
        profile,
        trust=dict(zip(profile.names, trust, strict=True)),
        residuals={name: found for name, found in residuals if found},
        held_out=dict(sorted(zip(map(text_digest, rated.labelled.texts), given, strict=True))),
    )
