"""A job's Lease. Unlike a run's, it is competed for, and may be held for months."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from pivot.cluster.lease_record import Clocks, Lease, LeaseClient, trusted_for
from pivot.daemon.home import home_of
from pivot.daemon.jobs import Job
from pivot.kube import AlreadyExistsError, ConflictError, NotFoundError


class JobLease:
    def __init__(self, job: Job, me: str) -> None:
        self.connection = home_of(job)
        # As last seen.
        self.holder: str | None = None
        self._me = me
        self._name = f"pivot.job.{job.name}"
        self._seconds = job.timing.lease_seconds
        self._written: Lease | None = None
        self._renewed = Clocks(0.0, 0.0)
        # The Lease's version, and when this process first saw it.
        self._seen = ("", 0.0)

    @property
    def trusted_for(self) -> float:
        """The seconds in which nobody else can be the holder."""
        mine = self.holder == self._me
        return trusted_for(self._renewed, self._seconds, Clocks.now()) if mine else 0

    async def hold(self) -> bool:
        """Takes or renews the Lease. False if it is somebody else's."""
        async with self._leases() as leases:
            lease, self._written = self._written, None
            for _ in range(2):
                lease = lease or await leases.read(self._name)
                if lease and self._is_taken(lease):
                    return False
                began = Clocks.now()
                with suppress(ConflictError, AlreadyExistsError, NotFoundError):
                    self._written = await leases.write(self._name, lease, self._me, self._seconds)
                    self.holder, self._renewed = self._me, began
                    return True
                lease = None
        self.holder = None
        return False

    async def release(self) -> None:
        async with self._leases() as leases:
            lease = await leases.read(self._name)
            if lease and lease.holder == self._me:
                await leases.write(self._name, lease, "", self._seconds)
        self.holder = self._written = None

    async def live_holder(self) -> str | None:
        async with self._leases() as leases:
            return await leases.live_holder(self._name)

    def _is_taken(self, lease: Lease) -> bool:
        self.holder = lease.holder or None
        if lease.version != self._seen[0]:
            self._seen = (lease.version, trio.current_time())
        unchanged_for = trio.current_time() - self._seen[1]
        return self.holder not in (None, self._me) and unchanged_for < lease.seconds

    @asynccontextmanager
    async def _leases(self) -> AsyncIterator[LeaseClient]:
        async with self.connection.cluster() as cluster:
            yield LeaseClient(cluster.client, cluster.state_namespace)
