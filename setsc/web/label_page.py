"""The labelling page's server. It answers only this machine's browser, at a secret address."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from setsc.data.labels import lineages
from setsc.data.sheets.labelling import Quiz, Session
from setsc.data.sheets.questions import UNSURE, answer_of
from setsc.heads.thresholds import FEW_POSITIVES
from setsc.messages import SetscError, encodable, excerpt
from setsc.web.listening import is_from_this_machine

_FILES = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_LISTED_CHARACTERS = 80


def page_app(page: str, routes: APIRouter, secret: str) -> FastAPI:
    """The handlers of the `routes` must not wait, so that no two saves can overlap."""
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        is_local = is_from_this_machine(request.headers)
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        if not is_local or not secrets.compare_digest(
            given.encode(errors="replace"), secret.encode()
        ):
            return Response("Use the address that `setsc label` printed.", 403)
        response = await handle(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(SetscError)
    async def refuse(request: Request, error: SetscError) -> Response:
        return JSONResponse({"detail": str(error)}, 409)

    @app.get(f"/{secret}/")
    async def front() -> Response:
        return FileResponse(_FILES / page)

    app.include_router(routes, prefix=f"/{secret}")
    app.mount(f"/{secret}", StaticFiles(directory=_FILES))
    return app


def check_place(number: int, count: int) -> None:
    if not 0 <= number < count:
        raise HTTPException(404, "There is no such row or label.")


class RowChange(BaseModel):
    was: str
    labels: list[int] = []
    unsure: bool = False
    dropped: list[str] = []  # of the row's names that are not among the labels
    restore: str | None = None  # the cell's earlier text, to undo an answer


def labelling_routes(session: Session) -> APIRouter:
    routes = APIRouter()

    @routes.get("/sheet")
    async def sheet() -> Any:
        labels = [
            {
                "name": label.name,
                "description": label.description,
                "group": label.group,
                "lineage": line,
            }
            for label, line in zip(session.labels, lineages(session.labels), strict=True)
        ]
        return {
            "name": session.store.path.name,
            "labels": labels,
            "no_label": session.names.no_label,
            "few": FEW_POSITIVES,
            **_progress(session),
        }

    @routes.get("/answered")
    async def answered() -> Any:
        return [
            {
                "place": place,
                "cell": cell,
                "text": excerpt(_text(session, place), _LISTED_CHARACTERS),
            }
            for place in range(len(session.walk))
            if (cell := session.cell(place))
        ]

    @routes.get("/rows/{place}")
    async def row(place: int) -> Any:
        check_place(place, len(session.walk))
        document = session.store.documents[session.walk[place]]
        answer = session.answer(place)
        return {
            "text": _text(session, place),
            "where": document.where,
            "cell": session.cell(place),
            "opinions": session.disputes.get(document.line, {}),
            "resembled": list(map(session.resembled_by, answer.strays)),
            **asdict(answer),
        }

    @routes.put("/rows/{place}")
    async def save(place: int, change: RowChange) -> Any:
        check_place(place, len(session.walk))
        for label in change.labels:
            check_place(label, len(session.labels))
        if change.restore is not None:
            cell = change.restore
        elif change.unsure:
            cell = UNSURE
        else:
            cell = session.spelling(place, change.labels, change.dropped)
        session.save(place, cell, change.was)
        return {"cell": cell, **_progress(session)}

    return routes


def _text(session: Session, place: int) -> str:
    return encodable(session.store.documents[session.walk[place]].text)


def _progress(session: Session) -> dict[str, Any]:
    return {"rows": len(session.walk), "empty": session.open_places, "counts": session.counts}


class QuestionChange(BaseModel):
    was: str
    answer: str


def answering_routes(quiz: Quiz) -> APIRouter:
    routes = APIRouter()

    def progress() -> dict[str, Any]:
        return {"rows": len(quiz.walk), "empty": quiz.open_places}

    @routes.get("/sheet")
    async def sheet() -> Any:
        return {"name": quiz.store.path.name, **progress()}

    @routes.get("/rows/{place}")
    async def row(place: int) -> Any:
        check_place(place, len(quiz.walk))
        prompt = quiz.walk[place]
        return {
            "label": encodable(prompt.label),
            "description": encodable(prompt.description),
            "parts": list(map(encodable, prompt.parts)),
            "number": prompt.number,
            "count": prompt.count,
            "cell": quiz.cell(place),
            "answer": answer_of(quiz.cell(place)),
        }

    @routes.put("/rows/{place}")
    async def save(place: int, change: QuestionChange) -> Any:
        check_place(place, len(quiz.walk))
        quiz.save(place, change.answer, change.was)
        return progress()

    return routes
