"""The mistakes that a report shows: confused labels, and each label's own, worst label first."""

import numpy as np

from setsc.evaluation.metrics import confusions
from setsc.evaluation.results import Rating
from setsc.reports.sections import Section
from setsc.wording import excerpt

_EACH_KIND = 5
_MOST_LABELS = 100
_EXCERPT = 400


def mistake_sections(result: Rating) -> list[Section]:
    names = result.profile.names
    confused = [
        [names[each.missed], names[each.given], str(each.documents)]
        for each in confusions(result.gold, result.decisions.chosen)
    ]
    header = ["Missed", "Given instead", "Documents"]
    sections = [Section("Labels confused with each other", header, confused, text_columns=2)]
    erring = ((result.gold.truth != result.decisions.chosen) & result.gold.known).any(axis=0)
    trust = list(result.trust.values())
    worst_first = sorted(
        np.flatnonzero(erring).tolist(),
        key=lambda n: (trust[n].verdict == "unknown", trust[n].f1 or 0),
    )
    return sections + [_of_label(result, label) for label in worst_first[:_MOST_LABELS]]


def _of_label(result: Rating, label: int) -> Section:
    names = np.array(result.profile.names)
    truth = result.gold.truth
    p = result.decisions.probabilities[:, label]
    chosen = result.decisions.chosen[:, label]
    missed = np.flatnonzero(truth[:, label] & ~chosen)
    wrong = np.flatnonzero((result.gold.targets[:, label] == 0) & chosen)
    surest = {
        "missed": missed[np.argsort(p[missed])],
        "wrongly given": wrong[np.argsort(-p[wrong])],
    }
    rows = []
    for what, found in surest.items():
        for row in found[:_EACH_KIND].tolist():
            document = result.rows.documents[row]
            gold = "; ".join(names[truth[row]]) or "none"
            given = "; ".join(names[result.decisions.chosen[row]]) or "none"
            text = excerpt(document.text, _EXCERPT)
            rows.append([what, text, gold, given, document.id, f"{p[row]:.2f}"])
    note = (
        f"Missed in {len(missed):,}, and wrongly given to {len(wrong):,}. The surest are shown, "
        "and in some the person's label may be the mistake."
    )
    header = ["Mistake", "Text", "True labels", "Labels given", "Id", "Probability"]
    name = str(names[label])
    return Section(f"Mistakes in {name}", header, rows, note, text_columns=5, label=name)
