"""A run's Leases in all its clusters: takes them, renews them, and checks them at every write."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import trio

from pivot import tasks
from pivot.api.events import Listener
from pivot.api.failures import BusyError
from pivot.cluster.lease_record import RELEASE_SECONDS, process_name
from pivot.cluster.leases import Leases
from pivot.cluster.live import LiveCluster


class RunLeases:
    def __init__(self, leases: Mapping[LiveCluster, Leases], listener: Listener) -> None:
        self._leases = leases
        self._listener = listener

    async def cover(
        self, namespaces: Mapping[str, Collection[str]], *, patience: float = 0
    ) -> None:
        """Take the Leases of these namespaces, by their cluster's name, unless held already.

        Another run that holds one is waited for, for `patience` seconds.
        """
        deadline = trio.current_time() + patience
        while True:
            try:
                return await self._cover(namespaces)
            except BusyError:
                if trio.current_time() >= deadline:
                    raise
            await trio.sleep(0.2)

    async def _cover(self, namespaces: Mapping[str, Collection[str]]) -> None:
        clusters = sorted(
            self._leases, key=lambda cluster: (cluster.identity.uid, cluster.identity.server)
        )
        free = await tasks.each(
            lambda cluster: self._leases[cluster].await_free(
                namespaces.get(cluster.name, ()), self._listener
            ),
            clusters,
        )
        for cluster, leases in zip(clusters, free, strict=True):
            await self._leases[cluster].take(leases)


@asynccontextmanager
async def leasing(
    clusters: Sequence[LiveCluster], listener: Listener, *, seconds: int, patience: float
) -> AsyncIterator[RunLeases]:
    """Writes nothing until `cover` is called."""
    holder = process_name()
    async with AsyncExitStack() as stack:
        leases = {}
        for cluster in clusters:
            client = await stack.enter_async_context(
                cluster.client.sibling(qps=None, timeout=max(seconds / 3, 5), retry_for=seconds)
            )
            leases[cluster] = Leases(client, cluster.state_namespace, holder, seconds, patience)
        for cluster, held in leases.items():
            held.partners = [other for other in leases.values() if other is not held]
            cluster.guard_with(held)
        try:
            async with tasks.nursery() as nursery:
                for held in leases.values():
                    nursery.start_soon(held.keep_renewing)
                yield RunLeases(leases, listener)
                nursery.cancel_scope.cancel()
        finally:
            with trio.move_on_after(RELEASE_SECONDS, shield=True):
                await tasks.each(Leases.release, leases.values())
            for cluster in clusters:
                cluster.guard_with(None)
