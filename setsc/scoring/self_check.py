"""Pairs with obvious answers, which show a wrong mask, shift or tokenizer on a first use."""

import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from setsc.errors import SetscError
from setsc.scoring.spec import DEFAULT_MAX_TOKENS, ScorerSpec, Spec
from setsc.storage import recall, remember

log = logging.getLogger(__name__)

OBVIOUS = {
    "football": "The striker scored twice and won the cup final.",
    "cooking": "Fry the onions in butter, then add the rice.",
    "weather": "Heavy rain and strong winds are due tonight.",
    "music": "The band played three songs from its album.",
}
ADVICE = "Check that its weights, config and tokenizer belong together, or use another model."


# From a spec, texts and labels to their scores.
Score = Callable[[Spec, list[str], list[str]], np.ndarray]


def check_once(spec: Spec, score: Score[Spec]) -> None:
    """Warn of a model that fails, unless it has been checked before."""
    if remembered(spec) is not None:
        return
    right = check(spec, score)
    if right is None:
        return
    if right < len(OBVIOUS):
        log.warning("%s %s", complaint(spec, right), ADVICE)
    remember(_note(spec), str(right))


def remembered(spec: ScorerSpec) -> int | None:
    right = recall(_note(spec))
    return int(right) if right.isdecimal() else None


def complaint(spec: ScorerSpec, right: int) -> str:
    return (
        f"{spec.model} cannot tell obvious topics apart: it matched {right} of {len(OBVIOUS)} "
        "built-in texts, so its scores may mean nothing."
    )


def check(spec: Spec, score: Score[Spec]) -> int | None:
    """How many texts the model matches to their topics; None if it cannot be asked."""
    prompt = replace(
        spec.prompt,
        question="Is this text about {label}?",
        hypothesis="This text is about {label}.",
    )
    plain = replace(
        spec, prompt=prompt, mode="per-label", read_once=False, max_tokens=DEFAULT_MAX_TOKENS
    )
    try:
        scores = score(plain, list(OBVIOUS.values()), list(OBVIOUS))
    except SetscError:  # If it matters, the job itself will meet it.
        return None
    scores = scores - scores.mean(axis=0)  # Calibration removes a label's own bias too.
    return int((scores.argmax(axis=1) == np.arange(len(OBVIOUS))).sum())


def _note(spec: ScorerSpec) -> str:
    asked = json.dumps([spec.revision, spec.prompt.answers, spec.prompt.chat])
    return f"checks-v1/{hashlib.sha256(asked.encode()).hexdigest()}"
