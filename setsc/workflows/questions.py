"""Drawing the yes/no questions that teach a profile most, with chances that let them measure."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from setsc.calibration.questions import chances, drawn
from setsc.calibration.residuals import Probabilities, residuals_of
from setsc.engine.answers import Pair, marks_of, pair_of, with_answers
from setsc.engine.candidates import pooled
from setsc.engine.census import Census
from setsc.engine.dev_sets import Dev
from setsc.engine.fitting import Fitted, Study
from setsc.engine.observing import scoring_task
from setsc.engine.predicting import predict
from setsc.engine.specs import embedder_named
from setsc.errors import SetscError
from setsc.files import questions as sheets
from setsc.files.gold.labelled import Labelled
from setsc.files.questions import Draw, Question, Record
from setsc.files.read.documents import Document
from setsc.files.sheet_records import label_digest, short_digest
from setsc.jobs.digests import sheet_key
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.wording import counted, some
from setsc.workflows.passages import likeliest_passages

log = logging.getLogger(__name__)

_SECONDS = 120
_FIRST_BLOCK = 16
_LARGEST_BLOCK = 2048


@dataclass(frozen=True)
class Wish:
    count: int
    about: Sequence[int]  # the labels


@dataclass(frozen=True)
class _Texts:
    """Those that may be asked about, and those that have been. Each has a row of `p`."""

    documents: list[Document]
    keys: list[str]
    p: np.ndarray
    copies: np.ndarray
    scored: int  # The first of them are a random sample of the corpus's different texts.
    scored_share: float


def draw_questions(
    runtime: Runtime,
    profile: Profile,
    corpus: Iterable[Document],
    dev: Labelled,
    earlier: Sequence[Question],
    wish: Wish,
) -> list[Question]:
    """The questions in their turn, and then the earlier pairs whose chances they need."""
    marks = sorted(marks_of(dev, earlier))
    salt = short_digest(repr([runtime.settings.seed, marks, wish]))
    census = Census.of(corpus, salt)
    if not census.documents:
        raise SetscError("There are no documents with text to ask about. Check --text-column.")
    _warn_of_other_corpora(earlier, census)
    about = _ready(wish.about, earlier, profile)
    labelled, fitted = _fitted_again(runtime, profile, with_answers(dev, earlier))
    texts = _scored(runtime, fitted, labelled, census, earlier)
    _warn_if_unlike(labelled, fitted, texts)

    latest = max((question.record.round for question in earlier), default=0)
    name = short_digest(repr([salt, census.digest, texts.p.sum().round(6)]))
    draw = Draw(name, latest + 1, census.digest, census.documents, texts.scored, "+".join(marks))
    drawer = _Drawer(draw, texts, labelled.labelled, earlier)
    counts = _shares(wish.count, about, texts.p[: texts.scored].sum(axis=0))
    found = [each for label in sorted(counts) for each in drawer.on(label, counts[label])]
    asked = [question for question in found if question.record.turn]
    if not asked:
        raise SetscError("Every pair that could be asked about has been. Give more documents.")
    pairs = [(question.document.text, question.label) for question in asked]
    passages = likeliest_passages(runtime, profile.recipe, pairs)
    in_turn = [
        replace(question, record=replace(question.record, turn=turn, start=start, end=end))
        for turn, (question, (start, end)) in enumerate(zip(asked, passages, strict=True), 1)
    ]
    return in_turn + [question for question in found if not question.record.turn]


def _ready(about: Sequence[int], earlier: Sequence[Question], profile: Profile) -> list[int]:
    """A question is never repeated, so one that is still open needs an answer to stand for it."""
    asked = [question for question in earlier if question.record.turn]
    begun = {(each.record.draw, each.label) for each in asked if each.is_answered}
    waiting = {
        each.label: each.document.source
        for each in asked
        if (each.record.draw, each.label) not in begun and each.label in about
    }
    if waiting:
        names = some([profile.names[label] for label in sorted(waiting)])
        said = f"{next(iter(waiting.values()))} has no answer yet on: {names}."
        if waiting.keys() == set(about):
            raise SetscError(f"{said} Answer its questions first, or leave it out of --skip.")
        log.warning("%s Those labels get no new questions.", said)
    return [label for label in about if label not in waiting]


def _fitted_again(runtime: Runtime, profile: Profile, labelled: Labelled) -> tuple[Dev, Fitted]:
    """A labelled pair's chance must not depend on its own answer, so it needs a held-out p."""
    recipe = profile.recipe
    if recipe.static:  # It cannot be fitted again, so the embedder behind its table stands in.
        recipe = recipe.in_one_pass(
            embedder_named(recipe.static.model, runtime.settings, runtime.hardware)
        )
    if recipe.method in ("uncalibrated", "temperature"):
        recipe = pooled(recipe.uncalibrated())
    study = Study(runtime.runner, runtime.settings, recipe, labelled)
    return study.dev, study.fitted(recipe)


