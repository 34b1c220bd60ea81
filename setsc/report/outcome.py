"""How each label goes with a number, such as stars, when the other labels are held equal.

Mistakes in the labels given would shrink an effect. A regression on calibrated probabilities does
not, since the truth averages out to them (regression calibration).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from setsc.heads.constraints import Constraints
from setsc.report.difference import LEVEL
from setsc.report.shares import Shares
from setsc.report.summary import Block
from setsc.storage import Spool
from setsc.wording import Sentence

_FEWEST = 5  # documents with the label, and without it
_Z = 1.96
_NEARLY_NONE = 0.1


@dataclass(frozen=True)
class Effect:
    label: int
    size: float
    low: float  # its 95% interval
    high: float
    is_clear: bool  # even allowing for the number of labels

    @property
    def may_be_nothing(self) -> bool:
        return self.low <= 0 <= self.high


@dataclass(frozen=True)
class Outcome:
    column: str
    rows: int
    left_out: int  # for having no number, or no text
    mean: float
    effects: list[Effect]  # the largest first, and last those that may be nothing

    def figure(self, value: float, sign: str = "") -> str:
        """With the digits that suit the largest effect."""
        largest = abs(self.effects[0].size if self.effects else self.mean) or 1
        digits = int(np.clip(2 - np.floor(np.log10(2 * largest)), 0, 6))
        return f"{value:{sign},.{digits}f}"

    def sentences(self, names: Sequence[str]) -> Iterator[Sentence]:
        clear = [effect for effect in self.effects if effect.is_clear]
        if not clear:
            yield Sentence("No label clearly goes with a higher or lower {0}.", [self.column])
        for is_higher in dict.fromkeys(effect.size > 0 for effect in clear):
            first, *others = [effect for effect in clear if (effect.size > 0) == is_higher][:3]
            way = "higher" if is_higher else "lower"
            said = f"{{1}} goes with {way} {{0}}, by {self._interval(first)}"
            rest = [f"{{{n}}} ({self.figure(each.size, '+')})" for n, each in enumerate(others, 2)]
            said += f", ahead of {' and '.join(rest)}" if rest else ""
            labels = (names[effect.label] for effect in (first, *others))
            yield Sentence(f"{said}.", [self.column, *labels])

    def _interval(self, effect: Effect) -> str:
        size, low, high = (
            self.figure(each, "+") for each in (effect.size, effect.low, effect.high)
        )
        return f"{size} ({low} to {high})"


class RatedRows:
    """They wait in a file, since the errors can be worked out only after the fit."""

    def __init__(self, column: str, labels: int) -> None:
        self._column = column
        self._spool = Spool()
        self._rows = 0
        self._left_out = 0
        self._together = np.zeros((labels, labels))  # the rows that were given each two labels
        self._products = np.zeros((labels + 2, labels + 2))  # of 1, the labels and the outcome

    def add(self, block: Block) -> None:
        assert block.outcomes is not None
        weights = np.ones(len(block.given)) if block.weights is None else block.weights
        kept = block.has_text & ~np.isnan(block.outcomes)
        self._left_out += int((~kept).sum())
        self._rows += int(kept.sum())
        given = block.given[kept & (weights > 0), :-1].astype(np.float32)
        self._together += given.T @ given
        chances = np.where(block.is_open, block.probabilities, block.given)[:, :-1]
        rows = np.column_stack([weights, chances, block.outcomes])[kept]
        self._spool.append(rows)
        rows[:, 0] = 1
        self._products += (rows.T * weights[kept]) @ rows

    def outcome(self, shares: Shares, constraints: Constraints) -> Outcome:
        from scipy.special import ndtri

        weight = self._products[0, 0] or 1
        means = self._products[0, 1:] / weight
        covariances = self._products[1:, 1:] / weight - np.outer(means, means)
        inverse = np.linalg.pinv(covariances[:-1, :-1], 1e-9, hermitian=True)
        slopes = inverse @ covariances[:-1, -1]
        groups = [constraints.groups[name] for name in constraints.required]
        contrasts = _contrasts(groups or self._alternatives(), means[:-1])
        sizes = contrasts @ slopes
        reach = contrasts @ inverse

        of_the_rows = (reach @ self._scatter(means, inverse, slopes) * reach).sum(axis=1)
        # The probabilities were calibrated on few rows. So part of another label's effect may be
        # taken for this one's, and its own may be stretched, though never turned round.
        doubts = [_doubts(shares, label) for label in range(len(slopes))]
        of_mean, of_scale, stretch = np.array(doubts).T
        from_others = slopes**2 @ of_mean - slopes**2 * of_mean
        errors = np.sqrt((of_the_rows + from_others * (reach * contrasts).sum(axis=1)).clip(0))
        outward = np.hypot(_Z * errors, sizes * (np.fmax(stretch, 1) * (1 + _Z * of_scale) - 1))
        inward = np.hypot(_Z * errors, sizes * (1 - np.fmin(stretch, 1) / (1 + _Z * of_scale)))
        lows = sizes - np.where(sizes > 0, inward, outward)
        highs = sizes + np.where(sizes > 0, outward, inward)

        given = np.diag(self._together)
        is_known = np.minimum(given, self._rows - given) >= _FEWEST
        is_known &= (np.diag(covariances)[:-1] > 1e-9) & (self._rows > 2 * len(slopes))
        surely = -ndtri(LEVEL / 2 / max(is_known.sum(), 1))
        is_clear = np.abs(sizes) > np.maximum(surely * np.sqrt(of_the_rows.clip(0)), inward)
        figures = zip(sizes.tolist(), lows.tolist(), highs.tolist(), is_clear.tolist(), strict=True)
        effects = [Effect(label, *each) for label, each in enumerate(figures) if is_known[label]]
        effects.sort(key=lambda effect: (effect.may_be_nothing, -abs(effect.size)))
        return Outcome(self._column, self._rows, self._left_out, float(means[-1]), effects)

    def _alternatives(self) -> list[list[int]]:
        """Any labels that split the rows among them, as a one_of group would."""
        given = np.diag(self._together)
        members: list[int] = []
        for label in np.argsort(-given, kind="stable").tolist():
            if self._together[label, members].sum() < _NEARLY_NONE * given[label]:
                members.append(label)
        covers = given[members].sum() >= (1 - _NEARLY_NONE) * self._rows
        return [members] if covers and len(members) > 1 else []

    def _scatter(self, means: np.ndarray, inverse: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The middle of the sandwich estimator, with each error as if its row were left out."""
        found = np.zeros_like(inverse)
        for rows in self._spool:
            parts = rows[:, 0] / (self._products[0, 0] or 1)
            centred = rows[:, 1:] - means
            labels = centred[:, :-1]
            leverage = parts * (1 + (labels @ inverse * labels).sum(axis=1))
            errors = (centred[:, -1] - labels @ slopes) / np.maximum(1 - leverage, 0.05)
            found += (labels.T * (parts * errors) ** 2) @ labels
        return found


def _contrasts(groups: Sequence[list[int]], shares: np.ndarray) -> np.ndarray:
    """A label of a one_of group comes only in place of another, and so is set against those."""
    contrasts = np.eye(len(shares))
    for members in groups:
        for label in members:
            others = [member for member in members if member != label]
            contrasts[label, others] = -shares[others] / (shares[others].sum() or 1)
    return contrasts


def _doubts(shares: Shares, label: int) -> tuple[float, float, float]:
    """The variance of its probabilities' mean error, and the relative error of their scale.

    Last comes the factor by which dev would stretch its effect, if they are too bold or too timid.
    """
    residuals = shares.residuals[label]
    if not residuals:
        return 0, 0, 1
    part_open = shares.total.open_weight(label) / (shares.total.weight or 1)
    of_mean = part_open**2 * residuals.variance / residuals.rows
    slope = residuals.slope
    if not slope or not slope.is_clear:
        return of_mean, part_open * bool(slope), 1
    stretch = slope.probability_variance / (slope.value * residuals.rate * (1 - residuals.rate))
    return of_mean, part_open * slope.error / slope.value, 1 + part_open * (stretch - 1)
