"""Whether a profile's parts belong together, and which edits of its file it can follow.

It holds digests and not copies, so that "replace all" in an editor cannot change both sides.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from setsc.data.labels import Label, groups_of
from setsc.heads.evidence import WORD_SCORES, Evidence, Words, scorer_name
from setsc.heads.texts import TextModel, count_grams
from setsc.messages import SetscError, log
from setsc.profile import Profile

Content = dict[str, Any]  # the file's JSON, with its arrays unpacked

_FIXED_KEYS = ("calibrator", "method", "calibrated", "shortlist", "clean", "reads_whole")


def check_consistency(profile: Profile) -> None:
    """One made-up document goes through it, since the first formats have no digests."""
    recipe = profile.recipe
    if recipe.needs_embedder and not recipe.embedder:
        raise ValueError("it needs an embedder")
    for each in profile.record.residuals.values():
        errors = each.variance, each.error or 0, each.slope.error if each.slope else 0
        if each.rows < 1 or min(errors) < 0:
            raise ValueError("its residuals have no rows, or a negative variance")
    for stage in profile.head.calibrator.stages:  # numpy would spread one value over all labels.
        moments = [array for each in stage.moments.values() for array in vars(each).values()]
        if len({array.shape for array in (stage.support, stage.regression.biases, *moments)}) > 1:
            raise ValueError("its arrays differ in length")
    if np.min(getattr(profile.head.calibrator, "temperatures", 1)) <= 0:
        raise ValueError("a temperature is not above 0")
    scores = np.zeros((1, len(recipe.labels)))
    if recipe.static:
        scores += recipe.static.table.log_odds(recipe.static.table.splitter.split(["a"]))
    numbers = profile.head.anchors.numbers if profile.head.anchors else np.zeros(0)
    texts = [model for model in profile.head.learned if isinstance(model, TextModel)]
    evidence = Evidence(
        {scorer_name(index): scores for index in range(len(recipe.scorers))},
        similar=scores,
        vectors=texts[0].centre[None] if texts else None,
        grams=count_grams(["a"]) if texts else None,
        words=Words(np.stack([scores] * len(WORD_SCORES), 1), numbers[None] * 0, numbers),
    )
    with np.errstate(all="ignore"):
        found = profile.head.calibrator.probabilities(evidence)
    if found.shape != scores.shape or not np.isfinite(found).all():
        raise ValueError("its fit does not give each label a probability")


@dataclass(frozen=True)
class FittedLabel:
    name: str
    threshold: float
    description_digest: str
    rules_digest: str


@dataclass(frozen=True)
class FitDigests:
    """What the fit saw, by which an edit is noticed."""

    labels: list[FittedLabel]
    digests: dict[str, str]

    @classmethod
    def of(cls, profile: Profile, content: Content) -> "FitDigests":
        rules = _rules_digests(profile.labels)
        each = zip(profile.labels, profile.rated_thresholds.tolist(), rules, strict=True)
        labels = [FittedLabel(label.name, t, _digest(label.description), r) for label, t, r in each]
        return cls(labels, _digests(content))


def with_labels_as_fitted(profile: Profile, fitted: FitDigests, path: Path) -> Profile:
    """Follow labels that were moved or renamed, and refuse any other change to them."""
    places = _places(profile.labels, fitted.labels, path)
    labels = tuple(profile.labels[place] for place in places)
    for label, then, rules in zip(labels, fitted.labels, _rules_digests(labels), strict=True):
        if _digest(label.description) != then.description_digest:
            raise _refusal(path, f"the description of {label.name!r} was changed")
        if label.name != then.name and any("{name}" in s.wording for s in profile.recipe.specs):
            raise _refusal(path, f"{then.name!r}, a name that the prompt reads, was changed")
        if rules != then.rules_digest:
            raise _refusal(path, f"the parent or group of {label.name!r} was changed")
    if places != sorted(places):
        log.info(f"{path}: the labels are given in the order in which they were fitted.")
    new_names = {then.name: label.name for then, label in zip(fitted.labels, labels, strict=True)}
    former = profile.record
    record = replace(
        former,
        rated_thresholds=np.array([label.threshold for label in fitted.labels]),
        trust={new_names.get(name, name): each for name, each in former.trust.items()},
        residuals={new_names.get(name, name): each for name, each in former.residuals.items()},
    )
    new_labels = tuple(new_names.get(name, name) for name in profile.recipe.new_labels)
    recipe = replace(profile.recipe, labels=labels, new_labels=new_labels)
    thresholds = profile.head.thresholds[places]
    head = replace(recipe.head(), calibrator=profile.head.calibrator, thresholds=thresholds)
    return Profile(recipe, head, record)


def refuse_other_edits(content: Content, fitted: FitDigests, path: Path) -> None:
    digests = _digests(content)
    for key in {**digests, **fitted.digests}:
        if digests.get(key) != fitted.digests.get(key):
            raise _refusal(path, f"`{key}` was changed")


def _places(labels: Sequence[Label], fitted: Sequence[FittedLabel], path: Path) -> list[int]:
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
    fault = f"{path}: {edit} after the fit, so the probabilities would be wrong."
    return SetscError(f"{fault} Undo the edit, or run `setsc calibrate` again with that change.")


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
