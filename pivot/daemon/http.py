"""The daemon's read-only HTTP interface."""

import logging
import socket
from collections.abc import Callable, Mapping
from typing import Any

import orjson
import trio
from hypercorn.config import Config
from hypercorn.trio import serve as hypercorn_serve

from pivot.errors import UsageError

# The status, the body and its content type.
Reply = tuple[int, bytes, str]
Routes = Callable[[str], Reply]


def text(status: int, line: str) -> Reply:
    return status, f"{line}\n".encode(), "text/plain; charset=utf-8"


def json(document: Mapping[str, Any]) -> Reply:
    return 200, orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE), "application/json"


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        reason = getattr(error, "strerror", "that is no host name").partition(" (while")[0]
        raise UsageError(
            f"Cannot listen on {host}:{port}: {reason}.", "Set `listen` to another address."
        ) from None


async def serve(listening: socket.socket, routes: Routes, done: trio.Event) -> None:
    async def application(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": f"{(await receive())['type']}.complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            readable = scope["method"] in ("GET", "HEAD")
            status, body, kind = routes(scope["path"]) if readable else text(405, "Read-only.")
            headers = {"content-type": kind, "content-length": len(body), "allow": "GET, HEAD"}
            encoded = [(name.encode(), str(value).encode()) for name, value in headers.items()]
            await send({"type": "http.response.start", "status": status, "headers": encoded})
            await send({"type": "http.response.body", "body": body})

    config = Config()
    config.bind = [f"fd://{listening.detach()}"]
    config.errorlog = logging.getLogger("pivot.http")
    config.graceful_timeout, config.read_timeout, config.include_server_header = 1, 60, False
    await hypercorn_serve(application, config, shutdown_trigger=done.wait, mode="asgi")
