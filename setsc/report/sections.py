"""What `calibrate` and `eval` found, as tables that the terminal, Markdown and HTML all show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import PurePath

import numpy as np

from setsc.data.sheets.settling import Overlap
from setsc.heads.trust import Trust
from setsc.messages import counted, duration, excerpt, some
from setsc.report import metrics
from setsc.report.benchmarks import RECIPE_DIFFERENCES, Benchmark
from setsc.report.metrics import Ceilings, F1Change, Interval, LabelChange, Measures, ShortcutCost
from setsc.report.ratings import Calibrated, Evaluated, Rating, Results, RouteRating, Trial, Variant

_F1_COLUMNS = ("Micro-F1", "Macro-F1")
_LABEL_TERMS = (
    "Support is the number of rows that truly have the label. Precision is the percentage "
    "of the labels given that were right, and recall the percentage of the true ones that were "
    "found, each with its 95% interval. F1 combines the two. A label is unknown if it has under 5 "
    "examples, and poor if either figure is under 50. It is good if both reach 80 and both "
    "intervals start at 60 or more. Any other is fair."
)
_METHOD_TERMS = (
    "F1, from 0 to 100, combines how many of the labels given were right with how many of the true "
    "ones were found. Micro-F1 counts every decision alike, and macro-F1 every label. ECE is the "
    "mean gap between a stated probability and how often it came true."
)
_OTHER_TERMS = (
    "Samples F1 and Jaccard say how much a document's given and true labels overlap, and exact "
    "match how often they are the same. Hamming is the share of wrong decisions, and Brier the "
    "mean squared error of the probabilities; for those two, lower is better."
)
_MOST_MISTAKES = 2500  # of each kind, which keeps a page within its size
_MOST_LABELS = 100
_EXCERPT = 400


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # the leading ones; the rest hold numbers
    terms: str = ""  # what its columns mean, for a page whose reader may not know them
    label: str = ""  # if it is about one, which then leads here from the other tables


def points(rate: float | None, sign: str = "") -> str:
    return "–" if rate is None else f"{100 * rate:{sign}.1f}"


def lead(measures: Measures) -> str:
    return (
        f"Of the labels given, {measures.precision:.0%} were right, and {measures.recall:.0%} "
        "of the true labels were found."
    )


def what_was_chosen(result: Calibrated) -> str:
    profile = result.profile
    models = " and ".join(PurePath(spec.model).name for spec in profile.recipe.scorers)
    said = f"Chosen: {models}, {'static student' if profile.recipe.static else profile.method}"
    for route in result.routes:
        if route.chosen:
            said += f", which labels the corpus in about {duration(route.seconds)}"
            said += ", with its teaching" if profile.recipe.static else ""
    for name, cost in result.shortcuts.items():
        changed = f"{cost.agreement.decisions_changed:.1%} of decisions"
        said += f"; {name.replace('_', '-')} is {cost.speed_up:.1f}× as fast, and changes {changed}"
    return f"{said}."


def calibration_sections(result: Calibrated) -> list[Section]:
    sections = []
    if result.trials:
        sections.append(_prompts_tried(result.trials))
    if result.routes:
        sections.append(_routes(result.routes))
    title = f"Out-of-fold F1 on {result.measures.documents:,} dev documents"
    sections.append(_methods(title, result))
    sections.append(label_section(result.trust, result.profile.head.thresholds.tolist()))
    if result.answers:
        sections.append(questions_section(result))
    if result.overlap:
        sections.append(overlap_section(result.overlap, len(result.overlap.unsettled)))
    if result.changes is not None:
        sections.append(change_section(result.trust, result.changes))
    return sections + [shortcut_section(name, cost) for name, cost in result.shortcuts.items()]


def evaluation_sections(result: Evaluated) -> list[Section]:
    """All but the table of labels, which may be long."""
    methods = _methods(f"F1 on {result.measures.documents:,} documents", result)
    baseline = result.baseline
    row = _rated_row("baseline", baseline.measures)
    note = f"{methods.note} The baseline always gives the commonest labels of {baseline.source}"
    note += f": {some(baseline.labels, 5)}."
    sections = [replace(methods, rows=[*methods.rows, row], note=note)]
    if result.drift:
        sections.insert(0, _against_the_stored(result))
    if result.against_temperature:
        sections.append(_against_the_paper(result))
    sections.append(_other_metrics(result.methods))
    if result.prompts:
        sections.append(_variants("Each prompt", "Prompt", result.prompts))
    if result.members:
        sections.append(_variants("Each model alone", "Model", result.members))
    if result.benchmark:
        sections.append(_published(result.benchmark))
    if result.shortlist:
        sections.append(_ceilings(result.shortlist, result.profile.names))
    return sections


def label_section(trust: Mapping[str, Trust], thresholds: Sequence[float] = ()) -> Section:
    header = ["Label", "Verdict", "To mend it", "Support", "Precision", "Recall", "F1"]
    rows = []
    for name, label in trust.items():
        precision = _percent(label.precision, label.precision_interval)
        recall = _percent(label.recall, label.recall_interval)
        figures = [str(label.support), precision, recall, points(label.f1)]
        rows.append([name, label.verdict, label.advice, *figures])
    if thresholds:
        header.append("Threshold")
        for row, threshold in zip(rows, thresholds, strict=True):
            row.append(f"{threshold:.2f}")
    return Section("Each label, with 95% intervals", header, rows, "", 3, _LABEL_TERMS)


def questions_section(result: Calibrated) -> Section:
    before, after = result.bought
    rated = [f"{each.labels_rated} of {len(result.trust)}" for each in (before, after)]
    rows = [
        ["Labels with a verdict", *rated],
        ["Precision's interval", points(before.precision_width), points(after.precision_width)],
        ["Recall's interval", points(before.recall_width), points(after.recall_width)],
    ]
    note = (
        "Before is from the random rows alone. An interval is given by its median width, in "
        "points, over the labels that were asked about."
    )
    title = f"What {counted(result.answers, 'answer')} bought"
    return Section(title, ["Measure", "Before", "After"], rows, note)


def change_section(trust: Mapping[str, Trust], changes: Mapping[str, LabelChange]) -> Section:
    rows = []
    for name, label in trust.items():
        if (change := changes.get(name)) and change.after.support:
            both = zip(_rates(change.before), _rates(change.after), strict=True)
            figures = [f"{old} → {new}" for old, new in both]
            rows.append([name, label.verdict, label.advice, *figures, change.change])
        else:
            moved = "–" if change else "new"
            rows.append([name, label.verdict, label.advice, *_rates(label), moved])
    header = ["Label", "Verdict", "To mend it", "Precision", "Recall", "F1", "Change"]
    note = "Before → after, on the same random rows. An unclear change may be mere chance."
    return Section("Each label, before and after", header, rows, note, 3)


def about_baseline(result: Evaluated) -> str:
    """Nothing, if the result clearly beats it."""
    method = result.profile.method
    baseline = result.baseline
    if baseline.is_beaten_by(method):
        return ""
    how = "clearly beat" if baseline.leads[method].micro_f1 > 0 else "beat"
    ours, theirs = (points(each.micro_f1) for each in (result.methods[method], baseline.measures))
    return (
        f"This does not {how} the baseline of always giving {some(baseline.labels, 5)}: its "
        f"micro-F1 is {ours}, against {theirs}."
    )


def table_section(results: Results) -> Section:
    """The paper's table, of `eval all`."""
    rows = []
    notes = ["Each model has the paper's calibration, and then the method that setsc would choose."]
    marks = set()
    for name, by_model in results.items():
        own = []
        (first_name, first), *_ = by_model.items()
        changes = {m: each.against_first for m, each in by_model.items() if each.against_first}
        for model, result in by_model.items():
            for method in dict.fromkeys(["temperature", result.profile.method]):
                mark = " †" * (not result.baseline.is_beaten_by(method))
                marks.add(mark)
                system = model if method == "temperature" else f"{model}, {method}"
                own.append([system + mark, *_f1_cells(result.methods[method])])
        own += [[f"{model} − {first_name}", *_f1_cells(c, "+")] for model, c in changes.items()]
        baseline = first.baseline
        own.append([f"Baseline: always {some(baseline.labels, 2)}", *_f1_cells(baseline.measures)])
        assert first.benchmark
        published = _published(first.benchmark).rows
        own += [[f"Published: {system}", *figures] for system, *figures in published]
        rows += [[name if row is own[0] else "", *row] for row in own]
        notes.append(f"{name}, {first.measures.documents:,} rows: {first.benchmark.comparable}")
    notes[1:1] = ["† It does not clearly beat the baseline on micro-F1."] * any(marks)
    header = ["Benchmark", "System", *_F1_COLUMNS]
    note = "\n".join([*notes, RECIPE_DIFFERENCES])
    return Section("Test F1, with 95% intervals", header, rows, note, 2)


