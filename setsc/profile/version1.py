"""From format 1 to format 2. Format 1 matched slopes to features by position."""

from typing import Any

from setsc.profile.arrays import as_array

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


def migrated(old: dict[str, Any]) -> dict[str, Any]:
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
