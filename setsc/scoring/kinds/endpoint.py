"""A model on the user's own server. It has no weights here."""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from setsc.errors import UsageError
from setsc.scoring.remote.connection import Refused, ServerError
from setsc.scoring.remote.protocols import Dialect, Reply, dialect_of
from setsc.scoring.scorer import Placement, Scored, Span, Workload, window_starts
from setsc.scoring.spec import PairSpec
from setsc.wording import excerpt

_AT_ONCE = 8  # requests
_CHARACTERS_A_TOKEN = 4  # for counting

Call = tuple[int, list[int]]  # a document's row, and the columns that one request asks about
Ask = Callable[[str, Sequence[str], threading.Event], Reply]


@dataclass(frozen=True)
class Endpoint(PairSpec):
    """Its revision is its answers to some fixed questions; see engine/endpoints.py."""

    kind = "endpoint"
    is_remote = True
    answers_questions = True

    # It comes from this run's flag and is never saved, so no profile can send texts anywhere.
    url: str | None = field(default=None, repr=False)
    is_patient: bool = True  # whether to wait for a server that is down

    @property
    def wording(self) -> str:
        return self.prompt.question

    def key_parts(self) -> list[object]:
        return [self.model, self.wording, self.prompt.layout, self.prompt.answers]

    def backend(self) -> "RemoteBackend":
        return RemoteBackend(self)


def name_digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


class RemoteBackend:
    is_ready = True
    memory = 0

    def __init__(self, spec: Endpoint) -> None:
        self.spec = spec

    @cached_property
    def dialect(self) -> Dialect:
        if not self.spec.url:
            raise UsageError(
                f"The profile scores with {self.spec.model!r} on a server. Give its address with "
                "--endpoint URL, if the texts may be sent there."
            )
        return dialect_of(self.spec.url, self.spec.model, self.spec.prompt, self.spec.is_patient)

    @property
    def _room(self) -> int:
        return self.spec.max_tokens * self.dialect.characters_a_token

    def download_size(self) -> int:
        return 0

    def download(self) -> None:
        pass

    def fingerprint(self) -> str | None:
        return None

    def windows(self, texts: Sequence[str]) -> list[list[Span]]:
        room = self._room
        found = []
        for text in texts:
            starts = window_starts(len(text), room)
            found.append([(start, min(start + room, len(text))) for start in starts])
        return found

    def characters_read(self, text: str, labels: Sequence[str]) -> int:
        return min(len(text), self._room)

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        each = math.ceil(len(labels) / self.dialect.questions_a_request)
        asking = sum(len(self.rendered("", [label])) for label in labels)
        characters = sum(each * self.characters_read(text, labels) + asking for text in texts)
        return Workload(
            pairs=len(texts) * len(labels),
            tokens=characters // _CHARACTERS_A_TOKEN,
            cut=sum(len(text) > self._room for text in texts),
            requests=len(texts) * each,
        )

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        return self.dialect.rendered(text[: min(self._room, 500)], self.spec.sentence(labels[0]))

    def scorer(self, placement: Placement) -> "RemoteBackend":
        return self

    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, states: bool
    ) -> Iterator[Scored]:
        for (row, columns), reply in self.replies(documents, labels, wanted, self._ask):
            scores = np.array(reply.scores, np.float32)
            yield Scored(
                documents=np.full(len(columns), row),
                labels=np.array(columns),
                scores=scores,
                cut=np.full(len(columns), len(documents[row]) > self._room),
                why_unscored=reply.why_unscored if np.isnan(scores).any() else None,
            )

    def _ask(self, text: str, questions: Sequence[str], given_up: threading.Event) -> Reply:
        """A refusal costs only these pairs. Another model's answer stops the job."""
        try:
            reply = self.dialect.ask(text, questions, given_up)
        except Refused as refusal:
            return Reply([math.nan] * len(questions), why_unscored=refusal.reason)
        except ServerError as error:
            raise ServerError(f"{error} It was asked about {excerpt(text, 40)!r}.") from None
        if name_digest(str(reply.model)) not in self.spec.revision:
            raise ServerError(
                f"The server now answers for {self.spec.model!r} with another model, "
                f"{reply.model!r}, whose scores must not mix with the first one's. Restore that "
                "one, and run the same command again."
            )
        return reply

    def replies(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, ask: Ask
    ) -> Iterator[tuple[Call, Reply]]:
        """As they arrive. A failure is raised once those in flight have been given."""
        given_up = threading.Event()
        waiting = _calls(wanted, self.dialect.questions_a_request)
        running: dict[Future[Reply], Call] = {}
        failure = None
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            while True:
                for row, columns in islice(waiting, 0 if failure else _AT_ONCE - len(running)):
                    text = documents[row][: self._room].encode(errors="replace").decode()
                    questions = [self.spec.sentence(labels[column]) for column in columns]
                    running[pool.submit(ask, text, questions, given_up)] = (row, columns)
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    call = running.pop(future)
                    if error := future.exception():
                        failure = failure or error
                        given_up.set()
                    else:
                        yield call, future.result()
        finally:
            given_up.set()
            pool.shutdown(wait=False)
        if failure:
            raise failure


def _calls(wanted: np.ndarray, most: int) -> Iterator[Call]:
    """A document's questions go together, so that the server's prefix cache can serve them."""
    for row, marks in enumerate(wanted):
        columns = np.flatnonzero(marks).tolist()
        for start in range(0, len(columns), most):
            yield row, columns[start : start + most]
