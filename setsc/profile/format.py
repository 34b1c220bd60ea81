"""The profile as one JSON file with no code in it. Large arrays are packed.

The fields of the dataclasses that `_Stored` reaches are keys of the file. One may be added, with a
default that gives the former behaviour; renaming or removing one takes a migration.
"""

import base64
import json
import math
import zlib
from dataclasses import MISSING, asdict, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from setsc.data.labels import Label, make_labels
from setsc.heads.decisions import Goal
from setsc.heads.head import Calibrator, Cascade, FitMethod
from setsc.heads.residuals import Residuals
from setsc.heads.trust import Trust
from setsc.messages import SetscError, explained, first_line
from setsc.models.static import StaticTable
from setsc.profile import DevSource, Observables, Profile, Recipe, Record, checks, narrowed
from setsc.profile.checks import FitDigests
from setsc.profile.migrations import FIRST_WITH_DIGESTS, as_array, migrated
from setsc.scoring.endpoint import Endpoint
from setsc.scoring.kinds import LOCAL_KINDS, Static
from setsc.scoring.spec import EmbedderSpec, ScorerSpec

FORMAT_VERSION = 5
MOST_BYTES = 1_000_000_000  # of all of a profile's arrays, unpacked
_MOST_LISTED = 2000
_PACKED_TYPES = ("|u1", "<f2", "<f4", "<f8", "<i4", "<i8")
_STRICT = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)
# The keys that a profile's record, and its recipe, hold as they are.
_OF_THE_RECORD = (
    *("calibrated", "goal", "trust", "residuals"),
    *("fingerprints", "dev_digests", "example_files", "dev", "shortcuts"),
)
_OF_THE_RECIPE = ("shortlist", "clean", "text_rules", "otherwise", "new_labels")
# Only the fields that all kinds share, so that no file can name a server.
_SPEC_FIELDS: dict[str, Any] = {
    each.name: (each.type, ... if each.default is MISSING else each.default)
    for each in fields(ScorerSpec)
}
_Scorer: Any = create_model("Scorer", __config__=_STRICT, kind=(str, ...), **_SPEC_FIELDS)


class _Stored(BaseModel):
    model_config = _STRICT

    labels: list[Label] = Field(min_length=1)  # each with its `threshold`
    scorers: list[_Scorer] = Field(min_length=1)
    method: str
    calibrator: Calibrator
    embedder: _Scorer | None = None
    reads_whole: bool = False
    shortlist: int | None = Field(None, ge=1)
    clean: bool = False
    text_rules: Literal[1, 2] = 1
    otherwise: str | None = None
    calibrated: bool = True
    goal: Goal | None = None
    new_labels: tuple[str, ...] = ()
    trust: dict[str, Trust] = {}
    residuals: dict[str, Residuals] = {}
    fingerprints: dict[str, str] = {}
    dev_digests: tuple[str, ...] = ()
    held_out: dict[str, str] = {}
    example_files: tuple[str, ...] = ()
    dev: DevSource = DevSource()
    shortcuts: dict[str, dict[str, float]] = {}
    table: StaticTable | None = None  # It is large, so it stands apart from its scorer.
    fitted: FitDigests | None = None


def profile_json(profile: Profile) -> str:
    recipe = profile.recipe
    record = profile.record
    given = {key: getattr(record, key) for key in _OF_THE_RECORD}
    for key in (*_OF_THE_RECIPE, "labels", "scorers", "embedder"):
        given[key] = getattr(recipe, key)
    given |= {
        "method": profile.method,
        "calibrator": profile.head.calibrator,
        "reads_whole": recipe.features.whole,
        "held_out": {text: " ".join(map(str, own)) for text, own in record.held_out.items()},
        "shortcuts": profile.shortcuts,
        "table": recipe.static and recipe.static.table,
    }
    content: dict[str, Any] = {"format_version": FORMAT_VERSION}
    content |= _Stored.model_validate(given, from_attributes=True).model_dump(warnings=False)
    # The labels are the part that people edit, so their unused keys are left out.
    content["labels"] = [
        {"name": label.name, "threshold": threshold} | {k: v for k, v in vars(label).items() if v}
        for label, threshold in zip(profile.labels, profile.head.thresholds.tolist(), strict=True)
    ]
    if profile.is_fitted:
        content["fitted"] = asdict(FitDigests.of(profile, content))
    return json.dumps(content, indent=1, ensure_ascii=False, default=packed) + "\n"


def load_profile(path: Path) -> Profile:
    with explained(f"Could not read the profile {path}", "`setsc calibrate` makes one."):
        content = path.read_bytes()
    try:
        return _profile_of(json.loads(content, object_hook=Unpacker()), path)
    except SetscError:
        raise
    except Exception as error:  # Damage shows in many ways.
        raise SetscError(
            f"{path} is not a usable profile ({_cause(error)}). Undo any edit, or make it again "
            "with `setsc calibrate`."
        ) from None


