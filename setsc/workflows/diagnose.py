"""Checks on a set-up, to be made before a long run. Each finding says what to try."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, islice

import numpy as np

from setsc.data.predictions import Predictions
from setsc.fit.hints import hints
from setsc.fit.observing import as_read
from setsc.fit.runtime import Runtime
from setsc.messages import SetscError
from setsc.profile import Profile
from setsc.scoring import hosts
from setsc.scoring.hosts import Host
from setsc.scoring.kinds import LanguageModel, MaskSlotModel
from setsc.scoring.runner import Runner

_SLOT_GAP = 0.25
_LOW_MASS = 0.5
_CORRELATED = 0.95
_ALIKE_IN_SPELLING = 0.9
_ENOUGH_DOCUMENTS = 10
_MOST_DUPLICATES = 20
_ORDERS = 8
_PAIRS_FOR_MASS = 32
_TOKENS_SHOWN = 5


@dataclass(frozen=True)
class Token:
    token: str
    probability: float


@dataclass(frozen=True)
class Answers:
    words: list[str]  # for yes and no
    mass: float  # the probability that the two get together
    top: list[Token]  # what the model would most like to say


@dataclass(frozen=True)
class Slot:
    slot: int  # from 1
    all_masked: float  # how often it says yes
    per_label: float  # how often the labels that stood in it get a yes when asked alone


@dataclass(frozen=True)
class PseudoLikelihood:
    """The mean for a document's label set before and after refinement, which seeks to raise it."""

    per_label: float
    jsr: float


@dataclass(frozen=True)
class Inspector:
    """It runs here, since whole distributions are too large for the cache or for a worker."""

    runner: Runner
    texts: Sequence[str]
    phrases: Sequence[str]
    seed: int

    def answers(self, spec: LanguageModel) -> Answers:
        scorer = spec.backend().scorer(self.runner.host.hardware)
        shape = (len(self.texts), len(self.phrases))
        turn = np.random.default_rng(self.seed).permutation(shape[0] * shape[1]).reshape(shape)
        pairs = scorer.pairs(self.texts, self.phrases, turn < _PAIRS_FOR_MASS)
        batches = scorer.batcher.run(
            pairs.lengths, lambda batch: (batch, scorer.log_probabilities(pairs.whole(batch)))
        )
        mean = np.exp(np.concatenate([found[:, 0] for _, found in batches])).mean(axis=0)
        decode = scorer.framer.tokenizer.decode
        likeliest = np.argsort(-mean)[:_TOKENS_SHOWN]
        top = [Token(decode([token]), float(mean[token])) for token in likeliest]
        return Answers(list(spec.prompt.answers), float(mean[scorer.framer.answers].sum()), top)

    def slots(self, spec: MaskSlotModel) -> list[Slot]:
        """Over several shuffles of the labels."""
        random = np.random.default_rng(self.seed)
        joint = replace(spec, mode="all-masked")
        orders = [random.permutation(len(self.phrases)) for _ in range(_ORDERS)]
        shuffled = [[self.phrases[column] for column in order] for order in orders]
        with self.runner.progress.task("Shuffling the labels", len(self.texts), _ORDERS + 1):
            by_slot = np.mean([self._says_yes(joint, labels) for labels in shuffled], axis=(0, 1))
            by_label = self._says_yes(spec, self.phrases).mean(axis=0)
        rates = zip(by_slot.tolist(), by_label[orders].mean(axis=0).tolist(), strict=True)
        return [Slot(number, *both) for number, both in enumerate(rates, 1)]

    def pseudo_likelihood(self, spec: MaskSlotModel) -> PseudoLikelihood:
        scorer = spec.backend().scorer(self.runner.host.hardware)
        every_pair = np.ones((len(self.texts), len(self.phrases)), bool)
        listings = scorer.listings(self.texts, self.phrases, every_pair)

        def mean_of(answering: MaskSlotModel) -> float:
            answers = self._says_yes(answering, self.phrases)
            each = [scorer.pseudo_likelihood(listing, answers[listing.row]) for listing in listings]
            return float(np.mean(each))

        return PseudoLikelihood(mean_of(replace(spec, mode="per-label")), mean_of(spec))

    def _says_yes(self, spec: LanguageModel, labels: Sequence[str]) -> np.ndarray:
        return self.runner.scores(spec, self.texts, labels).scores >= 0


