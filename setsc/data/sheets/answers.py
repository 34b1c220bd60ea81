"""Answers to yes/no questions as further rows of dev, and the weight of every labelled pair.

Pairs that are drawn with known chances can both teach and measure. This is active inference (Zrnic
and Candès, arXiv 2403.03208). Each function is about one label, and each entry about one text.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from setsc.data.dataset import Dataset, Origin
from setsc.data.digests import sheet_key
from setsc.data.labels import Label
from setsc.data.sheets.formats import UNSURE, YES, Question
from setsc.messages import Faults, SetscError, counted, log, some

_OFTEN_UNSURE = 0.1
_OUT_OF_TURN = "was not drawn after these other sheets, which `sample` needed as --skip"
_GROWN = 1.1
_KEY = 6  # characters of a text's key, by which its file is known

Pair = tuple[str, int]  # a text's key, and a label's place


def pair_of(question: Question) -> Pair:
    return question.record.key, question.label


def marks_of(dev: Dataset, questions: Sequence[Question]) -> set[str]:
    """By which a new sheet knows the files and the draws that came before it."""
    files = _keys_by_file(dev).values()
    marks = {extreme(keys) for keys in files for extreme in (min, max)}
    return marks | {question.record.draw for question in questions}


def _keys_by_file(dev: Dataset) -> dict[str, set[str]]:
    keys = defaultdict(set)
    for row in np.flatnonzero(dev.whole).tolist():
        document = dev.documents[row]
        keys[document.source].add(sheet_key(document)[:_KEY])
    return keys


def answered_pairs(questions: Iterable[Question], labels: Sequence[Label]) -> Dataset:
    """A row for each text, in which just the pairs that were answered are known."""
    answered = [question for question in questions if question.is_answered]
    documents = {question.record.key: question.document for question in answered}
    rows = {key: row for row, key in enumerate(documents)}
    targets = np.full((len(rows), len(labels)), np.nan)
    for question in answered:
        targets[rows[question.record.key], question.label] = question.answer == YES
    return Dataset.of(targets, list(documents.values()), labels).with_origin(Origin.ASKED)


def with_later_labels(dev: Dataset, questions: Sequence[Question]) -> Dataset:
    """With what its own rows have since been asked. The rows that then know a label are a sample.

    So a label's answers count down to its first empty one. Of the rows that lack its parent, and
    so were not asked, the same share becomes a no.
    """
    answers: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for each in questions:
        if each.record.dev == "asked":
            own = answers[each.label]
            own[each.record.key] = each.answer or own.get(each.record.key, "")
    targets = dev.targets.copy()
    keys = np.array(list(map(sheet_key, dev.documents)))
    for label, own in answers.items():
        counted_keys = list(takewhile(own.get, sorted(own)))
        if sum(map(bool, own.values())) > len(counted_keys):
            name = dev.labels[label].name
            log.warning(f"Some answers on {name} wait for the empty ones that come before them.")
        values = {key: own[key] == YES for key in counted_keys if own[key] != UNSURE}
        lacking, could_have = dev.lacking(label), dev.could_have(label)
        asked, spared = np.flatnonzero(lacking & could_have), np.flatnonzero(lacking & ~could_have)
        targets[asked, label] = [values.get(key, np.nan) for key in keys[asked].tolist()]
        share = np.isin(keys[asked], list(values)).sum() / max(len(asked), 1)
        targets[spared[np.argsort(keys[spared])][: round(share * len(spared))], label] = 0
    return replace(dev, targets=targets)


def with_answers(dev: Dataset, questions: Sequence[Question]) -> Dataset:
    """With a row for each text that was drawn from the corpus, and every pair's weight."""
    _refuse_moved_texts(questions)
    asked_of_dev = {each.label for each in questions if each.record.dev == "asked"}
    questions = [each for each in questions if each.record.dev != "asked"]
    # The folds follow the rows' order, which must not depend on how a sheet was sorted.
    questions = sorted(questions, key=lambda each: (each.record.round, *pair_of(each)))
    answers = _answers(dev, questions)
    _warn(questions, answers, dev.labels)
    if not answers:
        return dev
    both = Dataset.joined([dev, answered_pairs(answers.values(), dev.labels)])
    keys = [*map(sheet_key, dev.documents), *dict.fromkeys(key for key, _ in answers)]
    weigher = _Weigher(both, np.array(keys), answers, _keys_by_file(dev), asked_of_dev)
    by_label = defaultdict(list)
    for question in questions:
        by_label[question.label].append(question)
    columns = [weigher.weights(label, by_label[label]) for label in range(len(dev.labels))]
    for (source, damage), names in weigher.damaged.items():
        log.warning(
            f"{source} {damage}. Its answers on {some(names, 8)} only teach, and have no part in "
            "the figures."
        )
    return replace(both, weights=np.column_stack(columns))


