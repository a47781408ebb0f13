"""Running things side by side, with failures that arrive as one ordinary exception."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

import trio

from pivot.errors import PivotError

T = TypeVar("T")
R = TypeVar("R")

# More tasks than any client has connections, but not one for each of 100,000 objects.
_WORKERS = 128


@asynccontextmanager
async def nursery() -> AsyncIterator[trio.Nursery]:
    """A nursery that raises its first failure, and a bug before any expected error."""
    try:
        async with trio.open_nursery() as opened:
            yield opened
    except BaseExceptionGroup as group:
        failures = _flattened(group)
        real = [failure for failure in failures if not isinstance(failure, trio.Cancelled)]
        if not real:
            raise
        chosen = next((each for each in real if not isinstance(each, PivotError)), real[0])
    else:
        return
    raise chosen


async def each(work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """The results, in the order of the items."""
    waiting = list(enumerate(items))[::-1]
    results: dict[int, R] = {}

    async def worker() -> None:
        while waiting:
            index, item = waiting.pop()
            results[index] = await work(item)

    async with nursery() as opened:
        for _ in range(min(len(waiting), _WORKERS)):
            opened.start_soon(worker)
    return [results[index] for index in range(len(results))]


async def both(left: Callable[[], Awaitable[T]], right: Callable[[], Awaitable[R]]) -> tuple[T, R]:
    lefts: list[T] = []

    async def run_left() -> None:
        lefts.append(await left())

    async with nursery() as opened:
        opened.start_soon(run_left)
        result = await right()
    return lefts[0], result


def _flattened(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _flattened(inner)]
    return [error]
