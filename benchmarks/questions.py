"""What yes/no questions add to 200 random rows, and whether the intervals then hold the truth.

The corpus is the train slice or, for GoEmotions, dev and corpus.jsonl. Dataset gives the answers.
F1 is on the test slice, and the documents from outside the corpus are its first 300.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.slices import Slice, parser, slices
from setsc.data.dataset import Dataset
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label
from setsc.data.predictions import Decisions
from setsc.data.read.documents import Corpus
from setsc.data.sheets.answers import with_answers
from setsc.data.sheets.questions import NO, YES, Question
from setsc.data.table import ReadOptions
from setsc.fit.predicting import predict
from setsc.fit.training import Trainer
from setsc.heads.residuals import Probabilities, residuals_of
from setsc.heads.trust import f1_of, trust_in_labels
from setsc.profile import Profile
from setsc.workflows.sample import draw_questions

QUESTIONS = 400
ON_A_NEW_LABEL = 30
NEW_LABELS = 3  # in each draw
OUTSIDE = 300
HIDDEN = Label("hidden", "a coin that came up heads")
HIDDEN_RATE = 0.04
BEFORE = "200 rows"
AFTER = "One round"


@dataclass(frozen=True)
class Outcome:
    """What a fit said of dev when that was held out, and then of the corpus and the test slice."""

    gold: Dataset
    held_out: Decisions
    corpus: tuple[np.ndarray, Decisions]  # with the truth
    test: tuple[np.ndarray, Decisions]
    seconds: float


class World:
    """One draw of dev from a corpus whose every answer is known."""

    def __init__(self, data: Slice, dev: Dataset, corpus: Dataset, test: Dataset) -> None:
        self.data = data
        self.dev = dev
        self.corpus = corpus
        self.test = test
        self.recipe = replace(data.recipe, labels=dev.labels)
        self.truth = dict(zip((each.id for each in corpus.documents), corpus.truth, strict=True))

    def with_hidden_label(self, random: np.random.Generator) -> "World":
        coins = defaultdict(lambda: random.random() < HIDDEN_RATE)

        def more(rows: Dataset) -> Dataset:
            targets = np.c_[rows.targets, [coins[text] for text in rows.texts]]
            return replace(rows, labels=(*rows.labels, HIDDEN), targets=targets)

        return World(self.data, *map(more, (self.dev, self.corpus, self.test)))

    def not_knowing(self, label: int) -> "World":
        targets = self.dev.targets.copy()
        targets[:, label] = np.nan
        return World(self.data, replace(self.dev, targets=targets), self.corpus, self.test)

    def asked(
        self, count: int, earlier: Sequence[Question] = (), about: Sequence[int] = ()
    ) -> list[Question]:
        about = about or range(len(self.dev.labels))
        asked = self.corpus.documents, self.dev, earlier, count, about
        found = draw_questions(self.data.runtime, Profile.of(self.recipe), *asked)
        return [*earlier, *(each if each.answer else self._answered(each) for each in found)]

    def _answered(self, question: Question) -> Question:
        is_true = self.truth[question.document.id][question.label]
        return replace(question, answer=YES if is_true else NO)

    def outcome(self, questions: Sequence[Question] = (), on_corpus: bool = True) -> Outcome:
        runtime = self.data.runtime
        started = time.perf_counter()
        trainer = Trainer(
            runtime.runner, runtime.settings, self.recipe, with_answers(self.dev, questions)
        )
        fitted = trainer.fit(self.recipe)
        seconds = time.perf_counter() - started
        corpus, test = (
            (rows.truth, predict(runtime.runner, fitted.profile, rows.texts))
            for rows in (self.corpus if on_corpus else self.dev, self.test)
        )
        # A verdict is about documents that the fit has not learned, so those it has are held out.
        held_out = dict(zip(trainer.dev.texts, fitted.held_out.chosen, strict=True))
        for row, text in enumerate(self.corpus.texts if on_corpus else ()):
            corpus[1].chosen[row] = held_out.get(text, corpus[1].chosen[row])
        return Outcome(trainer.dev, fitted.held_out, corpus, test, seconds)


def worlds(data: Slice, data_dir: Path, draws: int) -> Iterator[World]:
    larger = data_dir / data.name / "corpus.jsonl"
    others = None
    if larger.exists():
        others = read_labelled(Corpus([str(larger)], ReadOptions()), data.train.labels)
    for rows in data.draws(draws):
        dev = data.train.take(rows)
        corpus = Dataset.joined([dev, others]) if others else data.train
        yield World(data, dev, corpus, data.test)


def halved(questions: Sequence[Question]) -> list[Question]:
    """As if the person had stopped halfway through each label."""
    seen: defaultdict[int, int] = defaultdict(int)
    kept = []
    for question in questions:
        seen[question.label] += bool(question.record.turn)
        is_late = question.record.turn and seen[question.label] > question.record.asked / 2
        kept.append(replace(question, answer="") if is_late else question)
    return kept


def outcomes(world: World, random: np.random.Generator) -> dict[str, Outcome]:
    first = world.asked(QUESTIONS)
    hidden = world.with_hidden_label(random)
    on_hidden = hidden.asked(QUESTIONS // len(world.dev.labels), about=[len(world.dev.labels)])
    return {
        BEFORE: world.outcome(),
        AFTER: world.outcome(first),
        "Half answered": world.outcome(halved(first)),
        "Two rounds": world.outcome(world.asked(QUESTIONS, first)),
        "A label that it cannot find": hidden.outcome(on_hidden),
    }


def figures(outcome: Outcome, only_last: bool) -> dict[str, list[float]]:
    truth, said = outcome.corpus
    outside, of_outside = (outcome.test[0][:OUTSIDE], outcome.test[1].probabilities[:OUTSIDE])
    real = trust_in_labels(Dataset.of(truth), said.chosen)
    trusts = trust_in_labels(outcome.gold, outcome.held_out.chosen)
    residuals = residuals_of(outcome.gold, outcome.held_out.probabilities)
    found = defaultdict(list)
    for label in range(len(real))[-1 if only_last else 0 :]:
        trust = trusts[label]
        found["rated"].append(trust.verdict != "unknown")
        for kind, has_one in (("precision", said.chosen), ("recall", truth)):
            low, high = getattr(trust, f"{kind}_interval")
            if has_one[:, label].any() and (low, high) != (0, 1):
                found[kind].append(low <= getattr(real[label], kind) <= high)
            found[f"{kind} width"].append(high - low)
        share, low, high = residuals[label].share(Probabilities.of(said.probabilities[:, label]))
        found["error"].append(share - truth[:, label].mean())
        found["share"].append(low <= truth[:, label].mean() <= high)
        found["share width"].append(high - low)
        _, low, high = residuals[label].share(Probabilities.of(of_outside[:, label]))
        found["outside"].append(low <= outside[:, label].mean() <= high)
    return found


def f1s(outcome: Outcome, labels: Sequence[int] | slice = slice(None)) -> np.ndarray:
    truth = outcome.test[0][:, labels]
    given = outcome.test[1].chosen[:, labels]
    return 100 * np.array(f1_of((truth & given).sum(axis=0), truth.sum(axis=0) + given.sum(axis=0)))


def row_of(name: str, case: str, found: Sequence[Outcome]) -> list[str]:
    is_hidden = "cannot find" in case
    every = defaultdict(list)
    for outcome in found:
        for key, values in figures(outcome, is_hidden).items():
            every[key] += values
    f1 = "{:.1f} / {:.1f}".format(*np.mean(list(map(f1s, found)), axis=0))
    error = f"{100 * np.sqrt(np.mean(np.square(every['error']))):.2f}"
    held = [
        f"{np.mean(every[key]):.0%}" if every[key] else "–"
        for key in ("rated", "share", "outside", "precision", "recall")
    ]
    widths = (100 * np.median(every[f"{key} width"]) for key in ("share", "precision", "recall"))
    seconds = f"{np.mean([outcome.seconds for outcome in found]):.1f}"
    spans = "{:.1f}, {:.0f}, {:.0f}".format(*widths)
    return [name, case, "" if is_hidden else f1, error, *held, spans, seconds]


def new_labels(world: World, random: np.random.Generator) -> Iterator[list[float]]:
    """For some labels with examples in dev: F1 after 0, 1 and 2 rounds, and as labelled in dev.

    Then come the yeses in the two rounds, and in dev.
    """
    in_dev = world.outcome(on_corpus=False)
    eligible = np.flatnonzero(world.dev.truth.any(axis=0))
    for label in random.choice(eligible, NEW_LABELS, replace=False).tolist():
        blind = world.not_knowing(label)
        first = blind.asked(ON_A_NEW_LABEL, about=[label])
        rounds = [], first, blind.asked(ON_A_NEW_LABEL, first, [label])
        found = [*(blind.outcome(questions, on_corpus=False) for questions in rounds), in_dev]
        yeses = [outcome.gold.truth[:, label].sum() for outcome in found[-2:]]
        yield [*(f1s(outcome, [label])[0] for outcome in found), *yeses]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=5)
    arguments.add_argument("--new-labels", action="store_true", help="teach new labels instead")
    arguments.set_defaults(slices=["reuters", "jigsaw", "goemotions", "eurlex"])
    options = arguments.parse_args()
    logging.disable(logging.WARNING)
    for data in slices(options):
        random = np.random.default_rng(0)
        each = worlds(data, options.data_dir, options.draws)
        if options.new_labels:
            means = np.mean([row for world in each for row in new_labels(world, random)], axis=0)
            header = ["Slice", "No answers", "30 questions", "30 more", "All 200 dev rows"]
            header += ["Yeses in 60 questions", "Yeses in dev"]
            common.print_table(header, [[data.name, *(f"{mean:.1f}" for mean in means)]])
            continue
        found = [outcomes(world, random) for world in each]
        header = ["Slice", "Case", "F1", "A share's error", "Labels rated", "Shares held"]
        header += ["Outside", "Precision held", "Recall held", "Their widths", "Seconds to fit"]
        rows = [row_of(data.name, case, [draw[case] for draw in found]) for case in found[0]]
        common.print_table(header, rows, 2)


if __name__ == "__main__":
    main()
