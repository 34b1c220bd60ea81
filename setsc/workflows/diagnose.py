"""Checks on a set-up, to be made before a long run. Each finding says what to try."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice

import numpy as np

from setsc.engine.hints import hints
from setsc.engine.inspecting import Answers, Inspector, PseudoLikelihood, Slot
from setsc.engine.observing import as_read
from setsc.errors import SetscError
from setsc.files.write.predictions import Predictions
from setsc.jobs.hosts import LocalHost
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.scoring import self_check
from setsc.scoring.kinds.language import LanguageModel, MaskSlotModel
from setsc.scoring.spec import ScorerSpec

_SLOT_GAP = 0.25
_LOW_MASS = 0.5
_CORRELATED = 0.95
_ALIKE_IN_SPELLING = 0.9
_ENOUGH_DOCUMENTS = 10
_MOST_DUPLICATES = 20


@dataclass(frozen=True)
class Finding:
    found: str
    advice: str


@dataclass
class Diagnosis:
    documents: int
    label_rates: dict[str, float]
    near_duplicates: list[tuple[str, str]]
    obvious_texts_matched: int | None  # in the model's self-check
    answers: Answers | None = None
    slots: list[Slot] | None = None
    pseudo_likelihood: PseudoLikelihood | None = None
    findings: list[Finding] = field(default_factory=list)


def diagnose(runtime: Runtime, profile: Profile, texts: Sequence[str]) -> Diagnosis:
    """The checks that look inside a model are made on an ensemble's first."""
    spec = profile.recipe.scorers[0]
    outcome = runtime.predict(profile, texts, "Scoring")
    rates = dict(zip(profile.names, outcome.chosen.mean(axis=0).tolist(), strict=True))
    duplicates = _near_duplicates(profile, outcome)
    matched = None if profile.recipe.static else _self_check(runtime, spec)
    findings = [Finding(*hint) for hint in hints(profile.recipe, texts)]
    findings += _constant_labels(rates, len(texts))
    if matched is not None and matched < len(self_check.OBVIOUS):
        findings.append(Finding(self_check.complaint(spec, matched), self_check.ADVICE))
    for first, second in duplicates:
        advice = "Merge them, or give each a description that tells them apart."
        findings.append(Finding(f"{first!r} and {second!r} are near-duplicates.", advice))

    diagnosis = Diagnosis(len(texts), rates, duplicates, matched, findings=findings)
    if isinstance(spec, LanguageModel):
        read = as_read(profile.recipe, texts)
        inspector = Inspector(runtime.runner, read, profile.recipe.phrases, runtime.settings.seed)
        _look_inside(inspector, spec, diagnosis)
    return diagnosis


def _self_check(runtime: Runtime, spec: ScorerSpec) -> int | None:
    if self_check.remembered(spec) is None:  # The scores came from the cache, or from workers.
        LocalHost(runtime.hardware.device).check(spec)
    return self_check.remembered(spec)


def _look_inside(inspector: Inspector, spec: LanguageModel, diagnosis: Diagnosis) -> None:
    singly = replace(spec, mode="per-label", read_once=False)
    diagnosis.answers = inspector.answers(singly)
    diagnosis.findings += _answer_findings(diagnosis.answers)
    if isinstance(singly, MaskSlotModel):
        try:
            diagnosis.slots = inspector.slots(singly)
            diagnosis.findings += _slot_findings(diagnosis.slots)
        except SetscError as error:
            finding = Finding(f"All-masked mode cannot run. {error}", "Keep --mode per-label.")
            diagnosis.findings.append(finding)
    if isinstance(spec, MaskSlotModel) and spec.mode == "jsr":
        diagnosis.pseudo_likelihood = inspector.pseudo_likelihood(spec)


def _constant_labels(rates: dict[str, float], documents: int) -> Iterator[Finding]:
    if always := [name for name, rate in rates.items() if rate >= 0.95]:
        yield Finding(
            f"Given to nearly every document: {', '.join(always)}.",
            "Run `setsc calibrate`, which removes a label's bias, or narrow its description.",
        )
    if never := [name for name, rate in rates.items() if rate == 0]:
        yield Finding(
            f"Given to none of the {documents} documents: {', '.join(never)}.",
            "If they are not simply rare, describe them in the documents' own words, or calibrate.",
        )


def _near_duplicates(profile: Profile, outcome: Predictions) -> list[tuple[str, str]]:
    """Labels that read alike, or whose scores move together."""
    together = _move_together(outcome)
    words = [" ".join(sorted(phrase.casefold().split())) for phrase in profile.recipe.phrases]

    def are_alike(first: int, second: int) -> bool:
        if together[first, second]:
            return True
        match = difflib.SequenceMatcher(None, words[first], words[second])
        return match.quick_ratio() >= _ALIKE_IN_SPELLING and match.ratio() >= _ALIKE_IN_SPELLING

    names = profile.names
    alike = (pair for pair in combinations(range(len(names)), 2) if are_alike(*pair))
    return [(names[first], names[second]) for first, second in islice(alike, _MOST_DUPLICATES)]


def _move_together(outcome: Predictions) -> np.ndarray:
    """[labels, labels]: whether two scores are correlated, even beyond what all labels share."""
    documents, labels = outcome.scores.shape
    if documents < _ENOUGH_DOCUMENTS or labels < 2:
        return np.zeros((labels, labels), bool)
    has_gaps = np.isnan(outcome.scores).any()
    values = outcome.probabilities if has_gaps else outcome.scores.astype(float)
    views = [values]
    if labels > 2:
        views.append(values - values.mean(axis=1, keepdims=True))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.all([np.corrcoef(view.T) >= _CORRELATED for view in views], axis=0)


def _answer_findings(answers: Answers) -> Iterator[Finding]:
    if answers.mass < _LOW_MASS:
        yield Finding(
            f"Only {answers.mass:.1%} of the probability is on the answer words; "
            f"the model would most like to say {answers.top[0].token!r}.",
            "Try --prompt chat, an instruction-tuned model, or a prompt file whose "
            "`answers` are words that the model does say.",
        )


def _slot_findings(slots: list[Slot]) -> Iterator[Finding]:
    rates = np.array([slot.all_masked for slot in slots])
    usual = float(np.median(rates))
    oddest = max(slots, key=lambda slot: abs(slot.all_masked - usual))
    singly = float(np.mean([slot.per_label for slot in slots]))
    if abs(oddest.all_masked - usual) > _SLOT_GAP:
        yield Finding(
            f"In all-masked mode slot {oddest.slot} says yes to {oddest.all_masked:.0%} of "
            f"documents, where the median slot says yes to {usual:.0%}: the answer follows the "
            "position.",
            "Keep --mode per-label, or spread the bias with --mode permuted.",
        )
    if abs(rates.mean() - singly) > _SLOT_GAP:
        yield Finding(
            f"All-masked mode says yes to {rates.mean():.0%} of pairs, "
            f"and per-label to {singly:.0%}.",
            "Keep --mode per-label, or calibrate in the mode that you will use.",
        )
