"""What `classify` found in a corpus."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from setsc.profile import Profile
from setsc.report.documents import DocumentStore
from setsc.report.findings import Finding, Split, splits_of
from setsc.report.outcome import Outcome
from setsc.report.shares import Shares, outdated_warning
from setsc.report.summary import Summary
from setsc.wording import Sentence, some

NOT_APPLYING = "does not apply"
NEVER_CHECKED = "never checked"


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
