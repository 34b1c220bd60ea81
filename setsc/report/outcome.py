"""How each label goes with a number, such as stars, when the other labels are held equal.

Mistakes in the labels given would shrink an effect. A regression on calibrated probabilities does
not, since the truth averages out to them (regression calibration).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy

from setsc.heads.decisions import Constraints
from setsc.heads.trust import Z
from setsc.messages import Sentence
from setsc.report.difference import LEVEL
from setsc.report.shares import Shares
from setsc.report.summary import Block, Summary

_FEWEST = 5  # documents with the label, and without it
_NEARLY_NONE = 0.1
_TONES_MISREAD = 0.15  # at most. The default model misreads up to 14% of reviews' complaints.
EFFECTS = {None: "outcome", -1: "complaint", 1: "praise"}  # by tone


@dataclass(frozen=True)
class Effect:
    label: int
    tone: int | None  # It is then the effect of a complaint about the label, or of praise.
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
    by_tone: list[Effect]

    @property
    def every(self) -> list[Effect]:
        return self.effects + self.by_tone

    @property
    def shown(self) -> list[Effect]:
        """A label's own effect nets its complaints against its praise, and so may mislead."""
        return self.by_tone or self.effects

    def figure(self, value: float, sign: str = "") -> str:
        """With the digits that suit the largest effect."""
        largest = abs(self.shown[0].size if self.shown else self.mean) or 1
        digits = int(np.clip(2 - np.floor(np.log10(2 * largest)), 0, 6))
        return f"{value:{sign},.{digits}f}"

    def sentences(self, names: Sequence[str]) -> Iterator[tuple[Sentence, Effect | None]]:
        clear = [effect for effect in self.shown if effect.is_clear]
        if not clear:
            yield Sentence("No label clearly goes with a higher or lower {0}.", [self.column]), None
        for is_higher in dict.fromkeys(effect.size > 0 for effect in clear):
            for effect in [each for each in clear if (each.size > 0) == is_higher][:3]:
                what = {None: "{1}", -1: "A complaint about {1}", 1: "Praise of {1}"}[effect.tone]
                way = "higher" if is_higher else "lower"
                said = f"{what} goes with {way} {{0}}, by {self.interval(effect)}."
                yield Sentence(said, [self.column, names[effect.label]]), effect

    def interval(self, effect: Effect) -> str:
        figures = effect.size, effect.low, effect.high
        size, low, high = (self.figure(each, "+") for each in figures)
        return f"{size} ({low} to {high})"


def outcome_of(summary: Summary, shares: Shares, constraints: Constraints) -> Outcome:
    assert summary.asked.outcome
    plain = _RatedRows(summary, shares, [])
    groups = [constraints.groups[name] for name in constraints.required] or plain.alternatives()
    every = product((-1, 1), range(shares.scored))
    tones = [(label, tone) for tone, label in every if plain.toned[tone][label] >= _FEWEST]
    by_tone = _RatedRows(summary, shares, tones).effects(groups) if tones else []
    left_out = summary.total.documents - plain.rows
    toned = _allowing_for_misreading([each for each in by_tone if each.tone], plain.toned)
    mean = float(plain.means[-1])
    column = summary.asked.outcome.name
    return Outcome(column, plain.rows, left_out, mean, plain.effects(groups), toned)


