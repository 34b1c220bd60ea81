"""What `classify` found in a corpus, and the page that shows it."""

from dataclasses import dataclass, replace
from functools import cached_property

from setsc.labels import lineages
from setsc.profile import Profile
from setsc.reports.charts import overall_chart, split_charts
from setsc.reports.findings import TINY, Finding, findings, headlines
from setsc.reports.highlights import Highlights
from setsc.reports.pages import render
from setsc.reports.sections import Section, label_section
from setsc.reports.shares import Shares, outdated_warning
from setsc.reports.summary import Summary
from setsc.wording import counted, some

NOT_APPLYING = "does not apply"
_PAIRS_SHOWN = 10
NEVER_CHECKED = "never checked"
_HEADLINES = 5


@dataclass(frozen=True)
class Classified:
    profile: Profile
    summary: Summary
    highlights: Highlights
    outdated: list[str]  # the labels whose stored verdicts do not apply to this run
    limit: int | None
    pairs_scored: int
    pairs_reused: int

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.profile, self.summary.total)

    @cached_property
    def findings(self) -> list[Finding]:
        return findings(self.summary, self.shares)

    @property
    def headlines(self) -> list[Finding]:
        return headlines(self.findings, _HEADLINES)

    @property
    def warnings(self) -> list[str]:
        said = self.shares.warnings(has_groups=bool(self.summary.splits))
        if unchecked := self.profile.never_checked:
            said.append(
                f"Never checked, and so only a guess from the description: {some(unchecked, 8)}. "
                "`setsc sample --questions 30 --about LABEL` teaches and rates such a label."
            )
        return [*said, *filter(None, [outdated_warning(self.outdated)])]


def corpus_page(title: str, result: Classified) -> str:
    profile = result.profile
    summary = result.summary
    verdicts: dict[str, str] = {name: each.verdict for name, each in profile.record.trust.items()}
    verdicts |= dict.fromkeys(result.outdated, NOT_APPLYING)
    verdicts |= dict.fromkeys(profile.never_checked, NEVER_CHECKED)
    overall = overall_chart(result.shares, verdicts)
    ranked = [mark.name for mark in overall.marks]
    sections = [_together(result)]
    if rated := [
        name for name in ranked if name in profile.record.trust and name not in result.outdated
    ]:
        table = label_section({name: profile.record.trust[name] for name in rated})
        sections.insert(0, replace(table, title="How far to trust each label"))
    examples = result.highlights.examples
    return render(
        "corpus.html",
        title=title,
        result=result,
        overall=overall,
        verdicts=[(mark.name, mark.tag) for mark in overall.marks],
        splits=[
            split_charts(summary, index, result.shares, result.findings)
            for index in range(len(summary.splits))
        ],
        basis=_basis(result),
        sections=sections,
        examples={name: examples[name] for name in ranked if name in examples},
        tiny=TINY,
    )


def _basis(result: Classified) -> list[str]:
    """What the shares are of."""
    summary = result.summary
    documents = summary.total.documents
    said = [f"The shares are of {counted(documents, 'document')}."]
    if documents + summary.unreadable == result.limit:
        said.append(
            f"Only the first {counted(result.limit, 'row')} were read (--limit), and they need not "
            "be like the rest."
        )
    if summary.unreadable:
        said.append(f"That leaves out {counted(summary.unreadable, 'unreadable row')}.")
    if summary.about_blanks:
        said.append(summary.about_blanks)
    if summary.cut:
        said.append(
            f"The model read only the start of {counted(summary.cut, 'document')}, cut for length."
        )
    if summary.corrected:
        said.append(f"Your own labels count as known in {counted(summary.corrected, 'document')}.")
    return said


def _together(result: Classified) -> Section:
    names = result.profile.names
    total = result.summary.total
    counts = dict(zip(result.summary.names, total.given.tolist(), strict=True))
    # A child always comes with its parents, which is no finding.
    implied = {
        frozenset((names[child], names[parent]))
        for child, *parents in lineages(result.profile.labels)
        for parent in parents
    }
    rows = []
    for (first, second), count in result.highlights.pairs.most_common():
        lift = count * total.documents / (counts[first] * counts[second])
        if frozenset((first, second)) not in implied and lift > 1:
            rows.append([first, second, f"{count:,}", f"{lift:.1f}×"])
    header = ["Label", "With", "Documents", "Against chance"]
    note = "“Against chance” is how many times as often the two meet as unrelated labels would."
    return Section("Labels that occur together", header, rows[:_PAIRS_SHOWN], note, text_columns=2)