def alerts(result: Rating) -> list[str]:
    """What stands in bold above the tables."""
    if not isinstance(result, Evaluated):
        return []
    return list(filter(None, [about_baseline(result), _what_fell(result)]))


def _what_fell(result: Evaluated) -> str:
    """Nothing, unless there are stored figures."""
    fallen = [f"{name} ({' and '.join(d.fell)})" for name, d in result.drift.items() if d.fell]
    if fallen:
        return (
            f"Clearly worse than when the profile was made: {some(fallen, 8)}. Calibrate again, "
            "with these rows beside the earlier ones."
        )
    said = "No label is clearly worse than when the profile was made, as far as these rows show."
    return said if result.drift else ""


def _against_the_stored(result: Evaluated) -> Section:
    rows = []
    for name, drift in sorted(result.drift.items(), key=lambda entry: not entry[1].fell):
        both = zip(_rates(drift.stored), _rates(drift.now), strict=True)
        supports = drift.stored.support, drift.now.support
        figures = [f"{old} → {new}" for old, new in [supports, *both]]
        rows.append([name, "fell" if drift.fell else "unclear", *figures])
    header = ["Label", "Change", "Support", "Precision", "Recall", "F1"]
    note = "Stored in the profile → on these rows. An unclear change may be mere chance."
    return Section("Each label, then and now", header, rows, note, 2)


