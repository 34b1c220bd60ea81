"""A page's server that answers only this machine's browser, at a secret address."""

import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from setsc.errors import SetscError
from setsc.web.listening import is_from_this_machine

_FILES = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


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


def sendable(text: str) -> str:
    return text.encode(errors="replace").decode()


def check_place(number: int, count: int) -> None:
    if not 0 <= number < count:
        raise HTTPException(404, "There is no such row or label.")
