"""The paths of `setsc serve`, and how their labels and questions are put to the model."""

import asyncio
import json
import queue
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import numpy as np
from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from setsc.data.labels import Label, LabelNames, fold, make_labels, tidy, without_otherwise
from setsc.data.predictions import Predictions
from setsc.data.table import Document
from setsc.data.write.outputs import Extras, as_objects
from setsc.heads.evidence import logit
from setsc.messages import SetscError, log
from setsc.profile import Profile
from setsc.scoring.connection import ServerError
from setsc.scoring.prompts import Prompt, built_in, load_prompt
from setsc.web import schemas
from setsc.web.gate import Gate, Metrics, Refuse, json_reply
from setsc.web.schemas import MOST_LABEL_CHARACTERS, MOST_LABELS, Choice, Content, Noul, Score
from setsc.workflows.serve import Service

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal} for status in (400, 401, 408, 413, 415, 422, 502, 503)
}
_FAULTS_NAMED = 5
VERBATIM = load_prompt("{label}")
_TEMPLATES = [
    (re.compile("(.+)".join(map(re.escape, prompt.question.split("{label}"))), re.S), prompt)
    for prompt in map(load_prompt, built_in())
    if prompt.question != "{label}"
]


@dataclass(frozen=True)
class Asked:
    """One of the served labels, by its place, or else a phrase to put to the model."""

    own: int | None = None
    phrase: str = ""
    wording: Prompt | None = None  # None is the served model's own


class Asker:
    def __init__(self, service: Service, metrics: Metrics) -> None:
        self.service = service
        self.metrics = metrics
        self.labels = service.own.labels if service.own else ()
        self.names = LabelNames(self.labels)
        self._descriptions = {label.description: place for place, label in enumerate(self.labels)}

    def place_of(self, words: str) -> int | None:
        """That of the served label with this name or description."""
        place = self.names.find(words)
        return self._descriptions.get(tidy(words)) if place is None else place

    def is_calibrated(self, asked: Sequence[Asked]) -> bool:
        return self.service.base.record.calibrated and all(each.own is not None for each in asked)

    async def probabilities(
        self, request: Request, texts: Sequence[str], asked: Sequence[Asked], field: str
    ) -> np.ndarray:
        """[texts, asked]. `field` is the part of the request that they came from."""
        if len(asked) > MOST_LABELS or any(len(a.phrase) > MOST_LABEL_CHARACTERS for a in asked):
            raise Refuse(
                413,
                f"{field}: the limits are {MOST_LABELS}, of {MOST_LABEL_CHARACTERS:,} characters "
                "each.",
            )
        found = np.zeros((len(texts), len(asked)))
        own = {column: each.own for column, each in enumerate(asked) if each.own is not None}
        if own and self.service.own:
            served = await self.all_scored(request, self.service.own, texts, field)
            found[:, list(own)] = served[:, list(own.values())]
        by_wording: dict[Prompt | None, list[int]] = {}
        for column, each in enumerate(asked):
            if each.own is None:
                by_wording.setdefault(each.wording, []).append(column)
        for wording, columns in by_wording.items():
            phrases = (tidy(asked[column].phrase) for column in columns)
            labels = tuple(Label(phrase, phrase) for phrase in phrases)
            try:
                profile = self.service.for_labels(labels, wording)
            except SetscError as error:
                raise Refuse(422, f"{field}: {error}") from None
            found[:, columns] = await self.all_scored(request, profile, texts, field)
        return found

    async def all_scored(
        self, request: Request, profile: Profile, texts: Sequence[str], field: str
    ) -> np.ndarray:
        """The probabilities, for a reply that has no place for a text's error."""
        answered = await self.answered(request, profile, texts, field)
        if answered.errors:
            raise Refuse(502, "The model's own server gave no score for one of the texts.")
        return answered.probabilities

    async def answered(
        self, request: Request, profile: Profile, texts: Sequence[str], field: str
    ) -> Predictions:
        try:
            answer = asyncio.wrap_future(self.service.submit(profile, texts))
        except queue.Full:
            raise Refuse(503, "The queue is full. Try again shortly.") from None
        # All that can follow the body is a hang-up.
        gone = asyncio.ensure_future(request.receive())
        either: list[asyncio.Future[Any]] = [answer, gone]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        gone.cancel()
        if answer.cancel():
            raise ClientDisconnect
        try:
            found = answer.result()
        except ServerError:
            log.warning("The model's server failed a request.")  # What it said might quote a text.
            raise Refuse(502, "The model's own server failed.") from None
        except SetscError as error:
            raise Refuse(422, f"{field}: {error}") from None
        except Exception as error:  # Its message might quote a text, so only its kind is logged.
            log.warning(f"A request failed with {type(error).__name__}. Please report it.")
            raise Refuse(500, "setsc failed unexpectedly.") from None
        if profile is self.service.own:
            self.metrics.decided(found)
        return found


