"""The labelling page's server. It answers only this machine's browser, at a secret address."""

import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from setsc.calibration.thresholds import FEW_POSITIVES
from setsc.errors import SetscError
from setsc.labels import lineages
from setsc.wording import excerpt
from setsc.workflows.label import UNSURE, Session

# On any port, since a tunnel may bring the page to another.
_THIS_MACHINE = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_LISTED_CHARACTERS = 80
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class Change(BaseModel):
    was: str
    labels: list[int] = []
    unsure: bool = False
    dropped: list[str] = []  # of the row's names that are not among the labels
    restore: str | None = None  # the cell's earlier text, to undo an answer


def labelling_app(session: Session, secret: str) -> FastAPI:
    """Its handlers do not wait, so no two saves can overlap."""
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host", "")
        is_own_page = request.headers.get("origin") in (None, f"http://{host}")
        is_local = _THIS_MACHINE.fullmatch(host) and is_own_page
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

    @app.get(f"/{secret}/sheet")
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

    @app.get(f"/{secret}/answered")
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

    @app.get(f"/{secret}/rows/{{place}}")
    async def row(place: int) -> Any:
        _check(place, len(session.walk))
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

    @app.put(f"/{secret}/rows/{{place}}")
    async def save(place: int, change: Change) -> Any:
        _check(place, len(session.walk))
        for label in change.labels:
            _check(label, len(session.labels))
        if change.restore is not None:
            cell = change.restore
        elif change.unsure:
            cell = UNSURE
        else:
            cell = session.spelling(place, change.labels, change.dropped)
        session.save(place, cell, change.was)
        return {"cell": cell, **_progress(session)}

    app.mount(f"/{secret}", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _text(session: Session, place: int) -> str:
    return session.store.documents[session.walk[place]].text.encode(errors="replace").decode()


def _progress(session: Session) -> dict[str, Any]:
    return {"rows": len(session.walk), "empty": session.open_places, "counts": session.counts}


def _check(number: int, count: int) -> None:
    if not 0 <= number < count:
        raise HTTPException(404, "There is no such row or label.")
