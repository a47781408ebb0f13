"""A job's two objects in its home cluster: the Lease, and the ConfigMap of its state."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime

import trio
from pydantic import ValidationError

from pivot.api.failures import LeaseLostError
from pivot.cluster.live import LiveCluster
from pivot.daemon.jobs import Job
from pivot.daemon.state import STATE_VERSION, JobState
from pivot.errors import RefusedError
from pivot.kube import AlreadyExistsError, ClientSettings, ConflictError, NotFoundError, connect
from pivot.objects import meta, paths
from pivot.objects.identity import Identity
from pivot.objects.keys import Obj
from pivot.objects.resources import LEASES, NAMESPACES, Catalog
from pivot.state.store import Store

# The kubeconfig is read again this often, and after any failure.
_CONNECTION_SECONDS = 300.0
# A holder stops this far into its Lease, well before anyone else may take it.
_TRUSTED_SHARE = 2 / 3


class Link:
    """A long-lived connection that follows rotated credentials. One user at a time."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._stack = AsyncExitStack()
        self._lock = trio.Lock()
        self._cluster: LiveCluster | None = None
        self._good_until = 0.0

    @asynccontextmanager
    async def cluster(self) -> AsyncIterator[LiveCluster]:
        async with self._lock:
            job = self._job
            if self._cluster is None or trio.current_time() >= self._good_until:
                await self.aclose()
                settings = ClientSettings(timeout=max(job.timing.lease_seconds / 3, 5), retry_for=1)
                client = await self._stack.enter_async_context(
                    connect(job.access[job.home], settings, f"cluster {job.home}")
                )
                identity = Identity("", client.server)
                self._cluster = LiveCluster(client, Catalog({}), identity, job.state_namespace)
                self._good_until = trio.current_time() + _CONNECTION_SECONDS
            try:
                yield self._cluster
            except BaseException:
                self._good_until = 0.0
                raise

    async def aclose(self) -> None:
        self._cluster = None
        await self._stack.aclose()


class JobStore:
    """The job's state. `on_state` sees each version that is read or written."""

    def __init__(
        self, job: Job, holder: str, on_state: Callable[[JobState], None] = lambda _: None
    ) -> None:
        self.link = Link(job)
        self.state: JobState | None = None
        self._name = f"pivot-job.{job.name}"
        self._holder = holder
        self._on_state = on_state

    async def read(self) -> JobState:
        return await self.edit(lambda state: state)

    async def claim(self) -> None:
        """From here on, the writes of any earlier holder fail."""
        await self.edit(lambda state: state.but(holder=self._holder))

    async def change(self, change: Callable[[JobState], JobState]) -> JobState:
        """For the holder of the Lease."""

        def as_holder(state: JobState) -> JobState:
            if state.holder != self._holder:
                raise LeaseLostError(f"The job has passed to {state.holder or 'nobody'}.")
            return change(state)

        return await self.edit(as_holder)

    async def edit(self, change: Callable[[JobState], JobState]) -> JobState:
        async def changed(page: Obj | None) -> Obj | None:
            before = self._decoded(page)
            after = change(before)
            return page if after == before else after.to_json()

        async with self.link.cluster() as cluster:
            page = await Store(cluster, "job", STATE_VERSION).change(self._name, changed)
        self.state = self._decoded(page)
        self._on_state(self.state)
        return self.state

    def _decoded(self, page: Obj | None) -> JobState:
        try:
            return JobState.model_validate(page or {})
        except ValidationError:
            raise RefusedError(
                f"The ConfigMap {self._name} is damaged.", "Restore it, or delete it."
            ) from None


class JobLease:
    """Unlike a run's Leases, this one is competed for and held for months."""

    def __init__(self, job: Job, me: str) -> None:
        self.link = Link(job)
        # As last seen.
        self.holder: str | None = None
        self._me = me
        self._name = f"pivot.job.{job.name}"
        self._seconds = job.timing.lease_seconds
        self._written: Obj | None = None
        # Clocks differ, so a Lease has run out once it is seen not to change for its duration.
        self._seen = ("", 0.0)
        # Both clocks, since the monotonic one stands still while a machine sleeps.
        self._confirmed = (0.0, 0.0)

    @property
    def trusted_for(self) -> float:
        """The seconds in which nobody else can be the holder."""
        age = max(time.monotonic() - self._confirmed[0], time.time() - self._confirmed[1])
        return max(self._seconds * _TRUSTED_SHARE - age, 0) if self.holder == self._me else 0

    async def hold(self) -> bool:
        """Takes or renews the Lease. False if it is somebody else's."""
        async with self.link.cluster() as cluster:
            lease, self._written = self._written, None
            for _ in range(2):
                lease = lease or await cluster.client.get(
                    LEASES, cluster.state_namespace, self._name
                )
                if lease and self._is_taken(lease):
                    return False
                began = time.monotonic(), time.time()
                with suppress(ConflictError, AlreadyExistsError, NotFoundError):
                    self._written = await self._write(cluster, lease, self._me)
                    self.holder, self._confirmed = self._me, began
                    return True
                lease = None
        self.holder = None
        return False

    async def release(self) -> None:
        async with self.link.cluster() as cluster:
            lease = await cluster.client.get(LEASES, cluster.state_namespace, self._name)
            if lease and _holder(lease) == self._me:
                await self._write(cluster, lease, "")
        self.holder = self._written = None

    async def live_holder(self) -> str | None:
        """For an onlooker with no time to watch, and so by this machine's clock."""
        async with self.link.cluster() as cluster:
            lease = await cluster.client.get(LEASES, cluster.state_namespace, self._name)
        if not lease or not (renewed := paths.get(lease, "spec.renewTime")):
            return None
        age = (datetime.now(UTC) - datetime.fromisoformat(renewed)).total_seconds()
        return _holder(lease) if age < self._duration(lease) else None

    def _is_taken(self, lease: Obj) -> bool:
        self.holder = _holder(lease)
        if meta.version(lease) != self._seen[0]:
            self._seen = (meta.version(lease), trio.current_time())
        unchanged_for = trio.current_time() - self._seen[1]
        return self.holder not in (None, self._me) and unchanged_for < self._duration(lease)

    def _duration(self, lease: Obj) -> int:
        return int(paths.get(lease, "spec.leaseDurationSeconds", self._seconds))

    async def _write(self, cluster: LiveCluster, existing: Obj | None, holder: str) -> Obj:
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": self._seconds,
            "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        if existing:
            return await cluster.client.replace(LEASES, {**existing, "spec": spec})
        metadata = {"name": self._name, "namespace": cluster.state_namespace}
        lease = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": metadata}
        try:
            return await cluster.client.create(LEASES, {**lease, "spec": spec})
        except NotFoundError:
            named = {"kind": "Namespace", "metadata": {"name": cluster.state_namespace}}
            await cluster.create_namespace({"apiVersion": NAMESPACES.api_version, **named})
            raise


def _holder(lease: Obj) -> str | None:
    return paths.get(lease, "spec.holderIdentity") or None