def _rates(label: Trust) -> list[str]:
    """A label that no row knows has none."""
    is_rated = label.support or tuple(label.precision_interval) != (0, 1)
    rates = (label.precision, label.recall, label.f1)
    return [f"{100 * rate:.0f}" if is_rated and rate is not None else "–" for rate in rates]


def overlap_section(shared: Overlap, unsettled: int) -> Section:
    rows = [[name, "–" if k is None else f"{k:.2f}"] for name, k in shared.kappas.items()]
    note = _about_overlap(shared, unsettled)
    note += " Kappa is 1 for full agreement, and 0 for no more than chance."
    return Section("Agreement between the sheets", ["Label", "Cohen's kappa"], rows, note)


def overlap_in_short(shared: Overlap) -> str:
    known = {name: kappa for name, kappa in shared.kappas.items() if kappa is not None}
    lowest_first = [f"{name} {known[name]:.2f}" for name in sorted(known, key=known.__getitem__)]
    agreement = f" Agreement (Cohen's kappa): {some(lowest_first, 6)}." if known else ""
    return _about_overlap(shared, len(shared.unsettled)) + agreement


def _about_overlap(shared: Overlap, unsettled: int) -> str:
    return f"The sheets share {counted(shared.rows, 'row')}, with {unsettled:,} unsettled."


