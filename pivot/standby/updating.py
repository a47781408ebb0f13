"""A round of `sync --watch` that reads and writes only what was edited since a whole round."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime

import trio

from pivot import tasks
from pivot.api.events import PhaseStarted
from pivot.apply.copying import copy_once
from pivot.cluster.reading.inventory import Inventory
from pivot.graph.fates import Fate
from pivot.objects import meta
from pivot.objects.keys import Key, Obj
from pivot.plan import standby
from pivot.plan.convergence import plan_repairs
from pivot.plan.model import namespaces_of
from pivot.plan.steps import Phase, Step
from pivot.plan.updating import PlanUpdater
from pivot.standby.syncing import Syncer, SyncResult, counted_writes, counting_walker
from pivot.state import standby_updates
from pivot.state.evidence import ClusterState, read_state
from pivot.state.standby import Standby
from pivot.state.standby_store import Standbys

# A status that holds another copy's resourceVersion is right only in a second pass.
_MOST_PASSES = 3


class OutOfDateError(Exception):
    """The latest plan no longer holds, so it takes a whole round."""


class Updater:
    """`result` is of a whole round that has just left every copy right."""

    def __init__(self, syncer: Syncer, result: SyncResult) -> None:
        clusters, plan = syncer.clusters, syncer.latest
        assert plan and clusters.source and clusters.target and syncer.planner.states
        self._syncer, self._plan, self._result = syncer, plan, result
        self._source, self._target = clusters.source, clusters.target
        self._source_standbys = Standbys(self._source)
        self._states = list(map(_without_standbys, syncer.planner.states))
        self._updater = PlanUpdater(plan, syncer.request.selection)
        self._namespaces = namespaces_of(plan)
        self._size = standby_updates.size_of(plan)
        # By the source's key, the units of which each object is a member, by the target's.
        self._units: dict[Key, list[Key]] = defaultdict(list)
        for unit in result.units:
            for key in standby.members(plan.fates.graph, result.standby.units[unit].source):
                self._units[key].append(unit)
        # What was fetched by name is in no list, and so in no watch.
        self.unwatched = [
            {key for key in inventory.objects if not inventory.covers(key)}
            for inventory in (self._source.inventory, self._target.inventory)
        ]

    async def round(
        self, originals: set[Key], copies: set[Key], read_at: datetime, *, is_due: bool
    ) -> SyncResult | None:
        """Takes the objects that may have changed on each side. None if there is nothing to write,
        unless it `is_due` to record the standby's age."""
        started, written = trio.current_time(), list[Step]()
        keys = await self._read(originals, copies)
        if plan_repairs(self._plan.copies, keys):
            self._syncer.clusters.controls.listener(PhaseStarted(Phase.DISCOVER))
            await self._write(keys, written, read_at)
        elif is_due:
            await self._confirm(read_at)
        else:
            return None
        seconds = trio.current_time() - started
        return replace(self._result, written=counted_writes(written), seconds=seconds)

    async def _read(self, originals: set[Key], copies: set[Key]) -> set[Key]:
        """Returns the originals whose copies must be compared."""
        source, graph = self._source.inventory, self._plan.fates.graph
        known = {key for key in originals if key in graph.objects and key in source.objects}
        if known != originals:
            raise OutOfDateError
        await tasks.both(
            lambda: source.refresh(filter(self._has_content, originals)),
            lambda: self._target.inventory.refresh(filter(self._is_copy_or_linked, copies)),
        )
        now = _changed(source, originals, graph.objects)
        if not self._updater.take_copies(copies) or (now and not self._take_originals(now)):
            raise OutOfDateError
        return self._updater.to_compare(set(now), copies)

    def _take_originals(self, now: Mapping[Key, Obj | None]) -> bool:
        objects, outside = self._plan.fates.graph.objects, self._syncer.planner.outside
        return self._updater.take_originals(now) and outside.take_edits(
            {key: objects[key] for key in now}
        )

    def _has_content(self, key: Key) -> bool:
        fates = self._plan.fates
        return (
            fates.of[key] is not Fate.STAY
            or fates.graph.rules.kind(key).needs_content
            or key in self.unwatched[0]
        )

    def _is_copy_or_linked(self, key: Key) -> bool:
        copies = self._plan.copies
        if (obj := copies.target.get(key)) is None:
            return False
        return (
            key in copies.sources
            or copies.owned.covers(obj)
            or copies.rules.kind(key).needs_content
        )

    async def _write(self, keys: set[Key], written: list[Step], read_at: datetime) -> None:
        clusters, fates, copies = self._syncer.clusters, self._plan.fates, self._plan.copies
        units = self._units_of(keys)
        anchors = {self._result.standby.units[unit].source for unit in units}.union(
            *(fates.anchors.get(key, ()) for key in keys)
        )
        # Who manages them is read afresh: the source's part before the Lease, as in a whole round.
        more, ours = await tasks.both(
            lambda: self._read(anchors, set()),
            lambda: read_state(self._source, self._source_standbys),
        )
        async with clusters.leasing() as leases:
            await leases.cover(self._namespaces)
            most, theirs = await tasks.both(
                lambda: self._read(set(), set(map(copies.mapping.key, anchors))),
                lambda: read_state(self._target, self._syncer.standbys),
            )
            states = ours.informed_by(theirs), theirs.informed_by(ours)
            if list(map(_without_standbys, states)) != self._states:
                raise OutOfDateError
            keys = keys | more | most
            steps = plan_repairs(copies, keys)
            units = self._units_of(keys)
            await self._save(lambda now: standby_updates.with_incomplete(now, {**now.units}, units))
            walker = counting_walker(clusters, written)
            for _ in range(_MOST_PASSES):
                if await copy_once(self._target, copies, steps, walker):
                    raise OutOfDateError
                if not self._updater.take_copies({step.key for step in steps}):
                    raise OutOfDateError
                if not (steps := plan_repairs(copies, keys)):
                    return await self._confirm(read_at)
            raise OutOfDateError

    def _units_of(self, originals: set[Key]) -> set[Key]:
        return {unit for key in originals for unit in self._units.get(key, ())}

    async def _confirm(self, read_at: datetime) -> None:
        selection = self._syncer.request.selection
        await self._save(
            lambda now: standby_updates.with_peak(
                standby_updates.confirmed(now, self._result.units, read_at),
                selection,
                self._size,
                read_at,
            )
        )

    async def _save(self, change: Callable[[Standby], Standby]) -> None:
        """A compare-and-swap, which fails if another run has had a hand in this selection."""
        last = self._result.standby

        def checked(now: Standby | None) -> Standby:
            if now is None or (now.id, now.data) != (last.id, last.data):
                raise OutOfDateError
            if any(now.units.get(key) != last.units[key] for key in self._result.units):
                raise OutOfDateError
            return change(now)

        saved = await self._syncer.standbys.change(last, checked)
        assert saved is not None
        self._result = replace(self._result, standby=saved)


def _changed(
    inventory: Inventory, keys: set[Key], known: Mapping[Key, Obj]
) -> dict[Key, Obj | None]:
    now = {key: inventory.objects.get(key) for key in keys}
    return {
        key: obj
        for key, obj in now.items()
        if obj is None or meta.version(obj) != meta.version(known[key])
    }


def _without_standbys(state: ClusterState) -> ClusterState:
    """Each sync changes its record. `_save` compares the part that concerns this one."""
    return replace(state, standbys=())
