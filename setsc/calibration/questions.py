"""The chances with which yes/no questions are drawn, and the weights of their answers.

Pairs that are drawn with known chances can both teach and measure. This is active inference (Zrnic
and Candès, arXiv 2403.03208). Each function is about one label, and each entry about one text.
"""

from dataclasses import dataclass

import numpy as np

_DIGITS = 4  # A chance is rounded before it is used, so that a sheet can hold it exactly.
_HALVINGS = 60


def chances(
    p: np.ndarray, copies: np.ndarray, is_open: np.ndarray, count: int, in_dev: float, scored: float
) -> np.ndarray:
    """Such that `count` of the open texts are drawn, or all of them.

    `in_dev` is a document's chance of being in dev already, and `scored` a text's of having a `p`.
    """
    worth = p * np.sqrt(np.maximum(1 - p, 1e-6))

    def at(scale: float) -> np.ndarray:
        return np.clip(np.maximum(copies, 1) * (scale * worth - in_dev), 0, scored)

    low, high = -30.0, 30.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_short = at(np.exp(middle))[is_open].sum() / scored < count
        low, high = (middle, high) if is_short else (low, middle)
    return np.array([float(f"{chance:.{_DIGITS}g}") for chance in at(np.exp(high)).tolist()])


def drawn(chances: np.ndarray, p: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each place is drawn with its chance, at even steps along p, so the count is no accident."""
    order = np.argsort(p, kind="stable")
    reached = np.floor(np.minimum(chances[order], 1).cumsum() + (start := random.random()))
    return order[np.diff(reached, prepend=np.floor(start)) > 0]


@dataclass(frozen=True)
class Round:
    """One label's part in a sheet. The arrays are over all the texts that have an answer."""

    chances: np.ndarray  # 0 for a text that the sheet does not list
    copies: np.ndarray  # how many documents of the corpus have each text
    is_new: np.ndarray  # the answers that this round gave
    asked: int  # its questions, answered or not
    documents: int  # in the corpus

    @property
    def answered_share(self) -> float:
        return float(self.is_new.sum() / max(self.asked, 1))


def mixed(
    earlier: np.ndarray, stands_for: np.ndarray, random_rows: int, answers: int, latest: Round
) -> np.ndarray:
    """Each text's weight, as a share of the corpus, once the `latest` round is answered.

    The `earlier` weights, from `random_rows` and earlier `answers`, give one unbiased estimate. The
    round gives another: of the texts that it drew, and of those that it could not draw because they
    had been asked. One of those `stands_for` any of its sheet that got no answer. The two estimates
    are mixed by how likely each was to reach the text.
    """
    if not latest.is_new.any():
        return earlier
    now = latest.chances * latest.answered_share
    in_dev = np.maximum(latest.copies, 1) * random_rows / latest.documents
    before = in_dev + now * answers / latest.is_new.sum()
    own = latest.copies / latest.documents * np.where(latest.is_new, 1, now * stands_for)
    listed = now > 0
    return np.where(listed, (own + before * earlier) / np.where(listed, now + before, 1), earlier)
