"""Where scorers run, and the check of each model on its first use."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from operator import methodcaller

import numpy as np

from setsc.messages import SetscError, log
from setsc.models.devices import Hardware, detect
from setsc.scoring.features import WordQuery
from setsc.scoring.matrix import Embedded, Scored, in_order
from setsc.scoring.spec import DEFAULT_MAX_TOKENS, EmbedderSpec, PairSpec, ScorerSpec
from setsc.storage import note_on, recall, remember

_BACKENDS_KEPT = 32
OBVIOUS = {
    "football": "The striker scored twice and won the cup final.",
    "cooking": "Fry the onions in butter, then add the rice.",
    "weather": "Heavy rain and strong winds are due tonight.",
    "music": "The band played three songs from its album.",
}
ADVICE = "Check that its weights, config and tokenizer belong together, or use another model."


class Host:
    """This process. cluster.py has the other."""

    def __init__(self, device: str = "auto", batch_tokens: int | None = None) -> None:
        self.device = device
        self.batch_tokens = batch_tokens
        # A spec that was used lately gets the same backend again.
        self.backend = lru_cache(_BACKENDS_KEPT)(methodcaller("backend"))
        self._checked: set[str] = set()

    @cached_property
    def hardware(self) -> Hardware:
        return detect(self.device)

    @cached_property
    def workers(self) -> int:
        return 1

    def score(
        self,
        spec: PairSpec,
        texts: Sequence[str],
        labels: Sequence[str],
        wanted: np.ndarray,
        states: bool,
    ) -> Iterator[Scored]:
        """Yields each batch of the pairs marked in `wanted`, as soon as it is done."""
        scorer = self.backend(spec).scorer(self.hardware, self.batch_tokens)
        self.check(spec)
        return scorer.score(texts, labels, wanted, states)

    def embed(
        self,
        spec: EmbedderSpec,
        texts: Sequence[str],
        query: WordQuery | None = None,
        keep_tokens: bool = False,
    ) -> Iterator[Embedded]:
        embedder = self.backend(spec).embedder(self.hardware, self.batch_tokens)
        self.check(spec)
        return embedder.embed(texts, query, keep_tokens)

    def check(self, spec: ScorerSpec) -> None:
        if spec.revision not in self._checked:
            self.matched(spec)

    def matched(self, spec: ScorerSpec) -> int | None:
        """How many of the obvious texts it gets right. Only the first check warns of a miss."""
        self._checked.add(spec.revision)
        asked = json.dumps([spec.revision, spec.prompt.answers, spec.prompt.chat])
        if (known := recall(note := note_on("checks-v1", asked))).isdecimal():
            return int(known)
        with suppress(SetscError):  # If it matters, the job itself will meet it.
            if (right := self._tried(spec)) < len(OBVIOUS):
                log.warning(f"{complaint(spec, right)} {ADVICE}")
            remember(note, str(right))
            return right
        return None

    def close(self) -> None:
        self.backend.cache_clear()

    def _tried(self, spec: ScorerSpec) -> int:
        """Pairs with obvious answers show a wrong mask, shift or tokenizer."""
        prompt = replace(spec.prompt, question="Is this text about {label}?")
        prompt = replace(prompt, hypothesis="This text is about {label}.")
        spec = replace(spec, mode="per-label", read_once=False, max_tokens=DEFAULT_MAX_TOKENS)
        spec = replace(spec, prompt=prompt)
        texts, labels = list(OBVIOUS.values()), list(OBVIOUS)
        scores = np.zeros((len(texts), len(labels)))
        if isinstance(spec, PairSpec):
            for batch in self.score(spec, texts, labels, scores == 0, False):
                scores[batch.documents, batch.labels] = batch.scores
        elif isinstance(spec, EmbedderSpec):
            vectors = in_order(self.embed(spec, texts + labels))
            scores = vectors[: len(texts)] @ vectors[len(texts) :].T
        scores -= scores.mean(axis=0)  # Calibration removes a label's own bias too.
        return int((scores.argmax(axis=1) == np.arange(len(OBVIOUS))).sum())


def complaint(spec: ScorerSpec, right: int) -> str:
    return (
        f"{spec.model} cannot tell obvious topics apart: it matched {right} of {len(OBVIOUS)} "
        "built-in texts, so its scores may mean nothing."
    )
