import numpy as np
import pytest

from setsc.calibration.evidence import Gold
from setsc.engine.prompt_search import search
from setsc.jobs.matrix import ScoreMatrix
from tests.support import LABELS, spec_for


@pytest.mark.parametrize("prompts", [2, 3, 4, 7, 16])
def test_it_finds_the_best_prompt_within_two_passes(tiny, runner, monkeypatch, prompts):
    random = np.random.default_rng(0)
    gold, noise = random.random((200, 3)) < 0.3, random.normal(size=(prompts, 200, 3))
    specs = [spec_for(tiny("llada"), f"{n} {{label}}") for n in range(prompts)]
    scored = set()

    def scores(spec, texts, labels, wanted, states):
        rows, index = list(map(int, texts)), specs.index(spec)
        scored.update((index, row) for row in rows)
        return ScoreMatrix(noise[index, rows] + 4 * gold[rows] * (index == 1), np.zeros(len(rows)))

    monkeypatch.setattr(runner, "scores", scores)
    best, trials = search(
        runner, specs, list(map(str, range(200))), LABELS, Gold.of(gold), None, seed=0
    )
    assert best == specs[1]
    assert len(trials) == prompts
    assert len(scored | {(1, row) for row in range(200)}) <= 2 * 200
