"""Replies in JSON, and refusals."""

import json
from typing import Any

from starlette.responses import Response


class Refuse(Exception):
    def __init__(self, status: int, why: str) -> None:
        self.status = status
        self.why = why

    def reply(self) -> Response:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
        content = {"detail": self.why, "error": self.why}
        return json_reply(content, self.status, headers.get(self.status))


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, since a request may hold half a surrogate pair, which UTF-8 cannot."""
    return Response(json.dumps(content), status, headers, "application/json")
