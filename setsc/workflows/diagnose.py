"""Checks on a set-up, to be made before a long run. Each finding says what to try."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from setsc.errors import SetscError
from setsc.jobs.hosts import LocalHost
from setsc.jobs.runner import Runner
from setsc.pipeline.hints import hints
from setsc.pipeline.predicting import as_read, predict, scoring_task
from setsc.profile import Profile
from setsc.scoring import self_check
from setsc.scoring.spec import ScorerSpec

_ORDERS = 8
_PAIRS_FOR_MASS = 32
_SLOT_GAP = 0.25
_LOW_MASS = 0.5
_CORRELATED = 0.95
_ENOUGH_DOCUMENTS = 10

Finding = dict[str, str]


def diagnose(runner: Runner, profile: Profile, texts: Sequence[str], seed: int) -> dict[str, Any]:
    """The checks that look inside a model are made on an ensemble's first."""
    spec = profile.scorers[0]
    phrases = profile.phrases
    with scoring_task(runner, profile, "Scoring", len(texts)):
        outcome = predict(runner, profile, texts)
    rates = dict(zip(profile.names, outcome.chosen.mean(axis=0).tolist(), strict=True))
    report: dict[str, Any] = {"documents": len(texts), "label_rates": rates}
    findings = [_finding(*hint) for hint in hints(profile, texts)]
    findings += _constant_labels(rates, len(texts))
    texts = as_read(profile, texts)
    here = LocalHost(runner.host.hardware.device)
    if self_check.remembered(spec) is None:  # The scores came from the cache, or from workers.
        here.scorer(spec)
    if (right := self_check.remembered(spec)) is not None:
        report["self_check"] = {"right": right, "texts": len(self_check.OBVIOUS)}
        if right < len(self_check.OBVIOUS):
            findings.append(_finding(self_check.complaint(spec, right), self_check.ADVICE))
    report["near_duplicates"] = _near_duplicates(profile, outcome.probabilities, outcome.scores)
    for first, second in report["near_duplicates"]:
        findings.append(
            _finding(
                f"{first!r} and {second!r} are near-duplicates.",
                "Merge them, or give each a description that tells them apart.",
            )
        )
    singly = replace(spec, mode="per-label", read_once=False)
    if spec.kind.says_words:
        report["answers"] = answers = _answer_mass(here, singly, texts, phrases, seed)
        if answers["mass"] < _LOW_MASS:
            findings.append(
                _finding(
                    f"Only {answers['mass']:.1%} of the probability is on the answer words; "
                    f"the model would most like to say {answers['top'][0]['token']!r}.",
                    "Try --prompt chat, an instruction-tuned model, or a prompt file whose "
                    "`answers` are words that the model does say.",
                )
            )
    if spec.kind.has_mask:
        try:
            report["slots"] = slots = _slot_rates(runner, singly, texts, phrases, seed)
            findings += _slot_findings(slots)
        except SetscError as error:
            findings.append(
                _finding(f"All-masked mode cannot run. {error}", "Keep --mode per-label.")
            )
    if spec.mode == "jsr":
        report["pseudo_likelihood"] = _pseudo_likelihoods(runner, spec, texts, phrases)
    return report | {"findings": findings}


def _finding(found: str, advice: str) -> Finding:
    return {"found": found, "try": advice}


def _constant_labels(rates: dict[str, float], documents: int) -> Iterator[Finding]:
    if always := [name for name, rate in rates.items() if rate >= 0.95]:
        yield _finding(
            f"Given to nearly every document: {', '.join(always)}.",
            "Run `setsc calibrate`, which removes a label's bias, or narrow its description.",
        )
    if never := [name for name, rate in rates.items() if rate == 0]:
        yield _finding(
            f"Given to none of the {documents} documents: {', '.join(never)}.",
            "If they are not simply rare, describe them in the documents' own words, or calibrate.",
        )


