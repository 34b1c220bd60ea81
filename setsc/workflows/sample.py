"""The rows for a person to label: at random, or those that would teach a profile most."""

from collections.abc import Sequence, Set
from itertools import cycle, islice

import numpy as np

from setsc.engine.dev_sets import CORPUS_SAMPLE
from setsc.engine.observing import as_read
from setsc.engine.specs import embedder_for
from setsc.errors import SetscError
from setsc.files.read.documents import Corpus, Document
from setsc.jobs.digests import is_among, sheet_key
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.sampling import seeded_sample, shuffled

_SAME = 0.01  # Within this cosine distance of a labelled text, there is nothing new.


def at_random(corpus: Corpus, taken: Set[str], size: int, seed: int) -> list[Document]:
    """Shuffled, so that whoever stops halfway has still labelled a random sample."""
    return shuffled(_drawn(corpus, taken, size, seed), seed)


def _drawn(corpus: Corpus, taken: Set[str], size: int, seed: int) -> list[Document]:
    """Those with text, whose digests are not `taken`."""

    def is_fresh(document: Document) -> bool:
        return bool(document.text.strip()) and not (taken and is_among(document, taken))

    drawn = seeded_sample(filter(is_fresh, corpus), size, seed)
    if not drawn:
        raise SetscError(
            f"{corpus.name} has no documents with text left to draw. Check --text-column."
        )
    return drawn


def most_instructive(
    runtime: Runtime, profile: Profile, corpus: Corpus, done: Sequence[Document], size: int
) -> list[Document]:
    taken = {*map(sheet_key, done), *profile.record.dev_digests}
    pool = _drawn(corpus, taken, max(CORPUS_SAMPLE, size), runtime.settings.seed)
    candidates = [document.text for document in pool]
    rows = pick(runtime, profile, candidates, [document.text for document in done], size)
    return shuffled([pool[row] for row in rows], runtime.settings.seed)


def pick(
    runtime: Runtime, profile: Profile, pool: Sequence[str], labelled: Sequence[str], count: int
) -> list[int]:
    """The labels take turns, rarest first. Each takes the row that is most doubtful and new."""
    p = runtime.predict(profile, pool, "Scoring candidates").probabilities
    doubt = p * (1 - p) + 1e-12
    embedder = profile.recipe.embedder or embedder_for(
        profile.recipe.scorers, runtime.settings, runtime.hardware
    )
    embedded = runtime.runner.vectors(embedder, as_read(profile.recipe, [*pool, *labelled]))
    vectors, done = np.split(embedded, [len(pool)])
    distance = 1 - (vectors @ done.T).max(axis=1, initial=0)
    rarest_first = np.argsort(p.sum(axis=0))
    picked: list[int] = []
    for label in islice(cycle(rarest_first), min(count, len(pool))):
        worth = doubt[:, label] * np.where(distance > _SAME, distance, 0)
        worth[picked] = -1
        picked.append(int(worth.argmax()))
        distance = np.minimum(distance, 1 - vectors @ vectors[picked[-1]])
    return sorted(picked)
