import numpy as np
import pytest

from setsc.data.dataset import Dataset
from setsc.data.labels import Label
from setsc.data.predictions import Decisions
from setsc.data.table import Document
from setsc.report.metrics import label_changes
from setsc.report.ratings import advised

DOCUMENTS = [Document(str(n), f"text {n}", {}, "dev.csv", n + 2) for n in range(100)]


def advice(true, given, sure=0.6, parent=None):
    """For the label a. The label b is true of rows 50 to 69, and always found."""
    truth, chosen = np.zeros((2, 100, 2), bool)
    truth[list(true), 0] = chosen[list(given), 0] = True
    truth[50:70, 1] = chosen[50:70, 1] = True
    rows = Dataset.of(truth, DOCUMENTS, [Label("a", "a", parent), Label("b", "b")])
    decisions = Decisions(np.where(chosen, sure, 0.1), chosen)
    return advised(rows, decisions)[0].advice


@pytest.mark.parametrize(
    ("true", "given", "more", "expected"),
    [
        (range(30), range(30), {}, ""),
        (range(20), [*range(20), *range(50, 62)], {}, "tell it apart from b"),
        (range(20), [*range(20), *range(50, 62)], {"parent": "b"}, "narrow its description"),
        (range(20), range(26), {"sure": 0.95}, "check the gold in row "),
        (range(20), range(32), {}, "narrow its description"),
        (range(20), range(8), {}, "widen its description"),
        (range(7), range(3), {}, "answer questions"),
        (range(12), range(3), {}, "widen its description"),
        (range(3), range(3), {}, "answer questions"),
    ],
)
def test_advice_follows_the_labels_own_mistakes(true, given, more, expected):
    found = advice(true, given, **more)
    assert found.startswith(expected)
    assert bool(found) == bool(expected)


def noisy(random, truth, rate):
    return truth ^ (random.random(truth.shape) < rate)


@pytest.mark.parametrize("copies", [1, 4])
def test_two_equal_fits_are_seldom_said_to_differ(copies):
    random = np.random.default_rng(0)
    rows = np.tile(np.arange(200 // copies), copies)
    alarms = 0
    for _ in range(60):
        truth = random.random((200, 4)) < [0.02, 0.05, 0.2, 0.4]
        before, after = (noisy(random, truth, 0.08)[rows] for _ in range(2))
        changes = label_changes(Dataset.of(truth).take(rows), before, after, 0)
        alarms += any(each.change != "unclear" for each in changes)
    assert alarms <= 5


def test_a_real_change_is_found_in_its_label_alone():
    random = np.random.default_rng(0)
    truth = random.random((200, 3)) < 0.3
    changes = label_changes(
        Dataset.of(truth),
        noisy(random, truth, [0.25, 0.1, 0]),
        noisy(random, truth, [0.03, 0.1, 0.2]),
        0,
    )
    assert [each.change for each in changes] == ["better", "unclear", "worse"]
