"""Running an application on a socket until the process is told to stop."""

import os
import re
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from setsc.messages import explained

LOOPBACK = "127.0.0.1"
# Longer than proxies keep a connection, or one could send a request just as we close it.
_IDLE_SECONDS = 620
# On any port, since a tunnel may bring the server to another.
_THIS_MACHINE = re.compile(r"(127(\.\d{1,3}){3}|localhost|\[::1\])(:\d+)?")


def is_from_this_machine(headers: Mapping[str, str]) -> bool:
    """A web page can reach loopback by a name of its own, or post to it from its own origin."""
    host = headers.get("host", "")
    return bool(_THIS_MACHINE.fullmatch(host)) and headers.get("origin") in (None, f"http://{host}")


def bound(host: str, port: int) -> socket.socket:
    """It refuses connections until `run` has started. Port 0 is any that is free."""
    with explained(f"Cannot listen on {host}, port {port}", "Choose another with --port.", OSError):
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = addresses[0]
        listener = socket.socket(family, kind, protocol)
        if os.name != "nt":  # There it would let two programs share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Ctrl-C or SIGTERM ends it, once the requests in hand are answered."""

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            on_ready()

    # No line is logged for a request, since its address could hold a secret.
    config = uvicorn.Config(
        app,
        log_level="critical",
        access_log=False,
        ws="none",
        lifespan="off",
        timeout_keep_alive=_IDLE_SECONDS,
    )
    with listener, suppress(KeyboardInterrupt):
        Server(config).run([listener])
