"""Groups of alike texts, from their unit vectors."""

import warnings

import numpy as np

_SMALLEST_CLUSTER = 8  # texts, on average
_SMALLEST_SPOT = 5
_CORE = 30  # A spot is sought among this many neighbours, and may then grow.
_STEP = 10
NEIGHBOURS = 5


def novelty(likeness: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """How much nearer each new text is to other new ones than to old ones, in deviations."""

    def nearness(among: np.ndarray) -> np.ndarray:
        return np.partition(likeness[:, among], -NEIGHBOURS)[:, -NEIGHBOURS:].mean(axis=1)

    lead = nearness(is_new) - nearness(~is_new)
    return is_new * (lead - lead.mean()) / max(lead.std(), 1e-6)


def likeness_of(points: np.ndarray) -> np.ndarray:
    """Each text's cosine with each other one. Its own is put lowest."""
    likeness = points @ points.T
    np.fill_diagonal(likeness, -2)
    return likeness


def hot_spots(likeness: np.ndarray, surprise: np.ndarray, most: int) -> list[np.ndarray]:
    """Neighbourhoods of surprising texts, the strongest first, each with its centre first.

    k-means would lose a small topic inside a large one. The strength is the neighbours' total
    surprise over the root of their number.
    """
    centres = np.flatnonzero(surprise > 0)
    nearest = np.argsort(-likeness[centres], axis=1)[:, :-1]
    near = nearest[:, : 2 * _CORE]
    is_free = np.ones(len(likeness), bool)
    spots: list[np.ndarray] = []
    while len(spots) < most and is_free[centres].any():
        sizes = is_free[near].cumsum(axis=1)
        totals = (surprise[near] * is_free[near]).cumsum(axis=1)
        is_allowed = (sizes >= _SMALLEST_SPOT) & (sizes <= _CORE) & is_free[centres, None]
        strengths = np.where(is_allowed, totals / np.sqrt(sizes.clip(1)), 0)
        best = np.unravel_index(strengths.argmax(), strengths.shape)
        if strengths[best] <= 0:
            break
        others = nearest[best[0]][is_free[nearest[best[0]]]]
        size = sizes[best]
        # A large topic goes on beyond the core, for as long as it stays half as surprising.
        while (
            size < len(others)
            and surprise[others[size:][:_STEP]].mean() > totals[best] / sizes[best] / 2
        ):
            size += _STEP
        spots.append(np.r_[centres[best[0]], others[:size]])
        is_free[spots[-1]] = False
    return spots


def k_means(points: np.ndarray, most: int, seed: int, copies: float = 1) -> np.ndarray:
    """Where each point has several `copies`, a cluster may have fewer points."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    count = min(most, int(len(points) * min(copies, 2)) // _SMALLEST_CLUSTER)
    if count < 2:
        return np.zeros(len(points), int)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of equal texts
        return KMeans(count, n_init=4, random_state=seed).fit_predict(points)
