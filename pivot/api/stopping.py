"""Stopping on request. A run is safe to kill anywhere, so a safe point is never far off."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from pivot.api.failures import StoppedError

# Seconds in which the requests in flight may still end.
_GRACE = 3.0


class Stop:
    def __init__(self) -> None:
        self._requests = 0
        self._deferred = False
        self._scopes: list[trio.CancelScope] = []
        self._idle: list[trio.CancelScope] = []

    def request(self) -> None:
        """The first request lets an unpause finish. A second does not."""
        self._requests += 1
        self._arm()

    def request_once(self) -> None:
        """For callers with several reasons to stop, none of which may cut an unpause short."""
        if not self._requests:
            self.request()

    @property
    def requested(self) -> bool:
        return self._requests > self._deferred

    def check(self) -> None:
        if self.requested:
            raise StoppedError("Stopped on request.")

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Turns a request into StoppedError, also while the code inside is waiting."""
        with trio.CancelScope() as scope:
            self._scopes.append(scope)
            try:
                self._arm()
                yield
            finally:
                self._scopes.remove(scope)
        if scope.cancelled_caught:
            raise StoppedError("Stopped on request.")

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """For the commit and the unpause: stopping between them leaves the fleet unmanaged."""
        self.check()
        self._deferred = True
        try:
            yield
        finally:
            self._deferred = False
            self._arm()

    async def sleep(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            await self.until(trio.sleep_forever)
        self.check()

    async def until(self, wait: Callable[[], Awaitable[object]]) -> None:
        """Idle waiting has nothing in flight, so a request ends it at once."""
        self.check()
        with trio.CancelScope() as scope:
            self._idle.append(scope)
            try:
                await wait()
            finally:
                self._idle.remove(scope)
        self.check()

    def _arm(self) -> None:
        for scope in self._idle if self.requested else ():
            scope.cancel()
        for scope in self._scopes if self.requested else ():
            scope.deadline = min(scope.deadline, trio.current_time() + _GRACE)
