"""Small versioned documents in a cluster's state namespace, changed by compare-and-swap."""

from collections.abc import Awaitable, Callable
from functools import partial

import orjson

from pivot.cluster.live import MOST_CONFLICTS, LiveCluster
from pivot.errors import PivotError, RefusedError
from pivot.kube import AlreadyExistsError, ConflictError, NotFoundError
from pivot.objects import meta, paths
from pivot.objects.keys import Obj
from pivot.objects.resources import CONFIG_MAPS

ROLE = "pivot.internal/journal"


class Store:
    """The documents of one role. Each is a ConfigMap with the one key `<role>.json`."""

    def __init__(self, cluster: LiveCluster, role: str, version: int) -> None:
        self._cluster = cluster
        self._role = role
        self._version = version

    async def read_all(self) -> list[Obj]:
        listing = await self._cluster.client.list(
            CONFIG_MAPS, self._cluster.state_namespace, label_selector=f"{ROLE}={self._role}"
        )
        return [self.decode(page) for page in listing.items]

    async def change(
        self, name: str, change: Callable[[Obj | None], Awaitable[Obj | None]]
    ) -> Obj | None:
        """`change` is asked again whenever another writer came first. None deletes the page."""
        client, namespace = self._cluster.client, self._cluster.state_namespace
        for _ in range(MOST_CONFLICTS):
            page = await client.get(CONFIG_MAPS, namespace, name)
            current = self.decode(page) if page else None
            wanted = await change(current)
            if wanted is not None:
                wanted = {"version": self._version, **wanted}
            if wanted == current:
                return wanted
            version = meta.version(page) if page else ""
            try:
                if wanted is None:
                    await self._cluster.write(
                        partial(
                            client.delete, CONFIG_MAPS, namespace, name, resource_version=version
                        )
                    )
                else:
                    send = client.replace if page else client.create
                    await self._cluster.write(
                        partial(send, CONFIG_MAPS, self._encode(name, wanted, version))
                    )
            except (ConflictError, AlreadyExistsError, NotFoundError):
                continue
            return wanted
        raise PivotError(f"The ConfigMap {name} keeps changing.", "Find what writes to it.")

    def _encode(self, name: str, document: Obj, version: str) -> Obj:
        metadata = {
            "name": name,
            "namespace": self._cluster.state_namespace,
            "labels": {ROLE: self._role},
        }
        data = {f"{self._role}.json": orjson.dumps(document).decode()}
        page = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        return meta.with_metadata(page, resourceVersion=version)

    def decode(self, page: Obj) -> Obj:
        cluster = self._cluster
        where = f"{cluster.state_namespace}/{page['metadata']['name']} on the {cluster.name}"
        try:
            document: Obj = orjson.loads(paths.get(page, ("data", f"{self._role}.json"), ""))
            version = document["version"]
        except (ValueError, KeyError, TypeError):
            raise RefusedError(
                f"The ConfigMap {where} is damaged.", "Restore it, or delete it."
            ) from None
        if version != self._version:
            raise RefusedError(f"The ConfigMap {where} has format {version}.", "Upgrade pivot.")
        return document
