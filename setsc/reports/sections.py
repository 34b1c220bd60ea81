"""An evaluation's summary as tables, which the terminal, Markdown and HTML all show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from setsc.calibration.evidence import Gold
from setsc.evaluation.metrics import confusions
from setsc.files.gold.labelled import Labelled
from setsc.wording import duration, excerpt, some

_MISTAKES = 20
_EXCERPT = 600


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # the leading ones; the rest hold numbers


def points(rate: float, sign: str = "") -> str:
    return f"{100 * rate:{sign}.1f}"


def _starred(name: str, chosen: bool) -> str:
    return f"{name} *" if chosen else name


def _with_interval(found: dict[str, Any], key: str, sign: str = "") -> str:
    low, high = found[f"{key}_interval"]
    return f"{points(found[key], sign)} ({points(low)} to {points(high)})"


def _f1_rows(results: dict[str, dict[str, Any]], chosen: str | None = None) -> list[list[str]]:
    return [
        [
            _starred(name, name == chosen),
            *(_with_interval(r, k) for k in ("micro_f1", "macro_f1")),
            f"{r['ece']:.3f}",
        ]
        for name, r in results.items()
    ]


def lead(summary: dict[str, Any]) -> str:
    return (
        f"Of the labels given, {summary['precision']:.0%} were right, and {summary['recall']:.0%} "
        "of the true labels were found."
    )


def f1_section(title: str, summary: dict[str, Any]) -> Section:
    kind = "few-shot: it learned from example texts" if summary["few_shot"] else "zero-shot"
    return Section(
        f"{title}, with 95% intervals",
        ["Method", "Micro-F1", "Macro-F1", "ECE"],
        _f1_rows(summary["methods"], summary["method"]),
        f"* The chosen method, which is {kind}.",
    )


def shortcut_section(name: str, report: dict[str, float]) -> Section:
    rows = [
        ["Speed-up, from a short timed sample", f"{report['speed_up']:.1f}×"],
        ["Decisions changed", f"{report['decisions_changed']:.2%}"],
        ["Documents with the same label set", f"{report['same_label_set']:.1%}"],
        ["Agreement, as micro-F1", points(report["micro_f1_against_exact"])],
        ["Change in probability, mean", f"{report['mean_distance']:.3f}"],
        ["Change in probability, largest", f"{report['largest_distance']:.3f}"],
    ]
    for average in ("micro", "macro"):
        if (change := report.get(f"{average}_f1_change")) is not None:
            rows.append([f"Change in {average}-F1 on dev", points(change, "+")])
    if "sampled" in report:
        rows.append(["Dev documents compared, zero-shot", f"{report['sampled']:.0f}"])
    against = "its teacher" if name == "distillation" else "exact scoring"
    title = f"The {name.replace('_', '-')} shortcut against {against}"
    return Section(title, ["Measure", "Value"], rows)


def headline_sections(summary: dict[str, Any]) -> list[Section]:
    methods = summary["methods"]
    columns = ["Micro-F1", "Macro-F1", "ECE"]
    sections = [f1_section(f"F1 on {summary['documents']:,} documents", summary)]
    if gaps := {
        m: r["against_temperature"] for m, r in methods.items() if "against_temperature" in r
    }:
        rows = [
            [m, *(_with_interval(g, k, "+") for k in ("micro_f1", "macro_f1"))]
            for m, g in gaps.items()
        ]
        paper = "its convex mix" if len(summary["models"]) > 1 else "temperature"
        sections.append(
            Section(f"Against the paper's method ({paper}), paired", ["Method", *columns[:2]], rows)
        )
    rates = ("samples_f1", "jaccard", "exact_match")
    losses = ("hamming_loss", "brier")
    sections.append(
        Section(
            "Other metrics",
            ["Method", "Samples F1", "Jaccard", "Exact match", "Hamming", "Brier"],
            [
                [m, *(points(r[k]) for k in rates), *(f"{r[k]:.4f}" for k in losses)]
                for m, r in methods.items()
            ],
        )
    )
    for key, title, heading in (
        ("prompts", "Each prompt", "Prompt"),
        ("members", "Each model alone", "Model"),
    ):
        if key in summary:
            used = ", ".join(dict.fromkeys(row["method"] for row in summary[key].values()))
            sections.append(
                Section(title, [heading, *columns], _f1_rows(summary[key]), f"Method: {used}.")
            )
    if "benchmark" in summary:
        rows = [
            [p["system"], points(p["micro_f1"]), points(p["macro_f1"])]
            for p in summary["published"]
        ]
        sections.append(
            Section(
                f"Published on {summary['benchmark']}",
                ["System", *columns[:2]],
                rows,
                summary["comparable"],
            )
        )
    if ceilings := summary.get("shortlist"):
        rows = [
            [r["label"], str(r["support"]), points(r["recall"]), points(r["f1"])]
            for r in ceilings["labels"]
        ]
        note = (
            f"Overall: recall at most {points(ceilings['recall'])}, micro-F1 at most "
            f"{points(ceilings['micro_f1'])}, macro-F1 at most {points(ceilings['macro_f1'])}."
        )
        sections.append(
            Section(
                "Ceilings that the shortlist imposes",
                ["Label", "Support", "Recall", "F1"],
                rows,
                note,
            )
        )
    return sections


def _percent(row: dict[str, Any], key: str) -> str:
    low, high = row[f"{key}_interval"]
    return f"{100 * row[key]:.0f} ({100 * low:.0f}–{100 * high:.0f})"


def label_section(summary: dict[str, Any]) -> Section:
    labels = summary["labels"]
    advice = dict[str, list[str]]()
    header = ["Label", "Verdict", "Support", "Precision", "Recall", "F1"]
    rows = []
    for r in labels:
        rates = [_percent(r, "precision"), _percent(r, "recall"), points(r["f1"])]
        rows.append([r["label"], r["verdict"], str(r["support"]), *rates])
        rows[-1] += [f"{r['threshold']:.2f}"] if "threshold" in r else []
        advice.setdefault(r["advice"], []).append(r["label"])
    header += ["Threshold"] if "threshold" in labels[0] else []
    helps = (f"{what.capitalize()}: {some(names)}." for what, names in advice.items() if what)
    return Section("Each label, with 95% intervals", header, rows, " ".join(helps), 2)


def calibration_sections(summary: dict[str, Any]) -> list[Section]:
    sections = []
    if trials := summary["prompts"]:
        rows = [
            [_starred(t["wording"], t["chosen"]), str(t["documents"]), f"{t['log_loss']:.4f}"]
            for t in trials
        ]
        note = "* Chosen. Losses compare only over the same number of documents."
        sections.append(Section("Prompts tried", ["Prompt", "Documents", "Log loss"], rows, note))
    if routes := summary.get("routes"):
        rows = [
            [_starred(r["name"], r["chosen"]), duration(r["seconds"])]
            + ["–" if r[key] is None else points(r[key]) for key in ("micro_f1", "macro_f1")]
            for r in routes
        ]
        note = "* Chosen: the fastest that is not clearly less accurate."
        if any(route["micro_f1"] is None for route in routes):
            note += " – Too slow."
        header = ["Route", "Time for the corpus", "Micro-F1", "Macro-F1"]
        sections.append(Section("Routes, out of fold", header, rows, note))
    sections.append(
        f1_section(f"Out-of-fold F1 on {summary['documents']:,} dev documents", summary)
    )
    sections.append(label_section(summary))
    measured = ((name, its) for name, its in summary["shortcuts"].items() if "speed_up" in its)
    return sections + [shortcut_section(*each) for each in measured]


def error_sections(
    test: Labelled, probabilities: np.ndarray, predicted: np.ndarray
) -> list[Section]:
    gold = Gold.of(test.targets)
    names = [label.name for label in test.labels]
    confused = [
        [c["missed"], c["given"], str(c["documents"])] for c in confusions(names, gold, predicted)
    ]
    # A probability of zero marks a pair that was not scored, which is no confident mistake.
    wrong = (gold.truth != predicted) & gold.known & (probabilities > 0)
    confidence = np.where(wrong, np.abs(probabilities - gold.truth), -1)
    mistakes = []
    for row in np.argsort(-confidence.max(axis=1), kind="stable")[:_MISTAKES]:
        column = confidence[row].argmax()
        document = test.documents[row]
        if wrong[row, column]:
            what = f"{'missed' if test.targets[row, column] else 'wrongly gave'} {names[column]}"
            text = excerpt(document.text, _EXCERPT)
            its = "; ".join(np.array(names)[test.targets[row] == 1]) or "none"
            mistakes.append([document.id, text, its, what, f"{probabilities[row, column]:.3f}"])
    return [
        Section(
            "Labels confused with each other",
            ["Missed", "Given instead", "Documents"],
            confused,
            text_columns=2,
        ),
        Section(
            "The most confident mistakes",
            ["Id", "Text", "Gold labels", "Mistake", "Probability"],
            mistakes,
            "Some of these may be mistakes in the gold labels.",
            text_columns=4,
        ),
    ]
