"""Whether `discover` finds a Reuters label that the list lacks, and a topic that is new.

A label counts as found if a theme near the top is at least half that label.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.common import parser, print_table, split
from setsc.calibration.evidence import scorer_name
from setsc.calibration.goal import Goal
from setsc.calibration.selection import Fitter
from setsc.files.gold.labelled import Labelled
from setsc.pipeline.dev_sets import dev_of
from setsc.pipeline.embedding import FittingView
from setsc.reports.highlights import Example
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.discover import CHARACTERS_EACH, Discovered, discover

NEW_SHARE = 0.05


def rank_of(found: Discovered, has_label: np.ndarray) -> int:
    purities = [has_label[theme.members].mean() for theme in found.themes]
    return next((rank for rank, purity in enumerate(purities, 1) if purity >= 0.5), 99)


def examples(texts: Sequence[str]) -> list[Example]:
    return [Example(str(number), text) for number, text in enumerate(texts)]


def hidden(runtime: Runtime, dev: Labelled, corpus: Labelled, label: int) -> int:
    others = [each for each in dev.labels if each != dev.labels[label]]
    plain = runtime.start(others)
    rows = dev_of(plain, dev)
    (embedder,) = plain.scorers
    evidence = FittingView(runtime.runner, embedder, plain.phrases, rows.texts).of(rows.texts)
    fit = Fitter(plain.phrases, Goal()).fit("few-shot", evidence.cheap(scorer_name(0)), rows.gold)
    profile = replace(plain, calibrator=fit.calibrator, embedder=embedder, calibrated=True)
    return rank_of(discover(runtime, examples(corpus.texts), profile), corpus.gold[:, label])


def added(runtime: Runtime, corpus: Labelled, texts: Sequence[str], label: int) -> int:
    """Each file gets half of the other stories, and the later one also some of this label's."""
    order = np.random.default_rng(label).permutation(len(texts))
    has_label = corpus.gold[:, label]
    earlier, later = np.array_split(order[~has_label[order]], 2)
    later = np.r_[order[has_label[order]][: round(NEW_SHARE * len(later))], later]
    old, new = (examples([texts[row] for row in rows]) for rows in (earlier, later))
    return rank_of(discover(runtime, new, earlier=old), has_label[later])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--part", default="test")
    options = arguments.parse_args()
    dev = split(options.data_dir, "reuters", "dev")
    corpus = split(options.data_dir, "reuters", options.part)
    headlines = [" ".join(text.split()[:10]) for text in corpus.texts]
    labels = range(len(dev.labels))
    with Runtime(Settings(["minilm"])) as runtime:
        # Each list of labels would otherwise need the model to read the stories again.
        (embedder,) = runtime.start(dev.labels).scorers
        runtime.runner.tokens(embedder, [text.strip()[:CHARACTERS_EACH] for text in corpus.texts])
        cases = {
            ("A hidden label", 5): [hidden(runtime, dev, corpus, n) for n in labels],
            ("A new topic, in stories", 3): [
                added(runtime, corpus, corpus.texts, n) for n in labels
            ],
            ("A new topic, in their first ten words", 3): [
                added(runtime, corpus, headlines, n) for n in labels
            ],
        }
    rows = []
    for (case, top), ranks in cases.items():
        missed = [dev.labels[n].name for n in labels if ranks[n] > top]
        rows.append([case, " ".join(missed), top, f"{1 - len(missed) / len(ranks):.0%}"])
    print_table(["Case", "Missed", "Among the top", "Found"], rows, 2)


if __name__ == "__main__":
    main()
