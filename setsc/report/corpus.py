"""The report on a labelled corpus: its findings, what lies behind each, and its page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import scipy

from setsc.data.labels import lineages
from setsc.messages import Sentence, counted
from setsc.report import charts
from setsc.report.difference import LEVEL, mean_of, weighted
from setsc.report.findings import TINY, Classified, Finding
from setsc.report.keywords import WordCounts, keywords, words_in
from setsc.report.pages import render
from setsc.report.sections import Section, label_section
from setsc.report.summary import Tally, merged
from setsc.report.views import OF_A_FINDING, View, Views, start_of

_MOST_BYTES = 4_900_000
_MOST_FINDINGS = 200  # on the page
_PAIRS_SHOWN = 10
_QUOTED = 3
_LOOKED_AT = 30  # for that many different texts
_DATA = "<!--documents-->"  # No text of a user's can spell it, since < is escaped.
_TEXTS_COMPARED = 400  # on each side
_CHARACTERS_COMPARED = 2000
_MOSTLY = 0.6


@dataclass(frozen=True)
class Reasons:
    finding: Finding
    documents: np.ndarray  # all of its own, by their places on the store
    others: np.ndarray  # some of the label's, in the groups that it was set against
    words: list[str]
    where: Sentence | None  # by the other split


@dataclass(frozen=True)
class Quote:
    text: str
    facts: list[str]  # its id, date and groups


@dataclass(frozen=True)
class Entry:
    """A finding, as the page gives it."""

    sentence: Sentence
    reasons: Reasons
    view: int
    words: dict[str, int]  # each with its view
    quotes: list[Quote]
    others: list[Quote]  # from the groups that it was set against, if it has too few of its own


class CorpusReport:
    def __init__(self, title: str, result: Classified) -> None:
        assert result.store is not None
        self.title = title
        self.result = result
        self.store = result.store
        self.views = Views(result)
        self.reasons = reasons_for(result, result.findings)
        self.entries = list(map(self._entry, self.reasons[:_MOST_FINDINGS]))
        self.overall = charts.overall_chart(result, self.views)
        self.panels = [charts.panel(result, n, self.views) for n in range(len(result.splits))]
        self.tones = charts.tone_bars(result, self.views)
        self.effects = result.outcome.shown[: charts.MOST_LABELS] if result.outcome else []

    def page(self) -> str:
        page = render("corpus.html", title=self.title, report=self, data=_DATA, tiny=TINY)
        room = _MOST_BYTES - len(page.encode(errors="replace"))
        return page.replace(_DATA, self.views.data(room))

    def number_of(self, finding: Finding) -> int:
        return next(n for n, each in enumerate(self.reasons) if each.finding is finding)

    def view_of(self, label: int, tone: int | None = None) -> int:
        return self.views.number(View(label, tone=tone))

    @property
    def commonest(self) -> list[charts.Mark]:
        names = self.result.summary.names
        return [mark for mark in self.overall.marks if mark.share.best and mark.name in names][:3]

    @property
    def is_order_unsure(self) -> bool:
        """Whether the intervals of the commonest labels, and of the next one, overlap."""
        names = self.result.summary.names
        shares = [mark.share.interval for mark in self.overall.marks if mark.name in names][:4]
        return any(a and b and a.low <= b.high for a, b in pairwise(shares))

    @property
    def examples(self) -> list[tuple[int, list[Quote]]]:
        """Drawn at random, since the surest would flatter a label."""
        labels = dict.fromkeys([*charts.commonest(self.result), self.result.summary.no_label])
        found = ((label, self._quotes(self.store.having(label))) for label in labels)
        return [(label, quotes) for label, quotes in found if quotes]

    @property
    def basis(self) -> list[str]:
        """What the shares are of."""
        summary = self.result.summary
        documents = summary.total.documents
        weight = summary.asked.weight
        by_weight = f", weighted by {weight.name}. Counts are not weighted" if weight else ""
        said = [f"The shares are of {counted(documents, 'document')}{by_weight}."]
        if documents + summary.unreadable == self.result.limit:
            said.append(
                f"Only the first {counted(self.result.limit, 'row')} were read (--limit), and they "
                "need not be like the rest."
            )
        if summary.unreadable:
            said.append(f"That leaves out {counted(summary.unreadable, 'unreadable row')}.")
        if summary.about_blanks:
            said.append(summary.about_blanks)
        if summary.cut:
            cut = counted(summary.cut, "document")
            said.append(f"The model read only the start of {cut}, cut for length.")
        if summary.corrected:
            corrected = counted(summary.corrected, "document")
            said.append(f"Your own labels count as known in {corrected}.")
        return said

    @property
    def rated(self) -> list[str]:
        """The labels on the page whose stored figures hold for this run."""
        trust = self.result.profile.record.trust
        names = (mark.name for mark in self.overall.marks)
        return [name for name in names if name in trust and name not in self.result.outdated]

    @cached_property
    def pairs(self) -> list[tuple[str, str, int, float]]:
        """Two labels that meet more often than by chance, their documents, and the lift."""
        profile = self.result.profile
        if not len(self.store):
            return []
        together = self.store.together()[: len(profile.names), : len(profile.names)].astype(float)
        counts = np.diag(together).clip(1)
        lifts = together * len(self.store) / np.outer(counts, counts)
        for child, *parents in lineages(profile.labels):  # They always meet, which is no finding.
            lifts[child, parents] = lifts[parents, child] = 0
        pairs = sorted(np.argwhere(np.triu(lifts > 1, 1)).tolist(), key=lambda at: -together[*at])
        names = profile.names
        shown = pairs[:_PAIRS_SHOWN]
        return [(names[a], names[b], int(together[a, b]), lifts[a, b]) for a, b in shown]

    @property
    def sections(self) -> list[Section]:
        rows = [[*names, f"{count:,}", f"{lift:.1f}×"] for *names, count, lift in self.pairs]
        header = ["Label", "With", "Documents", "Against chance"]
        note = "“Against chance” is how many times as often the two meet as unrelated labels would."
        sections = [Section("Labels that occur together", header, rows, note, text_columns=2)]
        if self.rated:
            trust = self.result.profile.record.trust
            table = label_section({name: trust[name] for name in self.rated})
            sections.insert(0, replace(table, title="How far to trust each label"))
        return sections

    def _entry(self, reasons: Reasons) -> Entry:
        finding = reasons.finding
        view = View(finding.label, finding.split, tuple(finding.groups))
        quotes = self._quotes(reasons.documents)
        others = self._quotes(reasons.others)[: _QUOTED - len(quotes)]
        sentence = self.result.sentence(finding)
        words = {word: self.views.number(replace(view, word=word)) for word in reasons.words}
        number = self.views.number(view, OF_A_FINDING)
        return Entry(sentence, reasons, number, words, quotes, others)

    def _quotes(self, places: np.ndarray) -> list[Quote]:
        """Different texts come before copies."""
        firsts: dict[str, Quote] = {}
        copies = []
        outcome = self.result.outcome
        for place in places[:_LOOKED_AT].tolist():
            document = self.store[place]
            groups = zip(self.result.splits, self.store.groups_of(place), strict=True)
            facts = [document.id[:80], document.date]
            facts += [f"{outcome.column}: {document.rating}"] if outcome and document.rating else []
            facts += [split.names[g] for split, own in groups if not split.period for g in own]
            quote = Quote(start_of(document.text) or "(no text)", list(filter(None, facts)))
            if firsts.setdefault(quote.text, quote) is not quote:
                copies.append(quote)
        return [*firsts.values(), *copies][:_QUOTED]


def reasons_for(result: Classified, findings: Sequence[Finding]) -> list[Reasons]:
    store = result.store
    assert store is not None

    @lru_cache(maxsize=20 * _TEXTS_COMPARED)
    def words_at(place: int) -> frozenset[str]:
        return words_in(store[place].text[:_CHARACTERS_COMPARED])

    found = []
    for finding in findings:
        having = store.having(finding.label)
        is_inside = store.are_in(having, finding.split, finding.groups)
        inside, outside = (  # Copies of a text supply their words once.
            WordCounts.of(set(map(words_at, having[side][:_TEXTS_COMPARED].tolist())))
            for side in (is_inside, ~is_inside)
        )
        others = having[store.are_in(having, finding.split, finding.reference)][:_TEXTS_COMPARED]
        words = keywords(inside, [outside], only_sure=True)
        found.append(Reasons(finding, having[is_inside], others, words, _where(result, finding)))
    return found


def _where(result: Classified, finding: Finding) -> Sentence | None:
    """Whether one group of the other split holds most of the difference, beyond its size."""
    if len(result.splits) < 2 or len(result.splits[1 - finding.split].groups) < 2:
        return None
    other = result.splits[1 - finding.split]
    inside = _by_other_split(result, finding, finding.groups)
    reference = _by_other_split(result, finding, finding.reference)
    # Each of these has a value for every group of the other split.
    weights = weighted(inside)[0]
    overall = mean_of(reference.sum(axis=-1))
    usual = np.where(weighted(reference)[0] > 0, mean_of(reference), overall)
    gaps = mean_of(inside) - usual
    variances = _variance_of_mean(inside) + _variance_of_mean(reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = weights * gaps / (weights @ gaps)
        top = int(np.nan_to_num(parts).argmax())
        rest = np.delete(weights, top) / np.delete(weights, top).sum()
        lead = gaps[top] - rest @ np.delete(gaps, top)
        variance = variances[top] + rest**2 @ np.delete(variances, top)
        z = lead * np.sign(gaps[top]) / np.sqrt(variance)
    if not (parts[top] >= _MOSTLY and scipy.special.ndtr(-z) < LEVEL / len(weights)):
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
    sides = {group: result.shares.side(merged(own)) for group, own in tallies.items()}
    found = {group: side.given[..., finding.label] for group, side in sides.items()}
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
