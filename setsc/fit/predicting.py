"""From documents to label sets, and to the tone of each label given."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import lru_cache

import numpy as np

from setsc.data.labels import Label, opposites
from setsc.data.predictions import Predictions
from setsc.fit.observing import Observed, Observer, as_read, observe
from setsc.fit.specs import entailment_model_for
from setsc.heads.constraints import Decision
from setsc.messages import UsageError, log
from setsc.models.checkpoint import is_reranker
from setsc.profile import Profile, Recipe
from setsc.scoring.runner import Runner
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings

_TOO_CLOSE = 1.0  # between the two scores


def predict(
    runner: Runner, profile: Profile, texts: Sequence[str], decision: Decision | None = None
) -> Predictions:
    if not profile.is_fitted and not profile.recipe.pair_scorers:
        _refuse_opposites(profile.labels)
    return predict_each(runner, [profile], texts, decision)[0]


def predict_each(
    runner: Runner,
    profiles: Sequence[Profile],
    texts: Sequence[str],
    decision: Decision | None = None,
) -> list[Predictions]:
    """For profiles with the same labels and cleaning, which share what their models have in common.

    It works in blocks, since hidden states and text features are far larger than the results.
    """
    recipe = profiles[0].recipe
    texts = as_read(recipe, texts)
    results = [Predictions.blank(p.names, p.recipe.otherwise, len(texts)) for p in profiles]
    # The one that observes most goes first, so that its pass serves the others.
    in_turn = sorted(zip(profiles, results, strict=True), key=lambda pair: _needs(pair[0]))
    with_text = [(row, text) for row, text in enumerate(texts) if text and not text.isspace()]
    runner.progress.advance((len(texts) - len(with_text)) * runner.progress.passes, 0)
    for rows in runner.blocks(with_text, len(recipe.labels), recipe.is_lookup):
        observer = Observer(runner, [texts[row] for row in rows])
        for profile, result in reversed(in_turn):
            _fill(result, rows, profile, observe(observer, profile.recipe, profile.head), decision)
    return results


@lru_cache(maxsize=4)
def _refuse_opposites(labels: tuple[Label, ...]) -> None:
    if both := opposites(labels):
        raise UsageError(
            f"An embedding model cannot tell {both[0]!r} from {both[1]!r} until it is calibrated, "
            "since it sees only what a text is about. Use --model deberta, or `setsc calibrate`."
        )


def _needs(profile: Profile) -> tuple[bool, int]:
    recipe = profile.recipe
    return recipe.features.states and not recipe.is_gated, sum(astuple(recipe.features))


def _fill(
    result: Predictions,
    rows: list[int],
    profile: Profile,
    observed: Observed,
    decision: Decision | None,
) -> None:
    failed = np.zeros(observed.first.scores.shape, bool)
    for row, failure in observed.first.failures.items():
        failed[row, failure.labels] = True
    decided = profile.head.predict(observed.evidence, decision, failed)
    places = np.array(rows)
    result.masked[places] = decided.masked
    result.chosen[places] = decided.chosen
    result.scores[places] = observed.first.scores
    result.cut[places] = observed.cut
    if profile.recipe.scorers[0].long == "max":
        result.passages.update({rows[row]: best for row, best in observed.first.passages.items()})
    result.errors.update({rows[row]: error for row, error in observed.errors.items()})


def judge_of_tone(runner: Runner, recipe: Recipe, settings: Settings) -> ScorerSpec:
    """The profile's own large model. An embedder or a reranker sees only what a text is about."""
    able = [spec for spec in recipe.pair_scorers if not is_reranker(spec.model)]
    spec = able[0] if able else entailment_model_for(recipe.specs, settings, runner.host.hardware)
    if not able:
        log.warning(
            "The profile's model cannot judge tone, so %s does. That takes two passes of it for "
            "each label given, and far longer than the labels. --dry-run estimates the time.",
            spec.model,
        )
    prompt = replace(
        spec.prompt, question="Is the writer {label}?", hypothesis="The writer is {label}."
    )
    return replace(spec, prompt=prompt, mode="per-label", read_once=False)


def phrases_of_tone(recipe: Recipe) -> list[str]:
    tones = ("positive", "negative")
    return [f"{tone} about {phrase}" for tone in tones for phrase in recipe.phrases]


def labels_a_document(profile: Profile) -> float:
    """What dev leads one to expect, or else one."""
    return sum(each.rate for each in profile.record.residuals.values()) or 1.0


def with_tones(
    runner: Runner, judge: ScorerSpec, recipe: Recipe, texts: Sequence[str], found: Predictions
) -> Predictions:
    wanted = np.tile(found.chosen, 2)
    read = as_read(recipe, texts)
    answers = runner.scores(judge, read, phrases_of_tone(recipe), wanted)
    for failure in answers.failures.values():
        log.warning("Some tones are left unclear, since they got no score: %s.", failure.reason)
    positive, negative = np.hsplit(answers.scores, 2)
    lead = np.nan_to_num(positive - negative)
    return replace(found, tones=(np.sign(lead) * (np.abs(lead) >= _TOO_CLOSE)).astype(np.int8))
