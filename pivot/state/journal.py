"""The journal: a record of each run, kept in ConfigMaps in both of its clusters.

The source's record decides. Commit and abort are competing compare-and-swaps on it, and the
target's record follows. A run that has no live source keeps its only record on the target.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pivot import tasks
from pivot.api.failures import LeaseLostError
from pivot.state import manifest, past_runs
from pivot.state.manifest import Manifest
from pivot.state.past_runs import PastRun
from pivot.state.records import DRILL, NEXT_STATES, SOURCE_DOWN_FAILOVER, Record, State, leads_to
from pivot.state.run_store import RunStore


class OutcomeError(LeaseLostError):
    """The record went the other way, or further, before this process could write to it."""

    def __init__(self, record: Record) -> None:
        super().__init__(
            f"The journal says that run {record.id} is {record.state} already.",
            "Another process may have taken it further. Run `pivot status` to see where it stands.",
        )


class Journal:
    """One run's record. The first store decides, and the others mirror it."""

    def __init__(self, stores: Sequence[RunStore], record: Record) -> None:
        self._authority, *self._mirrors = stores
        self.record = record

    @property
    def target_is_unpaused(self) -> bool:
        """Whether the target was unpaused without the source, as of the latest reading."""
        return any(
            mirrored.id == self.record.id and mirrored.state in (State.RELEASED, State.DONE)
            for store in self._mirrors
            for mirrored in store.seen()
        )

    async def begin(self) -> None:
        # A run killed between its last two writes left a mirror that looks unfinished.
        for earlier in self._authority.seen():
            if earlier.state.finished and _same_request(earlier, self.record):
                await Journal([self._authority, *self._mirrors], earlier).mirror()
        await self._ensure_stored()
        await self.mirror()

    async def abort(self) -> None:
        """Decide against the commit, for good. Raises OutcomeError if the commit came first."""
        for store in self._mirrors:
            for mirrored in store.seen():
                if mirrored.id == self.record.id:
                    self._heed(mirrored)
        if self.record.state is State.OPEN:
            # The write that began the run may have failed, or may still be on its way.
            await self._ensure_stored()
        if self.record.state.handed_over:
            raise OutcomeError(self.record)
        if self.record.state is State.OPEN:
            await self.update(state=State.ABORTED, mirror=False)

    async def _ensure_stored(self) -> None:
        self.record = await self._authority.save(self.record.id, lambda found: found or self.record)

    def _heed(self, mirrored: Record) -> None:
        """A mirror learns of a commit last, unless the deciding record came from an old backup."""
        if mirrored.state.handed_over and not self.record.state.handed_over:
            self.record = mirrored
            raise OutcomeError(mirrored)

    async def update(self, *, mirror: bool = True, **changes: Any) -> None:
        """Change the record, provided that its state is still the one that this process knows."""
        expected = self.record.state
        wanted = changes.get("state", expected)
        assert wanted is expected or wanted in NEXT_STATES[expected], f"{expected} to {wanted}"

        def change(found: Record | None) -> Record:
            if found is None:
                raise LeaseLostError(
                    f"The journal record of run {self.record.id} was deleted from the "
                    f"{self._authority.cluster.name}, so this process has stopped.",
                    'See "A record was deleted or is damaged" in the runbook.',
                )
            if found.state is expected:
                return replace(found, **changes)
            # The reply to our own write was lost, unless it committed another manifest.
            if found.state is wanted and changes.get("manifest", found.manifest) == found.manifest:
                return found
            self.record = found
            raise OutcomeError(found)

        self.record = await self._authority.save(self.record.id, change)
        if mirror:
            await self.mirror()

    async def mirror(self) -> None:
        def follow(found: Record | None) -> Record:
            # A stalled process must not turn the mirror back.
            behind = found is None or leads_to(found.state, self.record.state)
            return self.record if behind or found is None else found

        for store in self._mirrors:
            mirrored = await store.save(self.record.id, follow)
            self._heed(mirrored)
            # The target may have been unpaused while the source did not answer.
            if mirrored.state.handed_over and "unpaused" in mirrored.times:
                self.record = replace(self.record, times=mirrored.times | self.record.times)

    async def commit(self, verified: Manifest, **changes: Any) -> None:
        """A run whose source is down has nothing to roll back to, and so was never begun. The
        first write of its record is the commit."""
        shards = await self._save_manifest(verified)
        times = self.record.stamped("committed")
        changes |= {"state": State.COMMITTED, "manifest": shards, "times": times}
        if self.record.operation == SOURCE_DOWN_FAILOVER:
            self.record = replace(self.record, **changes)
            await self.begin()
        else:
            await self.update(**changes)

    async def _save_manifest(self, verified: Manifest) -> list[str]:
        """A standby's marks do not say which copies were handed over, so it gets one too."""
        run, parts = self.record.id, manifest.encode(verified)
        names = await tasks.each(
            lambda store: tasks.each(lambda part: store.save_shard(run, part), parts),
            [self._authority, *(self._mirrors if self.record.standby else ())],
        )
        return names[0]

    async def manifest(self) -> Manifest:
        return await self._authority.manifest(self.record)

    async def finish(self, state: State) -> None:
        if not self.record.state.finished:
            await self.update(state=state, times=self.record.stamped("finished"), mirror=False)
        await self.tidy()

    async def tidy(self) -> None:
        """Mirror a finished run. Drop its manifest, and older records of the same request."""
        await self.mirror()
        mine = self.record

        async def tidy_store(store: RunStore) -> None:
            records, _ = await tasks.both(
                store.records, lambda: store.discard(mine.id, record_too=False)
            )
            older = [
                other
                for other in records
                if other.id != mine.id and other.state.finished and _same_request(other, mine)
            ]
            # The first release kept no history, and a run may have been killed before its entry.
            for each in (*older, mine) if mine.operation != DRILL else ():
                await past_runs.add([store.cluster], PastRun.of_record(each))
            for other in older:
                await store.discard(other.id, record_too=True)

        await tasks.each(tidy_store, [self._authority, *self._mirrors])


def _same_request(left: Record, right: Record) -> bool:
    return (
        (left.operation, left.request) == (right.operation, right.request)
        and left.source.same_as(right.source)
        and left.target.same_as(right.target)
    )
