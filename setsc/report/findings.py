"""What `classify` found: what rose or fell, and which groups stand out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from setsc.profile import Profile
from setsc.report.difference import LEVEL, Contrast, Kind, Side, among_groups, over_time, weighted
from setsc.report.documents import DocumentStore
from setsc.report.groups import day_number
from setsc.report.outcome import Outcome
from setsc.report.shares import Shares, outdated_warning
from setsc.report.summary import BLANK, Burst, Summary, Tally, merged
from setsc.wording import Sentence, counted, excerpt, percentages, some

TINY = 30  # A group with fewer documents says little.
_HEADLINES = 5  # for each split
_LONGEST_NAME = 120
NOT_APPLYING = "does not apply"
NEVER_CHECKED = "never checked"


@dataclass(frozen=True)
class Finding:
    split: int
    label: int
    kind: Kind
    z: float
    groups: list[str]  # where it shows
    share: float
    reference: list[str]  # what those were set against
    reference_share: float
    is_gradual: bool = False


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

    def sentence(self, finding: Finding, label: str) -> Sentence:
        share, other = percentages(finding.share, finding.reference_share)
        label = "The share of blank texts" if label == BLANK else label
        names = label, self.named(finding.groups), self.named(finding.reference), self.column
        if finding.kind in ("higher", "lower"):
            is_of_all = len(finding.reference) + 1 == len(self.compared)
            where = "elsewhere" if is_of_all else "in the other groups, leaving odder ones aside"
            said = f"is {finding.kind} there, at {share} against {other} {where}"
            return Sentence(f"By {{3}}, {{1}} stands out: {{0}} {said}.", names)
        if finding.kind in ("spike", "dip"):
            said = f"had a {finding.kind} in {{1}}, at {share} against {other} before and after"
            return Sentence(f"{{0}} {said}.", names)
        how = "rose" if finding.kind == "rise" else "fell"
        slowly = ", little by little" if finding.is_gradual else ""
        return Sentence(f"{{0}} {how} from {other} in {{2}} to {share} in {{1}}{slowly}.", names)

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
        said = f"{burst.copies:,} copies of one text, which the findings count once"
        return Sentence(f"{{0}} has {said}: “{{1}}”", [self.names[burst.group], burst.text])


def splits_of(summary: Summary, shares: Shares) -> list[Split]:
    """Where nothing differs, at most 5% of runs have any finding at all."""
    labels = [*range(len(summary.names)), *([summary.blank] if summary.total.blank else [])]
    level = LEVEL / len(labels) / max(len(summary.splits), 1)
    found = []
    for index, split in enumerate(summary.splits):
        groups = summary.groups(index)
        compared = main_periods(groups) if split.period else list(groups)
        judged, bursts = summary.without_bursts({name: groups[name] for name in compared})
        sides = list(map(shares.side, judged.values()))
        days = np.array(list(map(day_number, compared if split.period else ())))
        findings = []
        for label in labels if len(compared) > 1 else ():
            own = Side.of_label(sides, label)
            for contrast in (
                over_time(own, days, level) if split.period else among_groups(own, level)
            ):
                findings.append(_finding(index, label, contrast, judged, shares))
        findings.sort(key=lambda finding: -finding.z)
        names = _shown_names(list(groups))
        found.append(Split(split.column, split.period, groups, names, compared, findings, bursts))
    return found


def _finding(
    split: int, label: int, contrast: Contrast, groups: Mapping[str, Tally], shares: Shares
) -> Finding:
    names = np.array(list(groups), object)
    inside, reference = names[contrast.inside].tolist(), names[contrast.reference].tolist()
    both = [merged(groups[name] for name in side) for side in (inside, reference)]
    if label > shares.scored:
        ours, theirs = (blank_share(tally) for tally in both)
    else:
        ours, theirs = (shares.best(label, tally.without_blanks) for tally in both)
        if np.isclose(ours, theirs):  # Both estimates have hit an end of the scale.
            ours, theirs = (tally.without_blanks.counted_share(label) for tally in both)
    kind = contrast.kind
    return Finding(
        split, label, kind, contrast.z, inside, ours, reference, theirs, contrast.is_gradual
    )


def blank_share(tally: Tally) -> float:
    return 1 - float(weighted(tally.texts)) / tally.weight if tally.weight and tally.blank else 0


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
    pairs_scored: int
    pairs_reused: int

    @cached_property
    def splits(self) -> list[Split]:
        return splits_of(self.summary, self.shares)

    @property
    def findings(self) -> list[Finding]:
        """The headlines first."""
        headlines = [finding for split in self.splits for finding in split.headlines]
        others = [each for split in self.splits for each in split.findings if each not in headlines]
        return headlines + sorted(others, key=lambda finding: -finding.z)

    def sentence(self, finding: Finding) -> Sentence:
        return self.splits[finding.split].sentence(finding, self.summary.columns[finding.label])

    @property
    def answers(self) -> Iterator[tuple[Sentence, Finding | None]]:
        """What to say first."""
        for split in self.splits:
            yield from ((self.sentence(finding), finding) for finding in split.headlines)
            if split.remark:
                yield split.remark, None
        if self.outcome:
            yield from ((said, None) for said in self.outcome.sentences(self.summary.names))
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
                "`setsc sample --questions 30 --about LABEL` teaches and rates such a label."
            )
        return [*said, *filter(None, [outdated_warning(self.outdated)])]
