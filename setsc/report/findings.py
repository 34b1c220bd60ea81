"""What `classify` found: what rose or fell, and which groups stand out."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from setsc.messages import Sentence, counted, excerpt, percentages, some
from setsc.profile import Profile
from setsc.report.difference import LEVEL, Contrast, Kind, Side, among_groups, over_time
from setsc.report.documents import DocumentStore
from setsc.report.groups import day_number
from setsc.report.outcome import Effect, Outcome
from setsc.report.shares import Share, Shares
from setsc.report.summary import BLANK, Burst, Summary, Tally, merged

TINY = 30  # A group with fewer documents says little.
_HEADLINES = 5  # for each split
_LONGEST_NAME = 120
_NOTABLE = 0.05  # of a group's documents, for a surge to be spelled out
NOT_APPLYING = "does not apply"
NEVER_CHECKED = "never checked"
_MOST_SURGES = 8  # for each split
_LEAST_EXTRA = 0.01  # of the documents
_MOST_EXTRA = 0.9
_LEAST_SLOPE = 0.3
_UNMEASURED_SLOPE = 0.5
_SURE_PART = 0.85  # of a slope. A few rows that are all right by luck show too small an error.
_STEADY_Z = 2.5
_LEAST_SPREAD = 0.02  # of the sizes of groups


@dataclass(frozen=True)
class Finding:
    split: int
    label: int
    kind: Kind
    z: float
    groups: list[str]  # where it shows
    inside: Share
    reference: list[str]  # what those were set against
    outside: Share
    is_gradual: bool = False
    is_surge: bool = False  # It changed the number of documents,
    explained: Sequence[int] = ()  # which is all that moved these labels' shares.

    @property
    def about_the_surge(self) -> str:
        """{4} stands for the labels that it explains."""
        total = self.inside.documents
        extra = total * (self.inside.best - self.outside.best) / max(1 - self.outside.best, 0.01)
        if not self.is_surge or not (self.explained or extra > _NOTABLE * total):
            return ""
        size = f"{float(f'{abs(extra):.2g}'):,.0f} {'extra' if extra > 0 else 'fewer'}"
        effect = "alone moves the share of {4}" if self.explained else "lowers the other shares"
        return f" That is about {size} documents, with {total:,} in all, which {effect}."


@dataclass(frozen=True)
class Split:
    """What was found by one column."""

    column: str
    period: str | None
    groups: dict[str, Tally]
    names: dict[str, str]  # each group's, as it is shown
    compared: list[str]
    findings: list[Finding]  # the surest first
    bursts: list[Burst]

    @property
    def headlines(self) -> list[Finding]:
        """Every label's surest has its turn before any label's second."""
        seen: Counter[int] = Counter()
        turns = []
        for finding in self.findings:
            seen[finding.label] += 1
            turns.append(seen[finding.label])
        return [self.findings[n] for n in np.argsort(turns, kind="stable")[:_HEADLINES]]

    def named(self, groups: Sequence[str]) -> str:
        first, last = self.names[groups[0]], self.names[groups[-1]]
        return first if first == last else f"{first} – {last}"

    def sentence(self, finding: Finding, labels: Sequence[str], names_column: bool) -> Sentence:
        share, other = percentages(finding.inside.best, finding.outside.best)
        label = labels[finding.label]
        label = "The share of blank texts" if label == BLANK else label
        moved = some([labels[each] for each in dict.fromkeys(finding.explained)], 3)
        names = label, self.named(finding.groups), self.named(finding.reference), self.column, moved
        start = "By {3}, {0}" if names_column else "{0}"
        if finding.kind in ("higher", "lower"):
            is_of_all = len(finding.reference) + 1 == len(self.compared)
            where = "elsewhere" if is_of_all else "in the other groups, leaving odder ones aside"
            start = "By {3}, {1} stands out: {0}"
            said = f"is {finding.kind} there, at {share} against {other} {where}"
        elif finding.kind in ("spike", "dip"):
            sides = ["before"] * (finding.reference[0] < finding.groups[0])
            sides += ["after"] * (finding.reference[-1] > finding.groups[-1])
            when = f"in one {self.period}, {{1}}" if len(finding.groups) == 1 else "in {1}"
            said = f"had a {finding.kind} {when}, at {share} against {other} {' and '.join(sides)}"
        else:
            how = "rose" if finding.kind == "rise" else "fell"
            slowly = ", little by little" if finding.is_gradual else ""
            said = f"{how} from {other} in {{2}} to {share} in {{1}}{slowly}"
        return Sentence(f"{start} {said}.{finding.about_the_surge}", names)

    @property
    def remark(self) -> Sentence | None:
        """What has to be said beside the headlines."""
        if len(self.compared) < 2:
            said = f"there is only one {self.period or 'group'}, and so nothing to compare"
        elif not self.findings:
            said = "no label rose or fell" if self.period else "no group stands out"
            said += " by more than chance"
        elif more := len(self.findings) - len(self.headlines):
            said = f"the report has {counted(more, 'smaller finding')} too"
        else:
            return None
        return Sentence(f"By {{0}}, {said}.", [self.column])

    def about(self, burst: Burst) -> Sentence:
        said = f"{burst.copies:,} copies of one text, which cannot make a finding"
        return Sentence(f"{{0}} has {said}: “{{1}}”", [self.names[burst.group], burst.text])


def split_of(index: int, summary: Summary, shares: Shares) -> Split:
    """Where nothing differs, at most 5% of runs have any finding at all."""
    labels = [*range(len(summary.names)), *([summary.blank] if summary.total.blank else [])]
    level = LEVEL / len(labels) / len(summary.splits)
    split = summary.splits[index]
    groups = summary.groups(index)
    compared = main_periods(groups) if split.period else list(groups)
    judged, bursts = summary.without_bursts({name: groups[name] for name in compared})
    sides = list(map(shares.side, judged.values()))
    days = np.array(list(map(day_number, compared if split.period else ())))

    def candidates(label: int) -> Iterator[Candidate]:
        own = Side.of_label(sides, label)
        found = over_time(own, days, level) if split.period else among_groups(own, level)
        return (Candidate(label, contrast) for contrast in found)

    def having(label: int) -> list[Side]:
        tallies = summary.having(label, index)
        return [shares.side(tallies[name]) for name in compared]

    def finding(each: Candidate) -> Iterator[Finding]:
        contrast = each.contrast
        inside = [compared[place] for place in contrast.inside]
        reference = [compared[place] for place in contrast.reference]
        ours = shares.of(each.label, merged(groups[name] for name in inside))
        theirs = shares.of(each.label, merged(groups[name] for name in reference))
        # It was judged without blanks and bursts, which may hide it in the shares that are shown.
        if (ours.counted > theirs.counted) == contrast.is_up:
            if np.isclose(ours.best, theirs.best):  # Both estimates have hit an end of the scale.
                ours, theirs = (replace(share, estimate=None) for share in (ours, theirs))
            how = contrast.is_gradual, each.is_surge, each.explained
            sides = inside, ours, reference, theirs
            yield Finding(index, each.label, contrast.kind, contrast.z, *sides, *how)

    every = [each for label in labels if len(compared) > 1 for each in candidates(label)]
    kept = chain.from_iterable(map(finding, without_side_effects(every, sides, shares, having)))
    findings = sorted(kept, key=lambda each: -each.z)
    names = _shown_names(list(groups))
    return Split(split.column, split.period, groups, names, compared, findings, bursts)


def _shown_names(groups: Sequence[str]) -> dict[str, str]:
    """Long ones lose their middles, and no two look the same."""
    half = _LONGEST_NAME // 2
    seen: Counter[str] = Counter()
    names = {}
    for group in groups:
        name = excerpt(group, half) + group[-half:] if len(group) > _LONGEST_NAME else group
        name = name or "(empty)"
        seen[name] += 1
        names[group] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def main_periods(groups: Mapping[str, Tally]) -> list[str]:
    """In order, without tiny ones that lie far from the bulk, such as a mistyped year."""
    periods = sorted(filter(None, groups))
    if len(periods) < 3:
        return periods
    days = np.array(list(map(day_number, periods)))
    sizes = np.array([groups[period].documents for period in periods])
    start, end = np.quantile(days, [0.1, 0.9], weights=sizes, method="inverted_cdf")
    reach = max(end - start, 2 * np.diff(days).min())
    is_near = (days >= start - reach) & (days <= end + reach)
    return [periods[index] for index in np.flatnonzero(is_near | (sizes >= TINY))]


@dataclass(frozen=True)
class Classified:
    profile: Profile
    summary: Summary
    shares: Shares
    outcome: Outcome | None
    store: DocumentStore | None  # for a report
    outdated: list[str]  # the labels whose stored verdicts do not apply to this run
    limit: int | None

    @cached_property
    def splits(self) -> list[Split]:
        return [split_of(n, self.summary, self.shares) for n in range(len(self.summary.splits))]

    @property
    def findings(self) -> list[Finding]:
        """The headlines first."""
        headlines = [finding for split in self.splits for finding in split.headlines]
        others = [each for split in self.splits for each in split.findings if each not in headlines]
        return headlines + sorted(others, key=lambda finding: -finding.z)

    def sentence(self, finding: Finding) -> Sentence:
        has_two_dates = sum(bool(split.period) for split in self.splits) > 1
        return self.splits[finding.split].sentence(finding, self.summary.columns, has_two_dates)

    @property
    def answers(self) -> Iterator[tuple[Sentence, Finding | Effect | None]]:
        """What to say first, each with what it is about."""
        for split in self.splits:
            yield from ((self.sentence(finding), finding) for finding in split.headlines)
            if split.remark:
                yield split.remark, None
        if self.outcome:
            yield from self.outcome.sentences(self.summary.names)
        bursts = [(burst, split) for split in self.splits for burst in split.bursts]
        if bursts:
            largest, split = max(bursts, key=lambda found: found[0].copies)
            yield split.about(largest), None

    @property
    def verdicts(self) -> dict[str, str]:
        trust = self.profile.record.trust
        verdicts: dict[str, str] = {name: each.verdict for name, each in trust.items()}
        verdicts |= dict.fromkeys(self.outdated, NOT_APPLYING)
        return verdicts | dict.fromkeys(self.profile.never_checked, NEVER_CHECKED)

    @property
    def warnings(self) -> list[str]:
        said = self.shares.warnings(has_groups=bool(self.summary.splits))
        if unchecked := self.profile.never_checked:
            said.append(
                f"Never checked, and so only a guess from the description: {some(unchecked, 8)}. "
                "Yes/no questions teach and rate such a label."
            )
        if self.outdated:
            said.append(
                f"The stored verdicts do not apply to: {some(self.outdated, 8)}. They were "
                "measured at other thresholds or limits. `setsc eval` measures these."
            )
        return said


@dataclass
class Candidate:
    label: int
    contrast: Contrast
    is_surge: bool = False
    explained: list[int] = field(default_factory=list)  # the labels that only it had moved

    @property
    def high_and_low(self) -> tuple[np.ndarray, np.ndarray]:
        both = self.contrast.inside, self.contrast.reference
        return both if self.contrast.is_up else (both[1], both[0])


def without_side_effects(
    candidates: Sequence[Candidate],
    groups: Sequence[Side],
    shares: Shares,
    having: Callable[[int], Sequence[Side]],
) -> list[Candidate]:
    """One label's extra documents shrink every other's share, although nothing happened to it.

    So a finding must still hold once the extra documents of the larger ones are set aside.
    `having` gives each group's documents that got a label.
    """
    kept: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: -_size(each, groups, shares)):
        own = Side.of_label(groups, each.label)
        surges = [other for other in kept if other.is_surge and other.label != each.label]
        if surges and not each.contrast.holds_in(own):
            inside = set(each.contrast.inside)
            cause = max(surges, key=lambda surge: len(inside & set(surge.contrast.inside)))
            cause.explained.append(each.label)
            continue
        kept.append(each)
        if each.label > shares.scored or sum(other.is_surge for other in kept) == _MOST_SURGES:
            continue
        high, low = each.high_and_low
        usual, least = _slopes(shares, each.label)
        extra, surely = (_extra(own.of(high), own.of(low), slope).item() for slope in (usual, 1))
        fewest, most = _growth(own.sizes, high, low)
        took_their_place = fewest < 0 < most < surely
        if extra >= _LEAST_EXTRA and not took_their_place:
            each.is_surge = True
            parts = _extra(own, own.of(low), least)
            if len(high) == 1 and most > surely:  # Its size then tells more than the slope does.
                parts = parts.clip(max=most)
            parts[low if each.contrast.is_gradual else np.setdiff1d(range(len(parts)), high)] = 0
            groups = list(map(_less, groups, having(each.label), parts.tolist()))
    return kept


def _slopes(shares: Shares, label: int) -> tuple[float, float]:
    """The part of a true change that the model passes on, and the least that it may be."""
    residuals = shares.residuals[label] if label <= shares.scored else None
    if not (residuals and residuals.slope and residuals.slope.is_clear):
        return 1, _UNMEASURED_SLOPE
    slope = residuals.slope
    least = _SURE_PART * slope.value - 2 * slope.error
    return max(slope.value, _LEAST_SLOPE), max(least, _LEAST_SLOPE)


def _size(each: Candidate, groups: Sequence[Side], shares: Shares) -> float:
    """No share moves as far as that of the label that surges, and its side has more documents."""
    own = Side.of_label(groups, each.label)
    high, low = each.high_and_low
    gap = (own.of(high).means - own.of(low).means).item() / _slopes(shares, each.label)[0]
    is_likely = each.contrast.is_up + (own.sizes[high].mean() > own.sizes[low].mean())
    return gap * (1 + is_likely / 4)


def _extra(high: Side, low: Side, slope: float) -> np.ndarray:
    """The share of the documents that came on top, if they all have the label."""
    return ((high.means - low.means) / slope / np.maximum(1 - low.means, 0.01)).clip(0, _MOST_EXTRA)


def _growth(sizes: np.ndarray, high: np.ndarray, low: np.ndarray) -> tuple[float, float]:
    """The least and the most of the high groups that is extra, by the sizes of the others."""
    logs = np.log(sizes.clip(1))
    others = np.delete(logs, high)[np.delete(sizes, high) > 0]
    margin = _STEADY_Z * max(others.std(), sizes[low].mean() ** -0.5, _LEAST_SPREAD)
    grown = logs[high].mean() - logs[low].mean()
    return 1 - math.exp(margin - grown), 1 - math.exp(-margin - grown)


def _less(group: Side, having: Side, part: float) -> Side:
    """Without that part of its documents: first those that got the label, then those it missed."""
    extra = part * group.sizes[0]
    taken = min(extra / max(having.sizes[0], 1), 1)
    rest = group - having.map(lambda array: array * taken)
    left = (group.sizes[0] - extra) / max(rest.sizes[0], 1)
    for sums in (rest.values, rest.given):
        sums[:, 0] = np.maximum(sums[:, 0] * left, sums[:, 1])
    return rest
