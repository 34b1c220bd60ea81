"""A page's server that answers only this machine's browser, at a secret address."""

import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from setsc.errors import SetscError

_FILES = Path(__file__).with_name("page")
# On any port, since a tunnel may bring the page to another.
_THIS_MACHINE = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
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
