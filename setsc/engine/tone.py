"""Whether the writer is positive or negative about each label that a document got."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from setsc.engine.observing import as_read
from setsc.engine.specs import entailment_model_for
from setsc.files.write.predictions import Predictions
from setsc.jobs.runner import Runner
from setsc.models.architecture import is_reranker
from setsc.profile import Profile
from setsc.profile.recipe import Recipe
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings

log = logging.getLogger(__name__)

_TOO_CLOSE = 1.0  # between the two scores


def judge_of_tone(runner: Runner, recipe: Recipe, settings: Settings) -> ScorerSpec:
    """The profile's own large model. An embedder or a reranker sees only what a text is about."""
    able = [spec for spec in recipe.pair_scorers if not is_reranker(spec.model)]
    spec = able[0] if able else entailment_model_for(recipe.specs, settings, runner.host.hardware)
    if not able:
        log.warning(
            "%s cannot judge tone, so %s does. That takes two passes of it for each label given, "
            "and far longer than the labels. --dry-run estimates the time.",
            "A static student" if recipe.static else recipe.scorers[0].model,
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
