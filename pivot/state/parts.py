"""Values too large for one object: gzipped JSON, cut into parts that are never rewritten.

A record in the store lists the names of the parts, so one compare-and-swap switches the whole.
"""

import base64
import gzip
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.kube import AlreadyExistsError
from pivot.objects import paths
from pivot.objects.keys import Obj
from pivot.objects.resources import Resource
from pivot.state.store import ROLE, stored_object

# Far enough below etcd's 1 MiB for an object, after base64.
PART_BYTES = 600_000


def pack(document: Obj) -> list[bytes]:
    packed = gzip.compress(orjson.dumps(document, default=list), compresslevel=3, mtime=0)
    return [packed[at : at + PART_BYTES] for at in range(0, len(packed), PART_BYTES)]


def unpack(parts: Iterable[bytes]) -> Any:
    """Raises ValueError unless they are all there, whole and in order."""
    try:
        return orjson.loads(gzip.decompress(b"".join(parts)))
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise ValueError("it is damaged") from error


@dataclass(frozen=True, slots=True)
class Parts:
    """The kind of object that holds each part, and the field that it is in."""

    resource: Resource
    role: str
    path: tuple[str, str]

    async def write(
        self, cluster: LiveCluster, name: str, part: bytes, labels: Mapping[str, str] | None = None
    ) -> None:
        """A name must never stand for two contents, since one that exists counts as written."""
        empty = stored_object(cluster, self.resource, name, {ROLE: self.role, **(labels or {})})
        body = paths.put(empty, self.path, base64.b64encode(part).decode())
        with suppress(AlreadyExistsError):
            await cluster.write(partial(cluster.client.create, self.resource, body))

    async def read(self, cluster: LiveCluster, names: Sequence[str]) -> list[bytes]:
        """Raises ValueError if one is missing."""
        get = partial(cluster.client.get, self.resource, cluster.state_namespace)
        found = await tasks.each(get, names)
        if not (found and all(found)):
            raise ValueError("a part of it is missing")
        return [base64.b64decode(paths.get(each, self.path, "")) for each in found]

    async def delete(self, cluster: LiveCluster, names: Sequence[str]) -> None:
        delete = partial(cluster.client.delete, self.resource, cluster.state_namespace)
        await tasks.each(lambda name: cluster.write(partial(delete, name)), names)
