"""Makes a wave cost what its own Clusters cost, however many others wait or have gone.

Watches keep the first reading of the whole fleet current, and the inventories set aside the parts
of the other Clusters. If any of those changes its outline, the wave goes on with the whole fleet
in view, and the next one divides it again.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import trio

from pivot import tasks
from pivot.apply.request import Request
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.watching import WatchedSource
from pivot.graph.model import SOURCE, ClusterGraph
from pivot.graph.waves import Territories
from pivot.objects.keys import Key


class Narrower:
    def __init__(self, clusters: Clusters, nursery: trio.Nursery, *, in_waves: bool) -> None:
        self._clusters, self._nursery = clusters, nursery
        self._sides = {
            each.inventory: WatchedSource(each.client, each.catalog)
            for each in (clusters.source, clusters.target)
            if each and in_waves
        }
        for inventory, watched in self._sides.items():
            inventory.keep_current_by(watched)
        self._territories: Territories | None = None
        # The target's names for all that belongs to some Cluster or spare, moved or not.
        self._on_target: set[Key] = set()

    async def narrow(self, request: Request, *, has_standby: bool) -> Request:
        """For a request that has its wave. A standby's record is judged against all its copies."""
        source, target = self._clusters.source_inventory, self._clusters.target
        wave = request.selection.wave
        for inventory, watched in self._sides.items():
            watched.follow(inventory.listed, self._nursery)
            inventory.catch_up()
        if wave is None or source not in self._sides or target is None:
            self.widen()
            return request
        if self._territories is None or not source.aside:
            self._territories = await self._divide(request)
        around = self._territories.around(wave)
        source.set_aside(self._territories.beyond(around))
        copies = set(map(request.mapping.key, around))
        target.inventory.set_aside(frozenset() if has_standby else self._on_target - copies)
        needed = self._territories.used_by(source.aside, around)
        return replace(request, selection=replace(request.selection, needed_later=needed))

    def widen(self) -> None:
        for inventory in self._sides:
            inventory.set_aside(frozenset())

    async def _divide(self, request: Request) -> Territories:
        source, rules = self._clusters.source_inventory, self._clusters.rules
        await source.fetch([key for key in source.objects if rules.kind(key).needs_content])
        territories = Territories(ClusterGraph(rules, SOURCE, source.objects, source.catalog))
        self._on_target.update(map(request.mapping.key, territories.beyond(frozenset())))
        return territories


@asynccontextmanager
async def narrowing(clusters: Clusters, *, in_waves: bool) -> AsyncIterator[Narrower]:
    """Must be entered before the first reading, from which the watches go on."""
    async with tasks.nursery() as nursery:
        yield Narrower(clusters, nursery, in_waves=in_waves)
        nursery.cancel_scope.cancel()
