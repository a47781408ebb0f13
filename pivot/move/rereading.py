"""Reads the journal once more when a run ends early, so that its advice is not out of date.

A process can stall for any time, and another may have finished or rolled back its run meanwhile.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import trio

from pivot import tasks
from pivot.errors import PivotError
from pivot.move.advice import UnfinishedError
from pivot.state.records import Record, leads_to
from pivot.state.run_store import RunStore

# The run has ended, perhaps on request, so the exit does not wait long for a cluster.
_SECONDS = 3


class Rereading:
    def __init__(self) -> None:
        # What each cluster's journal holds, the deciding one first. Empty if it did not answer.
        self._journals: list[list[Record]] = []

    @asynccontextmanager
    async def on_failure(self, stores: Sequence[RunStore]) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            # A request to stop arrives here as a cancellation.
            with trio.CancelScope(shield=True):
                self._journals = await tasks.each(_read, stores)
            raise

    def revise(self, error: UnfinishedError) -> UnfinishedError:
        error.revise(self._current(error.record))
        return error

    def _current(self, known: Record) -> Record | None:
        for position, records in enumerate(self._journals):
            found = _latest(known, records)
            # A mirror may be behind, so it counts only for what cannot be taken back.
            if found and (position == 0 or found.state.handed_over or found.state.finished):
                return found
        return known if known.state.finished else None


async def _read(store: RunStore) -> list[Record]:
    with trio.move_on_after(_SECONDS), suppress(PivotError):
        return await store.records()
    return []


def _latest(known: Record, records: Sequence[Record]) -> Record | None:
    """The run itself, or a later one of the same command, which may have dropped its record."""
    later = [
        each
        for each in records
        if each.id != known.id
        and each.request == known.request
        and each.source.same_as(known.source)
        and each.target.same_as(known.target)
        and each.times.get("started", "") > known.times.get("started", "")
    ]
    stored = next((each for each in records if each.id == known.id), None)
    if stored is None or (stored.state.finished and later):
        return later[-1] if later else None
    # The process knows more than the record where it has heard from the other cluster.
    state = known.state if leads_to(stored.state, known.state) else stored.state
    return replace(stored, state=state, times=known.times | stored.times)
