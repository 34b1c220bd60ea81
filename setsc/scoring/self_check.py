"""Pairs with obvious answers, which show a wrong mask, shift or tokenizer on a first use."""

import hashlib
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from setsc.errors import SetscError
from setsc.scoring.spec import DEFAULT_MAX_TOKENS, ScorerSpec
from setsc.storage import cache_folder

log = logging.getLogger(__name__)

OBVIOUS = {
    "football": "The striker scored twice and won the cup final.",
    "cooking": "Fry the onions in butter, then add the rice.",
    "weather": "Heavy rain and strong winds are due tonight.",
    "music": "The band played three songs from its album.",
}
ADVICE = "Check that its weights, config and tokenizer belong together, or use another model."


def check_once(spec: ScorerSpec, build: Callable[[ScorerSpec], Any]) -> None:
    """Warn of a checkpoint that fails, unless it has been checked before."""
    if remembered(spec) is None and (right := check(spec, build)) is not None:
        if right < len(OBVIOUS):
            log.warning("%s %s", complaint(spec, right), ADVICE)
        with suppress(OSError):  # Forgetting only costs time.
            _note(spec).parent.mkdir(parents=True, exist_ok=True)
            _note(spec).write_text(str(right))


def remembered(spec: ScorerSpec) -> int | None:
    with suppress(OSError, ValueError):
        return int(_note(spec).read_text())
    return None


def complaint(spec: ScorerSpec, right: int) -> str:
    return (
        f"{spec.model} cannot tell obvious topics apart: it matched {right} of {len(OBVIOUS)} "
        "built-in texts, so its scores may mean nothing."
    )


def check(spec: ScorerSpec, build: Callable[[ScorerSpec], Any]) -> int | None:
    """How many texts the model matches to their topics; None if it cannot be asked."""
    labels = list(OBVIOUS)
    texts = list(OBVIOUS.values())
    prompt = replace(
        spec.prompt,
        question="Is this text about {label}?",
        hypothesis="This text is about {label}.",
    )
    plain = replace(
        spec, prompt=prompt, mode="per-label", read_once=False, max_tokens=DEFAULT_MAX_TOKENS
    )
    scores = np.zeros((len(texts), len(labels)))
    try:
        if spec.kind.embeds:
            batches = build(plain).embed(texts + labels)
            found = {i: v for b in batches for i, v in zip(b.documents, b.vectors, strict=True)}
            documents, topics = np.split(np.array([found[i] for i in sorted(found)]), 2)
            scores = documents @ topics.T
        else:
            for batch in build(plain).score(texts, labels, scores == 0, False):
                scores[batch.documents, batch.labels] = batch.scores
    except SetscError:  # If it matters, the job itself will meet it.
        return None
    scores = scores - scores.mean(axis=0)  # Calibration removes a label's own bias too.
    return int((scores.argmax(axis=1) == np.arange(len(texts))).sum())


def _note(spec: ScorerSpec) -> Path:
    asked = json.dumps([spec.revision, spec.prompt.answers, spec.prompt.chat])
    return cache_folder() / "checks-v1" / hashlib.sha256(asked.encode()).hexdigest()
