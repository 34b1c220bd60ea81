"""Choosing a prompt on dev by successive halving."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.pooled import fit_pooled
from setsc.jobs.runner import Runner
from setsc.scoring.prompts import SEARCHED, load_prompt
from setsc.scoring.spec import ScorerSpec


@dataclass(frozen=True)
class Trial:
    model: str
    prompt: str
    wording: str
    documents: int  # how many it was tried on
    log_loss: float
    chosen: bool


def candidates(spec: ScorerSpec, given: Sequence[str], usual: str | None) -> list[ScorerSpec]:
    """The user's prompts, else a benchmark's `usual` one, else the built-in list."""
    names = list(given)
    if not names and spec.prompt.name != "default":  # The model has a prompt of its own.
        return [spec]
    if not names and spec.kind.embeds:  # Trying a phrase costs nothing.
        names = [*SEARCHED, *filter(None, [usual])]
    elif not names:
        asks_singly = spec.mode not in ("all-masked", "permuted")
        names = [usual] if usual else list(SEARCHED) if asks_singly else ["default"]
    distinct: dict[tuple[str, str], ScorerSpec] = {}
    for candidate in (replace(spec, prompt=load_prompt(name)) for name in names):
        distinct.setdefault((candidate.key, candidate.wording), candidate)
    return list(distinct.values())


def schedule(prompts: int, documents: int) -> list[tuple[int, int]]:
    """For each round, how many documents it uses and how many prompts it keeps.

    The losers of every round share one pass over dev between them, and the winner needs another.
    """
    rounds = math.ceil(math.log2(prompts))
    left = prompts
    plan = []
    while left > 1:
        dropped = left // 2
        left -= dropped
        plan.append((max(1, documents // (rounds * dropped)), left))
    return plan


def search(
    runner: Runner,
    specs: list[ScorerSpec],
    texts: Sequence[str],
    phrases: Sequence[str],
    gold: Gold,
    wanted: np.ndarray | None,
    seed: int,
) -> tuple[ScorerSpec, list[Trial]]:
    order = _labelled_early(gold.truth, seed)
    free = specs[0].kind.embeds
    last: dict[ScorerSpec, tuple[int, float]] = {}
    for size, kept in [(len(texts), 1)] if free and specs[1:] else schedule(len(specs), len(texts)):
        rows = order[:size]
        some = [texts[row] for row in rows]
        pairs = None if wanted is None else wanted[rows]
        with runner.progress.task(f"Trying {len(specs)} prompts", size, len(specs)):
            for spec in specs:
                scores = runner.scores(spec, some, phrases, pairs, states=True).scores
                last[spec] = size, _log_loss(scores, gold.take(rows))
        specs = sorted(specs, key=lambda spec: last[spec][1])[:kept]
    trials = [Trial(s.model, s.prompt.name, s.wording, *last[s], s == specs[0]) for s in last]
    return specs[0], trials


def _log_loss(scores: np.ndarray, gold: Gold) -> float:
    """After pooled calibration, so a prompt is not blamed for a bias that will be removed."""
    p = fit_pooled(Evidence({"model": scores}), gold)[1].fitted
    right = np.where(gold.truth, p, 1 - p)[gold.known & ~np.isnan(p)]
    return -float(np.log(np.maximum(right, 1e-300)).sum() / max(right.size, 1))


def _labelled_early(gold: np.ndarray, seed: int) -> np.ndarray:
    """A shuffle in which at most every other document has no label, while those with one last."""
    order = np.random.default_rng(seed).permutation(len(gold))
    has = gold[order].any(axis=1)
    turn = np.where(has, has.cumsum(), (~has).cumsum() * max(1.0, has.sum() / max(1, (~has).sum())))
    return order[np.argsort(turn, kind="stable")]
