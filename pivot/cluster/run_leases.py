"""A run's hold on its clusters: takes the Leases, renews them, and fences every write."""

import os
import secrets
import socket
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import trio

from pivot import tasks
from pivot.api.events import Listener
from pivot.api.failures import BusyError
from pivot.cluster.leases import Leases
from pivot.cluster.live import Site

# A Lease that is not released only delays the next run, so the exit does not wait long for it.
_RELEASE_SECONDS = 3


class Lock:
    def __init__(self, leases: Mapping[Site, Leases], listener: Listener) -> None:
        self._leases = leases
        self._listener = listener

    async def cover(
        self, namespaces: Mapping[str, Collection[str]], *, patience: float = 0
    ) -> None:
        """Take the Leases of these namespaces, by the name of their site, unless held already.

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
        sites = sorted(self._leases, key=lambda site: (site.identity.uid, site.identity.server))
        free = await tasks.each(
            lambda site: self._leases[site].await_free(
                namespaces.get(site.name, ()), self._listener
            ),
            sites,
        )
        for site, leases in zip(sites, free, strict=True):
            await self._leases[site].take(leases)


@asynccontextmanager
async def locking(
    sites: Sequence[Site], listener: Listener, *, seconds: int, patience: float
) -> AsyncIterator[Lock]:
    """Writes nothing until `cover` is called."""
    holder = f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(3)}"
    async with AsyncExitStack() as stack:
        leases = {}
        for site in sites:
            client = await stack.enter_async_context(
                site.client.sibling(qps=None, timeout=max(seconds / 3, 5), retry_for=seconds)
            )
            leases[site] = Leases(client, site.state_namespace, holder, seconds, patience)
        for site, held in leases.items():
            held.partners = [other for other in leases.values() if other is not held]
            site.fence_with(held)
        try:
            async with tasks.nursery() as nursery:
                for held in leases.values():
                    nursery.start_soon(held.keep_renewing)
                yield Lock(leases, listener)
                nursery.cancel_scope.cancel()
        finally:
            with trio.move_on_after(_RELEASE_SECONDS, shield=True):
                await tasks.each(Leases.release, leases.values())
            for site in sites:
                site.fence_with(None)
