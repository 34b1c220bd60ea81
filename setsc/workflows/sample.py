"""What a person should label: random rows, instructive rows, or yes/no questions."""

import heapq
import re
import time
from array import array
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.digests import COMPARED_CHARACTERS, digest, is_among, sheet_key, short_digest
from setsc.data.read.documents import Corpus
from setsc.data.sampling import CORPUS_SAMPLE, seeded_sample, shuffled
from setsc.data.sheets.answers import marks_of, with_answers
from setsc.data.sheets.formats import Draw, Question
from setsc.data.table import Document
from setsc.fit.observing import as_read, predict, scoring_task
from setsc.fit.questions import Candidates, Drawer, allotted, is_part, on_dev_rows
from setsc.fit.runtime import Runtime
from setsc.fit.training import Fitted, Trainer, warn_if_unlike
from setsc.messages import SetscError, counted, log, some
from setsc.profile import Profile, Recipe
from setsc.scoring.spec import Span

_SAME = 0.01  # Within this cosine distance of a labelled text, there is nothing new.
_SECONDS = 120
_FIRST_BLOCK = 16
_LARGEST_BLOCK = 2048
_LONG = 600  # characters
_SHORTEST_PASSAGE = 200
_MOST_PASSAGES = 20


def at_random(corpus: Corpus, taken: Set[str], size: int, seed: int) -> list[Document]:
    """Shuffled, so that whoever stops halfway has still labelled a random sample."""
    return shuffled(_drawn(corpus, taken, size, seed), seed)


def _drawn(corpus: Corpus, taken: Set[str], size: int, seed: int) -> list[Document]:
    """Those with text, whose digests are not `taken`."""

    def is_fresh(document: Document) -> bool:
        return bool(document.text.strip()) and not (taken and is_among(document, taken))

    drawn = seeded_sample(filter(is_fresh, corpus), size, seed)
    if not drawn:
        fault = f"{corpus.name} has no documents with text left to draw."
        raise SetscError(f"{fault} Check --text-column.")
    return drawn


def most_instructive(
    runtime: Runtime, profile: Profile, corpus: Corpus, done: Sequence[Document], size: int
) -> list[Document]:
    taken = {*map(sheet_key, done), *profile.record.dev_digests}
    pool = _drawn(corpus, taken, max(CORPUS_SAMPLE, size), runtime.settings.seed)
    candidates = [document.text for document in pool]
    rows = pick(runtime, profile, candidates, [document.text for document in done], size)
    return shuffled([pool[row] for row in rows], runtime.settings.seed)


def pick(
    runtime: Runtime, profile: Profile, pool: Sequence[str], labelled: Sequence[str], count: int
) -> list[int]:
    """The labels take turns, rarest first. Each takes the row that is most doubtful and new."""
    p = runtime.predict(profile, pool, "Scoring candidates").probabilities
    doubt = p * (1 - p) + 1e-12
    embedder = runtime.helpers.embedder_for(profile.recipe)
    embedded = runtime.runner.vectors(embedder, as_read(profile.recipe, [*pool, *labelled]))
    vectors, done = np.split(embedded, [len(pool)])
    distance = 1 - (vectors @ done.T).max(axis=1, initial=0)
    rarest_first = np.argsort(p.sum(axis=0))
    picked: list[int] = []
    for label in islice(cycle(rarest_first), min(count, len(pool))):
        worth = doubt[:, label] * np.where(distance > _SAME, distance, 0)
        worth[picked] = -1
        picked.append(int(worth.argmax()))
        distance = np.minimum(distance, 1 - vectors @ vectors[picked[-1]])
    return sorted(picked)


MOST_CANDIDATES = 50_000