def _scored(
    runtime: Runtime, fitted: Fitted, dev: Dev, census: Census, earlier: Sequence[Question]
) -> _Texts:
    p = dict(
        zip(map(sheet_key, dev.labelled.documents), fitted.held_out.probabilities, strict=True)
    )

    def score(documents: Sequence[Document]) -> None:
        fresh = {key: each.text for each in documents if (key := sheet_key(each)) not in p}
        runtime.runner.progress.advance(
            (len(documents) - len(fresh)) * runtime.runner.progress.passes, 0
        )
        found = predict(runtime.runner, fitted.profile, list(fresh.values()))
        p.update(zip(fresh, found.probabilities, strict=True))

    candidates = census.candidates
    done = 0
    size = _FIRST_BLOCK
    with scoring_task(runtime.runner, fitted.profile.recipe, "Scoring candidates", None):
        started = time.monotonic()
        while done < len(candidates) and size:
            score(candidates[done : done + size])
            done = min(done + size, len(candidates))
            spent = time.monotonic() - started
            affordable = int(done * (_SECONDS - spent) / max(spent, 1e-3))
            size = max(min(done, affordable, _LARGEST_BLOCK), 0)
        asked_before = [question.document for question in earlier]
        score(asked_before)
    if done < len(census.keys):
        log.info(
            "Drawing from a random %s of the %s.", f"{done:,}", counted(len(census.keys), "text")
        )

    documents: dict[str, Document] = {}
    for document in (*candidates[:done], *dev.labelled.documents, *asked_before):
        documents.setdefault(sheet_key(document), document)
    keys = list(documents)
    rows = np.array([p[key] for key in keys])
    share = done / len(census.keys)
    return _Texts(list(documents.values()), keys, rows, census.copies(keys), done, share)


def _shares(count: int, about: Sequence[int], commonness: np.ndarray) -> dict[int, int]:
    """The same number for each label. What is left over goes to the rarest."""
    each, spare = divmod(count, len(about))
    rarest_first = sorted(about, key=lambda label: commonness[label])
    counts = {label: each + (place < spare) for place, label in enumerate(rarest_first)}
    return {label: count for label, count in counts.items() if count}


class _Drawer:
    def __init__(
        self, draw: Draw, texts: _Texts, dev: Labelled, earlier: Sequence[Question]
    ) -> None:
        self.draw = draw
        self.texts = texts
        self.dev = dev
        self.random = np.random.default_rng(int(draw.draw, 16))
        # What was said of each pair that has been put to the user.
        self.said: dict[Pair, str] = {pair_of(question): sheets.UNSURE for question in earlier}
        keys = list(map(sheet_key, dev.documents))
        for row, label in np.argwhere(~np.isnan(dev.targets)).tolist():
            self.said[keys[row], label] = sheets.YES if dev.targets[row, label] else sheets.NO

    def on(self, label: int, count: int) -> list[Question]:
        texts = self.texts
        p = texts.p[:, label]
        is_closed = np.array([(key, label) in self.said for key in texts.keys])
        is_open = ~is_closed & (np.arange(len(p)) < texts.scored)
        random_rows = int((self.dev.random & ~np.isnan(self.dev.targets[:, label])).sum())
        in_dev = random_rows / self.draw.documents
        chance = chances(p, texts.copies, is_open, count, in_dev, texts.scored_share)
        among_scored = np.where(is_open, chance / texts.scored_share, 0)
        asked = self.random.permutation(drawn(among_scored, p, self.random)).tolist()
        listed = np.flatnonzero(is_closed & (chance > 0)).tolist() if asked else []

        def question(row: int) -> Question:
            record = Record(
                **asdict(self.draw),
                label=label_digest(self.dev.labels[label].name),
                random=random_rows,
                asked=len(asked),
                key=texts.keys[row],
                copies=int(texts.copies[row]),
                chance=float(chance[row]),
                turn=int(is_open[row]),
                listed=len(listed),
            )
            answer = self.said.get((record.key, label), "")
            return Question(texts.documents[row], label, answer, record)

        return list(map(question, [*asked, *listed]))


def _warn_of_other_corpora(earlier: Sequence[Question], census: Census) -> None:
    others = {each.document.source for each in earlier if each.record.corpus != census.digest}
    if others:
        log.warning(
            "%s was drawn from another corpus than this, so the figures will be of a mixture.",
            some(sorted(others)),
        )


def _warn_if_unlike(dev: Dev, fitted: Fitted, texts: _Texts) -> None:
    p = np.repeat(texts.p[: texts.scored], texts.copies[: texts.scored], axis=0)
    on_dev = residuals_of(dev.gold.unweighted(), fitted.held_out.probabilities)
    each = zip(fitted.profile.names, on_dev, p.T, strict=True)
    unlike = [name for name, found, own in each if found and found.is_unlike(Probabilities.of(own))]
    if unlike:
        log.warning(
            "Dev does not look like a sample of this corpus, in: %s. The answers would teach, but "
            "the figures would be off. Draw the questions from the file that dev came from.",
            some(unlike, 8),
        )