def service_app(service: Service, key: str | None) -> FastAPI:
    no_pages: dict[str, Any] = {"docs_url": None, "redoc_url": None}
    app = FastAPI(title="setsc", version=version("setsc"), responses=_REFUSALS, **no_pages)
    metrics = Metrics(service)
    asker = Asker(service, metrics)
    app.add_middleware(Gate, key=key, metrics=metrics)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(HTTPException)(_unknown)

    @app.post("/classify", response_model=schemas.ClassifyReply)
    async def classify(body: schemas.ClassifyRequest, request: Request) -> Response:
        """The objects that `setsc classify --risk` prints."""
        profile = _profile_for(service, body.labels)
        answered = await asker.answered(request, profile, body.texts, "labels")
        documents = [Document(str(n), "", {}, "", n, "text") for n in range(1, len(body.texts) + 1)]
        return json_reply({"predictions": list(as_objects(documents, answered, Extras(risk=True)))})

    @app.post("/", response_model=list[schemas.LabelScore] | list[list[schemas.LabelScore]])
    async def inference(body: schemas.InferenceRequest, request: Request) -> Response:
        """Hugging Face's text classification or, given `candidate_labels`, its zero-shot one."""
        return json_reply(await _inference(asker, body, request))

    @app.post("/v1/systemone", response_model=schemas.SystemOneReply)
    async def systemone(body: schemas.SystemOneRequest, request: Request) -> Response:
        """Yes/no, choice and score questions about one text."""
        return json_reply(await _system_one(asker, body, request))

    @app.get("/health")
    @app.head("/health", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response)
    async def figures() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _profile_for(service: Service, given: Sequence[str | schemas.LabelRecord] | None) -> Profile:
    if not given:
        if not service.own:
            raise Refuse(422, "labels: this server has no profile, so give them.")
        return service.own
    if service.base.is_fitted:
        raise Refuse(422, "labels: the profile supplies them. To ask about others, use POST /.")
    entries = (each if isinstance(each, str) else each.model_dump() for each in given)
    try:
        labels = make_labels((f"labels.{index}", entry) for index, entry in enumerate(entries))
        return service.for_labels(without_otherwise(labels, service.base.recipe.otherwise))
    except SetscError as error:
        raise Refuse(422, f"labels: {error}") from None


async def _inference(asker: Asker, body: schemas.InferenceRequest, request: Request) -> Any:
    options = body.parameters or schemas.Parameters()
    texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    field = "parameters.candidate_labels"
    candidates = options.candidate_labels
    if isinstance(candidates, str):
        candidates = [name.strip() for name in candidates.split(",") if name.strip()]
    names = candidates or [label.name for label in asker.labels]
    if not names:
        raise Refuse(422, f"{field}: this server has no profile, so give them.")

    def asked(name: str) -> Asked:
        if template := options.hypothesis_template:
            return Asked(None, template.replace("{}", name), VERBATIM)
        return Asked(asker.place_of(name), name)

    if candidates:
        scores = await asker.probabilities(request, texts, list(map(asked, names)), field)
        scores = scores if options.multi_label or len(names) == 1 else one_of(scores)
    else:
        scores = await asker.all_scored(request, asker.service.base, texts, "inputs")
    orders = np.argsort(-scores, kind="stable")[:, : options.top_k]
    rows = zip(scores, orders, strict=True)
    ranked = [[{"label": names[n], "score": row[n]} for n in order] for row, order in rows]
    return ranked[0] if candidates and isinstance(body.inputs, str) else ranked