@dataclass(frozen=True)
class TextCounts:
    keys: np.ndarray  # as numbers, in order
    counts: np.ndarray
    candidates: list[Document]  # Any start of this list is a random sample of the different texts.

    @classmethod
    def of(cls, documents: Iterable[Document], salt: str) -> "TextCounts":
        """Each `salt` gives an order of its own."""
        keys = array("q")
        kept: dict[str, Document] = {}
        last_first: list[tuple[int, str]] = []
        for document in documents:
            if not document.text.strip():
                continue
            key = sheet_key(document)
            keys.append(int(key, 16))
            if key not in kept:
                kept[key] = replace(document, text=document.text[:COMPARED_CHARACTERS], cells={})
                heapq.heappush(last_first, (-int.from_bytes(digest(salt + key)), key))
            if len(kept) > MOST_CANDIDATES:
                del kept[heapq.heappop(last_first)[1]]
        in_order = [kept[key] for _, key in sorted(last_first, reverse=True)]
        return cls(*np.unique(keys, return_counts=True), in_order)

    @property
    def documents(self) -> int:
        return int(self.counts.sum())

    @property
    def digest(self) -> str:
        return short_digest(self.keys.astype("<i8").tobytes().hex())

    def copies(self, keys: Iterable[str]) -> np.ndarray:
        wanted = np.array([int(key, 16) for key in keys], np.int64)
        places = np.searchsorted(self.keys, wanted) % len(self.keys)
        return self.counts[places] * (self.keys[places] == wanted)


@dataclass(frozen=True)
class Questioner:
    runtime: Runtime
    recipe: Recipe
    corpus: Iterable[Document]
    dev: Dataset
    earlier: Sequence[Question]

    def draw(self, count: int, about: Sequence[int]) -> list[Question]:
        """The questions in their turn, and then the earlier pairs whose chances they need.

        Dev's own rows are asked about the parts of a split or, with a `count` of 0, about all.
        """
        dev, earlier = self.dev, self.earlier
        of_dev = {n: on_dev_rows(dev, earlier, n) for n in about if is_part(dev, n) or not count}
        found = list(chain.from_iterable(of_dev.values()))
        if others := [label for label in about if not of_dev.get(label)]:
            found += self._from_the_corpus(count, others)
        asked = [question for question in found if question.record.turn]
        if not asked:
            raise SetscError("Every pair that could be asked about has been. Give more documents.")
        pairs = [(question.document.text, question.label) for question in asked]
        passages = self._likeliest_passages(pairs)
        in_turn = [
            replace(each, record=replace(each.record, turn=turn, start=start, end=end))
            for turn, (each, (start, end)) in enumerate(zip(asked, passages, strict=True), 1)
        ]
        return in_turn + [question for question in found if not question.record.turn]

    def _from_the_corpus(self, count: int, about: Sequence[int]) -> list[Question]:
        runtime, dev, earlier = self.runtime, self.dev, self.earlier
        marks = sorted(marks_of(dev, earlier))
        salt = short_digest(repr([runtime.settings.seed, marks, count, about]))
        text_counts = TextCounts.of(self.corpus, salt)
        if not text_counts.documents:
            raise SetscError("There are no documents with text to ask about. Check --text-column.")
        about = _ready(about, earlier, self.recipe.names)
        labelled, fitted = self._fitted_again(with_answers(dev, earlier))
        texts = self._scored(fitted, labelled, text_counts)
        on_corpus = np.repeat(texts.p[: texts.scored], texts.copies[: texts.scored], axis=0)
        warn_if_unlike(labelled, fitted.held_out, on_corpus)

        latest = max((question.record.round for question in earlier), default=0)
        name = short_digest(repr([salt, text_counts.digest, texts.p.sum().round(6)]))
        sizes = text_counts.documents, texts.scored
        draw = Draw(name, latest + 1, text_counts.digest, *sizes, "+".join(marks))
        drawer = Drawer(draw, texts, labelled, earlier)
        trust = list(fitted.profile.record.trust.values())
        counts = allotted(count, {label: trust[label] for label in about})
        return [each for label, own in counts.items() for each in drawer.on(label, own)]

    def _fitted_again(self, labelled: Dataset) -> tuple[Dataset, Fitted]:
        """A labelled pair's chance must not depend on its own answer, so it needs a held-out p."""
        runtime, recipe = self.runtime, self.recipe
        # A static student cannot be fitted again, so the embedder behind its table stands in.
        if recipe.is_lookup:
            source = runtime.helpers.embedder_named(recipe.scorers[0].model)
            recipe = recipe.in_one_pass(source)
        if recipe.method in ("uncalibrated", "temperature"):
            recipe = recipe.pooled()
        trainer = Trainer(runtime, recipe, labelled)
        return trainer.dev, trainer.fit(recipe)

    def _scored(self, fitted: Fitted, dev: Dataset, text_counts: TextCounts) -> Candidates:
        runtime, earlier = self.runtime, self.earlier
        p = dict(zip(map(sheet_key, dev.documents), fitted.held_out.probabilities, strict=True))

        def score(documents: Sequence[Document]) -> None:
            fresh = {key: each.text for each in documents if (key := sheet_key(each)) not in p}
            runtime.progress.advance((len(documents) - len(fresh)) * runtime.progress.passes, 0)
            found = predict(runtime.runner, fitted.profile, list(fresh.values()))
            p.update(zip(fresh, found.probabilities, strict=True))

        candidates = text_counts.candidates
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
        if done < len(text_counts.keys):
            every = counted(len(text_counts.keys), "text")
            log.info(f"Drawing from a random {done:,} of the {every}.")

        documents: dict[str, Document] = {}
        for document in (*candidates[:done], *dev.documents, *asked_before):
            documents.setdefault(sheet_key(document), document)
        keys = list(documents)
        rows = np.array([p[key] for key in keys])
        share = done / len(text_counts.keys)
        copies = text_counts.copies(keys)
        return Candidates(list(documents.values()), keys, rows, copies, done, share)

    def _likeliest_passages(self, pairs: Sequence[tuple[str, int]]) -> list[Span]:
        """For each text and label, the part that is most like the label. A short text has none."""
        runtime, recipe = self.runtime, self.recipe
        spans = [_passages(text) for text, _ in pairs]
        if not any(spans):
            return [(0, 0)] * len(pairs)
        embedder = runtime.helpers.embedder_for(recipe)
        parts = [text[a:b] for (text, _), own in zip(pairs, spans, strict=True) for a, b in own]
        with runtime.progress.task("Finding passages", len(parts)):
            vectors = runtime.runner.vectors(embedder, [*recipe.phrases, *parts], True)
        sizes = [len(recipe.labels), *map(len, spans[:-1])]
        of_labels, *of_texts = np.split(vectors, np.cumsum(sizes))
        return [
            own[int(np.argmax(found @ of_labels[label]))] if own else (0, 0)
            for (_, label), own, found in zip(pairs, spans, of_texts, strict=True)
        ]


