"""A watch that outlives its connections."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import orjson
import trio

from pivot.kube.failures import Failure
from pivot.kube.pacing import Backoff
from pivot.kube.sender import Call, Sender
from pivot.kube.transport import Connection, TransportError
from pivot.objects.keys import Obj
from pivot.objects.resources import Resource

# The server ends each stream after this long, so a longer silence means a dead connection.
STREAM_SECONDS = 25
# A stream that lasted this long was healthy, even with no event.
_HEALTHY_SECONDS = 2.0
# The server starts its timer before its reply arrives here.
_EARLY_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """`type` is ADDED, MODIFIED or DELETED."""

    type: str
    object: Obj = field(repr=False)


class Watch:
    """Yields each event once and in order. Waiting for the next one may be cancelled safely."""

    def __init__(
        self, sender: Sender, call: Call, resource: Resource, since: str, existing: Iterable[Obj]
    ) -> None:
        self._sender = sender
        self._call = call
        self._type = {"apiVersion": resource.api_version, "kind": resource.kind}
        self._version = since
        self._ready = deque(WatchEvent("ADDED", each) for each in existing)
        self._lines: deque[bytes] = deque()
        self._partial = b""
        self._connection: Connection | None = None
        self._opened_at = 0.0
        self._backoff: Backoff | None = None
        # On trio's clock: when the server last showed that it had nothing more to send.
        self._caught_up_at = -math.inf

    def current_at(self, listed_at: float) -> float:
        """An open stream counts as current until the server is overdue to end it."""
        heard = max(listed_at, self._caught_up_at)
        return min(trio.current_time(), heard + STREAM_SECONDS) if self._connection else heard

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> WatchEvent:
        await trio.lowlevel.checkpoint()
        while not self._ready:
            try:
                failure = self._parse(self._lines.popleft()) if self._lines else await self._read()
            except TransportError as error:
                if not await self._pause():
                    raise self._sender.unreachable(self._call, error) from None
            else:
                if failure and not (failure.can_pass and await self._pause()):
                    self.close()
                    raise self._sender.error(self._call, failure)
        return self._ready.popleft()

    async def open(self) -> None:
        query = {
            **self._call.query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(STREAM_SECONDS),
        }
        self._connection = (await self._sender.send(replace(self._call, query=query))).connection
        self._opened_at = trio.current_time()

    def close(self) -> None:
        if self._connection:
            self._sender.pool.give_back(self._connection)
        self._connection, self._partial = None, b""
        self._lines.clear()

    async def _read(self) -> Failure | None:
        if self._connection is None:
            await self.open()
            return None
        try:
            piece = await self._connection.read_some(STREAM_SECONDS + self._sender.settings.timeout)
        except trio.Cancelled:
            # A cancelled TLS read may leave the stream unusable. The version says where to go on.
            self.close()
            raise
        if piece is None:
            # A kind that does not change gets no bookmark, but its stream still ends on time.
            if (now := trio.current_time()) - self._opened_at >= STREAM_SECONDS - _EARLY_SECONDS:
                self._caught_up_at = min(now, self._opened_at + STREAM_SECONDS)
            raise TransportError("the watch keeps ending as soon as it starts")
        *lines, self._partial = (self._partial + piece).split(b"\n")
        self._lines.extend(line for line in lines if line.strip())
        return None

    def _parse(self, line: bytes) -> Failure | None:
        try:
            event = orjson.loads(line)
            kind, obj = event["type"], event["object"]
            if kind == "ERROR":
                return Failure.from_status(obj, int(obj.get("code", 500)))
            self._version = obj["metadata"]["resourceVersion"]
        except (ValueError, LookupError, TypeError):
            raise TransportError("the watch sent something other than events") from None
        self._backoff = None
        if kind == "BOOKMARK":
            # One that was held up on its way was still sent before the stream's end.
            self._caught_up_at = min(trio.current_time(), self._opened_at + STREAM_SECONDS)
        else:
            obj.update(self._type)
            self._ready.append(WatchEvent(kind, obj))
        return None

    async def _pause(self) -> bool:
        """Wait before the next stream. False once streams have kept failing for too long."""
        self.close()
        if self._backoff is None or trio.current_time() - self._opened_at >= _HEALTHY_SECONDS:
            self._backoff = Backoff()
            return True
        return await self._backoff.wait(self._sender.settings.retry_for)
