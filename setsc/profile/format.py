"""The profile as one JSON file with no code in it. docs/profile.md describes the format."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from setsc.calibration.evidence import EMBEDDER, Evidence, scorer_name
from setsc.calibration.grams import count_grams
from setsc.calibration.temperature import Temperature
from setsc.calibration.texts import TextModel
from setsc.errors import SetscError, first_line
from setsc.labels import make_labels
from setsc.profile import Profile, version1
from setsc.profile.arrays import Unpacker, packed
from setsc.scoring.kinds import KINDS, Kind

FORMAT_VERSION = 2
_STRICT = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)


def to_json(profile: Profile) -> str:
    content = {"format_version": FORMAT_VERSION} | _plain(profile)
    content["labels"] = [
        {"name": label.name, "threshold": threshold} | {k: v for k, v in vars(label).items() if v}
        for label, threshold in zip(profile.labels, content.pop("thresholds").tolist(), strict=True)
    ]
    return json.dumps(content, indent=1, ensure_ascii=False, default=_plain) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Kind):
        return value.name
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return packed(value) if isinstance(value, np.ndarray) else value.item()


def load_profile(path: Path) -> Profile:
    try:
        content: Any = json.loads(path.read_bytes(), object_hook=Unpacker())
        version = content.pop("format_version", None) if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise ValueError("it has no format_version")
        if version > FORMAT_VERSION:
            raise SetscError(
                f"{path} has format version {version}, from a newer setsc. Upgrade to read it."
            )
        profile = _parsed(version1.migrated(content) if version == 1 else content, path)
        _check(profile)
    except OSError as error:
        raise SetscError(
            f"Could not read the profile {path} ({first_line(error)}). `setsc calibrate` makes one."
        ) from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        ArithmeticError,
    ) as error:
        raise SetscError(
            f"{path} is not a usable profile ({_cause(error)}). Undo any edit, or make it again "
            "with `setsc calibrate`."
        ) from None
    return profile


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        # Of the alternatives for a part, the one that was meant has the fewest faults.
        faults = error.errors()
        branches = [fault["loc"][:3] for fault in faults]
        fault = min(faults, key=lambda fault: branches.count(fault["loc"][:3]))
        said = "unknown key" if fault["type"] == "unexpected_keyword_argument" else fault["msg"]
        return f"{'.'.join(map(str, fault['loc'][1:]))}: {said}"
    return f"it lacks or misspells {error}" if isinstance(error, KeyError) else first_line(error)


def _parsed(content: dict[str, Any], path: Path) -> Profile:
    thresholds = [label.pop("threshold") for label in content["labels"]]
    for label, threshold in zip(content["labels"], thresholds, strict=True):
        if type(threshold) not in (int, float) or not 0 <= threshold <= 1:
            raise SetscError(
                f"{path}: the threshold of {label['name']!r} is {threshold!r}. Make it a number "
                "from 0 to 1."
            )
    if "thresholds" in content or not isinstance(content["scorers"], list):
        raise ValueError("scorers must be a list, and each threshold stands beside its label")
    for spec in filter(None, [*content["scorers"], content.get("embedder")]):
        spec["kind"] = KINDS[spec["kind"]]
    content["thresholds"] = np.array(thresholds, float)
    # A config reaches plain dataclasses only from a type around them.
    (profile,) = TypeAdapter(tuple[Profile], config=_STRICT).validate_python([content])
    make_labels((f"{path}, label {n}", vars(label)) for n, label in enumerate(profile.labels, 1))
    return profile


def _check(profile: Profile) -> None:
    """Whether the parts belong together."""
    labels, scorers = len(profile.labels), len(profile.scorers)
    if not labels or not scorers or (profile.shortlist or 1) < 1:
        raise ValueError("it needs a label and a scorer")
    needs_embedder = profile.reads_texts or profile.shortlist or profile.is_cascade
    if needs_embedder and not (profile.embedder and profile.embedder.kind.embeds):
        raise ValueError("it needs an embedder")
    if any(
        residuals.rows < 1 or residuals.variance < 0 for residuals in profile.residuals.values()
    ):
        raise ValueError("its residuals are impossible")
    _check_shapes(profile.calibrator, labels)
    if isinstance(its := profile.calibrator, Temperature):
        fits = its.temperatures.shape == its.weights.shape == (scorers,)
        if not fits or its.temperatures.min() <= 0:
            raise ValueError("it needs a positive temperature and a weight for each scorer")
    names = [*map(scorer_name, range(scorers)), *([EMBEDDER] if profile.is_cascade else [])]
    for stage in profile.stages:
        texts = [model for model in stage.learned.values() if isinstance(model, TextModel)]
        vectors, grams = (texts[0].centre[None], count_grams(["a"])) if texts else (None, None)
        scores = dict.fromkeys(names, np.zeros((1, labels)))
        features = stage.features(Evidence(scores, vectors=vectors, grams=grams))
        if odd := features.keys() ^ stage.regression.slopes.keys():
            raise ValueError(f"the feature {min(odd)} and the slopes do not match")
        if not np.isfinite(stage.logits(features)).all():
            raise ValueError("it gives no finite probability")
    if profile.stages and profile.stages[-1].moments.keys() != set(names):
        raise ValueError("it was fitted to other scorers")


def _check_shapes(part: Any, labels: int) -> None:
    for name, shape in part.shapes(labels).items() if hasattr(part, "shapes") else ():
        if (found := getattr(part, name).shape) != shape:
            raise ValueError(f"{name} has the shape {list(found)}, not {list(shape)}")
    for inner in (part if isinstance(part, dict) else _plain(part)).values():
        if isinstance(inner, dict) or is_dataclass(inner):
            _check_shapes(inner, labels)
