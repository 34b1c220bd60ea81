"""How often the interval of a label's share holds the truth, overall and in groups.

MiniLM is fitted few-shot on 200 train rows. The corpus is the other train rows, so that dev is a
random sample of the same documents. Groups are drawn from it at random, by topic, or so that one
label is twice or half as common.
"""

from collections import defaultdict

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.common import print_table
from benchmarks.slices import Slice, parser, slices
from setsc.calibration.audit import wilson
from setsc.calibration.difference import difference, sums_of
from setsc.calibration.residuals import Probabilities, residuals_of

GROUP = 500
TOPICS = 6
COMMON = 0.04
COLUMNS = {
    "overall": "Overall",
    "width": "Its width",
    "estimated": "Labels with a slope",
    "planted": "Twice or half as common",
    "random": "Random groups",
    "topic": "Groups by topic",
    "flagged": "Random groups called different",
    "found": "A doubling found",
}


def planted(truth: np.ndarray, factor: float, random: np.random.Generator) -> np.ndarray:
    """A group in which the label is this many times as common. Rows may repeat."""
    has_label = random.random(GROUP) < min(truth.mean() * factor, 0.95)
    yes = random.choice(np.flatnonzero(truth), GROUP)
    no = random.choice(np.flatnonzero(~truth), GROUP)
    return np.where(has_label, yes, no)


def one_draw(data: Slice, rows: np.ndarray, random: np.random.Generator, found: dict) -> None:
    evidence, gold = data.dev(rows)
    corpus = data.train.take(data.others(rows))
    rated = data.fitter.rate("few-shot", evidence, gold)
    probabilities = data.probabilities(rated.fit, corpus)
    size = len(corpus.documents)
    vectors = data.runtime.runner.vectors(data.embedder, corpus.texts)
    topics = KMeans(TOPICS, random_state=int(random.integers(1000))).fit_predict(vectors)
    by_topic = [np.flatnonzero(topics == topic) for topic in range(TOPICS)]
    at_random = [random.permutation(size)[:count] for count in (30, 100, GROUP) for _ in range(4)]
    for group in at_random:
        rest = np.delete(probabilities, group, axis=0)
        found["flagged"] += list(
            difference(sums_of(probabilities[group]), sums_of(rest)).p_value < 0.05
        )

    for label, residuals in enumerate(residuals_of(gold, rated.held_out.probabilities)):
        p = probabilities[:, label]
        truth = corpus.gold[:, label]
        whole = Probabilities.of(p)
        _, low, high = residuals.share(whole)
        found["overall"].append(low <= truth.mean() <= high)
        found["width"].append([high - low, np.ptp(wilson(gold.rates[label], len(rows)))])
        found["estimated"].append(residuals.slope.is_clear)
        if not truth.any():
            continue
        changed = [planted(truth, factor, random) for factor in (0.5, 2) for _ in range(4)]
        for kind, groups in (("planted", changed), ("random", at_random), ("topic", by_topic)):
            for group in groups:
                if estimate := residuals.share_in_group(Probabilities.of(p[group])):
                    found[kind].append(estimate.low <= truth[group].mean() <= estimate.high)
        for _ in range(4 if truth.mean() >= COMMON else 0):
            doubled, usual = (sums_of(p[planted(truth, factor, random), None]) for factor in (2, 1))
            found["found"].append(difference(doubled, usual).direction(0) == "higher")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=8)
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
