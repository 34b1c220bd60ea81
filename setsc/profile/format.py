"""The profile as one JSON file with no code in it. schema.py states its keys."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from setsc.errors import SetscError, first_line
from setsc.labels import make_labels
from setsc.profile import Profile, edits, schema, version1
from setsc.profile.arrays import Unpacker, packed
from setsc.profile.consistency import check_consistency
from setsc.profile.records import from_records, to_records

FORMAT_VERSION = 5
_SIGNS_OF_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
    ArithmeticError,
)


def to_json(profile: Profile) -> str:
    records = to_records(profile)
    content = {"format_version": FORMAT_VERSION} | records.model_dump()
    # The labels are the part that people edit, so their unused keys are left out.
    content["labels"] = [label.model_dump(exclude_defaults=True) for label in records.labels]
    if profile.is_fitted:
        content["fitted"] = edits.record_of_fit(profile, content).model_dump()
    return json.dumps(content, indent=1, ensure_ascii=False, default=packed) + "\n"


def load_profile(path: Path) -> Profile:
    try:
        return _profile_of(json.loads(path.read_bytes(), object_hook=Unpacker()), path)
    except OSError as error:
        raise SetscError(
            f"Could not read the profile {path} ({first_line(error)}). `setsc calibrate` makes one."
        ) from None
    except _SIGNS_OF_DAMAGE as error:
        raise SetscError(
            f"{path} is not a usable profile ({_cause(error)}). Undo any edit, or make it again "
            "with `setsc calibrate`."
        ) from None


def _profile_of(content: Any, path: Path) -> Profile:
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError("it has no format_version")
    if version > FORMAT_VERSION:
        raise SetscError(
            f"{path} has format version {version}, from a newer setsc. Upgrade to read it."
        )
    if version == 1:
        content = version1.migrated(content)
    _check_thresholds(content["labels"], path)
    records = schema.Profile.model_validate(content)
    profile = from_records(records)
    make_labels((f"{path}, label {n}", vars(label)) for n, label in enumerate(profile.labels, 1))

    if records.fitted:
        profile = edits.with_labels_as_fitted(profile, records.fitted, path)
    check_consistency(profile)
    if records.fitted:
        edits.refuse_other_edits(content, records.fitted, path)
    elif version < 3:
        profile = edits.with_labels_as_rated(profile)
    elif profile.is_fitted:
        raise ValueError("it lacks `fitted`, the record of its fit")
    return profile


def _check_thresholds(labels: list[dict[str, Any]], path: Path) -> None:
    for label in labels:
        threshold = label["threshold"]
        if type(threshold) not in (int, float) or not 0 <= threshold <= 1:
            raise SetscError(
                f"{path}: the threshold of {label['name']!r} is {threshold!r}. Make it a number "
                "from 0 to 1."
            )


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        said = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"]
        return f"{'.'.join(map(str, fault['loc']))}: {said}"
    if isinstance(error, KeyError):
        return f"it lacks or misspells {error}"
    return first_line(error)