async def _system_one(asker: Asker, body: schemas.SystemOneRequest, request: Request) -> Any:
    text = as_words(body.state)
    by_question = {name: to_ask(asker, name, q) for name, q in body.questions.items()}
    asked = [each for part in by_question.values() for each in part]
    (found,) = await asker.probabilities(request, [text], asked, "questions")
    parts = np.split(found, np.cumsum([len(part) for part in by_question.values()])[:-1])
    answers = {
        name: answer(question, part) | {"calibrated": asker.is_calibrated(by_question[name])}
        for (name, question), part in zip(body.questions.items(), parts, strict=True)
    }
    characters = len(text) + sum(len(each.phrase) for each in asked)
    usage = {"input_tokens": characters // 4 + 1, "output_tokens": 0}
    model = PurePath(asker.service.base.recipe.scorers[0].model).name
    return {"model": model, "answers": answers, "usage": usage}


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own reply would send the input back."""
    faults = error.errors()
    too_large = [fault for fault in faults if fault["type"].endswith("too_long")]
    named = [
        f"{'.'.join(map(str, fault['loc'][1:])) or 'body'}: {fault['msg']}"
        for fault in (too_large or faults)[:_FAULTS_NAMED]
    ]
    if "json" not in request.headers.get("content-type", ""):
        named = ["Content-Type: send JSON, as application/json"]
    return Refuse(413 if too_large else 422, "; ".join(named)).reply()


async def _unknown(request: Request, error: HTTPException) -> Response:
    reply = Refuse(error.status_code, error.detail).reply()
    reply.headers.update(error.headers or {})
    return reply


def one_of(probabilities: np.ndarray) -> np.ndarray:
    """Each label's chance of being the one, if exactly one applies. Rows sum to 1."""
    odds = np.exp(logit(probabilities, 1e-12))
    return odds / odds.sum(axis=-1, keepdims=True)


def as_words(content: Content | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def to_ask(asker: Asker, name: str, question: Noul | Choice | Score) -> list[Asked]:
    instructions = as_words(question.instructions)
    if isinstance(question, Noul):
        instructions = instructions or as_words((question.criteria or {}).get("true"))
        return [_yes_or_no(asker, name, instructions)]
    if isinstance(question, Choice):
        places = [asker.place_of(option) for option in question.criteria]
        if None not in places:
            return [Asked(place) for place in places]
        options = [as_words(about) or option for option, about in question.criteria.items()]
    else:
        options = list(map(as_words, question.criteria))
    if instructions and asker.service.base.recipe.scorers[0].asks_by == "question":
        return [Asked(None, f"{instructions} Is the answer: {each}?", VERBATIM) for each in options]
    return [Asked(None, option) for option in options]


def _yes_or_no(asker: Asker, name: str, instructions: str) -> Asked:
    if (place := asker.place_of(instructions or name)) is not None:
        return Asked(place)
    if not instructions:
        return Asked(None, name)
    # A label's name alone is not enough, since the question might be about something else.
    if (place := asker.names.find(name)) is not None:
        label = asker.labels[place]
        if any(fold(words) in fold(instructions) for words in (label.name, label.description)):
            return Asked(place)
    # One of setsc's own questions is put as its template has it for this kind of model.
    for pattern, prompt in _TEMPLATES:
        if found := pattern.fullmatch(instructions):
            return Asked(None, found[1], prompt)
    return Asked(None, instructions, VERBATIM)


def answer(question: Noul | Choice | Score, probabilities: np.ndarray) -> dict[str, Any]:
    if isinstance(question, Noul):
        return {"type": "noul", "noul": float(probabilities[0])}
    chances = one_of(probabilities)
    found: dict[str, Any] = {"type": question.type, "confidence": float(chances.max())}
    if isinstance(question, Choice):
        names = list(question.criteria)
        found["choice"] = names[chances.argmax()]
    else:
        names = list(map(str, range(len(chances))))
        found["score"] = float(chances @ np.arange(len(chances)))
        found["legend"] = dict(zip(names, question.criteria, strict=True))
    return found | {"probabilities": dict(zip(names, chances.tolist(), strict=True))}