Problem = tuple[str, str]  # what was found, and what to try


@dataclass
class Diagnosis:
    documents: int
    label_rates: dict[str, float]
    near_duplicates: list[tuple[str, str]]
    obvious_texts_matched: int | None  # in the model's self-check
    answers: Answers | None = None
    slots: list[Slot] | None = None
    pseudo_likelihood: PseudoLikelihood | None = None
    findings: list[Problem] = field(default_factory=list)


def diagnose(runtime: Runtime, profile: Profile, texts: Sequence[str]) -> Diagnosis:
    """The checks that look inside a model are made on an ensemble's first."""
    spec = profile.recipe.scorers[0]
    outcome = runtime.predict(profile, texts, "Scoring")
    rates = dict(zip(profile.names, outcome.chosen.mean(axis=0).tolist(), strict=True))
    duplicates = _near_duplicates(profile, outcome)
    matched = None if spec.is_lookup else Host(runtime.hardware.device).matched(spec)
    findings = list(hints(profile.recipe, texts))
    findings += _constant_labels(rates, len(texts))
    if matched is not None and matched < len(hosts.OBVIOUS):
        findings.append((hosts.complaint(spec, matched), hosts.ADVICE))
    for first, second in duplicates:
        advice = "Merge them, or give each a description that tells them apart."
        findings.append((f"{first!r} and {second!r} are near-duplicates.", advice))

    diagnosis = Diagnosis(len(texts), rates, duplicates, matched, findings=findings)
    if isinstance(spec, LanguageModel):
        read = as_read(profile.recipe, texts)
        inspector = Inspector(runtime.runner, read, profile.recipe.phrases, runtime.settings.seed)
        _look_inside(inspector, spec, diagnosis)
    return diagnosis


def _look_inside(inspector: Inspector, spec: LanguageModel, diagnosis: Diagnosis) -> None:
    singly = replace(spec, mode="per-label", read_once=False)
    diagnosis.answers = inspector.answers(singly)
    diagnosis.findings += _answer_findings(diagnosis.answers)
    if isinstance(singly, MaskSlotModel):
        try:
            diagnosis.slots = inspector.slots(singly)
            diagnosis.findings += _slot_findings(diagnosis.slots)
        except SetscError as error:
            finding = (f"All-masked mode cannot run. {error}", "Keep --mode per-label.")
            diagnosis.findings.append(finding)
    if isinstance(spec, MaskSlotModel) and spec.mode == "jsr":
        diagnosis.pseudo_likelihood = inspector.pseudo_likelihood(spec)


def _constant_labels(rates: dict[str, float], documents: int) -> Iterator[Problem]:
    if always := [name for name, rate in rates.items() if rate >= 0.95]:
        yield (
            f"Given to nearly every document: {', '.join(always)}.",
            "Run `setsc calibrate`, which removes a label's bias, or narrow its description.",
        )
    if never := [name for name, rate in rates.items() if rate == 0]:
        yield (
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


def _answer_findings(answers: Answers) -> Iterator[Problem]:
    if answers.mass < _LOW_MASS:
        yield (
            f"Only {answers.mass:.1%} of the probability is on the answer words; "
            f"the model would most like to say {answers.top[0].token!r}.",
            "Try --prompt chat, an instruction-tuned model, or a prompt file whose "
            "`answers` are words that the model does say.",
        )


def _slot_findings(slots: list[Slot]) -> Iterator[Problem]:
    rates = np.array([slot.all_masked for slot in slots])
    usual = float(np.median(rates))
    oddest = max(slots, key=lambda slot: abs(slot.all_masked - usual))
    singly = float(np.mean([slot.per_label for slot in slots]))
    if abs(oddest.all_masked - usual) > _SLOT_GAP:
        yield (
            f"In all-masked mode slot {oddest.slot} says yes to {oddest.all_masked:.0%} of "
            f"documents, where the median slot says yes to {usual:.0%}: the answer follows the "
            "position.",
            "Keep --mode per-label, or spread the bias with --mode permuted.",
        )
    if abs(rates.mean() - singly) > _SLOT_GAP:
        yield (
            f"All-masked mode says yes to {rates.mean():.0%} of pairs, "
            f"and per-label to {singly:.0%}.",
            "Keep --mode per-label, or calibrate in the mode that you will use.",
        )
