"""Whether the parts of a profile belong together. Each fault is a ValueError."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from setsc.calibration.evidence import EMBEDDER, WORD_SCORES, Evidence, Words, scorer_name
from setsc.calibration.extended import Extended, Plain
from setsc.calibration.few_shot.grams import count_grams
from setsc.calibration.few_shot.texts import TextModel
from setsc.calibration.few_shot.words import WordModel
from setsc.calibration.pooled import Pooled
from setsc.calibration.temperature import Temperature
from setsc.profile import Profile


def check_consistency(profile: Profile) -> None:
    recipe = profile.recipe
    calibrator = profile.rule.calibrator
    labels = len(recipe.labels)
    if recipe.needs_embedder and not recipe.embedder:
        raise ValueError("it needs an embedder")
    if recipe.static:
        _check_shapes(recipe.static.table, labels)
    if isinstance(calibrator, Extended):
        places = calibrator.places
        if places.dtype.kind not in "iu" or not set(places.tolist()) <= set(range(labels)):
            raise ValueError("its earlier labels are not among its labels")
        _check_calibrator(calibrator.earlier, len(recipe.scorers), len(places))
        calibrator = calibrator.whole
    _check_calibrator(calibrator, len(recipe.scorers), labels)


def _check_calibrator(calibrator: Plain, scorers: int, labels: int) -> None:
    _check_shapes(calibrator, labels)
    if isinstance(calibrator, Temperature):
        _check_temperature(calibrator, scorers)
        return
    names = [scorer_name(index) for index in range(scorers)]
    *first_stages, last_stage = calibrator.stages
    if first_stages:
        names.append(EMBEDDER)
    for stage in calibrator.stages:
        _try_stage(stage, names, labels)
    if last_stage.moments.keys() - WORD_SCORES != set(names):
        raise ValueError("it was fitted to other scorers")


def _check_temperature(calibrator: Temperature, scorers: int) -> None:
    has_one_each = calibrator.temperatures.shape == calibrator.weights.shape == (scorers,)
    if not has_one_each or calibrator.temperatures.min() <= 0:
        raise ValueError("it needs a positive temperature and a weight for each scorer")


def _try_stage(stage: Pooled, scorers: list[str], labels: int) -> None:
    """Put one made-up document through it."""
    evidence = Evidence(dict.fromkeys(scorers, np.zeros((1, labels))))
    words = Words(np.zeros((1, len(WORD_SCORES), labels)), np.zeros((1, 0)), np.zeros(0))
    for model in stage.learned.values():
        if isinstance(model, TextModel):
            evidence = replace(evidence, vectors=model.centre[None], grams=count_grams(["a"]))
        if isinstance(model, WordModel):
            words = replace(words, matches=np.zeros((1, len(model.numbers))), numbers=model.numbers)
    evidence = replace(evidence, words=words)
    features = stage.features(evidence)
    if unmatched := features.keys() ^ stage.regression.slopes.keys():
        raise ValueError(f"the feature {min(unmatched)} and the slopes do not match")
    if not np.isfinite(stage.logits(features)).all():
        raise ValueError("it gives no finite probability")


def _check_shapes(part: Any, labels: int) -> None:
    """A fitted part states the shapes of its arrays, and so do the parts within it."""
    if hasattr(part, "shapes"):
        for name, shape in part.shapes(labels).items():
            found = getattr(part, name).shape
            if found != shape:
                raise ValueError(f"{name} has the shape {list(found)}, not {list(shape)}")
    if isinstance(part, dict):
        for inner in part.values():
            _check_shapes(inner, labels)
    elif is_dataclass(part):
        for field in fields(part):
            _check_shapes(getattr(part, field.name), labels)