def _refuse_moved_texts(questions: Sequence[Question]) -> None:
    keys = {question.record.key for question in questions}
    for question in questions:
        if (key := sheet_key(question.document)) != question.record.key and key in keys:
            raise SetscError(
                f"{question.document.place}: the text belongs to another row. Only some of the "
                "columns seem to have been sorted. Undo that, and sort whole rows."
            )


def _answers(dev: Dataset, questions: Sequence[Question]) -> dict[Pair, Question]:
    """A later sheet repeats some earlier answers. Those count only where their own is not given."""
    answers: dict[Pair, Question] = {}
    faults = []
    for question in questions:
        if question.record.turn and question.is_answered:
            first = answers.setdefault(pair_of(question), question)
            if first.answer != question.answer:
                places = f"{first.document.place} and {question.document.place}"
                faults.append(f"{places} answer one question differently. Make them agree.")
    if faults:
        raise Faults(faults)

    known = {pair: question.answer == YES for pair, question in answers.items()}
    for document, targets in zip(dev.documents, dev.targets, strict=True):
        key = sheet_key(document)
        known |= {(key, n): bool(y) for n, y in enumerate(targets.tolist()) if not np.isnan(y)}
    overruled = []
    for question in questions:
        if not question.record.turn and question.is_answered:
            if pair_of(question) not in known:
                answers.setdefault(pair_of(question), question)
            elif known[pair_of(question)] != (question.answer == YES):
                overruled.append(question.document.place)
    if overruled:
        log.warning(
            "An answer that came filled in differs from the sheet that first gave it, which "
            f"counts: {some(overruled, 3)}. To change it, edit that sheet."
        )
    return answers


def _warn(
    questions: Sequence[Question], answers: dict[Pair, Question], labels: Sequence[Label]
) -> None:
    asked = {pair_of(question) for question in questions if question.record.turn}
    if waiting := len(asked - answers.keys()):
        log.info(f"{waiting:,} of {counted(len(asked), 'question')} got no yes or no.")
    unsure = {pair_of(q) for q in questions if q.record.turn and q.answer == UNSURE}
    doubts = Counter(label for _, label in unsure - answers.keys())
    given = doubts + Counter(label for _, label in asked & answers.keys())
    if often := [labels[n].name for n in sorted(doubts) if doubts[n] > _OFTEN_UNSURE * given[n]]:
        log.warning(
            f"Over a tenth of the answers are ? for: {some(often)}. Those count as unanswered, so "
            "the figures leave out the hardest cases. Decide them, or sharpen the description."
        )


@dataclass
class _Weigher:
    """Follows one label at a time through the rounds, in the order in which they were drawn."""

    rows: Dataset
    keys: np.ndarray
    answers: dict[Pair, Question]
    keys_by_file: dict[str, set[str]]
    asked_of_dev: set[int]  # labels

    def __post_init__(self) -> None:
        self.sources = np.array([document.source for document in self.rows.documents])
        self.damaged: dict[tuple[str, str], list[str]] = defaultdict(list)  # by sheet and cause

    def weights(self, label: int, questions: Sequence[Question]) -> np.ndarray:
        rows = self.rows
        known = ~np.isnan(rows.targets[:, label])
        typical = rows.typical
        draws = np.array([self._draw_of(row, label) for row in range(len(known))])
        sample = _Sample(np.zeros(len(known)), np.zeros(len(known), bool), np.ones(len(known)))
        taken: list[str] = []
        for sheet in _in_rounds(questions):
            record = sheet[0].record
            if damage := _damage(sheet):
                self.damaged[sheet[0].document.source, damage].append(rows.labels[label].name)
                break  # A later round's chances rest on this one's pairs.
            marks = set(record.after.split("+"))
            seen = self._seen_by(sheet[0], marks, known)
            is_lost = (sample.random & ~seen).any() or (record.random and not seen.any())
            if is_lost or not marks.issuperset(taken):
                self.damaged[sheet[0].document.source, _OUT_OF_TURN].append(rows.labels[label].name)
                continue
            if (sample.random | (seen & typical)).sum() > _GROWN * record.random:
                damage = "was drawn before dev gained rows, which belong in a sheet of their own"
                self.damaged[sheet[0].document.source, damage].append(rows.labels[label].name)
                break
            sample.add_random(seen & typical)
            earlier = seen | (known & rows.asked & (draws != record.draw))
            self._add_round(sample, sheet, earlier, draws == record.draw)
            if (draws == record.draw).any():
                taken.append(record.draw)
        sample.add_random(known & typical)
        if (sample.random & known).any():  # Those of dev's rows that know it stand for them all.
            sample.weights[sample.random] *= known[sample.random] / known[sample.random].mean()
        return sample.weights if sample.weights.any() else typical / typical.sum()

    def _draw_of(self, row: int, label: int) -> str:
        question = self.answers.get((self.keys[row], label)) if self.rows.asked[row] else None
        return question.record.draw if question and question.record.turn else ""

    def _seen_by(self, question: Question, marks: set[str], known: np.ndarray) -> np.ndarray:
        """The rows of dev whose chances were worked out when this question was drawn."""
        files = [name for name, keys in self.keys_by_file.items() if keys & marks]
        seen = np.isin(self.sources, files) & ~self.rows.asked
        if question.record.random and question.record.dev == "knew":
            return seen & known
        is_all_no = seen.any() and (self.rows.targets[seen, question.label] == 0).all()
        if is_all_no and question.label not in self.asked_of_dev:
            name = self.rows.labels[question.label].name
            raise SetscError(
                f"{question.document.place}: dev did not know {name!r} when this was asked, and "
                f"would now count as a no throughout. Add --new-label {name!r}."
            )
        return seen & bool(question.record.random)

    def _add_round(
        self, sample: "_Sample", sheet: Sequence[Question], earlier: np.ndarray, is_new: np.ndarray
    ) -> None:
        records = {question.record.key: question.record for question in sheet}
        chances = np.zeros(len(is_new))
        copies = np.zeros(len(is_new))
        stands_for = sample.stands_for.copy()
        rows_by_key = Counter(self.keys[earlier].tolist())
        for row in np.flatnonzero(earlier | is_new).tolist():
            key = self.keys[row]
            if (record := records.get(key)) and bool(record.turn) == is_new[row]:
                chances[row] = record.chance
                copies[row] = record.copies
                stands_for[row] /= max(rows_by_key[key], 1)
        first = sheet[0].record
        latest = Round(chances, copies, is_new, first.asked, first.documents)
        random_rows = int(sample.random.sum())
        sample.weights = mixed(sample.weights, stands_for, random_rows, sample.answers, latest)
        sample.answers += int(is_new.sum())
        sample.stands_for[is_new] = 1 / (latest.answered_share or 1)


