"""The connection to a job's home: the cluster that has its Lease and its state."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import trio

from pivot.cluster.live import LiveCluster
from pivot.daemon.jobs import Job, Timing
from pivot.kube import Access, ClientSettings, connect
from pivot.objects.identity import Identity
from pivot.objects.resources import Catalog

# The kubeconfig is read again this often, and after any failure.
_CONNECTION_SECONDS = 300.0


class HomeConnection:
    """A long-lived connection that follows rotated credentials. One user at a time."""

    def __init__(self, name: str, access: Access, state_namespace: str, timing: Timing) -> None:
        self._name, self._access, self._state_namespace = name, access, state_namespace
        self._settings = ClientSettings(timeout=max(timing.lease_seconds / 3, 5), retry_for=1)
        self._stack = AsyncExitStack()
        self._in_use = trio.Lock()
        self._cluster: LiveCluster | None = None
        self._good_until = 0.0

    @asynccontextmanager
    async def cluster(self) -> AsyncIterator[LiveCluster]:
        async with self._in_use:
            if self._cluster is None or trio.current_time() >= self._good_until:
                await self.aclose()
                client = await self._stack.enter_async_context(
                    connect(self._access, self._settings, f"cluster {self._name}")
                )
                identity = Identity("", client.server)
                self._cluster = LiveCluster(client, Catalog({}), identity, self._state_namespace)
                self._good_until = trio.current_time() + _CONNECTION_SECONDS
            try:
                yield self._cluster
            except BaseException:
                self._good_until = 0.0
                raise

    async def aclose(self) -> None:
        self._cluster = None
        await self._stack.aclose()


def home_of(job: Job) -> HomeConnection:
    return HomeConnection(job.home, job.access[job.home], job.state_namespace, job.timing)