class _RatedRows:
    """A column for each label, and then one for each of the `tones`, which it takes from those."""

    def __init__(self, summary: Summary, shares: Shares, tones: Sequence[tuple[int, int]]) -> None:
        self.blocks = summary.blocks
        self.shares = shares
        self.tones = tones
        self.labels = np.array([*range(shares.scored), *(label for label, _ in tones)])
        # Dev says nothing of what the probabilities of a label without any yes are worth.
        self.is_learned = np.array(list(map(shares.is_learned, self.labels.tolist())))
        self.rows = 0
        self.toned = {tone: np.zeros(shares.scored) for tone in (-1, 1)}
        self.together = np.zeros((shares.scored, shares.scored))  # the rows given each two labels
        products = np.zeros((len(self.labels) + 2,) * 2)  # of 1, the columns and the outcome
        for block in self.blocks:
            kept, weights, rows = self._rows_of(block)
            self.rows += len(rows)
            given = block.given[kept, :-1] * (weights[:, None] > 0) * np.float32(1)
            self.together += given.T @ given
            for tone in self.toned if block.tones is not None else ():
                self.toned[tone] += (given * (block.tones[kept, :-1] == tone)).sum(axis=0)
            rows = np.c_[np.ones(len(rows)), rows]
            products += (rows.T * weights) @ rows
        self.weight = products[0, 0] or 1
        self.means = products[0, 1:] / self.weight
        self.covariances = products[1:, 1:] / self.weight - np.outer(self.means, self.means)

    def _rows_of(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those with a text and a number, their weights, and their columns and outcomes."""
        assert block.outcomes is not None
        kept = block.has_text & ~np.isnan(block.outcomes)
        weights = np.ones(len(kept)) if block.weights is None else block.weights
        chances = np.where(block.is_open, block.probabilities, block.given)[:, self.labels]
        for column, (label, tone) in enumerate(self.tones, self.shares.scored):
            assert block.tones is not None
            chances[:, column] *= block.tones[:, label] == tone
            chances[:, label] -= chances[:, column]
        return kept, weights[kept], np.c_[chances * self.is_learned, block.outcomes][kept]

    def effects(self, groups: Sequence[list[int]]) -> list[Effect]:
        covariances = self.covariances
        inverse = np.linalg.pinv(covariances[:-1, :-1], 1e-9, hermitian=True)
        slopes = inverse @ covariances[:-1, -1]
        contrasts = _contrasts(groups, self.labels, self.means[:-1])
        sizes = contrasts @ slopes
        reach = contrasts @ inverse
        of_the_rows = (reach @ self._scatter(inverse, slopes) * reach).sum(axis=1)

        # The probabilities were calibrated on few rows. So part of another label's effect may be
        # taken for this one's, and its own may be stretched, though never turned round.
        doubts = [_doubts(self.shares, label) for label in self.labels.tolist()]
        of_mean, of_scale, stretch = np.array(doubts).T
        harm = np.minimum(slopes**2, 4 * covariances[-1, -1]) * of_mean
        from_others = harm.sum() - np.bincount(self.labels, harm)[self.labels]
        errors = np.sqrt((of_the_rows + from_others * (reach * contrasts).sum(axis=1)).clip(0))
        outward = np.hypot(Z * errors, sizes * (np.fmax(stretch, 1) * (1 + Z * of_scale) - 1))
        inward = np.hypot(Z * errors, sizes * (1 - np.fmin(stretch, 1) / (1 + Z * of_scale)))
        lows = sizes - np.where(sizes > 0, inward, outward)
        highs = sizes + np.where(sizes > 0, outward, inward)

        given = np.diag(self.together)[self.labels]
        is_known = (np.minimum(given, self.rows - given) >= _FEWEST) & ~np.isnan(stretch)
        is_known &= (np.diag(covariances)[:-1] > 1e-9) & (self.rows > 2 * len(slopes))
        surely = -scipy.special.ndtri(LEVEL / 2 / max(is_known.sum(), 1))
        is_clear = np.abs(sizes) > np.maximum(surely * np.sqrt(of_the_rows.clip(0)), inward)
        terms = [*((label, None) for label in range(self.shares.scored)), *self.tones]
        figures = zip(sizes.tolist(), lows.tolist(), highs.tolist(), is_clear.tolist(), strict=True)
        effects = [Effect(*terms[n], *each) for n, each in enumerate(figures) if is_known[n]]
        return sorted(effects, key=lambda effect: (effect.may_be_nothing, -abs(effect.size)))

    def alternatives(self) -> list[list[int]]:
        """Any labels that split the rows among them, as a one_of group would."""
        given = np.diag(self.together)
        members: list[int] = []
        for label in np.argsort(-given, kind="stable").tolist():
            if self.together[label, members].sum() < _NEARLY_NONE * given[label]:
                members.append(label)
        covers = given[members].sum() >= (1 - _NEARLY_NONE) * self.rows
        return [members] if covers and len(members) > 1 else []

    def _scatter(self, inverse: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The middle of the sandwich estimator, with each error as if its row were left out."""
        found = np.zeros_like(inverse)
        for _, weights, rows in map(self._rows_of, self.blocks):
            parts = weights / self.weight
            centred = rows - self.means
            labels = centred[:, :-1]
            leverage = parts * (1 + (labels @ inverse * labels).sum(axis=1))
            errors = (centred[:, -1] - labels @ slopes) / np.maximum(1 - leverage, 0.05)
            found += (labels.T * (parts * errors) ** 2) @ labels
        return found


def _allowing_for_misreading(
    effects: Sequence[Effect], counts: Mapping[int, np.ndarray]
) -> list[Effect]:
    """Praise that is read as a complaint, or the reverse, draws their two effects together."""
    sizes = {(effect.label, effect.tone): effect.size for effect in effects}
    odds = _TONES_MISREAD / (1 - _TONES_MISREAD)

    def widened(effect: Effect) -> Effect:
        assert effect.tone
        ours, theirs = counts[effect.tone][effect.label], counts[-effect.tone][effect.label]
        wrong = min(odds * theirs / ours, 0.6)
        gap = effect.size - sizes.get((effect.label, -effect.tone), 0)
        shift = gap * wrong / (1 - wrong - min(odds * ours / max(theirs, 1), 0.6))
        return replace(effect, low=effect.low + min(shift, 0), high=effect.high + max(shift, 0))

    return list(map(widened, effects))


def _contrasts(groups: Sequence[list[int]], labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A label of a one_of group comes only in place of another, and so is set against those."""
    contrasts = np.eye(len(shares))
    for members in groups:
        for column in np.flatnonzero(np.isin(labels, members)):
            others = np.isin(labels, members) & (labels != labels[column])
            contrasts[column, others] = -shares[others] / (shares[others].sum() or 1)
    return contrasts


def _doubts(shares: Shares, label: int) -> tuple[float, float, float]:
    """The variance of its probabilities' mean error, and the relative error of their scale.

    Last comes the factor by which dev would stretch its effect, if they are too bold or too timid.
    That is NaN where dev cannot tell.
    """
    residuals = shares.residuals[label]
    if not residuals:
        return 0, 0, 1
    part_open = shares.total.open_weight(label) / (shares.total.weight or 1)
    of_mean = part_open**2 * residuals.variance / residuals.rows
    slope = residuals.slope
    if not slope or not slope.is_clear:
        return of_mean, 0, np.nan if slope and part_open else 1
    stretch = slope.probability_variance / (slope.value * residuals.rate * (1 - residuals.rate))
    return of_mean, part_open * slope.error / slope.value, 1 + part_open * (stretch - 1)
