"""The one store of pivot's state: ConfigMaps in the state namespace, changed by compare-and-swap.

Runs, epochs, standbys and jobs each give it a `Format`. What one ConfigMap cannot hold goes to
`parts`.
"""

import base64
import gzip
import zlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import orjson

from pivot.cluster.live import MOST_CONFLICTS, LiveCluster
from pivot.errors import PivotError, RefusedError
from pivot.kube import AlreadyExistsError, ConflictError, NotFoundError
from pivot.objects import meta, paths
from pivot.objects.keys import Obj
from pivot.objects.resources import CONFIG_MAPS, Resource

T = TypeVar("T")

# The label that says what a stored object holds.
ROLE = "pivot.internal/journal"
# Longer text is gzipped, since a ConfigMap holds 1 MiB.
_PLAIN_BYTES = 250_000


class Format(Protocol[T]):
    """How one kind of value is written into a ConfigMap."""

    @property
    def role(self) -> str: ...

    def labels(self, value: T) -> Mapping[str, str]:
        """Those beside the role."""

    def encode(self, value: T) -> Obj:
        """The ConfigMap's `data` or `binaryData`, under that key."""

    def decode(self, config_map: Obj, where: str) -> T:
        """Raises RefusedError, which names `where`, if it is damaged or from a newer pivot."""


class Store(Generic[T]):
    """The values of one format in one cluster.

    With `cached`, a change starts from the ConfigMap as last read or written, and reads only after
    a conflict. That saves a request, but a change that changes nothing may have seen an old value.
    """

    def __init__(self, cluster: LiveCluster, form: Format[T], *, cached: bool = False) -> None:
        self._cluster = cluster
        self._format = form
        self._cached = cached
        self._cache: dict[str, Obj] = {}

    @property
    def cache(self) -> Mapping[str, Obj]:
        """The ConfigMaps as last read or written, by name. Empty unless `cached`."""
        return self._cache

    async def read_all(self) -> list[T]:
        cluster = self._cluster
        listing = await cluster.client.list(
            CONFIG_MAPS, cluster.state_namespace, label_selector=f"{ROLE}={self._format.role}"
        )
        return [self.decode(config_map) for config_map in listing.items]

    def decode(self, config_map: Obj) -> T:
        name = config_map["metadata"]["name"]
        value = self._format.decode(config_map, located(self._cluster, name))
        if self._cached:
            self._cache[name] = config_map
        return value

    async def change(
        self, name: str, change: Callable[[T | None], Awaitable[T | None]]
    ) -> T | None:
        """`change` is asked again whenever another writer came first. None means no ConfigMap."""
        stored = self._cache.get(name) if self._cached else await self._read(name)
        for _ in range(MOST_CONFLICTS):
            current = self.decode(stored) if stored else None
            wanted = await change(current)
            if wanted == current:
                return wanted
            try:
                written = await self._swap(name, stored, wanted)
            except (ConflictError, AlreadyExistsError, NotFoundError):
                self._cache.pop(name, None)
                stored = await self._read(name)
            else:
                return self.decode(written) if written else None
        raise keeps_changing(self._cluster, name)

    async def _read(self, name: str) -> Obj | None:
        return await self._cluster.client.get(CONFIG_MAPS, self._cluster.state_namespace, name)

    async def _swap(self, name: str, stored: Obj | None, wanted: T | None) -> Obj | None:
        """Fails unless the ConfigMap is still `stored`."""
        cluster, client, form = self._cluster, self._cluster.client, self._format
        version = meta.version(stored) if stored else ""
        if wanted is None:
            delete = partial(client.delete, CONFIG_MAPS, cluster.state_namespace, name)
            await cluster.write(partial(delete, resource_version=version))
            self._cache.pop(name, None)
            return None
        labels = {ROLE: form.role, **form.labels(wanted)}
        body = stored_object(cluster, CONFIG_MAPS, name, labels) | form.encode(wanted)
        if stored is None:
            return await cluster.write(partial(client.create, CONFIG_MAPS, body))
        body = meta.with_metadata(body, resourceVersion=version)
        return await cluster.write(partial(client.replace, CONFIG_MAPS, body))


@dataclass(frozen=True, slots=True)
class JsonFormat:
    """A JSON object under the key `<role>.json`, with its version as the first field."""

    role: str
    version: int

    def labels(self, value: Obj) -> Mapping[str, str]:
        return {}

    def encode(self, value: Obj) -> Obj:
        text = orjson.dumps({"version": self.version, **value}).decode()
        return with_text(f"{self.role}.json", text)

    def decode(self, config_map: Obj, where: str) -> Obj:
        try:
            stored = orjson.loads(text_in(config_map, f"{self.role}.json"))
            version = stored["version"]
        except (ValueError, KeyError, TypeError):
            raise damaged(where) from None
        if version != self.version:
            raise RefusedError(
                f"The ConfigMap {where} has format {version}, which this pivot cannot read.",
                "Upgrade pivot.",
            )
        return {key: value for key, value in stored.items() if key != "version"}


def with_text(name: str, text: str) -> Obj:
    """The content of a ConfigMap."""
    if len(text) <= _PLAIN_BYTES:
        return {"data": {name: text}}
    packed = gzip.compress(text.encode(), compresslevel=6, mtime=0)
    return {"binaryData": {f"{name}.gz": base64.b64encode(packed).decode()}}


def text_in(config_map: Obj, name: str) -> str:
    """Empty if it is missing or damaged."""
    if packed := paths.get(config_map, ("binaryData", f"{name}.gz")):
        with suppress(OSError, EOFError, zlib.error, ValueError):
            return gzip.decompress(base64.b64decode(packed)).decode()
    return str(paths.get(config_map, ("data", name), ""))


def stored_object(
    cluster: LiveCluster, resource: Resource, name: str, labels: Mapping[str, str]
) -> Obj:
    """An object in the state namespace, without its content."""
    metadata = {"name": name, "namespace": cluster.state_namespace, "labels": dict(labels)}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}


def located(cluster: LiveCluster, name: str) -> str:
    return f"{cluster.state_namespace}/{name} on the {cluster.name}"


def damaged(where: str) -> RefusedError:
    return RefusedError(
        f"The ConfigMap {where} is damaged.",
        "Restore it from a backup or delete it, then run the command again.",
    )


def keeps_changing(cluster: LiveCluster, name: str) -> PivotError:
    return PivotError(
        f"pivot could not update the ConfigMap {located(cluster, name)}, "
        "because something else keeps changing it.",
        "Stop whatever writes to it, then run the command again.",
    )
