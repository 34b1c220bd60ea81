"""The record of what was fitted, by which each later edit of the file works or is refused.

It holds digests and not copies, so that "replace all" in an editor cannot change both sides.
"""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from setsc.errors import SetscError
from setsc.labels import Label, groups_of
from setsc.profile import Profile, schema

log = logging.getLogger(__name__)

Content = dict[str, Any]  # the file's JSON, with its arrays unpacked

_FIXED_KEYS = ("calibrator", "method", "calibrated", "shortlist", "clean", "reads_whole")


def record_of_fit(profile: Profile, content: Content) -> schema.Fitted:
    rated = profile.rated_thresholds
    labels = [
        schema.FittedLabel(
            name=label.name,
            threshold=threshold,
            description_digest=_digest(label.description),
            rules_digest=rules,
        )
        for label, threshold, rules in zip(
            profile.labels, rated.tolist(), _rules_digests(profile.labels), strict=True
        )
    ]
    return schema.Fitted(labels=labels, digests=_digests(content))


def with_labels_as_fitted(profile: Profile, fitted: schema.Fitted, path: Path) -> Profile:
    """Follow labels that were moved or renamed, and refuse any other change to them."""
    places = _places(profile.labels, fitted.labels, path)
    labels = tuple(profile.labels[place] for place in places)
    for label, then, rules in zip(labels, fitted.labels, _rules_digests(labels), strict=True):
        if _digest(label.description) != then.description_digest:
            raise _refusal(path, f"the description of {label.name!r} was changed")
        if rules != then.rules_digest:
            raise _refusal(path, f"the parent or group of {label.name!r} was changed")
    if places != sorted(places):
        log.info("%s: the labels are given in the order in which they were fitted.", path)
    new_names = {then.name: label.name for then, label in zip(fitted.labels, labels, strict=True)}
    former = profile.record
    record = replace(
        former,
        rated_thresholds=np.array([label.threshold for label in fitted.labels]),
        trust={new_names.get(name, name): each for name, each in former.trust.items()},
        residuals={new_names.get(name, name): each for name, each in former.residuals.items()},
    )
    fit = replace(profile.rule, thresholds=profile.rule.thresholds[places])
    new_labels = tuple(new_names.get(name, name) for name in profile.recipe.new_labels)
    return Profile(replace(profile.recipe, labels=labels, new_labels=new_labels), fit, record)


def refuse_other_edits(content: Content, fitted: schema.Fitted, path: Path) -> None:
    digests = _digests(content)
    for key in {**digests, **fitted.digests}:
        if digests.get(key) != fitted.digests.get(key):
            raise _refusal(path, f"`{key}` was changed")


def with_labels_as_rated(profile: Profile) -> Profile:
    """Format 2 has no record of the fit, but it listed the verdicts in the fitted order."""
    order = list(profile.record.trust)
    if order == sorted(order) or set(order) != set(profile.names):  # A tool may have sorted keys.
        return profile
    places = list(map(profile.names.index, order))
    recipe = replace(profile.recipe, labels=tuple(profile.labels[place] for place in places))
    fit = replace(profile.rule, thresholds=profile.rule.thresholds[places])
    return Profile(recipe, fit, profile.record)


def _places(labels: Sequence[Label], fitted: Sequence[schema.FittedLabel], path: Path) -> list[int]:
    """Where each fitted label now stands. One with a new name is known by its description."""
    by_name = {label.name: place for place, label in enumerate(labels)}
    old_names = {label.name for label in fitted}
    unclaimed = [place for place, label in enumerate(labels) if label.name not in old_names]
    places = []
    for then in fitted:
        if then.name in by_name:
            places.append(by_name[then.name])
            continue
        alike = [p for p in unclaimed if _digest(labels[p].description) == then.description_digest]
        if not alike:
            raise _refusal(path, f"the label {then.name!r} was removed or reworded")
        places.append(alike[0])
        unclaimed.remove(alike[0])
    if unclaimed:
        raise _refusal(path, f"the label {labels[unclaimed[0]].name!r} was added")
    return places


def _refusal(path: Path, edit: str) -> SetscError:
    return SetscError(
        f"{path}: {edit} after the fit, so the probabilities would be wrong. Undo the edit, or "
        "run `setsc calibrate` again with that change."
    )


def _rules_digests(labels: Sequence[Label]) -> list[str]:
    """Of each label's parent and group. They go by place, so that names are free to change."""
    places = {label.name: place for place, label in enumerate(labels)}
    groups = groups_of(labels)
    digests = []
    for label in labels:
        first_of_group = groups[label.group][0] if label.group else None
        parent = places.get(label.parent) if label.parent else None
        digests.append(_digest([parent, first_of_group, bool(label.one_of)]))
    return digests


def _digests(content: Content) -> dict[str, str]:
    return {key: _digest(value) for key, value in _fixed_parts(content)}


def _fixed_parts(content: Content) -> Iterator[tuple[str, Any]]:
    """Each part of the file that decides a probability, under the name that an error gives it."""
    scorers = {f"scorers.{index}": scorer for index, scorer in enumerate(content["scorers"])}
    if content.get("embedder"):
        scorers["embedder"] = content["embedder"]
    for place, scorer in scorers.items():
        settings = dict(scorer)
        settings["prompt"] = scorer["prompt"] | {"name": None, "about": None}
        if scorer["revision"].startswith("sha256:"):  # The folder may move; its hash is checked.
            del settings["model"]
        for key, value in settings.items():
            yield f"{place}.{key}", value
    for key in _FIXED_KEYS:
        yield key, content.get(key)
    if (rules := content.get("text_rules", 1)) != 1:
        yield "text_rules", rules
    if table := content.get("table"):
        yield "table", table


def _digest(value: Any) -> str:
    text = json.dumps(_canonical(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _canonical(value: Any) -> Any:
    """The value without what a JSON tool may respell: 1 for 1.0, and 0 for -0.0."""
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, np.ndarray):
        return hashlib.sha256((value.astype("<f8") + 0.0).tobytes()).hexdigest()
    if isinstance(value, dict):
        return {key: _canonical(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(inner) for inner in value]
    if isinstance(value, int | float):
        return float(value) + 0.0
    return value