def shortcut_section(name: str, cost: ShortcutCost) -> Section:
    agreement = cost.agreement
    rows = [
        ["Speed-up, from a short timed sample", f"{cost.speed_up:.1f}×"],
        ["Decisions changed", f"{agreement.decisions_changed:.2%}"],
        ["Documents with the same label set", f"{agreement.same_label_set:.1%}"],
        ["Agreement, as micro-F1", points(agreement.micro_f1_against_exact)],
        ["Change in probability, mean", f"{agreement.mean_distance:.3f}"],
        ["Change in probability, largest", f"{agreement.largest_distance:.3f}"],
    ]
    if cost.f1:
        rows.append(["Change in micro-F1 on dev", points(cost.f1.micro_f1, "+")])
        rows.append(["Change in macro-F1 on dev", points(cost.f1.macro_f1, "+")])
    if cost.sampled:
        rows.append(["Dev documents compared, zero-shot", str(cost.sampled)])
    against = "its teacher" if cost.lessons else "exact scoring"
    title = f"The {name.replace('_', '-')} shortcut against {against}"
    return Section(title, ["Measure", "Value"], rows)


def _percent(rate: float | None, interval: Interval) -> str:
    if rate is None or tuple(interval) == (0, 1):
        return "–"
    low, high = interval
    return f"{100 * rate:.0f} ({100 * low:.0f}–{100 * high:.0f})"


def _starred(name: str, chosen: bool) -> str:
    return f"{name} *" if chosen else name


def _f1_cells(found: Measures | F1Change, sign: str = "") -> list[str]:
    both = [(found.micro_f1, found.micro_f1_interval), (found.macro_f1, found.macro_f1_interval)]
    return [f"{points(f1, sign)} ({points(low)} to {points(high)})" for f1, (low, high) in both]


def _rated_row(name: str, measures: Measures) -> list[str]:
    return [name, *_f1_cells(measures), f"{measures.ece:.3f}"]


def _methods(title: str, result: Rating) -> Section:
    profile = result.profile
    methods = result.methods.items()
    rows = [_rated_row(_starred(name, name == profile.method), each) for name, each in methods]
    is_few_shot = profile.recipe.method == "few-shot"
    kind = "few-shot: it learned from example texts" if is_few_shot else "zero-shot"
    note = f"* The chosen method, which is {kind}."
    header = ["Method", *_F1_COLUMNS, "ECE"]
    return Section(f"{title}, with 95% intervals", header, rows, note, terms=_METHOD_TERMS)


def _against_the_paper(result: Evaluated) -> Section:
    changes = result.against_temperature
    rows = [[method, *_f1_cells(change, "+")] for method, change in changes.items()]
    paper = "its convex mix" if len(result.profile.recipe.scorers) > 1 else "temperature"
    return Section(f"Against the paper's method ({paper}), paired", ["Method", *_F1_COLUMNS], rows)


def _other_metrics(methods: Mapping[str, Measures]) -> Section:
    rows = []
    for method, measures in methods.items():
        rates = map(points, (measures.samples_f1, measures.jaccard, measures.exact_match))
        rows.append([method, *rates, f"{measures.hamming_loss:.4f}", f"{measures.brier:.4f}"])
    header = ["Method", "Samples F1", "Jaccard", "Exact match", "Hamming", "Brier"]
    return Section("Other metrics", header, rows, terms=_OTHER_TERMS)


def _variants(title: str, heading: str, variants: Mapping[str, Variant]) -> Section:
    rows = [_rated_row(name, variant.measures) for name, variant in variants.items()]
    changes = ((name, variant.against_first) for name, variant in variants.items())
    first = next(iter(variants))
    rows += [[f"{name} − {first}", *_f1_cells(c, "+"), ""] for name, c in changes if c]
    methods = dict.fromkeys(variant.profile.method for variant in variants.values())
    return Section(title, [heading, *_F1_COLUMNS, "ECE"], rows, f"Method: {', '.join(methods)}.")


def _published(benchmark: Benchmark) -> Section:
    published = map(itemgetter("system", "micro_f1", "macro_f1"), benchmark.published)
    rows = [[system, points(micro), points(macro)] for system, micro, macro in published]
    title = f"Published on {benchmark.name}"
    return Section(title, ["System", *_F1_COLUMNS], rows, benchmark.caveats)


