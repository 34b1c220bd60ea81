"""What yes/no questions add to 200 random rows, and whether the intervals then hold the truth.

The corpus is the train slice, and for GoEmotions corpus.jsonl too. Its gold gives the answers, and
F1 is on the test slice. Every text is embedded once, with anchors from the dev slice.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.slices import Slice, parser, slices
from setsc.data.dataset import Dataset, Origin
from setsc.data.digests import sheet_key, short_digest
from setsc.data.gold.reading import read_labelled
from setsc.data.predictions import Decisions
from setsc.data.read.documents import Corpus
from setsc.data.sampling import shuffled
from setsc.data.sheets.answers import marks_of, with_answers, with_later_labels
from setsc.data.sheets.formats import NO, YES, Draw, Question
from setsc.data.table import ReadOptions
from setsc.fit.observing import Observer, observe
from setsc.fit.questions import Candidates, Drawer, allotted, expected_gain, on_dev_rows
from setsc.fit.training import with_duplicates
from setsc.heads.head import cross_validate, out_of_fold
from setsc.heads.residuals import Probabilities, residuals_of
from setsc.heads.trust import Trust, trust_in_labels

QUESTIONS = 400
ON_A_NEW_LABEL = 60
NEW_LABELS = 5  # in each draw, or a third of a short list


class World:
    """A corpus whose every answer is known, and a test slice."""

    def __init__(self, data: Slice, data_dir: Path) -> None:
        self.corpus = data.train
        if (larger := data_dir / data.name / "corpus.jsonl").exists():
            more = read_labelled(Corpus([str(larger)], ReadOptions()), data.train.labels)
            self.corpus = Dataset.joined([data.train, more]).with_origin(Origin.RANDOM)
        self.test = data.test
        self.head = data.recipe.head()
        self.keys = list(map(sheet_key, self.corpus.documents))
        self.rows = {key: row for row, key in reversed(list(enumerate(self.keys)))}
        runner = data.runtime.runner
        pool = Observer(runner, common.split(data_dir, data.name, "dev").texts)
        self.evidence, self.of_test = (
            observe(Observer(runner, rows.texts), data.recipe, None, pool).evidence
            for rows in (self.corpus, self.test)
        )


class Fit:
    def __init__(self, world: World, dev: Dataset, questions: Sequence[Question] = ()) -> None:
        self.world = world
        self.dev = dev
        self.questions = questions
        labelled = with_answers(with_later_labels(dev, questions), questions)
        self.labelled = with_duplicates(labelled, labelled.texts)
        self.rows = np.array([world.rows[sheet_key(each)] for each in labelled.documents])
        evidence = world.evidence.take(self.rows)
        suppliers = np.resize(np.unique(evidence.words.pool.suppliers), len(self.rows))
        self.evidence = replace(evidence, words=replace(evidence.words, keys=suppliers))
        self.head = world.head.fit(self.evidence, self.labelled)

    @cached_property
    def held_out(self) -> Decisions:
        return out_of_fold(cross_validate(self.world.head, self.evidence, self.labelled))

    @cached_property
    def trust(self) -> list[Trust]:
        return trust_in_labels(self.labelled, self.held_out.chosen)

    @cached_property
    def on_corpus(self) -> Decisions:
        """A verdict is about documents that the fit has not learned, so its own are held out."""
        said = self.head.predict(self.world.evidence)
        said.masked[self.rows] = self.held_out.masked
        said.chosen[self.rows] = self.held_out.chosen
        return said

    @cached_property
    def f1(self) -> np.ndarray:
        """Of each label."""
        truth, given = self.world.test.truth, self.head.predict(self.world.of_test).chosen
        return 200 * (truth & given).sum(axis=0) / np.maximum(truth.sum(0) + given.sum(0), 1)

    def asked(self, counts: dict[int, int], answered: float = 1) -> "Fit":
        world = self.world
        rows, copies = np.unique([world.rows[key] for key in world.keys], return_counts=True)
        documents = [world.corpus.documents[row] for row in rows]
        keys = [world.keys[row] for row in rows]
        texts = Candidates(
            documents, keys, self.on_corpus.probabilities[rows], copies, len(rows), 1
        )
        marks = "+".join(marks_of(self.dev, self.questions))
        turn = len(self.questions) + 1
        draw = Draw(
            short_digest(f"{turn} {self.rows}"), turn, "", len(world.keys), len(rows), marks
        )
        drawer = Drawer(draw, texts, self.labelled, self.questions)
        return self.answering([drawer.on(*each) for each in counts.items()], answered)

    def answering(self, by_label: Sequence[list[Question]], share: float = 1) -> "Fit":
        questions = list(self.questions)
        for own in by_label:
            for turn, each in enumerate(own, 1):
                if each.record.turn:
                    is_true = self.world.corpus.truth[self.world.rows[each.record.key], each.label]
                    answer = [NO, YES][int(is_true)] * (turn <= share * each.record.asked)
                    each = replace(each, answer=answer, record=replace(each.record, turn=turn))
                questions.append(each)
        return Fit(self.world, self.dev, questions)

    def after_a_round(self, answered: float = 1) -> "Fit":
        return self.asked(allotted(QUESTIONS, dict(enumerate(self.trust))), answered)

    def figures(self, labels: Sequence[int]) -> Iterator[tuple[str, float]]:
        truth, said = self.world.corpus.truth, self.on_corpus
        real = trust_in_labels(Dataset.of(truth), said.chosen)
        residuals = residuals_of(self.labelled, self.held_out.probabilities)
        for label in labels:
            trust = self.trust[label]
            yield "Macro-F1", self.f1[label]
            yield "Yeses", trust.support
            yield "Rated", 100 * (trust.verdict != "unknown")
            yield "Next gain", expected_gain(trust)
            for kind, has_one in (("precision", said.chosen), ("recall", truth)):
                low, high = getattr(trust, f"{kind}_interval")
                if has_one[:, label].any() and (low, high) != (0, 1):
                    yield f"{kind} held", 100 * (low <= getattr(real[label], kind) <= high)
            if (own := residuals[label]) and own.saw_both_answers:
                _, low, high = own.share(Probabilities.of(said.probabilities[:, label]))
                yield "share held", 100 * (low <= truth[:, label].mean() <= high)


def rounds(before: Fit) -> tuple[dict[str, Fit], Sequence[int]]:
    first = before.after_a_round()
    fits = {"200 rows": before, "One round": first, "Half answered": before.after_a_round(0.5)}
    return fits | {"Two rounds": first.after_a_round()}, range(len(before.dev.labels))


def new_labels(known: Fit) -> tuple[dict[str, Fit], Sequence[int]]:
    dev = known.dev
    eligible = shuffled(np.flatnonzero(dev.truth.any(axis=0)).tolist(), int(known.rows[0]))
    labels = eligible[: min(NEW_LABELS, len(dev.labels) // 3)]
    is_new = np.isin(np.arange(len(dev.labels)), labels)
    blind = Fit(known.world, replace(dev, targets=np.where(is_new, np.nan, dev.targets)))
    taught = blind.asked(dict.fromkeys(labels, ON_A_NEW_LABEL))
    on_dev = [on_dev_rows(blind.dev, taught.questions, label) for label in labels]
    fits = {"In all 200 rows": known, "No answers": blind, "60 questions": taught}
    return fits | {"Then dev's rows": taught.answering(on_dev)}, labels


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=5)
    arguments.add_argument("--new-labels", action="store_true", help="teach new labels instead")
    arguments.set_defaults(slices=["reuters", "jigsaw", "goemotions", "eurlex"])
    options = arguments.parse_args()
    logging.disable(logging.WARNING)
    columns = [
        "Macro-F1",
        "Next gain",
        "Yeses",
        "Rated",
        "share held",
        "precision held",
        "recall held",
    ]
    for data in slices(options):
        world = World(data, options.data_dir)
        found = defaultdict(lambda: defaultdict(list))
        for rows in data.draws(options.draws):
            start = Fit(world, world.corpus.take(rows))
            fits, labels = new_labels(start) if options.new_labels else rounds(start)
            for case, fit in fits.items():
                for column, value in fit.figures(labels):
                    found[case][column].append(value)
        table = [
            [data.name, case, *(f"{np.mean(own[key]):.1f}" if own[key] else "–" for key in columns)]
            for case, own in found.items()
        ]
        common.print_table(["Slice", "Case", *columns], table, 2)


if __name__ == "__main__":
    main()
