"""Choosing a prompt on dev by successive halving."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from setsc.data.dataset import Dataset
from setsc.fit.observing import embedded, let_through
from setsc.fit.training import Trainer
from setsc.heads.evidence import Evidence
from setsc.heads.pooled import fit_pooled
from setsc.profile import Recipe
from setsc.report.ratings import Trial
from setsc.scoring.matrix import Progress
from setsc.scoring.prompts import Prompt, load_prompt
from setsc.scoring.spec import EmbedderSpec, ScorerSpec


class PromptSearch:
    """Each model's prompt is chosen once, whichever recipes it is in."""

    def __init__(self, trainer: Trainer, usual: str | None) -> None:
        """`usual` is a benchmark's own prompt."""
        self.trainer = trainer
        self.usual = usual
        self._best: dict[str, Prompt] = {}  # by the model's revision
        self._trials: dict[str, list[Trial]] = {}

    def settled(self, recipe: Recipe) -> Recipe:
        # An embedder that also makes the shortlist is settled first, since the others depend on it.
        for spec in sorted(recipe.scorers, key=lambda spec: spec != recipe.embedder):
            if spec.revision not in self._best:
                best, self._trials[spec.revision] = self._search(spec, self._with_best(recipe))
                self._best[spec.revision] = best.prompt
        return self._with_best(recipe)

    def trials(self, recipe: Recipe) -> list[Trial]:
        return [trial for spec in recipe.scorers for trial in self._trials[spec.revision]]

    def _with_best(self, recipe: Recipe) -> Recipe:
        """An embedder that is no scorer keeps its prompt."""
        best = {spec.revision: self._best.get(spec.revision) for spec in recipe.scorers}
        return recipe.with_specs(lambda s: replace(s, prompt=best.get(s.revision) or s.prompt))

    def _search(self, spec: ScorerSpec, recipe: Recipe) -> tuple[ScorerSpec, list[Trial]]:
        observer = self.trainer.observer
        settings = self.trainer.settings
        with observer.runner.progress.task("Embedding", len(observer.texts)):
            # The pass that the fit needs then serves this search too.
            wanted = let_through(recipe, embedded(observer, recipe))
        if wanted is None or spec == recipe.embedder:
            wanted = np.ones(self.trainer.dev.targets.shape, bool)

        def scores(candidate: ScorerSpec, rows: np.ndarray) -> np.ndarray:
            if isinstance(candidate, EmbedderSpec):
                return observer.embedded(candidate, recipe.phrases).only(wanted).scores[rows]
            pairs = wanted & np.isin(np.arange(len(wanted)), rows)[:, None]
            return observer.pairs(candidate, recipe.phrases, pairs).scores[rows]

        tried = candidates(spec, settings.prompt, self.usual)
        best, trials = search(
            tried, scores, self.trainer.dev, settings.seed, observer.runner.progress
        )
        for loser in set(tried) - {best}:
            observer.forget(loser, recipe.phrases)
        return best, trials


def candidates(spec: ScorerSpec, given: Sequence[str], usual: str | None) -> list[ScorerSpec]:
    """The user's prompts, else a benchmark's `usual` one, else the built-in list."""
    has_own_prompt = spec.prompt.name != "default"
    if has_own_prompt and not given:
        return [spec]
    distinct: dict[tuple[str, str], ScorerSpec] = {}
    for name in given or spec.prompts_to_try(usual):
        candidate = spec.asked_with(load_prompt(name))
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
    specs: list[ScorerSpec],
    scores: Callable[[ScorerSpec, np.ndarray], np.ndarray],
    gold: Dataset,
    seed: int,
    progress: Progress,
) -> tuple[ScorerSpec, list[Trial]]:
    """`scores` gives a spec's for some rows. Sought rows and questions take no part."""
    counted = np.flatnonzero(gold.whole)
    order = counted[_labelled_early(gold.truth[counted], seed)]
    rounds = schedule(len(specs), len(order))
    if rounds and len({spec.key for spec in specs}) == 1:  # One pass over dev serves them all.
        rounds = [(len(order), 1)]
    sizes: dict[ScorerSpec, int] = {}
    losses: dict[ScorerSpec, float] = {}
    for size, kept in rounds:
        rows = order[:size]
        with progress.task(f"Trying {len(specs)} prompts", len(gold.targets), len(specs)):
            for spec in specs:
                sizes[spec] = size
                losses[spec] = _log_loss(scores(spec, rows), gold.take(rows))
        specs = sorted(specs, key=lambda spec: losses[spec])[:kept]
    best = specs[0]
    trials = [
        Trial(spec.model, spec.prompt.name, spec.wording, sizes[spec], loss, spec == best)
        for spec, loss in losses.items()
    ]
    return best, trials


def _log_loss(scores: np.ndarray, gold: Dataset) -> float:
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
