"""One label's extra documents, against a planted truth."""

import re

import numpy as np
import pytest

from tests.planted import Model, months

USUAL = np.array([0.05, 0.4, 0.25, 0.15, 0.05])
SIZE = 1000


def surged(seed, column, when, more, skill=4, sizes=(SIZE,) * 6, rates=None, company=0):
    """The group `when` gains documents that have the first label, and the others by `company`."""
    model = Model(np.random.default_rng(seed), USUAL, skill)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    usual = model.truth(len(groups), USUAL if rates is None else rates[groups])
    extra = model.truth(round(more * sizes[when]), np.r_[1, company * USUAL[1:]])
    groups = np.r_[groups, np.full(len(extra), when)]
    names = months(groups) if column == "month" else [f"g{n}" for n in groups]
    return model.classified(np.vstack([usual, extra]), **{column: names})


@pytest.mark.parametrize("column", ["month", "region"])
@pytest.mark.parametrize(
    "case",
    [
        {},
        {"skill": 2.5},
        {"company": 1},
        {"sizes": (1500, 700, 1200, 2000, 900, 600)},
    ],
    ids=str,
)
def test_a_surge_is_one_finding(column, case):
    cases = [(when, more) for when in (0, 3, 5) for more in (0.1, 0.3, 1.0) for _ in range(3)]
    false = found = 0
    for seed, (when, more) in enumerate(cases):
        findings = surged(seed, column, when, more, **case).findings
        name = f"2026-0{when + 1}" if column == "month" else f"g{when}"
        own = [(each.kind, each.groups) for each in findings if each.label == 0]
        found += own == [("spike" if column == "month" else "higher", [name])]
        false += any(each.label for each in findings)
    assert found >= len(cases) - 4
    assert false <= 2


def test_its_sentence_has_the_counts_and_the_labels_that_it_moved():
    ((said, _),) = surged(0, "month", 3, 1.0, skill=7).answers
    assert re.search(r"about (9[5-9]0|1,000) extra documents, with 2,000 in all", str(said))
    assert "alone moves the share of label 1, label 2, label 3" in str(said)


@pytest.mark.parametrize("falls_from", [3, 5])
def test_a_true_fall_beside_a_surge_is_still_found(falls_from):
    rates = np.tile(USUAL, (6, 1))
    rates[falls_from:, 1] = 0.2
    runs = [surged(seed, "month", 5, 0.6, rates=rates).findings for seed in range(20)]
    assert [sorted(each.label for each in run) for run in runs].count([0, 1]) >= 17


def test_a_change_of_share_at_a_constant_total_is_still_found():
    """The extra documents take the place of others, whose labels then truly become rarer."""
    found = 0
    for seed in range(20):
        result = surged(seed, "month", 3, 1.0, sizes=(SIZE,) * 3 + (SIZE // 2,) + (SIZE,) * 2)
        kinds = {each.label: each.kind for each in result.findings}
        found += (kinds[0], kinds.get(1)) == ("spike", "dip")
    assert found >= 19
