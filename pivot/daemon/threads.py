"""Gives each operation a thread and an event loop of its own.

Planning a large fleet computes for seconds at a time. On the daemon's loop that would hold up
/metrics and the Leases of every other job.
"""

import ctypes
import gc
import platform
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import trio

from pivot import tasks
from pivot.api.stopping import Stop

T = TypeVar("T")

_SWITCH_SECONDS = 0.0005
_NEVER = 2**30
_M_ARENA_MAX = -8


def tune_process() -> None:
    """Keeps /metrics quick and memory flat while runs compute. No library sets these."""
    # A reply needs the interpreter back after each system call, and a run may be computing.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A full collection stops every thread, so it should not walk the imported modules too.
    gc.freeze()
    # Otherwise each thread keeps the memory that its largest run has freed.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class FullCollections:
    """Holds them back during handovers, which are when people watch the metrics.

    One walks the whole fleet and stops every thread for a fifth of a second. A handover ends,
    so its cyclic garbage can wait; that of a continuous sync cannot.
    """

    _holders = 0
    _usual = gc.get_threshold()

    @classmethod
    @contextmanager
    def deferred(cls) -> Iterator[None]:
        """Only on the daemon's own loop."""
        cls._holders += 1
        gc.set_threshold(*cls._usual[:2], _NEVER)
        try:
            yield
        finally:
            cls._holders -= 1
            if not cls._holders:
                gc.set_threshold(*cls._usual)


async def apart(work: Callable[[Stop], Awaitable[T]], halt: trio.Event) -> T:
    """`halt`, or a cancellation, asks the work to stop at a safe point, and waits for that."""
    stop, wanted = Stop(), False
    tokens: list[trio.lowlevel.TrioToken] = []

    async def inside() -> T:
        tokens.append(trio.lowlevel.current_trio_token())
        if wanted:
            stop.request_once()
        return await work(stop)

    async def relay() -> None:
        nonlocal wanted
        try:
            await halt.wait()
        finally:
            wanted = True
            for token in tokens:
                with suppress(trio.RunFinishedError):
                    token.run_sync_soon(stop.request_once)

    async with tasks.nursery() as nursery:
        nursery.start_soon(relay)
        # With a limiter of its own, so that long runs never use up the threads of short work.
        result = await trio.to_thread.run_sync(trio.run, inside, limiter=trio.CapacityLimiter(1))
        nursery.cancel_scope.cancel()
    return result