def _ready(about: Sequence[int], earlier: Sequence[Question], names: Sequence[str]) -> list[int]:
    """A question is never repeated, so one that is still open needs an answer to stand for it."""
    asked = [question for question in earlier if question.record.turn]
    begun = {(each.record.draw, each.label) for each in asked if each.is_answered}
    unbegun = (each for each in asked if (each.record.draw, each.label) not in begun)
    waiting = {each.label: each.document.source for each in unbegun if each.label in about}
    if waiting:
        unanswered = some([names[label] for label in sorted(waiting)])
        said = f"{next(iter(waiting.values()))} has no answer yet on: {unanswered}."
        if waiting.keys() == set(about):
            raise SetscError(f"{said} Answer its questions first, or leave it out.")
        log.warning(f"{said} Those labels get no new questions.")
    return [label for label in about if label not in waiting]


def _passages(text: str) -> list[Span]:
    """Each ends with a sentence, if one ends before it is twice as long as it need be."""
    if len(text) <= _LONG:
        return []
    size = max(_SHORTEST_PASSAGE, len(text) // _MOST_PASSAGES)
    pattern = rf"\S.{{{size}}}(?:.{{0,{size}}}?[.!?。](?!\w)|\S{{0,40}})|\S.*"
    return [match.span() for match in re.finditer(pattern, text, re.S)]
