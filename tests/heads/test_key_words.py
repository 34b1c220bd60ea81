import numpy as np
from sklearn.metrics import roc_auc_score

from setsc.heads.words import fit_key_words


def planted(seed, rows=200, anchors=500):
    """Anchor 7 alone tells the label, and some texts match everything better, as long ones do."""
    random = np.random.default_rng(seed)
    truth = random.random((rows, 1)) < 0.06
    cosines = 0.3 * random.random((rows, anchors)) + 0.3 * random.random((rows, 1))
    cosines[:, 7] += 0.4 * truth[:, 0]
    return cosines.astype(np.float32), truth


def test_one_telling_anchor_is_found_among_hundreds_from_a_dozen_examples():
    cosines, truth = planted(0)
    model = fit_key_words(cosines, truth - truth.mean())
    assert model.weights[7, 0] > 0.9 * model.weights.sum()
    unseen, unseen_truth = planted(1)
    assert roc_auc_score(unseen_truth, model.lift(unseen)) > 0.99


def test_nothing_is_learned_of_a_label_without_a_yes_or_without_gold():
    cosines, _ = planted(0)
    residuals = np.tile([0, np.nan], (len(cosines), 1))
    assert not fit_key_words(cosines, residuals).lift(cosines).any()


def test_a_fold_may_have_no_anchor_at_all():
    cosines, truth = planted(0)
    none = cosines[:, :0]
    assert not fit_key_words(none, truth - truth.mean()).lift(none).any()
