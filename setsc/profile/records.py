"""A profile as the records that its file holds, and back. Their fields have the same names."""

from dataclasses import replace
from typing import Any

import numpy as np

from setsc.calibration import (
    audit,
    cascade,
    extended,
    goal,
    pooled,
    regression,
    residuals,
    temperature,
)
from setsc.calibration.few_shot import key_words, probe, texts, themes, words
from setsc.calibration.selection import Fit
from setsc.labels import Label
from setsc.models.static.table import Table
from setsc.profile import Call, Profile, Record, narrowed, schema
from setsc.profile.recipe import Cascade, Features, Method, Recipe, Shortlist
from setsc.scoring.kinds import KINDS
from setsc.scoring.kinds.static import Static
from setsc.scoring.prompts import Prompt
from setsc.scoring.spec import EmbedderSpec, ScorerSpec

_CLASSES: dict[type[schema.Record], type] = {
    schema.Label: Label,
    schema.Prompt: Prompt,
    schema.Temperature: temperature.Temperature,
    schema.Cascade: cascade.Cascade,
    schema.Extended: extended.Extended,
    schema.Pooled: pooled.Pooled,
    schema.Moments: pooled.Moments,
    schema.Shrinkage: pooled.Shrinkage,
    schema.Regression: regression.Regression,
    schema.Texts: texts.TextModel,
    schema.Themes: themes.Themes,
    schema.Probe: probe.Probe,
    schema.Words: words.WordModel,
    schema.KeyWords: key_words.KeyWords,
    schema.Goal: goal.Goal,
    schema.Trust: audit.Trust,
    schema.Residuals: residuals.Residuals,
    schema.Slope: residuals.Slope,
    schema.Call: Call,
    schema.Table: Table,
}
# The keys of the file that a profile's record holds as they are.
_OF_THE_RECORD = (
    *("calibrated", "goal", "trust", "residuals"),
    *("fingerprints", "dev_digests", "example_files", "call", "shortcuts"),
)


def to_records(profile: Profile) -> schema.Profile:
    recipe = profile.recipe
    record = profile.record
    thresholds = zip(recipe.labels, profile.rule.thresholds.tolist(), strict=True)
    content = {key: getattr(record, key) for key in _OF_THE_RECORD} | {
        "labels": [vars(label) | {"threshold": threshold} for label, threshold in thresholds],
        "scorers": recipe.scorers,
        "method": profile.method,
        "calibrator": profile.rule.calibrator,
        "embedder": recipe.embedder,
        "reads_whole": recipe.features.whole,
        "shortlist": recipe.shortlist,
        "shortcuts": profile.shortcuts,
        "clean": recipe.clean,
        "text_rules": recipe.text_rules,
        "otherwise": recipe.otherwise,
        "table": recipe.static and recipe.static.table,
        "new_labels": recipe.new_labels,
        "held_out": {text: " ".join(map(str, given)) for text, given in record.held_out.items()},
    }
    return schema.Profile.model_validate(content, from_attributes=True)


def from_records(stored: schema.Profile) -> Profile:
    fit = Fit(_built(stored.calibrator), np.array([label.threshold for label in stored.labels]))
    record = Record(
        **{key: _built(getattr(stored, key)) for key in _OF_THE_RECORD},
        is_student=stored.method == "distilled",
        held_out={text: tuple(map(int, given.split())) for text, given in stored.held_out.items()},
    )
    return Profile(_recipe_of(stored, fit), fit, record)


def _recipe_of(stored: schema.Profile, fit: Fit) -> Recipe:
    """The file does not state the features, since they follow from the fit."""
    embedder = _spec_of(stored.embedder, stored) if stored.embedder else None
    if not isinstance(embedder, EmbedderSpec | None):
        raise ValueError("its embedder is no embedding model")
    recipe = Recipe(
        labels=_built(stored.labels),
        scorers=tuple(_spec_of(scorer, stored) for scorer in stored.scorers),
        embedder=embedder,
        method=_method_of(stored, fit),
        features=Features(whole=stored.reads_whole),
        gate=Shortlist(stored.shortlist) if stored.shortlist else None,
        clean=stored.clean,
        text_rules=stored.text_rules,
        otherwise=stored.otherwise,
        new_labels=stored.new_labels,
    )
    if isinstance(getattr(stored.calibrator, "whole", stored.calibrator), schema.Cascade):
        share = stored.shortcuts.get("cascade", {}).get("share", 1.0)
        recipe = replace(recipe, gate=Cascade(share))
    return narrowed(recipe, fit)


def _spec_of(scorer: schema.Scorer, stored: schema.Profile) -> ScorerSpec:
    """A static student's table is large, so it stands at the end of the file."""
    fields = {key: _built(inner) for key, inner in scorer if key != "kind"}
    if scorer.kind != Static.kind:
        return KINDS[scorer.kind](**fields)
    if not stored.table:
        raise KeyError("table")
    return Static(**fields, table=_built(stored.table))


def _method_of(stored: schema.Profile, fit: Fit) -> Method:
    if stored.table:
        return "few-shot"
    if stages := fit.calibrator.stages:
        return "few-shot" if any(stage.learned for stage in stages) else "pooled"
    return "temperature" if stored.calibrated else "uncalibrated"


def _built(value: Any) -> Any:
    """With each record in it made into the class that does the work."""
    if isinstance(value, dict):
        return {key: _built(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return tuple(map(_built, value))
    if not isinstance(value, schema.Record):
        return value
    made = _CLASSES[type(value)]
    return made(**{key: _built(inner) for key, inner in value if key not in ("kind", "threshold")})
