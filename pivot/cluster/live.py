"""One live cluster of a run: its client, what is known of it, and writes under its Leases."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from pivot import tasks
from pivot.api.failures import StepDeclinedError
from pivot.cluster.leases import LapsedError, Leases
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.schemas import with_schema_references
from pivot.cluster.reading.sources import ClusterSource
from pivot.kube import (
    Access,
    AlreadyExistsError,
    Client,
    ClientSettings,
    ConflictError,
    ForbiddenError,
    NotFoundError,
    connect,
    read_catalog,
)
from pivot.objects import managers, masking, meta, paths
from pivot.objects.identity import CLUSTER_ID, Identity
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.objects.resources import NAMESPACES, Catalog
from pivot.plan import checks
from pivot.providers import load_rules
from pivot.providers.rules import Rules

T = TypeVar("T")

# How often one step reads its object again after losing a race with another writer.
MOST_CONFLICTS = 30


class LiveCluster:
    def __init__(
        self, client: Client, catalog: Catalog, identity: Identity, state_namespace: str
    ) -> None:
        self.name = client.name
        self.client = client
        self.catalog = catalog
        self.identity = identity
        self.state_namespace = state_namespace
        self.versions: dict[GroupKind, str] = {}
        self.inventory = Inventory(ClusterSource(client, catalog), self.versions)
        self._leases: Leases | None = None

    def guard_with(self, leases: Leases | None) -> None:
        self._leases = leases
        self.client.before_write = leases.check if leases else None

    async def write(self, send: Callable[[], Awaitable[T]]) -> T:
        """A write waits while the Lease is unconfirmed, and fails once it is lost."""
        while True:
            try:
                return await send()
            except LapsedError:
                assert self._leases is not None
                await self._leases.confirmed()

    def with_own_inventory(self, name: str) -> "LiveCluster":
        """The same cluster under the same Leases, with a reading of its own."""
        return _SameCluster(self, name)

    async def create_namespace(self, namespace: Obj) -> None:
        with suppress(AlreadyExistsError):
            await self.write(lambda: self.client.create(NAMESPACES, namespace))

    async def edit(self, key: Key, change: Callable[[Obj], Obj]) -> Obj | None:
        """Patch the object into `change(object)`, provided that it is still as last seen.

        If it is not, `change` is asked again about the new one. None if the object is gone.
        """

        async def send(obj: Obj) -> Obj:
            patch = paths.merge_patch(obj, change(obj))
            if not patch:
                return obj
            patch = paths.put(patch, ("metadata", "resourceVersion"), meta.version(obj))
            resource = self.inventory.resource(key)
            reply = await self.client.patch(
                resource, key.namespace, key.name, patch, manager=managers.PIVOT
            )
            return self.inventory.put(reply)

        return await self.until_no_conflict(key, send)

    async def until_no_conflict(self, key: Key, send: Callable[[Obj], Awaitable[T]]) -> T | None:
        obj = self.inventory.objects.get(key)
        for _ in range(MOST_CONFLICTS):
            if obj is None:
                return None
            try:
                return await self.write(partial(send, obj))
            except (ConflictError, NotFoundError):
                obj = await self.inventory.read(key)
        raise StepDeclinedError(
            checks.STEP_FAILED.on(key, f"something on the {self.name} keeps changing it")
        )


class _SameCluster(LiveCluster):
    def __init__(self, first: LiveCluster, name: str) -> None:
        super().__init__(first.client, first.catalog, first.identity, first.state_namespace)
        self.name = name
        self.versions.update(first.versions)
        self._first = first

    async def write(self, send: Callable[[], Awaitable[T]]) -> T:
        return await self._first.write(send)


@asynccontextmanager
async def open_client(
    name: str, access: Access, settings: ClientSettings, rules: Rules
) -> AsyncIterator[Client]:
    def redact(body: Obj, message: str) -> str:
        listed = rules.of(body).secret_fields if "apiVersion" in body and "kind" in body else ()
        return masking.redact(message, body, listed)

    async with connect(access, settings, name) as client:
        client.redact = redact
        yield client


async def identify(client: Client) -> Identity:
    try:
        system = await client.get(NAMESPACES, "", "kube-system")
    except ForbiddenError:
        system = None
    uid = meta.uid(system) if system else ""
    if system and (own := meta.annotations(system).get(CLUSTER_ID)):
        uid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{uid}/{own}"))
    return Identity(uid, client.server, client.authority, client.server_name)


async def open_cluster(client: Client, state_namespace: str) -> LiveCluster:
    identity, catalog = await tasks.both(lambda: identify(client), lambda: read_catalog(client))
    catalog = await with_schema_references(client, catalog, load_rules())
    return LiveCluster(client, catalog, identity, state_namespace)
