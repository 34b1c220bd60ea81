"""`setsc diagnose`"""

from typing import Annotated, Any

from setsc.cli import inputs, options
from setsc.cli.opening import started
from setsc.cli.options import SCORING, Labelling, Reading
from setsc.cli.terminal import bar, out, say, show
from setsc.errors import SetscError
from setsc.files.write.writers import to_json
from setsc.reports.sections import Section
from setsc.sampling import seeded_sample
from setsc.settings import Settings


def diagnose(
    *,
    sources: options.Sources = None,
    texts: options.Texts = None,
    reading: Reading,
    limit: Annotated[int, options.limit_option("Check a seeded sample of N documents (50).")] = 50,
    labelling: Labelling,
    profile_file: options.ProfileFile = None,
    as_json: options.AsJson = False,
    settings: Annotated[Settings, SCORING],
) -> None:
    """Check a model, prompt and label list on a sample, before a long run."""
    corpus = inputs.corpus(sources, reading, texts)
    drawn = seeded_sample((d.text for d in corpus if d.text.strip()), limit, settings.seed)
    if not drawn:
        raise SetscError(f"{corpus.name} has no documents with text. Check --text-column.")
    labels = inputs.labels(labelling, reading, settings)
    saved = inputs.saved_profile(profile_file)
    inputs.need_labels(labels, saved, settings)
    with started(settings, labels, saved, corpus) as (runtime, profile):
        report = runtime.diagnose(profile, drawn)
    if as_json:
        print(to_json(report))
    else:
        _show(report)


def _show(report: dict[str, Any]) -> None:
    def plotted(share: float) -> str:
        return f"{bar(share)} {share:4.0%}"

    out.print()
    rows = [[name, plotted(rate)] for name, rate in report["label_rates"].items()]
    show(
        Section(
            f"How often each label is given, in {report['documents']} documents",
            ["Label", "Share"],
            rows,
        )
    )
    if answers := report.get("answers"):
        rows = [[repr(entry["token"]), f"{entry['probability']:.1%}"] for entry in answers["top"]]
        note = f"{' and '.join(map(repr, answers['words']))} together get {answers['mass']:.1%}."
        show(Section("What the model would say", ["Token", "Probability"], rows, note))
    if slots := report.get("slots"):
        rows = [[str(s["slot"]), plotted(s["all_masked"]), plotted(s["per_label"])] for s in slots]
        header = ["Slot", "All-masked", "The same labels, per-label"]
        show(Section("Yes rate of each slot, over shuffled label orders", header, rows))
    if likelihoods := report.get("pseudo_likelihood"):
        rows = [[name.replace("_", "-"), f"{value:.2f}"] for name, value in likelihoods.items()]
        show(Section("Mean pseudo-likelihood of the label sets", ["From", "Log-probability"], rows))
    if check := report.get("self_check"):
        say(
            f"Self-check: the model matches {check['right']} of {check['texts']} obvious texts.",
            console=out,
        )
    say("Findings" if report["findings"] else "No problems found.", "bold", out)
    for finding in report["findings"]:
        say(f"- {finding['found']}", "yellow", out)
        say(f"  {finding['try']}", console=out)
