import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from setsc.data.labels import Label
from setsc.heads.decisions import Constraints, Decision, decide
from setsc.messages import UsageError

LABELS = [
    Label("good", "", one_of="mood"),
    Label("bad", "", one_of="mood"),
    Label("angry", "", parent="bad", at_most_one_of="kind"),
    Label("glad", "", parent="good", at_most_one_of="kind"),
    Label("furious", "", parent="angry"),
    Label("money", ""),
    Label("refund", "", parent="money"),
]
RULES = Constraints(LABELS)


@given(
    st.integers(0, 999), st.sampled_from([0, 1, 3]), st.sampled_from([None, 3, 4]), st.booleans()
)
def test_they_hold_in_every_rows_probabilities_and_labels(seed, least, most, shortlisted):
    random = np.random.default_rng(seed)
    raw = random.random((20, 7)) ** random.choice([0.1, 1, 8])
    raw[:, 1:][(random.random((20, 6)) < 0.4) & shortlisted] = np.nan
    masked = RULES.probabilities(raw)
    chosen = decide(masked, random.random(7), Decision(None, least, most), RULES)
    p = np.nan_to_num(masked)
    np.testing.assert_allclose(p[:, :2].sum(axis=1), 1, atol=1e-6)
    assert (p[:, 2:4].sum(axis=1) <= 1 + 1e-9).all()
    assert (chosen[:, :2].sum(axis=1) == 1).all()
    assert (chosen[:, 2:4].sum(axis=1) <= 1).all()
    for child, parent in RULES.links:
        assert (p[:, child] <= p[:, parent]).all()
        assert (chosen[:, child] <= chosen[:, parent]).all()
    assert (chosen.sum(axis=1) <= (most or 7)).all()
    assert shortlisted or (chosen.sum(axis=1) >= least).all()
    np.testing.assert_array_equal(RULES.probabilities(raw[3:4]), masked[3:4])


def test_a_group_whose_members_imply_another_group_still_sums_to_one():
    links = {"a": None, "b": None, "a1": "a", "a2": "a", "b1": "b"}
    rules = Constraints(
        [Label(n, "", parent, "fine" if parent else "coarse") for n, parent in links.items()]
    )
    p = rules.probabilities(np.random.default_rng(0).random((200, 5)))
    np.testing.assert_allclose([p[:, :2].sum(axis=1), p[:, 2:].sum(axis=1)], 1, atol=1e-6)
    chosen = decide(p, np.full(5, 0.5), None, rules)
    assert (chosen.sum(axis=1) == 2).all()
    assert (chosen[:, 1] == chosen[:, 4]).all()


@pytest.mark.parametrize(
    ("decision", "said"),
    [(Decision(None, 0, 0), "--max-labels"), (Decision(None, 6), "--min-labels")],
)
def test_what_can_never_hold_is_refused(decision, said):
    with pytest.raises(UsageError, match=said):
        RULES.check(decision)


def test_a_new_child_follows_its_parent_and_never_brings_it():
    labels = [Label("money", "money"), *(Label(n, n, parent="money") for n in ("refund", "fee"))]
    rules = Constraints(labels, new=["refund"])
    p = rules.probabilities(np.array([[0.3, 0.9, 0.1], [0.8, 0.9, 0.1], [0.1, 0.3, 0.45]]))
    assert p[:, :2].tolist() == [[0.3, 0.3], [0.8, 0.8], [0.45, 0.3]]
    chosen = decide(p, np.array([0.5, 0.2, 0.4]), None, rules)
    assert chosen.tolist() == [[False, False, False], [True, True, False], [True, True, True]]