@dataclass
class _Sample:
    """One label's pairs so far. Each array is over all rows."""

    weights: np.ndarray
    random: np.ndarray
    stands_for: np.ndarray  # An answer stands for its share of the questions that got none.
    answers: int = 0

    def add_random(self, rows: np.ndarray) -> None:
        """They are a sample of their own, which counts by its size."""
        if (added := rows & ~self.random).any():
            size = self.random.sum()
            self.weights = (size * self.weights + added) / (size + added.sum())
            self.random |= added


def _damage(sheet: Sequence[Question]) -> str | None:
    """Why one label's answers in all copies of a sheet are no fair sample of its questions."""
    record = sheet[0].record
    turns = {question.record.turn for question in sheet} - {0}
    listed = {question.record.key for question in sheet if not question.record.turn}
    if len(turns) < record.asked or len(listed) < record.listed:
        return "has lost some of its rows"
    answered = {each.record.turn for each in sheet if each.record.turn and each.answer}
    if sorted(answered) != sorted(turns)[: len(answered)]:
        return "has empty answers above later ones, which need a yes, a no or a ?"
    return None


def _in_rounds(questions: Sequence[Question]) -> list[list[Question]]:
    by_draw = defaultdict(list)
    for question in questions:
        by_draw[question.record.round, question.record.draw].append(question)
    return [by_draw[key] for key in sorted(by_draw)]


@dataclass(frozen=True)
class Round:
    """One label's part in a sheet. The arrays are over all the texts that have an answer."""

    chances: np.ndarray  # 0 for a text that the sheet does not list
    copies: np.ndarray  # how many documents of the corpus have each text
    is_new: np.ndarray  # the answers that this round gave
    asked: int  # its questions, answered or not
    documents: int  # in the corpus

    @property
    def answered_share(self) -> float:
        return float(self.is_new.sum() / max(self.asked, 1))


def mixed(
    earlier: np.ndarray, stands_for: np.ndarray, random_rows: int, answers: int, latest: Round
) -> np.ndarray:
    """Each text's weight, as a share of the corpus, once the `latest` round is answered.

    The `earlier` weights, from `random_rows` and earlier `answers`, give one unbiased estimate. The
    round gives another: of the texts that it drew, and of those that it could not draw because they
    had been asked. One of those `stands_for` any of its sheet that got no answer. The two estimates
    are mixed by how likely each was to reach the text.
    """
    if not latest.is_new.any():
        return earlier
    now = latest.chances * latest.answered_share
    in_dev = np.maximum(latest.copies, 1) * random_rows / latest.documents
    before = in_dev + now * answers / latest.is_new.sum()
    own = latest.copies / latest.documents * np.where(latest.is_new, 1, now * stands_for)
    listed = now > 0
    return np.where(listed, (own + before * earlier) / np.where(listed, now + before, 1), earlier)
