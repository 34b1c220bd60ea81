"""The paths of `setsc serve`."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

import numpy as np
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from setsc.data.labels import make_labels, without_otherwise
from setsc.data.table import Document
from setsc.data.write.outputs import Extras, as_objects
from setsc.messages import SetscError
from setsc.profile import Profile
from setsc.web import asking, schemas
from setsc.web.asking import VERBATIM, Asked, Asker, one_of
from setsc.web.gate import Gate, Metrics, Refuse, json_reply
from setsc.workflows.serve import Service

_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Refusal} for status in (400, 401, 408, 413, 415, 422, 502, 503)
}
_FAULTS_NAMED = 5


def service_app(service: Service, key: str | None) -> FastAPI:
    app = FastAPI(
        title="setsc", version=version("setsc"), docs_url=None, redoc_url=None, responses=_REFUSALS
    )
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
    text = asking.as_words(body.state)
    by_question = {name: asking.to_ask(asker, name, q) for name, q in body.questions.items()}
    asked = [each for part in by_question.values() for each in part]
    (found,) = await asker.probabilities(request, [text], asked, "questions")
    parts = np.split(found, np.cumsum([len(part) for part in by_question.values()])[:-1])
    answers = {
        name: asking.answer(question, part) | {"calibrated": asker.is_calibrated(by_question[name])}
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
