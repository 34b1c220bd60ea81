"""Results as `--json` and report.json give them. The keys are public, and a test pins them."""

from dataclasses import asdict
from typing import Any

from setsc.report.comparison import F1Change, LabelChange
from setsc.report.metrics import Ceilings
from setsc.report.ratings import Calibrated, Evaluated, Rating, Variant

Json = dict[str, Any]


def calibration_json(result: Calibrated) -> Json:
    profile = result.profile
    record = _rating(result)
    for label, threshold in zip(record["labels"], profile.head.thresholds.tolist(), strict=True):
        label["threshold"] = threshold
        if why := result.unsupported.get(label["label"]):
            label["target_unsupported"] = why
    record["fitted_on"] = result.fitted_on
    record["prompts"] = [asdict(trial) for trial in result.trials]
    record["shortcuts"] = profile.shortcuts
    if result.changes is not None:
        record["comparison"] = [_label_change(*each) for each in result.changes.items()]
    if shared := result.overlap:
        record["agreement"] = {
            "rows": shared.rows,
            "unsettled": len(shared.unsettled),
            "kappa": shared.kappas,
        }
    if result.answers:
        before, after = map(asdict, result.bought)
        record["questions"] = {"answers": result.answers, "before": before, "after": after}
    if result.routes:
        record["routes"] = [asdict(route) for route in result.routes]
    return record


def evaluation_json(result: Evaluated) -> Json:
    record = _rating(result)
    for method, figures in record["methods"].items():
        figures["few_shot"] = result.profiles[method].recipe.features.texts
        if change := result.against_temperature.get(method):
            figures["against_temperature"] = _change(change)
    record |= record["methods"][result.profile.method]
    for label in record["labels"]:
        if drift := result.drift.get(label["label"]):
            label["stored"] = {k: v for k, v in asdict(drift.stored).items() if k != "advice"}
            label["fell"] = bool(drift.fell)
    record["truncated"] = result.truncated
    record["seen_in_dev"] = result.seen_in_dev
    if result.shortlist:
        record["shortlist"] = _ceilings(result.shortlist, result.profile.names)
    if result.prompts:
        record["prompts"] = {name: _variant(each) for name, each in result.prompts.items()}
    if result.members:
        record["members"] = {name: _variant(each) for name, each in result.members.items()}
    if benchmark := result.benchmark:
        record["benchmark"] = benchmark.name
        record["published"] = [asdict(row) for row in benchmark.published]
        record["comparable"] = benchmark.caveats
    return record


def _rating(result: Rating) -> Json:
    profile = result.profile
    return asdict(result.measures) | {
        "method": profile.method,
        "few_shot": profile.recipe.features.texts,
        "models": [
            {"model": spec.model, "prompt": spec.wording} for spec in profile.recipe.scorers
        ],
        "methods": {method: asdict(measures) for method, measures in result.methods.items()},
        "labels": [{"label": name} | asdict(trust) for name, trust in result.trust.items()],
    }


def _change(change: F1Change) -> Json:
    return {
        "micro_f1": change.micro_f1,
        "micro_f1_interval": change.micro_f1_interval,
        "macro_f1": change.macro_f1,
        "macro_f1_interval": change.macro_f1_interval,
    }


def _label_change(name: str, change: LabelChange) -> Json:
    record: Json = {"label": name, **asdict(change)}
    del record["before"]["advice"], record["after"]["advice"]
    return record


def _variant(variant: Variant) -> Json:
    profile = variant.profile
    return asdict(variant.measures) | {
        "few_shot": profile.recipe.features.texts,
        "method": profile.method,
    }


def _ceilings(ceilings: Ceilings, names: list[str]) -> Json:
    labels = [
        {"label": name, "support": best.support, "recall": best.recall, "f1": best.f1}
        for name, best in zip(names, ceilings.labels, strict=True)
    ]
    return asdict(ceilings) | {"labels": labels}
