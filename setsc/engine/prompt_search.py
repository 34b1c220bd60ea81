"""Choosing a prompt on dev by successive halving."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.pooled import fit_pooled
from setsc.engine.dev_sets import Dev, view_of_dev
from setsc.engine.predicting import shortlisted
from setsc.evaluation.results import Trial
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import EmbedderSpec, ScorerSpec
from setsc.settings import Settings


def with_best_prompts(
    runner: Runner, settings: Settings, plain: Profile, dev: Dev, usual: str | None = None
) -> tuple[Profile, list[Trial]]:
    """`usual` is a benchmark's own prompt."""
    trials = []
    for spec in plain.specs:
        if isinstance(spec, EmbedderSpec):  # One pass then serves both this search and the fit.
            view_of_dev(runner, settings, spec, plain.phrases, dev).of(dev.texts)
    dev = dev.take(np.flatnonzero(~dev.gold.sought).tolist())
    # An embedder that also makes the shortlist is settled first, since the others depend on it.
    for spec in sorted(plain.scorers, key=lambda spec: spec != plain.embedder):
        wanted = None if spec == plain.embedder else shortlisted(runner, plain, dev.texts)
        tried = candidates(spec, settings.prompt, usual)
        best, own_trials = search(
            runner, tried, dev.texts, plain.phrases, dev.gold, wanted, settings.seed
        )
        plain = plain.replacing(spec, best)
        trials += own_trials
    return plain, trials


def candidates(spec: ScorerSpec, given: Sequence[str], usual: str | None) -> list[ScorerSpec]:
    """The user's prompts, else a benchmark's `usual` one, else the built-in list."""
    has_own_prompt = spec.prompt.name != "default"
    if has_own_prompt and not given:
        return [spec]
    distinct: dict[tuple[str, str], ScorerSpec] = {}
    for name in given or spec.prompts_to_try(usual):
        candidate = replace(spec, prompt=load_prompt(name))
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
    rounds = schedule(len(specs), len(texts))
    if rounds and len({spec.key for spec in specs}) == 1:  # One pass over dev serves them all.
        rounds = [(len(texts), 1)]
    sizes: dict[ScorerSpec, int] = {}
    losses: dict[ScorerSpec, float] = {}
    for size, kept in rounds:
        rows = order[:size]
        some = [texts[row] for row in rows]
        pairs = None if wanted is None else wanted[rows]
        with runner.progress.task(f"Trying {len(specs)} prompts", size, len(specs)):
            for spec in specs:
                scores = runner.scores(spec, some, phrases, pairs, states=True).scores
                sizes[spec] = size
                losses[spec] = _log_loss(scores, gold.take(rows))
        specs = sorted(specs, key=lambda spec: losses[spec])[:kept]
    best = specs[0]
    trials = [
        Trial(spec.model, spec.prompt.name, spec.wording, sizes[spec], loss, spec == best)
        for spec, loss in losses.items()
    ]
    return best, trials


def _log_loss(scores: np.ndarray, gold: Gold) -> float:
    """After pooled calibration, so a prompt is not blamed for a bias that will be removed."""
    p = fit_pooled(Evidence({"model": scores}), gold)[1].fitted
    right = np.where(gold.truth, p, 1 - p)[gold.known & ~np.isnan(p)]
    return -float(np.log(np.maximum(right, 1e-300)).sum() / max(right.size, 1))


def _labelled_early(gold: np.ndarray, seed: int) -> np.ndarray:
    """A shuffle in which at most every other document has no label, while those with one last."""
    order = np.random.default_rng(seed).permutation(len(gold))
    has_label = gold[order].any(axis=1)
    spacing = max(1.0, has_label.sum() / max(1, (~has_label).sum()))
    turn = np.where(has_label, has_label.cumsum(), (~has_label).cumsum() * spacing)
    return order[np.argsort(turn, kind="stable")]
