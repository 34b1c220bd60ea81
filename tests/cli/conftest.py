from pathlib import Path

import numpy as np
import openpyxl
import pytest

from setsc.scoring.spec import EmbedderSpec
from tests.afternoon import NAMES, TAGS
from tests.support import write_csv


@pytest.fixture
def export():
    random, book = np.random.default_rng(0), openpyxl.Workbook()
    book.active.append(["Ticket export"])
    book.active.append(["id", "verbatim", "opened"])
    for n in range(330):
        words = [tag for tag in TAGS if random.random() < 0.4] + [
            "".join(random.choice(list("bdgjqvxz"), 14))
        ]
        book.active.append([f"T{n}", " ".join(words), f"{n % 3 + 1}/{n % 27 + 1}/2026"])
    book.save("tickets.xlsx")
    write_csv(Path("labels.csv"), [["name"], *zip(NAMES)])
    return ["tickets.xlsx", "--text-column", "verbatim"]


@pytest.fixture
def timed(monkeypatch):
    """A machine on which the embedder is quick, and the large model has the given rate."""

    def at(tokens_a_second):
        def rate(runner, spec, *_):
            return 1e7 if isinstance(spec, EmbedderSpec) else tokens_a_second

        monkeypatch.setattr("setsc.fit.timing.tokens_a_second", rate)

    return at