def _near_duplicates(
    profile: Profile, probabilities: np.ndarray, scores: np.ndarray
) -> list[list[str]]:
    """Labels that read alike, or whose scores move together beyond what all labels share."""
    count = len(profile.labels)
    together = np.zeros((count, count), bool)
    if len(scores) >= _ENOUGH_DOCUMENTS and count > 1:
        values = probabilities if np.isnan(scores).any() else scores.astype(float)
        views = [values, values - values.mean(axis=1, keepdims=True)] if count > 2 else [values]
        with np.errstate(invalid="ignore", divide="ignore"):
            together = np.all([np.corrcoef(view.T) >= _CORRELATED for view in views], axis=0)
    words = [" ".join(sorted(phrase.casefold().split())) for phrase in profile.phrases]

    def read_alike(a: int, b: int) -> bool:
        match = difflib.SequenceMatcher(None, words[a], words[b])
        return match.quick_ratio() >= 0.9 and match.ratio() >= 0.9

    names = profile.names
    pairs = combinations(range(count), 2)
    alike = ([names[a], names[b]] for a, b in pairs if together[a, b] or read_alike(a, b))
    return [pair for pair, _ in zip(alike, range(20), strict=False)]


def _answer_mass(
    host: LocalHost, spec: ScorerSpec, texts: Sequence[str], phrases: Sequence[str], seed: int
) -> dict[str, Any]:
    from setsc.scoring.per_label import Pair

    scorer = host.scorer(spec)
    turn = np.random.default_rng(seed).permutation(len(texts) * len(phrases))
    wanted = (turn < _PAIRS_FOR_MASS).reshape(len(texts), len(phrases))
    pairs = [pair for group in scorer.pairs(texts, phrases, wanted) for pair in group]
    batches = scorer.batcher.run(
        pairs, Pair.length, lambda batch: scorer.log_probabilities([p.request() for p in batch])
    )
    mean = np.mean([np.exp(result[0]) for _, results in batches for result in results], axis=0)
    decode = scorer.framer.tokenizer.decode
    return {
        "words": list(spec.prompt.answers),
        "mass": float(mean[scorer.framer.answers].sum()),
        "top": [
            {"token": decode([t]), "probability": float(mean[t])} for t in np.argsort(-mean)[:5]
        ],
    }


def _slot_rates(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], phrases: Sequence[str], seed: int
) -> list[dict[str, float]]:
    """Each slot's yes rate, beside the per-label yes rate of the labels that stood in it."""
    random = np.random.default_rng(seed)
    joint = replace(spec, mode="all-masked")
    orders = [random.permutation(len(phrases)) for _ in range(_ORDERS)]
    with runner.progress.task("Shuffling the labels", len(texts), _ORDERS + 1):
        lists = ([phrases[column] for column in order] for order in orders)
        masked = np.mean(
            [runner.scores(joint, texts, labels).scores >= 0 for labels in lists], (0, 1)
        )
        singly = (runner.scores(spec, texts, phrases).scores >= 0).mean(axis=0)[orders].mean(axis=0)
    return [
        {"slot": slot, "all_masked": float(a), "per_label": float(b)}
        for slot, (a, b) in enumerate(zip(masked, singly, strict=True), 1)
    ]


def _slot_findings(slots: list[dict[str, float]]) -> Iterator[Finding]:
    rates = np.array([slot["all_masked"] for slot in slots])
    odd = int(np.abs(rates - np.median(rates)).argmax())
    usual = float(np.median(rates))
    singly = float(np.mean([slot["per_label"] for slot in slots]))
    if abs(rates[odd] - usual) > _SLOT_GAP:
        yield _finding(
            f"In all-masked mode slot {odd + 1} says yes to {rates[odd]:.0%} of documents, where "
            f"the median slot says yes to {usual:.0%}: the answer follows the position.",
            "Keep --mode per-label, or spread the bias with --mode permuted.",
        )
    if abs(rates.mean() - singly) > _SLOT_GAP:
        yield _finding(
            f"All-masked mode says yes to {rates.mean():.0%} of pairs, "
            f"and per-label to {singly:.0%}.",
            "Keep --mode per-label, or calibrate in the mode that you will use.",
        )


def _pseudo_likelihoods(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], phrases: Sequence[str]
) -> dict[str, float]:
    """The mean for a document's label set before and after refinement, which seeks to raise it."""
    scorer = LocalHost(runner.host.hardware.device).scorer(spec)
    sheets = scorer.sheets(texts, phrases, np.ones((len(texts), len(phrases)), bool))
    found = {}
    for name, its in (("per_label", replace(spec, mode="per-label")), ("jsr", spec)):
        answers = runner.scores(its, texts, phrases).scores >= 0
        found[name] = float(np.mean([scorer.pseudo_likelihood(s, answers[s.row]) for s in sheets]))
    return found