def _profile_of(content: Any, path: Path) -> Profile:
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError("it has no format_version")
    if version > FORMAT_VERSION:
        fault = f"{path} has format version {version}, from a newer setsc."
        raise SetscError(f"{fault} Upgrade to read it.")
    content = migrated(content, version)
    thresholds = np.array([_threshold(label, path) for label in content["labels"]], float)
    stored = _Stored.model_validate(content)
    make_labels((f"{path}, label {n}", vars(label)) for n, label in enumerate(stored.labels, 1))
    recipe = _recipe_of(stored)
    head = replace(recipe.head(), calibrator=stored.calibrator, thresholds=thresholds)
    held_out = {text: tuple(map(int, own.split())) for text, own in stored.held_out.items()}
    as_stored = {key: getattr(stored, key) for key in _OF_THE_RECORD}
    record = Record(**as_stored, is_student=stored.method == "distilled", held_out=held_out)
    profile = Profile(narrowed(recipe, head), head, record)  # The features follow from the fit.
    if stored.fitted:
        profile = checks.with_labels_as_fitted(profile, stored.fitted, path)
        checks.refuse_other_edits(content, stored.fitted, path)
    elif profile.is_fitted and version >= FIRST_WITH_DIGESTS:
        raise ValueError("it lacks `fitted`, the record of its fit")
    checks.check_consistency(profile)
    return profile


def _threshold(label: dict[str, Any], path: Path) -> float:
    threshold = label.pop("threshold")
    if type(threshold) not in (int, float) or not 0 <= threshold <= 1:
        fault = f"{path}: the threshold of {label['name']!r} is {threshold!r}."
        raise SetscError(f"{fault} Make it a number from 0 to 1.")
    return threshold


def _recipe_of(stored: _Stored) -> Recipe:
    def spec_of(scorer: Any) -> ScorerSpec:
        own = {key: getattr(scorer, key) for key in _SPEC_FIELDS}
        if scorer.kind == Static.kind and stored.table:
            return Static(**own, table=stored.table)
        return Endpoint(**own) if scorer.kind == Endpoint.kind else LOCAL_KINDS[scorer.kind](**own)

    embedder = spec_of(stored.embedder) if stored.embedder else None
    if not isinstance(embedder, EmbedderSpec | None):
        raise ValueError("its embedder is no embedding model")
    is_cascade = isinstance(getattr(stored.calibrator, "whole", stored.calibrator), Cascade)
    return Recipe(
        labels=tuple(stored.labels),
        scorers=tuple(map(spec_of, stored.scorers)),
        embedder=embedder,
        method=_method_of(stored),
        features=Observables(whole=stored.reads_whole),
        cascade=stored.shortcuts.get("cascade", {}).get("share", 1.0) if is_cascade else None,
        **{key: getattr(stored, key) for key in _OF_THE_RECIPE},
    )


def _method_of(stored: _Stored) -> FitMethod:
    stages = stored.calibrator.stages
    if stored.table or any(stage.learned for stage in stages):
        return "few-shot"
    return "pooled" if stages else "temperature" if stored.calibrated else "uncalibrated"


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        # Each member of a union has its say, and those of another kind have nothing to tell.
        faults = error.errors()
        others = [each["loc"][:-1] for each in faults if each["loc"][-1:] == ("kind",)]
        own = (f for f in faults if not any(f["loc"][: len(at)] == at for at in others))
        fault = next(own, faults[0])
        is_unknown = fault["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        place = ".".join(map(str, fault["loc"]))
        return f"{place}: {'unknown key' if is_unknown else fault['msg']}"
    if isinstance(error, KeyError):
        return f"it lacks or misspells {error}"
    return first_line(error)


def packed(array: np.ndarray) -> dict[str, Any]:
    if 0 < array.size <= _MOST_LISTED and array.dtype == np.float64:
        return {"array": array.tolist()}
    little = array.astype(array.dtype.newbyteorder("<"))
    data = base64.b64encode(zlib.compress(little.tobytes())).decode()
    return {"dtype": little.dtype.str, "shape": list(array.shape), "zlib_base64": data}


class Unpacker:
    """A JSON object hook, for one file."""

    def __init__(self) -> None:
        self.room = MOST_BYTES

    def __call__(self, value: dict[str, Any]) -> Any:
        if value.keys() == {"array"} and isinstance(value["array"], list):
            return as_array(value["array"])
        if value.keys() != {"dtype", "shape", "zlib_base64"}:
            return value
        if value["dtype"] not in _PACKED_TYPES or min(value["shape"]) < 0:
            raise ValueError("an array has an unknown dtype or shape")
        size = math.prod(map(int, value["shape"])) * np.dtype(value["dtype"]).itemsize
        self.room -= size
        if self.room < 0:
            raise ValueError(f"its arrays unpack to more than {MOST_BYTES / 1e9:.0f} GB")
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(value["zlib_base64"]), size + 1)
        except zlib.error:
            data = b"?"
        if len(data) != size:
            raise ValueError("an array does not unpack to the size of its shape")
        return as_array(np.frombuffer(data, value["dtype"]).reshape(value["shape"]).copy())
