"""One Lease and its clocks. Two policies use it: a run refuses a held Lease, and a job competes.

Clocks differ between machines, so a Lease has run out only once it has been seen not to change for
its duration. Its `renewTime` serves reports alone.
"""

import os
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pivot.kube import AlreadyExistsError, Client, NotFoundError
from pivot.objects import meta, paths
from pivot.objects.keys import Obj
from pivot.objects.resources import LEASES, NAMESPACES
from pivot.providers.appliers import unprunable

LEASE_SECONDS = 15
# A Lease that is not released only delays the next holder, so the exit does not wait long for it.
RELEASE_SECONDS = 3

# A holder stops writing this far into its Lease, well before anyone else may take it.
_TRUSTED_SHARE = 2 / 3


def process_name() -> str:
    """What this process calls itself as a holder. Each call gives a new name."""
    return f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(3)}"


class Clocks(NamedTuple):
    """One moment on both clocks, since the monotonic one stands still while a laptop sleeps."""

    monotonic: float
    wall: float

    @classmethod
    def now(cls) -> "Clocks":
        return cls(time.monotonic(), time.time())


def trusted_for(renewed: Clocks, seconds: int, now: Clocks) -> float:
    """How much longer a holder may rely on its Lease. `renewed` is from before that request."""
    age = max(now.monotonic - renewed.monotonic, now.wall - renewed.wall)
    return max(seconds * _TRUSTED_SHARE - age, 0)


@dataclass(frozen=True, slots=True)
class Lease:
    """A Lease as it was read or written."""

    obj: Obj

    @property
    def holder(self) -> str:
        """Empty if it was given up."""
        return str(paths.get(self.obj, "spec.holderIdentity", ""))

    @property
    def seconds(self) -> int:
        return int(paths.get(self.obj, "spec.leaseDurationSeconds", LEASE_SECONDS))

    @property
    def version(self) -> str:
        """Each renewal changes it."""
        return meta.version(self.obj)

    def live_holder(self) -> str | None:
        """Goes by this machine's clock, so it is for reports and never for a decision."""
        if not (self.holder and (renewed := paths.get(self.obj, "spec.renewTime"))):
            return None
        age = datetime.now(UTC) - datetime.fromisoformat(renewed)
        return self.holder if age < timedelta(seconds=self.seconds) else None


@dataclass(frozen=True, slots=True)
class LeaseClient:
    """Reads and writes the Leases in one namespace. Every write has a precondition."""

    client: Client
    namespace: str

    async def read(self, name: str) -> Lease | None:
        found = await self.client.get(LEASES, self.namespace, name)
        return Lease(found) if found else None

    async def live_holder(self, name: str) -> str | None:
        lease = await self.read(name)
        return lease.live_holder() if lease else None

    async def write(self, name: str, existing: Lease | None, holder: str, seconds: int) -> Lease:
        """Fails unless the Lease is still `existing`."""
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": seconds,
            "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        if existing:
            return Lease(await self.client.replace(LEASES, {**existing.obj, "spec": spec}))
        metadata = {"name": name, "namespace": self.namespace}
        new = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": metadata}
        try:
            return Lease(await self.client.create(LEASES, {**new, "spec": spec}))
        except NotFoundError:
            await self._create_namespace()
            return Lease(await self.client.create(LEASES, {**new, "spec": spec}))

    async def delete(self, name: str, lease: Lease) -> None:
        await self.client.delete(
            LEASES, self.namespace, name, uid=meta.uid(lease.obj), resource_version=lease.version
        )

    async def _create_namespace(self) -> None:
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}
        with suppress(AlreadyExistsError):
            await self.client.create(NAMESPACES, unprunable(namespace))
