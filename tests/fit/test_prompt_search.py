import numpy as np
import pytest

from setsc.data.dataset import Dataset
from setsc.fit.choosing import search
from setsc.scoring.matrix import Progress
from tests.support import spec_for


@pytest.mark.parametrize("prompts", [2, 3, 4, 7, 16])
def test_it_finds_the_best_prompt_within_two_passes(tiny, prompts):
    random = np.random.default_rng(0)
    gold, noise = random.random((200, 3)) < 0.3, random.normal(size=(prompts, 200, 3))
    specs = [spec_for(tiny("llada"), f"{n} {{label}}") for n in range(prompts)]
    scored = set()

    def scores(spec, rows):
        index = specs.index(spec)
        scored.update((index, row) for row in rows)
        return noise[index, rows] + 4 * gold[rows] * (index == 1)

    best, trials = search(specs, scores, Dataset.of(gold), 0, Progress())
    assert best == specs[1]
    assert len(trials) == prompts
    assert len(scored | {(1, row) for row in range(200)}) <= 2 * 200
