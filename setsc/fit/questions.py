"""Which yes/no questions to ask: how many on each label, and each text's chance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.digests import sheet_key, short_digest
from setsc.data.sheets.answers import Pair, pair_of
from setsc.data.sheets.formats import NO, UNSURE, YES, Draw, PairRecord, Question, label_digest
from setsc.data.table import Document
from setsc.heads.trust import Trust

_DIGITS = 4  # A chance is rounded before it is used, so that a sheet can hold it exactly.
_HALVINGS = 60
_POINTS = 30  # It fits the gains that were measured on the slices' train rows.
_ANSWERS_FOR_A_YES = 10  # A label that takes more is hard to find, and gains less.
WORTH_ASKING = 2  # points of a label's F1


def expected_gain(trust: Trust) -> float:
    """The points of F1 that a round of questions adds to a label. Few yeses leave most to gain."""
    evidence = trust.support + 2
    f1 = (trust.precision if trust.f1 is None else trust.f1) * trust.support / evidence
    findable = min((trust.support + 1) / (trust.answers / _ANSWERS_FOR_A_YES + 1), 1)
    return _POINTS * findable * math.sqrt(1 - f1) / evidence


def allotted(count: int, trust: Mapping[int, Trust]) -> dict[int, int]:
    """Each label's questions, in proportion to its gain. The neediest comes first."""
    labels = sorted(trust, key=lambda label: -expected_gain(trust[label]))[:count]
    gains = np.array([expected_gain(trust[label]) for label in labels])
    counts = np.diff(np.rint(count * gains.cumsum() / gains.sum()), prepend=0).astype(int)
    return {label: own for label, own in zip(labels, counts.tolist(), strict=True) if own}


@dataclass(frozen=True)
class Candidates:
    """The texts that may be asked about, and those that have been. Each has a row of `p`."""

    documents: list[Document]
    keys: list[str]
    p: np.ndarray
    copies: np.ndarray
    scored: int  # The first of them are a random sample of the corpus's different texts.
    scored_share: float


class Drawer:
    def __init__(
        self, draw: Draw, texts: Candidates, dev: Dataset, earlier: Sequence[Question]
    ) -> None:
        self.draw = draw
        self.texts = texts
        self.dev = dev
        self.random = np.random.default_rng(int(draw.draw, 16))
        # What was said of each pair that has been put to the user. Dev's are never drawn.
        self.said: dict[Pair, str] = {pair_of(question): UNSURE for question in earlier}
        keys = list(map(sheet_key, dev.documents))
        for row, label in np.argwhere(dev.known | dev.whole[:, None]).tolist():
            if dev.known[row, label]:
                self.said[keys[row], label] = YES if dev.targets[row, label] else NO
            else:
                self.said.setdefault((keys[row], label), UNSURE)

    def on(self, label: int, count: int) -> list[Question]:
        texts = self.texts
        p = texts.p[:, label]
        is_closed = np.array([(key, label) in self.said for key in texts.keys])
        is_open = ~is_closed & (np.arange(len(p)) < texts.scored)
        random_rows = int(self.dev.random.sum())
        in_dev = random_rows / self.draw.documents
        worth = worth_of(p, count, has_yeses=bool(self.dev.truth[:, label].any()))
        chance = chances(worth, texts.copies, is_open, count, in_dev, texts.scored_share)
        among_scored = np.where(is_open, chance / texts.scored_share, 0)
        asked = self.random.permutation(drawn(among_scored, p, self.random)).tolist()
        listed = np.flatnonzero(is_closed & (chance > 0)).tolist() if asked else []

        def question(row: int) -> Question:
            record = PairRecord(
                **asdict(self.draw),
                label=label_digest(self.dev.labels[label].name),
                random=random_rows,
                asked=len(asked),
                key=texts.keys[row],
                copies=int(texts.copies[row]),
                chance=float(chance[row]),
                turn=int(is_open[row]),
                listed=len(listed),
                dev="knew" if self.dev.known[self.dev.random, label].all() else "lacked",
            )
            answer = self.said.get((record.key, label), "")
            return Question(texts.documents[row], label, answer, record)

        return list(map(question, [*asked, *listed]))


def is_part(dev: Dataset, label: int) -> bool:
    """Whether it splits a label that dev knows, so that only that one's rows need be asked."""
    return not dev.could_have(label).all()


def on_dev_rows(dev: Dataset, earlier: Sequence[Question], label: int) -> list[Question]:
    """A question for each random row that does not know the label, and that could have it."""
    closed = {each.record.key for each in earlier if each.label == label and each.record.turn}
    rows = np.flatnonzero(dev.lacking(label) & dev.could_have(label))
    documents = {sheet_key(dev.documents[row]): dev.documents[row] for row in rows.tolist()}
    keys = sorted(documents.keys() - closed)  # They are hashes, so their order is a random one.
    name = label_digest(dev.labels[label].name)
    draw = asdict(Draw(short_digest(repr([name, keys])), 0, "dev", 0, 0, ""))
    whole = PairRecord(
        **draw,
        label=name,
        random=0,
        asked=len(keys),
        key="",
        copies=1,
        chance=1.0,
        turn=1,
        dev="asked",
    )
    return [Question(documents[key], label, "", replace(whole, key=key)) for key in keys]


def worth_of(p: np.ndarray, count: int, has_yeses: bool) -> np.ndarray:
    """Likely pairs teach most, short of the sure ones. Before any yes, only their order tells."""
    if has_yeses:
        return p**3 * np.maximum(1 - p, 1e-3) + 1e-18
    ranks = np.searchsorted(np.sort(-p), -p)
    return (ranks + 2 * count / 3) ** -2


def chances(
    worth: np.ndarray,
    copies: np.ndarray,
    is_open: np.ndarray,
    count: int,
    in_dev: float,
    scored: float,
) -> np.ndarray:
    """Such that `count` of the open texts are drawn, or all of them.

    `in_dev` is a document's chance of being in dev already, and `scored` a text's of having a `p`.
    """

    def at(scale: float) -> np.ndarray:
        return np.clip(np.maximum(copies, 1) * (scale * worth - in_dev), 0, scored)

    low, high = -50.0, 50.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_short = at(np.exp(middle))[is_open].sum() / scored < count
        low, high = (middle, high) if is_short else (low, middle)
    return np.array([float(f"{chance:.{_DIGITS}g}") for chance in at(np.exp(high)).tolist()])


def drawn(chances: np.ndarray, p: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each place is drawn with its chance, at even steps along p, so the count is no accident."""
    order = np.argsort(p, kind="stable")
    reached = np.floor(np.minimum(chances[order], 1).cumsum() + (start := random.random()))
    return order[np.diff(reached, prepend=np.floor(start)) > 0]
