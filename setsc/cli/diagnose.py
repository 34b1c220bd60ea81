"""`setsc diagnose`"""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from setsc.cli import inputs
from setsc.cli.flags import SCORING
from setsc.cli.inputs import Labelling, Reading, started
from setsc.cli.terminal import out, say, show
from setsc.data.read.documents import Corpus
from setsc.data.sampling import seeded_sample
from setsc.data.write.writers import to_json
from setsc.messages import SetscError
from setsc.report.sections import Section
from setsc.scoring.hosts import OBVIOUS
from setsc.settings import Settings
from setsc.workflows import diagnose as workflow
from setsc.workflows.diagnose import Diagnosis


def diagnose(
    *,
    sources: inputs.Sources = None,
    texts: list[str] | None = None,
    reading: Reading,
    limit: int = 50,
    labelling: Labelling,
    profile_file: Path | None = None,
    as_json: bool = False,
    settings: Annotated[Settings, SCORING],
) -> None:
    """Check a model, prompt and label list on a sample, before a long run."""
    corpus = Corpus(sources, reading, texts)
    drawn = seeded_sample((d.text for d in corpus if d.text.strip()), limit, settings.seed)
    if not drawn:
        raise SetscError(f"{corpus.name} has no documents with text. Check --text-column.")
    labels, saved = inputs.labels_or_profile(labelling, profile_file, reading, settings)
    with started(settings, labels, saved, corpus, texts=drawn) as (runtime, profile):
        diagnosis = workflow.diagnose(runtime, profile, drawn)
    if as_json:
        print(to_json(_as_json(diagnosis)))
    else:
        _show(diagnosis)


def _as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    record = {key: value for key, value in asdict(diagnosis).items() if value is not None}
    if (matched := record.pop("obvious_texts_matched", None)) is not None:
        record["self_check"] = {"right": matched, "texts": len(OBVIOUS)}
    record["findings"] = [{"found": found, "try": advice} for found, advice in diagnosis.findings]
    return record


def _show(diagnosis: Diagnosis) -> None:
    out.print()
    for section in _sections(diagnosis):
        show(section)
    if (matched := diagnosis.obvious_texts_matched) is not None:
        right = f"{matched} of {len(OBVIOUS)}"
        say(f"Self-check: the model matches {right} obvious texts.", console=out)
    say("Findings" if diagnosis.findings else "No problems found.", "bold", out)
    for found, advice in diagnosis.findings:
        say(f"- {found}", "yellow", out)
        say(f"  {advice}", console=out)


def _sections(diagnosis: Diagnosis) -> Iterator[Section]:
    rows = [[name, _plotted(rate)] for name, rate in diagnosis.label_rates.items()]
    title = f"How often each label is given, in {diagnosis.documents} documents"
    yield Section(title, ["Label", "Share"], rows)
    if answers := diagnosis.answers:
        rows = [[repr(each.token), f"{each.probability:.1%}"] for each in answers.top]
        note = f"{' and '.join(map(repr, answers.words))} together get {answers.mass:.1%}."
        yield Section("What the model would say", ["Token", "Probability"], rows, note)
    if slots := diagnosis.slots:
        rows = [[str(s.slot), _plotted(s.all_masked), _plotted(s.per_label)] for s in slots]
        header = ["Slot", "All-masked", "The same labels, per-label"]
        yield Section("Yes rate of each slot, over shuffled label orders", header, rows)
    if likelihood := diagnosis.pseudo_likelihood:
        rows = [["per-label", f"{likelihood.per_label:.2f}"], ["jsr", f"{likelihood.jsr:.2f}"]]
        yield Section("Mean pseudo-likelihood of the label sets", ["From", "Log-probability"], rows)


def _plotted(share: float) -> str:
    return f"{'█' * round(share * 20):·<20} {share:4.0%}"