def _ceilings(ceilings: Ceilings, names: Sequence[str]) -> Section:
    labels = zip(names, ceilings.labels, strict=True)
    rows = [[name, str(own.support), points(own.recall), points(own.f1)] for name, own in labels]
    note = (
        f"Overall: recall at most {points(ceilings.recall)}, micro-F1 at most "
        f"{points(ceilings.micro_f1)}, macro-F1 at most {points(ceilings.macro_f1)}."
    )
    header = ["Label", "Support", "Recall", "F1"]
    return Section("Ceilings that the shortlist imposes", header, rows, note)


def _prompts_tried(trials: Sequence[Trial]) -> Section:
    rows = [[_starred(t.wording, t.chosen), str(t.documents), f"{t.log_loss:.4f}"] for t in trials]
    note = "* Chosen. The losses are of the rows fitted, and compare only over the same number."
    return Section("Prompts tried", ["Prompt", "Documents", "Log loss"], rows, note)


def _routes(routes: Sequence[RouteRating]) -> Section:
    rows = []
    for route in routes:
        figures = ["–" if f1 is None else points(f1) for f1 in (route.micro_f1, route.macro_f1)]
        rows.append([_starred(route.name, route.chosen), duration(route.seconds), *figures])
    note = "* Chosen: the fastest that is not clearly less accurate."
    note += " A static student's time includes its teaching."
    if any(route.micro_f1 is None for route in routes):
        note += " – Too slow, or no quicker than its teacher."
    header = ["Route", "Time for the corpus", *_F1_COLUMNS]
    return Section("Routes, out of fold", header, rows, note)


def mistake_sections(result: Rating) -> list[Section]:
    names = result.profile.names
    pairs = metrics.confusions(result.rows, result.decisions.chosen)
    confused = [[names[true], names[given], *map(str, counts)] for true, given, *counts in pairs]
    header = ["True label", "Wrongly given", "Documents", "With the true one missed"]
    sections = [Section("Labels confused with each other", header, confused, text_columns=2)]
    erring = ((result.rows.truth != result.decisions.chosen) & result.rows.known).any(axis=0)
    trust = list(result.trust.values())
    worst_first = np.flatnonzero(erring).tolist()
    worst_first.sort(key=lambda n: (trust[n].verdict == "unknown", trust[n].f1 or 0))
    shown = worst_first[:_MOST_LABELS]
    return sections + [_of_label(result, label, _MOST_MISTAKES // len(shown)) for label in shown]


def _of_label(result: Rating, label: int, most: int) -> Section:
    names = np.array(result.profile.names)
    truth = result.rows.truth
    p = result.decisions.probabilities[:, label]
    chosen = result.decisions.chosen[:, label]
    missed = np.flatnonzero(truth[:, label] & ~chosen)
    wrong = np.flatnonzero((result.rows.targets[:, label] == 0) & chosen)
    surest = {"missed": missed[np.argsort(p[missed])]}
    surest["wrongly given"] = wrong[np.argsort(-p[wrong])]
    rows = []
    for what, found in surest.items():
        for row in found[:most].tolist():
            document = result.rows.documents[row]
            gold = "; ".join(names[truth[row]]) or "none"
            given = "; ".join(names[result.decisions.chosen[row]]) or "none"
            text = excerpt(document.text, _EXCERPT)
            rows.append([what, text, gold, given, document.id, f"{p[row]:.2f}"])
    which = f"{most} of each are shown" if max(len(missed), len(wrong)) > most else "come first"
    note = (
        f"Missed in {len(missed):,}, and wrongly given to {len(wrong):,}. The surest {which}, "
        "and in some the person's label may be the mistake."
    )
    header = ["Mistake", "Text", "True labels", "Labels given", "Id", "Probability"]
    name = str(names[label])
    return Section(f"Mistakes in {name}", header, rows, note, text_columns=5, label=name)
