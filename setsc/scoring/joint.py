"""The modes that ask about all of a document's labels in one prompt."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from torch import Tensor

from setsc.models.packing import Sequences
from setsc.scoring.frames import Frame, MaskFramer
from setsc.scoring.matrix import Scored
from setsc.scoring.pairs import PerLabelScorer
from setsc.scoring.spec import DRAWS, ORDERS, SWEEPS

Request = tuple[list[int], list[int]]  # a sequence's ids, and its slots


@dataclass(frozen=True)
class Listing:
    """A document with its list of labels."""

    row: int
    columns: np.ndarray
    document: list[int]
    frame: Frame


def draw_masks(count: int, slot: int, random: np.random.Generator) -> np.ndarray:
    """Which of `count` slots to mask: `slot`, and a uniform number of the others, at random."""
    others = np.delete(np.arange(count), slot)
    masked = np.arange(count) == slot
    masked[random.choice(others, random.integers(count), replace=False)] = True
    return masked


def label_orders(count: int, seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    return [random.permutation(count) for _ in range(ORDERS)]


class JointScorer:
    def __init__(self, single: PerLabelScorer) -> None:
        assert isinstance(single.framer, MaskFramer)
        self.single = single
        self.framer = single.framer

    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, states: bool
    ) -> Iterator[Scored]:
        spec = self.framer.spec
        listings = self.listings(documents, labels, wanted)
        # Groups of about one batch, so that results reach the cache as they are found.
        longest = max((listing.frame.length(listing.document) for listing in listings), default=1)
        copies = {"permuted": ORDERS, "jsr": DRAWS}.get(spec.mode, 1)
        step = max(1, self.single.batcher.tokens // (longest * copies))
        for group in (listings[start : start + step] for start in range(0, len(listings), step)):
            if spec.mode == "jsr":
                scores = self._refined(group, self._per_label(group, documents, labels))
            elif spec.mode == "permuted":
                scores = self._permuted(group, labels)
            else:
                scores = self._read([s.frame.fill(s.document) for s in group])
            sizes = [len(listing.columns) for listing in group]
            yield Scored(
                np.repeat([listing.row for listing in group], sizes),
                np.concatenate([listing.columns for listing in group]),
                np.concatenate(scores).astype(np.float32),
                np.repeat([len(each.document) > each.frame.room for each in group], sizes),
            )

    def listings(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray
    ) -> list[Listing]:
        framer = self.framer
        rows = np.flatnonzero(wanted.any(axis=1)).tolist()
        frames: dict[bytes, Frame] = {}
        listings = []
        for row, tokens in zip(rows, framer.documents([documents[r] for r in rows]), strict=True):
            columns = np.flatnonzero(wanted[row])
            if (key := columns.tobytes()) not in frames:
                frames[key] = framer.for_list([labels[column] for column in columns.tolist()])
            listings.append(Listing(row, columns, tokens, frames[key]))
        return listings

    def _read(self, requests: list[Request], normalised: bool = False) -> list[np.ndarray]:
        """Each request's log-odds at its slots or, if `normalised`, log p(yes) and log p(no)."""
        single = self.single

        def compute(batch: np.ndarray) -> tuple[np.ndarray, Tensor]:
            sequences = Sequences.of(*zip(*(requests[index] for index in batch), strict=True))
            if normalised:
                return batch, single.log_probabilities(sequences)[..., self.framer.answers]
            return batch, single.answers(sequences)

        found: dict[int, np.ndarray] = {}
        lengths = np.array([len(ids) for ids, _ in requests])
        for batch, results in single.batcher.run(lengths, compute):
            found |= zip(batch.tolist(), results, strict=True)
        return [found[index][: len(slots)] for index, (_, slots) in enumerate(requests)]

    def _permuted(self, listings: list[Listing], labels: Sequence[str]) -> list[np.ndarray]:
        orders = [label_orders(len(listing.columns), self.framer.spec.seed) for listing in listings]
        requests = []
        for listing, own_orders in zip(listings, orders, strict=True):
            for order in own_orders:
                frame = self.framer.for_list([labels[column] for column in listing.columns[order]])
                requests.append(frame.fill(listing.document))
        results = iter(self._read(requests))
        means = []
        for own_orders in orders:
            unshuffled = [next(results)[np.argsort(order)] for order in own_orders]
            means.append(np.mean(unshuffled, axis=0))
        return means

    def _per_label(
        self, listings: list[Listing], documents: Sequence[str], labels: Sequence[str]
    ) -> list[np.ndarray]:
        wanted = np.zeros((len(listings), len(labels)), bool)
        for index, listing in enumerate(listings):
            wanted[index, listing.columns] = True
        says_yes = np.zeros_like(wanted)
        for batch in self.single.score([documents[s.row] for s in listings], labels, wanted, False):
            says_yes[batch.documents, batch.labels] = batch.scores >= 0
        return [says_yes[index, listing.columns] for index, listing in enumerate(listings)]

    def _refined(self, listings: list[Listing], answers: list[np.ndarray]) -> list[np.ndarray]:
        """Joint set refinement: sweep over the slots, setting each by its local score."""
        randoms = [self.random(listing) for listing in listings]
        scores = [np.zeros(len(listing.columns)) for listing in listings]
        for _sweep in range(SWEEPS):
            for slot in range(max(map(len, scores))):
                active = [n for n, listing in enumerate(listings) if slot < len(listing.columns)]
                requests = []
                for i in active:
                    requests += self.local_requests(listings[i], answers[i], slot, randoms[i])
                local = np.reshape(self._read(requests), (len(active), DRAWS)).mean(axis=1)
                for index, score in zip(active, local, strict=True):
                    scores[index][slot] = score
                    answers[index][slot] = score >= 0
        return scores

    def random(self, listing: Listing) -> np.random.Generator:
        """Seeded by the document, so that its draws do not depend on its neighbours."""
        digest = zlib.crc32(np.array(listing.document, "<i8").tobytes())
        return np.random.default_rng([self.framer.spec.seed, digest])

    def local_requests(
        self, listing: Listing, answers: np.ndarray, slot: int, random: np.random.Generator
    ) -> list[Request]:
        """The draws behind one local score: unmasked slots show the current answers."""
        ids, slots = listing.frame.fill(listing.document)
        shown = np.where(answers, *self.framer.answers)
        requests = []
        for _draw in range(DRAWS):
            visible = ~draw_masks(len(slots), slot, random)
            filled = np.array(ids)
            filled[np.array(slots)[visible]] = shown[visible]
            requests.append((filled.tolist(), [slots[slot]]))
        return requests

    def pseudo_likelihood(self, listing: Listing, answers: np.ndarray) -> float:
        """The sum over slots of the local log-probability of the slot's answer."""
        random = self.random(listing)
        slots = range(len(answers))
        by_slot = (self.local_requests(listing, answers, slot, random) for slot in slots)
        requests = list(chain.from_iterable(by_slot))
        local = np.reshape(self._read(requests, normalised=True), (-1, DRAWS, 2)).mean(axis=1)
        return float(np.where(answers, local[:, 0], local[:, 1]).sum())
