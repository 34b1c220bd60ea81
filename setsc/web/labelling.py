"""The labelling page's server. It answers only this machine's browser, at a secret address."""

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
from setsc.jobs.digests import sheet_key
from setsc.labels import lineages
from setsc.workflows.label import UNSURE, Session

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
    restore: str | None = None  # the cell's earlier text, to undo an answer


def labelling_app(session: Session, secret: str, port: int) -> FastAPI:
    """Its handlers do not wait, so no two saves can overlap."""
    app = FastAPI(openapi_url=None)
    hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    @app.middleware("http")
    async def guard(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host")
        is_local = host in hosts and request.headers.get("origin") in (None, f"http://{host}")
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
        name = session.store.path.name
        return {"name": name, "labels": labels, "few": FEW_POSITIVES, **_progress(session)}

    @app.get(f"/{secret}/rows/{{place}}")
    async def row(place: int) -> Any:
        _check(place, len(session.walk))
        document = session.store.documents[session.walk[place]]
        return {
            "text": document.text.encode(errors="replace").decode(),
            "where": document.where,
            "cell": session.cell(place),
            "opinions": session.opinions.get(sheet_key(document), {}),
            **asdict(session.answer(place)),
        }

    @app.put(f"/{secret}/rows/{{place}}")
    async def save(place: int, change: Change) -> Any:
        _check(place, len(session.walk))
        for label in change.labels:
            _check(label, len(session.labels))
        if change.restore is not None:
            cell = change.restore
        else:
            cell = UNSURE if change.unsure else session.spelling(change.labels)
        session.save(place, cell, change.was)
        return {"cell": cell, **_progress(session)}

    app.mount(f"/{secret}", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _progress(session: Session) -> dict[str, Any]:
    return {"rows": len(session.walk), "empty": session.empty_places, "counts": session.counts}


def _check(number: int, count: int) -> None:
    if not 0 <= number < count:
        raise HTTPException(404, "There is no such row or label.")
