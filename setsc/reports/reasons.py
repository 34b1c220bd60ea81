"""What lies behind a finding: its documents, their words, and the group that holds most of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from setsc.calibration.difference import LEVEL, mean_of, weighted
from setsc.reports.findings import Finding
from setsc.reports.keywords import Words, keywords, words_in
from setsc.reports.results import Classified
from setsc.reports.tally import Tally, merged
from setsc.wording import Sentence

_TEXTS_COMPARED = 400  # on each side
_MOSTLY = 0.6


@dataclass(frozen=True)
class Reasons:
    finding: Finding
    documents: np.ndarray  # all of its own, by their places on the shelf
    others: np.ndarray  # some of the label's, in the groups that it was set against
    words: list[str]
    where: Sentence | None  # by the other split


def reasons_for(result: Classified, findings: Sequence[Finding]) -> list[Reasons]:
    shelf = result.shelf
    assert shelf is not None

    @lru_cache(maxsize=20 * _TEXTS_COMPARED)
    def words_at(place: int) -> frozenset[str]:
        return words_in(shelf[place].text)

    found = []
    for finding in findings:
        having = shelf.having(finding.label)
        is_inside = shelf.are_in(having, finding.split, finding.groups)
        inside, outside = (
            Words.of(map(words_at, having[side][:_TEXTS_COMPARED].tolist()))
            for side in (is_inside, ~is_inside)
        )
        others = having[shelf.are_in(having, finding.split, finding.reference)][:_TEXTS_COMPARED]
        words = keywords(inside, [outside], only_sure=True)
        found.append(Reasons(finding, having[is_inside], others, words, _where(result, finding)))
    return found


def _where(result: Classified, finding: Finding) -> Sentence | None:
    """Whether one group of the other split holds most of the difference, beyond its size."""
    from scipy.special import ndtr

    if len(result.splits) < 2 or len(result.splits[1 - finding.split].groups) < 2:
        return None
    other = result.splits[1 - finding.split]
    inside, reference = (
        _by_other_split(result, finding, groups) for groups in (finding.groups, finding.reference)
    )
    # Each of these has a value for every group of the other split.
    weights = weighted(inside)[0]
    usual = np.where(
        weighted(reference)[0] > 0, mean_of(reference), mean_of(reference.sum(axis=-1))
    )
    gaps = mean_of(inside) - usual
    variances = _variance_of_mean(inside) + _variance_of_mean(reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = weights * gaps / (weights @ gaps)
        top = int(np.nan_to_num(parts).argmax())
        rest = np.delete(weights, top) / np.delete(weights, top).sum()
        lead = gaps[top] - rest @ np.delete(gaps, top)
        z = (
            lead
            * np.sign(gaps[top])
            / np.sqrt(variances[top] + rest**2 @ np.delete(variances, top))
        )
    if not (parts[top] >= _MOSTLY and ndtr(-z) < LEVEL / len(weights)):
        return Sentence("By {0}, no one group clearly holds most of it.", [other.column])
    part = "nearly all" if parts[top] > 0.9 else f"about {round(parts[top], 1):.0%}"
    size = f"{weights[top] / weights.sum():.0%}"
    said = f"with {part} of the difference in {size} of the documents"
    group = list(other.names.values())[top]
    return Sentence(f"By {{0}}, it lies mostly in {{1}}, {said}.", [other.column, group])


def _by_other_split(result: Classified, finding: Finding, groups: Sequence[str]) -> np.ndarray:
    """The sums of the labels given in these groups."""
    wanted = set(groups)
    tallies: defaultdict[str, list[Tally]] = defaultdict(list)
    for cell, tally in result.summary.cells.items():
        if cell[finding.split] in wanted:
            tallies[cell[1 - finding.split]].append(tally)
    found = {
        group: result.shares.side(merged(own)).given[..., finding.label]
        for group, own in tallies.items()
    }
    nothing = np.zeros_like(next(iter(found.values())))
    every = result.splits[1 - finding.split].groups
    return np.stack([found.get(group, nothing) for group in every], axis=-1)


def _variance_of_mean(sums: np.ndarray) -> np.ndarray:
    """With a yes and a no added, since a few rows may agree by luck."""
    documents, yeses = sums[0, :2]
    share = (yeses + 1) / (documents + 2)
    weight = weighted(sums)[0].clip(1e-100)
    size = weight**2 / sums[min(2, len(sums) - 1), 0].clip(1e-100)
    return np.maximum(share * (1 - share), mean_of(sums) * (1 - mean_of(sums))) / size.clip(1)
