"""The labelling page's server. It answers only this machine's browser, at a secret address."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from setsc.data.sheets.formats import DESCRIPTION, UNSURE, answer_of
from setsc.data.sheets.labelling import Quiz, Session
from setsc.heads.decisions import FEW_POSITIVES
from setsc.messages import SetscError, encodable, excerpt
from setsc.web.listening import is_from_this_machine

_FILES = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_LISTED = 80  # characters of each answered text


class Change(BaseModel):
    was: str
    cell: str | None = None  # a question's answer, or an earlier text to undo one
    labels: list[int] = []
    unsure: bool = False
    dropped: list[str] = []  # of the row's names that are not among the labels


def page_app(session: Session | Quiz, secret: str) -> FastAPI:
    """No handler may wait, so that no two saves can overlap."""
    app = FastAPI(openapi_url=None)
    labelling = session if isinstance(session, Session) else None

    @app.middleware("http")
    async def guard(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        is_right = secrets.compare_digest(given.encode(errors="replace"), secret.encode())
        if not is_right or not is_from_this_machine(request.headers):
            return Response("Use the address that `setsc label` printed.", 403)
        response = await handle(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(SetscError)
    async def refuse(request: Request, error: SetscError) -> Response:
        return JSONResponse({"detail": str(error)}, 409)

    @app.get(f"/{secret}/")
    async def front() -> Response:
        return FileResponse(_FILES / ("index.html" if labelling else "questions.html"))

    def progress() -> dict[str, Any]:
        counts = labelling.counts if labelling else []
        return {"rows": len(session.walk), "empty": session.open_places, "counts": counts}

    @app.get(f"/{secret}/sheet")
    async def sheet() -> Any:
        found = {"name": session.store.path.name} | progress()
        return found | _labels_of(labelling) if labelling else found

    @app.get(f"/{secret}/answered")
    async def answered() -> Any:
        cells = {place: session.cell(place) for place in range(len(session.walk))}
        return [
            {"place": place, "cell": cell, "text": excerpt(_text(session, place), _LISTED)}
            for place, cell in cells.items()
            if cell
        ]

    @app.get(f"/{secret}/rows/{{place}}")
    async def row(place: int) -> Any:
        _check([place], len(session.walk))
        own = _row(session, place) if isinstance(session, Session) else _question(session, place)
        return own | {"cell": session.cell(place)}

    @app.put(f"/{secret}/rows/{{place}}")
    async def save(place: int, change: Change) -> Any:
        _check([place], len(session.walk))
        _check(change.labels, len(session.labels))
        cell = UNSURE if change.unsure else change.cell
        if cell is None:
            cell = labelling.spelling(place, change.labels, change.dropped) if labelling else ""
        session.save(place, cell, change.was)
        return {"cell": cell} | progress()

    app.mount(f"/{secret}", StaticFiles(directory=_FILES))
    return app


def _check(places: list[int], count: int) -> None:
    if not all(0 <= place < count for place in places):
        raise HTTPException(404, "There is no such row or label.")


def _text(session: Session | Quiz, place: int) -> str:
    return encodable(session.document(place).text)


def _labels_of(session: Session) -> dict[str, Any]:
    labels = [
        {"name": each.name, "description": each.description, "group": each.group, "lineage": line}
        for each, line in zip(session.labels, session.lineages, strict=True)
    ]
    return {"labels": labels, "no_label": session.names.no_label, "few": FEW_POSITIVES}


def _row(session: Session, place: int) -> dict[str, Any]:
    document = session.document(place)
    answer = session.answer(place)
    return asdict(answer) | {
        "text": _text(session, place),
        "where": document.where,
        "opinions": session.disputes.get(document.line, {}),
        "resembled": list(map(session.resembled_by, answer.strays)),
    }


def _question(quiz: Quiz, place: int) -> dict[str, Any]:
    """The list's description takes the place of the sheet's."""
    document = quiz.document(place)
    records = [quiz.records[row] for row in quiz.walk]
    record = records[place]
    name = document.typed("label")
    listed = quiz.names.find(name)
    about = document.typed(DESCRIPTION) if listed is None else quiz.labels[listed].description
    text = _text(quiz, place)
    return {
        "label": encodable(name),
        "description": encodable(about),
        "parts": [text[: record.start], text[record.start : record.end], text[record.end :]],
        "number": sum(each.label == record.label for each in records[: place + 1]),
        "count": sum(each.label == record.label for each in records),
        "answer": answer_of(quiz.cell(place)),
    }
