"""How often the interval of a label's share holds the truth, overall and in groups.

MiniLM is fitted few-shot on 200 train rows. The corpus is the other train rows, so that dev is a
random sample of the same documents. Groups are drawn from it at random, by topic, or so that one
label is twice or half as common. Weights go with a label and range tenfold, and a rating has
planted effects.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.common import print_table
from benchmarks.slices import Slice, parser, slices
from setsc.heads.trust import wilson
from setsc.profile import Profile
from setsc.report.numbers import NumberColumn
from setsc.report.outcome import outcome_of
from setsc.report.shares import Shares
from setsc.report.summary import Block, Breakdown, Summary, Tally

GROUP = 500
TOPICS = 6
COMMON = 0.04
EFFECTS = (-1, 0.7, -0.5)  # of three common labels, on a rating whose noise is 1
COLUMNS = {
    "overall": "Overall",
    "width": "Its width",
    "estimated": "Labels with a slope",
    "planted": "Twice or half as common",
    "random": "Random groups",
    "topic": "Groups by topic",
    "weighted": "Weighted",
    "flagged": "Random groups called different",
    "found": "A doubling found",
    "effect": "Effects held",
    "no effect": "Zeros held",
    "size": "Their size",
    "clear": "Effects called clear",
}


@dataclass(frozen=True)
class Labelling:
    """The corpus, as one fit labels it."""

    profile: Profile
    truth: np.ndarray
    probabilities: np.ndarray

    def block(self, weights: np.ndarray | None = None, outcomes: np.ndarray | None = None) -> Block:
        p = np.pad(self.probabilities, [(0, 0), (0, 1)])
        given = p >= np.r_[self.profile.head.thresholds, 1]
        has_text = np.ones(len(p), bool)
        no_repeats = np.full(len(p), -1)
        return Block([], [], has_text, given, p > 0, p, None, weights, outcomes, no_repeats)

    def shares(self, block: Block) -> Shares:
        return Shares(self.profile, Tally.of(block, slice(None), 0))


def planted(truth: np.ndarray, factor: float, random: np.random.Generator) -> np.ndarray:
    """A group in which the label is this many times as common. Rows may repeat."""
    has_label = random.random(GROUP) < min(truth.mean() * factor, 0.95)
    yes = random.choice(np.flatnonzero(truth), GROUP)
    no = random.choice(np.flatnonzero(~truth), GROUP)
    return np.where(has_label, yes, no)


def one_draw(data: Slice, rows: np.ndarray, random: np.random.Generator, found: dict) -> None:
    profile = data.fitted(rows).profile
    corpus = data.train.take(data.others(rows))
    found_in_corpus = data.runtime.predict(profile, corpus.texts)
    labelling = Labelling(profile, corpus.truth, found_in_corpus.probabilities)
    vectors = data.runtime.runner.vectors(data.embedder, corpus.texts)
    topics = KMeans(TOPICS, random_state=int(random.integers(1000))).fit_predict(vectors)
    check_shares(labelling, [np.flatnonzero(topics == n) for n in range(TOPICS)], random, found)
    for _ in range(5):
        check_effects(labelling, random, found)


def check_shares(
    corpus: Labelling, by_topic: list[np.ndarray], random: np.random.Generator, found: dict
) -> None:
    block = corpus.block()
    shares = corpus.shares(block)
    size, labels = corpus.truth.shape
    at_random = [random.permutation(size)[:count] for count in (30, 100, GROUP) for _ in range(4)]
    for tally in (Tally.of(block, group, 0) for group in at_random):
        test = shares.side(tally).against(shares.side(shares.total - tally))
        found["flagged"] += list(test.p_value[:labels] < 0.05)

    for label, truth in enumerate(corpus.truth.T):
        residuals = shares.residuals[label]
        if overall := shares.estimate(label):
            found["overall"].append(overall.low <= truth.mean() <= overall.high)
            alone = np.ptp(wilson(residuals.rate, residuals.rows))
            found["width"].append([overall.high - overall.low, alone])
        found["estimated"].append(residuals.slope.is_clear)
        if not truth.any():
            continue
        changed = [planted(truth, factor, random) for factor in (0.5, 2) for _ in range(4)]
        for kind, groups in (("planted", changed), ("random", at_random), ("topic", by_topic)):
            for group in groups if residuals.slope.is_clear else ():
                _, low, high = shares.estimate(label, Tally.of(block, group, 0))
                found[kind].append(low <= truth[group].mean() <= high)
        for weights in (1 + 9.0 * truth, 10 - 9.0 * truth):
            if estimate := corpus.shares(corpus.block(weights)).of(label).interval:
                found["weighted"].append(
                    estimate.low <= np.average(truth, 0, weights) <= estimate.high
                )
        for _ in range(4 if truth.mean() >= COMMON else 0):
            groups = (Tally.of(block, planted(truth, factor, random), 0) for factor in (2, 1))
            doubled, usual = map(shares.side, groups)
            found["found"].append(doubled.against(usual).direction(label) == "higher")


def check_effects(corpus: Labelling, random: np.random.Generator, found: dict) -> None:
    rates = corpus.truth.mean(axis=0)
    common = np.argsort(-rates)[: max((rates >= COMMON).sum(), len(EFFECTS))]
    effects = np.zeros(len(rates))
    effects[random.choice(common, len(EFFECTS), replace=False)] = EFFECTS
    block = corpus.block(outcomes=corpus.truth @ effects + random.normal(size=len(corpus.truth)))
    recipe = corpus.profile.recipe
    summary = Summary(recipe, Breakdown(outcome=NumberColumn("rating")))
    summary.blocks.append(block)
    for effect in outcome_of(summary, corpus.shares(block), recipe.constraints).effects:
        true = effects[effect.label]
        found["effect" if true else "no effect"].append(effect.low <= true <= effect.high)
        if true:
            found["size"].append(effect.size / true)
            found["clear"].append(effect.is_clear)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=5)
    options = arguments.parse_args()
    table = []
    for data in slices(options):
        found = defaultdict(list)
        random = np.random.default_rng(0)
        for rows in data.draws(options.draws):
            one_draw(data, rows, random, found)
        ours, alone = np.mean(found.pop("width"), axis=0)
        cells = {key: f"{np.mean(values):.1%}" for key, values in found.items()}
        cells["width"] = f"{ours / alone:.2f}"
        table.append([data.name, *(cells.get(key, "") for key in COLUMNS)])
    print_table(["Slice", *COLUMNS.values()], table)


if __name__ == "__main__":
    main()
