"""The one path from documents to label sets: evidence, then probabilities, then thresholds."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import lru_cache

import numpy as np

from setsc.calibration.goal import Decision
from setsc.calibration.thresholds import Decisions, decide
from setsc.engine.observing import Observed, as_read, observe
from setsc.engine.readings import Readings
from setsc.errors import UsageError
from setsc.files.write.predictions import Predictions
from setsc.jobs.runner import Runner
from setsc.labels import Label, opposites
from setsc.profile import Profile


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
    for rows in runner.blocks(with_text, len(recipe.labels), recipe.block_scale):
        readings = Readings(runner, [texts[row] for row in rows])
        for profile, result in reversed(in_turn):
            _fill(result, rows, profile, observe(readings, profile.recipe, profile.rule), decision)
    return results


def decisions_of(predictions: Predictions) -> Decisions:
    return Decisions(predictions.probabilities, predictions.chosen)


@lru_cache(maxsize=4)
def _refuse_opposites(labels: tuple[Label, ...]) -> None:
    if both := opposites(labels):
        raise UsageError(
            f"An embedding model cannot tell {both[0]!r} from {both[1]!r} until it is calibrated, "
            "since it sees only what a text is about. Use --model deberta, or `setsc calibrate`."
        )


def _needs(profile: Profile) -> tuple[bool, int]:
    recipe = profile.recipe
    return recipe.features.states and not recipe.gate, sum(astuple(recipe.features))


def _fill(
    result: Predictions,
    rows: list[int],
    profile: Profile,
    observed: Observed,
    decision: Decision | None,
) -> None:
    constraints = profile.recipe.constraints
    fit = profile.rule
    probabilities = constraints.probabilities(fit.calibrator.probabilities(observed.evidence))
    for row, failure in observed.first.failures.items():
        probabilities[row, failure.labels] = np.nan
    places = np.array(rows)
    result.masked[places] = probabilities
    result.chosen[places] = decide(probabilities, fit.thresholds, decision, constraints)
    result.scores[places] = observed.first.scores
    result.cut[places] = observed.cut
    if profile.recipe.scorers[0].long == "max":
        result.passages.update({rows[row]: best for row, best in observed.first.passages.items()})
    result.errors.update({rows[row]: error for row, error in observed.errors.items()})
