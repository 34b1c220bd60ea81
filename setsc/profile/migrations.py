"""The earlier formats of a profile, brought up to date as it is opened.

Other keys were only added, each with a default that gives the former behaviour.
"""

from typing import Any

import numpy as np

FIRST_WITH_DIGESTS = 3
_SCORE_FEATURES = (
    *("score", "score_below_best", "score_log_share", "document_mean"),
    *("z", "z_below_best", "z_positive_squared", "z_share", "z_by_support"),
)
_TEXT_FEATURES = (
    "label_match",
    *("embedding", "embedding_below_best", "embedding_rescaled"),
    *("grams", "grams_below_best", "grams_rescaled"),
)
_UNCHANGED = (
    *("scorers", "method", "embedder", "shortlist"),
    *("calibrated", "fingerprints", "dev_digests", "shortcuts"),
)


def migrated(content: dict[str, Any], version: int) -> dict[str, Any]:
    """No step touches a key that the fit's digests cover."""
    if version == 1:
        content = _with_named_slopes(content)
    if version == 2:
        _put_labels_in_fitted_order(content)
    if call := content.pop("call", None):
        content["dev"] = _dev_source(call)
    return content


def _put_labels_in_fitted_order(content: dict[str, Any]) -> None:
    """Format 2 has no record of the fit, but it listed the verdicts in that order."""
    order = list(content.get("trust", ()))
    is_complete = set(order) == {label["name"] for label in content["labels"]}
    if is_complete and order != sorted(order):  # A tool may have sorted the keys.
        content["labels"].sort(key=lambda label: order.index(label["name"]))


def _dev_source(call: dict[str, Any]) -> dict[str, Any]:
    """Format 4 held the flags of `calibrate`."""
    flags = call["flags"]
    dev = {name: flags[name][0] for name in ("limit", "seed") if name in flags}
    dev |= {"gold_columns": flags.get("gold_column", ()), "is_random": "random" in flags}
    return dev | {"sheets": call["sheets"]}


def _with_named_slopes(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 matched slopes to features by position."""
    thresholds = as_array(old["thresholds"]).tolist()
    if len(thresholds) != len(old["labels"]):
        raise ValueError("it needs one threshold for each label")
    if not isinstance(old["scorers"], list):
        raise ValueError("scorers must be a list")
    labels = [label | {"threshold": t} for label, t in zip(old["labels"], thresholds, strict=True)]
    scorers = [f"model{n + 1}" for n in range(len(old["scorers"]))]
    calibrator = old["calibrator"]
    if calibrator["kind"] == "temperature":
        calibrator |= {key: as_array(calibrator[key]) for key in ("temperatures", "weights")}
    elif calibrator["kind"] == "cascade":
        calibrator["cheap"] = _pooled(calibrator["cheap"], ["embedder"])
        calibrator["combined"] = _pooled(calibrator["combined"], [*scorers, "embedder"])
    else:
        calibrator = _pooled(calibrator, scorers)
    kept = {key: old[key] for key in _UNCHANGED if key in old}
    return kept | {"labels": labels, "calibrator": calibrator}


def _pooled(old: dict[str, Any], scorers: list[str]) -> dict[str, Any]:
    names = [f"{scorer}.{feature}" for scorer in scorers for feature in _SCORE_FEATURES]
    learned = {}
    if old.get("few_shot"):
        arrays = {key: as_array(value) for key, value in old["few_shot"].items()}
        learned["texts"] = {"kind": "texts", **arrays}
        names += [f"texts.{feature}" for feature in _TEXT_FEATURES]
    moments = zip(scorers, as_array(old["means"]), as_array(old["spreads"]), strict=True)
    return {
        "kind": old["kind"],
        "moments": {scorer: {"means": m, "spreads": s} for scorer, m, s in moments},
        "support": as_array(old["support"]),
        "regression": {
            "slopes": dict(zip(names, as_array(old["slopes"]).tolist(), strict=True)),
            "biases": as_array(old["biases"]),
        },
        "learned": learned,
    }


def as_array(values: Any) -> np.ndarray:
    array = values if isinstance(values, np.ndarray) else np.array(values, np.float64)
    if not array.ndim or not np.isfinite(array).all():
        raise ValueError("an array holds something other than finite numbers")
    return array
