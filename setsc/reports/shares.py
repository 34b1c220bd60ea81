"""How common each label is in a corpus, and the page that shows it."""

import datetime
import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from setsc.calibration.audit import Residuals, Trust
from setsc.files.read.documents import Document
from setsc.files.write.predictions import Prediction
from setsc.reports.pages import page
from setsc.reports.sections import Section, label_section
from setsc.reports.summary import Summary, Tally
from setsc.wording import excerpt, some

GROUPS_ASSUME = "A group's interval assumes that the model errs there as it does on dev as a whole."
NOT_APPLYING = "does not apply"
_EXAMPLES = 3
_EXCERPT = 300
_PAIRS_SHOWN = 10
_LABELS_PAIRED = 20
_CHARTS = 24
_PERIODS_SHOWN = 120
_GROUPS_SHOWN = 12


@dataclass(frozen=True)
class Shares:
    residuals: Mapping[str, Residuals]

    def __call__(self, name: str, tally: Tally) -> tuple[float, float, float] | None:
        if name not in self.residuals or not (count := tally.with_text):
            return None
        found = self.residuals[name].share(
            count, tally.expected[name] / count, tally.doubt[name] / count
        )
        share, low, high = (each * count / tally.documents for each in found)
        return share, low, high

    def warning(self, tally: Tally) -> str | None:
        count = tally.with_text
        unlike = [
            n
            for n, its in self.residuals.items()
            if count and its.is_unlike(count, tally.expected[n] / count)
        ]
        if not unlike:
            return None
        return (
            f"These documents look unlike the dev set in: {some(unlike, 8)}. The estimated shares "
            "may be off. Calibrate on a random sample of them."
        )


def outdated_warning(labels: Sequence[str]) -> str | None:
    if not labels:
        return None
    return (
        f"The stored verdicts do not apply to: {some(labels, 8)}. They were measured at other "
        "thresholds or limits. `setsc eval` measures these."
    )


class Highlights:
    """Labels that occur together, and each label's surest examples, in bounded memory."""

    def __init__(self) -> None:
        self.pairs: Counter[tuple[str, str]] = Counter()
        self.examples: dict[str, list[tuple[float, str, str]]] = {}

    def add(self, document: Document, prediction: Prediction) -> None:
        self.pairs.update(combinations(sorted(prediction.labels[:_LABELS_PAIRED]), 2))
        text = excerpt(document.text, _EXCERPT)
        for name in prediction.labels if text.strip() else ():
            best = self.examples.setdefault(name, [])
            p = prediction.probabilities.get(name, 0.0)
            if all(text != other for _, _, other in best):
                push = heapq.heappush if len(best) < _EXAMPLES else heapq.heappushpop
                push(best, (p, document.id[:80], text))


def corpus_page(
    title: str,
    notes: Sequence[str],
    summary: Summary,
    highlights: Highlights,
    shares: Shares,
    trust: Mapping[str, Trust],
    outdated: Sequence[str],
) -> str:
    """`outdated` names the labels whose verdicts do not apply to this run."""
    verdicts: dict[str, str] = {name: each.verdict for name, each in trust.items()}
    verdicts |= dict.fromkeys(outdated, NOT_APPLYING)
    trust = {name: each for name, each in trust.items() if name not in outdated}
    total = summary.total

    def row(name: str, tally: Tally, shown: str) -> dict[str, Any]:
        counted = tally.counts[name] / max(tally.documents, 1)
        share, low, high = shares(name, tally) or (counted, None, None)
        interval = "" if low is None or high is None else f" ({100 * low:.1f}–{100 * high:.1f})"
        found = {"name": shown, "share": share, "low": low, "high": high}
        return found | {"text": f"{share:.1%}{interval}"}

    def chart(rows: list[dict[str, Any]]) -> dict[str, Any]:
        highest = max(each["high"] or each["share"] for each in rows)
        return {"rows": rows, "top": max(math.ceil(highest * 10), 1) / 10}

    rows: list[dict[str, Any]] = [
        row(n, total, n) | {"verdict": verdicts.get(n, "")} for n in summary.names
    ]
    rows.sort(key=lambda each: -each["share"])
    ranked = [each["name"] for each in rows]
    note = "The share of documents that were given each label, which is not how common it truly is."
    if shares.residuals:
        note = (
            "The estimated true share, with its 95% interval; a share without one is a plain "
            "count. The verdict says how far to trust the label on a single document."
        )
    trends = None
    if summary.by and (groups := _groups_shown(summary)):
        is_time = bool(summary.by.period)
        charts = [
            chart([row(name, summary.groups[g], excerpt(g, 40) or "(empty)") for g in groups])
            | {"name": name}
            for name in ranked[:_CHARTS]
        ]
        said = [GROUPS_ASSUME] if shares.residuals else []
        if ranked[_CHARTS:] or len(groups) < len(summary.groups):
            said.append(
                f"Shown: {len(charts)} labels, and {len(groups)} of {len(summary.groups)} groups."
            )
        trends = {
            "column": summary.by.column,
            "is_time": is_time,
            "charts": charts,
            "note": " ".join(said),
        }
        trends["places"] = _places(groups) if is_time else []

    sections = [_together(highlights.pairs, total)]
    if trust:
        table = label_section({name: trust[name] for name in ranked if name in trust})
        title_of_table = "How far to trust each label, from held-out dev rows"
        sections.append(replace(table, title=title_of_table))
    figures = {"documents": f"{total.documents:,}", "labels": f"{len(summary.names):,}"}
    figures["labels a document"] = f"{total.counts.total() / max(total.documents, 1):.1f}"
    examples = {
        n: [each[1:] for each in sorted(highlights.examples[n], reverse=True)]
        for n in ranked
        if n in highlights.examples
    }
    warnings = list(
        filter(None, [summary.about_blanks, shares.warning(total), outdated_warning(outdated)])
    )
    found = {"shares": chart(rows) | {"note": note}, "trends": trends, "examples": examples}
    return page(title, notes, warnings, figures, sections, **found)


def _groups_shown(summary: Summary) -> list[str]:
    if summary.by and summary.by.period:
        return sorted(filter(None, summary.groups))[-_PERIODS_SHOWN:]
    return heapq.nlargest(_GROUPS_SHOWN, summary.groups, lambda g: summary.groups[g].documents)


def _places(periods: Sequence[str]) -> list[float]:
    """From 0 to 1, by date, so that a month without documents leaves a gap."""
    days = [datetime.date.fromisoformat(f"{period}-01-01"[:10]).toordinal() for period in periods]
    return [(day - days[0]) / max(days[-1] - days[0], 1) for day in days]


def _together(pairs: Counter[tuple[str, str]], total: Tally) -> Section:
    rows = [
        [
            a,
            b,
            f"{count:,}",
            f"{count * total.documents / (total.counts[a] * total.counts[b]):.1f}×",
        ]
        for (a, b), count in pairs.most_common(_PAIRS_SHOWN)
    ]
    header = ["Label", "With", "Documents", "Against chance"]
    return Section("Labels that occur together", header, rows, text_columns=2)
