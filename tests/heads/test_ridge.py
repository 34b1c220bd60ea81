import numpy as np
import pytest

from setsc.heads.ridge import ridge


@pytest.mark.parametrize("common", [0, 20])
def test_labels_with_rows_of_their_own_get_what_a_fit_without_each_group_gives(common):
    random = np.random.default_rng(0)
    points = random.normal(size=(40, 6))
    kernel = points @ points.T
    targets = random.normal(size=(40, 5))
    targets[common:][random.random((40 - common, 5)) < 0.7] = np.nan
    targets[:10, 4] = np.nan
    groups = np.arange(40) % 33
    duals, held_out = ridge(kernel, targets, groups, 0.5)

    def solved(rows, label):
        return np.linalg.solve(
            kernel[rows][:, rows] + 0.5 * np.eye(rows.sum()), targets[rows, label]
        )

    for label, known in enumerate(~np.isnan(targets.T)):
        assert duals[known, label] == pytest.approx(solved(known, label))
        for row in range(40):
            rows = known & (groups != groups[row]) if known[row] else known
            assert held_out[row, label] == pytest.approx(kernel[row, rows] @ solved(rows, label))
