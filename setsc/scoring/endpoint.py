"""A model on the user's own server. It has no weights here.

A name can come to mean another model, whose scores must not mix with the former's. The answers
vary a little from call to call, so the first that were seen stand as the model's revision.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from setsc.messages import SetscError, UsageError, encodable, excerpt, log
from setsc.models.devices import Hardware
from setsc.scoring import connection
from setsc.scoring.connection import Chat, Connection, Refused, Reply, ServerError, SystemOne
from setsc.scoring.hosts import OBVIOUS
from setsc.scoring.matrix import Scored, Workload
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import Backend, PairSpec, ScorerSpec, Span, windows_of
from setsc.storage import cache_folder, recall, remember

_AT_ONCE = 8  # requests
_CHARACTERS_A_TOKEN = 4  # for counting

Call = tuple[int, list[int]]  # a document's row, and the columns that one request asks about
Ask = Callable[[str, Sequence[str], threading.Event], Reply]
_FORM = "answers-1"
_ROUNDING = 0.3
_RELATIVE_ROUNDING = 0.05
_ROUNDING_OF_PROBABILITY = 0.02
_TOKENS_SURE_TO_FIT = 1800  # with the question, in the smallest context that Ollama sets by default


@dataclass(frozen=True)
class Endpoint(PairSpec):
    """Its revision is its answers to some fixed questions."""

    kind = "endpoint"
    is_remote = True

    # It comes from this run's flag and is never saved, so no profile can send texts anywhere.
    url: str | None = field(default=None, repr=False)
    is_patient: bool = True  # whether to wait for a server that is down

    def key_parts(self) -> list[object]:
        system = filter(None, [self.prompt.system])
        return [self.model, self.wording, self.prompt.layout, self.prompt.answers, *system]

    def backend(self) -> "RemoteBackend":
        return RemoteBackend(self)


def name_digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


class RemoteBackend(Backend):
    def __init__(self, spec: Endpoint) -> None:
        self.spec = spec

    @cached_property
    def dialect(self) -> Chat | SystemOne:
        if not self.spec.url:
            raise UsageError(
                f"The profile scores with {self.spec.model!r} on a server. Give its address with "
                "--endpoint URL, if the texts may be sent there."
            )
        spec, url = self.spec, self.spec.url.rstrip("/")
        if not connection.is_system_one(url):
            url = url.removesuffix("/chat/completions") + "/chat/completions"
            return Chat(Connection(url, spec.is_patient), spec.model, spec.prompt)
        if spec.prompt.system:
            raise SetscError("A System One server takes no `system`. Move its text to `question`.")
        return SystemOne(Connection(url, spec.is_patient), spec.model)

    @property
    def _room(self) -> int:
        return self.spec.max_tokens * self.dialect.characters_a_token

    def windows(self, texts: Sequence[str]) -> list[list[Span]]:
        return [windows_of(len(text), self._room) for text in texts]

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload:
        each = math.ceil(len(labels) / self.dialect.questions_a_request)
        asking = sum(len(self.rendered("", [label])) for label in labels)
        characters = sum(each * min(len(text), self._room) + asking for text in texts)
        return Workload(
            pairs=len(texts) * len(labels),
            tokens=characters // _CHARACTERS_A_TOKEN,
            cut=sum(len(text) > self._room for text in texts),
            requests=len(texts) * each,
        )

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        return self.dialect.rendered(text[: min(self._room, 500)], self.spec.sentence(labels[0]))

    def scorer(self, hardware: Hardware, batch_tokens: int | None) -> "RemoteBackend":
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
                    text = encodable(documents[row][: self._room])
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


def identified(spec: ScorerSpec) -> ScorerSpec:
    """With a server's model recognised. No text of the user's is sent."""
    if not isinstance(spec, Endpoint):
        return spec
    now = _revision_now(spec)
    if spec.max_tokens > _TOKENS_SURE_TO_FIT and not connection.is_system_one(spec.url or ""):
        log.warning(
            f"--max-tokens {spec.max_tokens} may be more than the server's context. Ollama then "
            "drops a prompt's start, and says nothing. If that is your server, set "
            f"OLLAMA_CONTEXT_LENGTH to {2 * spec.max_tokens}."
        )
    if not spec.revision:
        return replace(spec, revision=_known_as(spec.model, now))
    if not _are_alike(spec.revision, now):
        raise SetscError(
            f"{spec.model!r} on this server does not answer as it did when the profile was made, "
            "so it seems to be another model. Restore that one, or calibrate again."
        )
    return spec


def _revision_now(spec: Endpoint) -> str:
    """Each text is asked about its own topic, and about another."""
    plain = replace(spec, prompt=load_prompt(), max_tokens=Endpoint.max_tokens, is_patient=False)
    backend = plain.backend()
    own = np.eye(len(OBVIOUS), dtype=bool)
    wanted = own | np.roll(own, 1, axis=1)
    replies = backend.replies(list(OBVIOUS.values()), list(OBVIOUS), wanted, backend.dialect.ask)
    in_order = [reply for _, reply in sorted(replies, key=lambda each: each[0])]
    scores = [score for reply in in_order for score in reply.scores]
    if np.isnan(scores).all():
        raise ServerError(
            f"{spec.model!r} does not begin its answers with yes or no. If it thinks first, turn "
            "that off on the server. Otherwise use an instruction-tuned model."
        )
    listed = ",".join(f"{score:.2f}" for score in np.nan_to_num(scores))
    return f"{_FORM}:{name_digest(str(in_order[0].model))}:{listed}"


def _are_alike(first: str, second: str) -> bool:
    name, _, ours = first.rpartition(":")
    other_name, _, theirs = second.rpartition(":")
    if name != other_name:
        return False
    then, now = np.array([ours.split(","), theirs.split(",")], float)
    is_close = np.isclose(then, now, atol=_ROUNDING, rtol=_RELATIVE_ROUNDING)
    # The log-odds of a very sure answer wobble widely, and its probability hardly at all.
    is_as_probable = np.abs(np.tanh(then / 2) - np.tanh(now / 2)) / 2 <= _ROUNDING_OF_PROBABILITY
    return bool((is_close | is_as_probable).all())


def _known_as(model: str, now: str) -> str:
    """The revision under which this model's scores are cached, if it has been seen before."""
    note = cache_folder() / "endpoints-v1" / name_digest(model)
    seen = recall(note).split()
    with suppress(ValueError):
        for revision in seen:
            if _are_alike(revision, now):
                return revision
    if seen:
        log.warning(
            f"{model!r} now answers as another model would, so no earlier score of it is used."
        )
    remember(note, "\n".join([*seen, now]))
    return now
