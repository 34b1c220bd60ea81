"""The rows that would teach a profile most, for a second round of labelling."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from setsc.jobs.runner import Runner
from setsc.pipeline.predicting import as_read, predict, scoring_task
from setsc.pipeline.specs import embedder_for
from setsc.profile import Profile
from setsc.settings import Settings

_SAME = 0.01  # Within this cosine distance of a labelled text, there is nothing new.


def pick(
    runner: Runner,
    settings: Settings,
    profile: Profile,
    pool: Sequence[str],
    labelled: Sequence[str],
    count: int,
) -> list[int]:
    """The labels take turns, rarest first. Each takes the row that is most doubtful and new."""
    with scoring_task(runner, profile, "Scoring candidates", len(pool)):
        p = predict(runner, profile, pool).probabilities
    embedder = profile.embedder or embedder_for(profile.scorers, settings, runner.host.hardware)
    vectors, done = np.split(
        runner.vectors(embedder, as_read(profile, [*pool, *labelled])), [len(pool)]
    )
    distance = 1 - (vectors @ done.T).max(axis=1, initial=0)
    picked: list[int] = []
    for label in islice(cycle(np.argsort(p.sum(axis=0))), min(count, len(pool))):
        worth = (p[:, label] * (1 - p[:, label]) + 1e-12) * np.where(distance > _SAME, distance, 0)
        worth[picked] = -1
        picked.append(int(worth.argmax()))
        distance = np.minimum(distance, 1 - vectors @ vectors[picked[-1]])
    return sorted(picked)
