"""A standby's record, kept on the cluster that holds its copies. docs/journal.md has the format."""

import base64
import gzip
import hashlib
import secrets
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import orjson

from pivot import tasks
from pivot.cluster.live import MOST_CONFLICTS, LiveCluster
from pivot.errors import PivotError, RefusedError
from pivot.kube import AlreadyExistsError, ForbiddenError
from pivot.objects import marks, paths
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import SECRETS
from pivot.plan.copies import OwnedCopies
from pivot.plan.standby import Unit
from pivot.plan.unstoppable import is_data
from pivot.state.manifest import SHARD_BYTES
from pivot.state.store import ROLE, Store

STANDBY_VERSION = 1


@dataclass(frozen=True, slots=True)
class StandbyData:
    """The bulky part of the record. It lives in Secrets, since it holds whole objects."""

    # Objects that became the standby's without a mark, each with the UID of its original.
    adopted: Mapping[str, str] = field(default_factory=dict)
    # Objects that bear the standby's mark, but have been handed over.
    released: frozenset[str] = frozenset()
    # Unstoppable objects, kept as data until a failover creates them.
    unstoppable: tuple[Obj, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Standby:
    """The paused copies that one cluster holds for one source."""

    id: str
    source: Identity
    # By their keys in this cluster.
    units: Mapping[Key, Unit] = field(default_factory=dict)
    data: StandbyData = StandbyData()
    # By selection: the most objects that a sync has lately found, and when.
    peaks: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    # False where the user may read the record's ConfigMap, but not its Secrets.
    has_data: bool = True

    @classmethod
    def new(cls, source: Identity) -> "Standby":
        return cls(id=f"{marks.STANDBY}{secrets.token_hex(5)}", source=source)

    def owned(self, run: str | None = None) -> OwnedCopies:
        """With `run`, new copies get that run's mark, so that its rollback removes only those."""
        runs = frozenset({self.id, run or self.id})
        return OwnedCopies(
            run or self.id, runs, self.data.adopted, self.data.released, standby=True
        )

    @property
    def keys(self) -> set[Key]:
        """Its clusters and spares, and what it keeps as data."""
        return {*self.units, *(Key(*each["key"]) for each in self.data.unstoppable)}

    def owns(self, key: Key, obj: Obj) -> bool:
        if is_data(obj):
            return any(Key(*each["key"]) == key for each in self.data.unstoppable)
        return self.owned().covers(obj) if self.has_data else key in self.units

    def adopting(self, origins: Mapping[str, str]) -> "Standby":
        data = self.data
        adopted, released = {**data.adopted, **origins}, data.released.difference(origins)
        return replace(self, data=replace(data, adopted=adopted, released=released))

    def without(
        self, units: Iterable[Key], uids: Iterable[str], created: Iterable[Key]
    ) -> "Standby":
        """What is left after a handover."""
        gone, released, woken = set(units), set(uids), set(created)
        left = {key: unit for key, unit in self.units.items() if key not in gone}
        data = StandbyData(
            {uid: origin for uid, origin in self.data.adopted.items() if uid not in released},
            self.data.released | released,
            tuple(each for each in self.data.unstoppable if Key(*each["key"]) not in woken),
        )
        return replace(self, units=left, data=data, peaks={})

    def unless_empty(self, objects: Iterable[Obj]) -> "Standby | None":
        """A class that no cluster used is still paused, and needs a record that claims it."""
        return self if self.keys or any(map(self.owned().covers, objects)) else None


class Standbys:
    """The standby records of one cluster."""

    def __init__(self, cluster: LiveCluster) -> None:
        self.cluster = cluster
        self._pages = Store(cluster, "standby", STANDBY_VERSION)
        # By the standby's id: the names of its Secrets, and what they hold.
        self._data: dict[str, tuple[list[str], StandbyData]] = {}

    async def all(self) -> list[Standby]:
        return await tasks.each(self._open, await self._pages.read_all())

    async def of(self, source: Identity) -> Standby | None:
        for page in await self._pages.read_all():
            if self._decode(page).source.same_as(source):
                return await self._open(page)
        return None

    async def as_evidence(self, config_map: Obj) -> Standby:
        """Without its Secrets, a record still says which clusters and spares it holds."""
        page = self._pages.decode(config_map)
        try:
            return await self._open(page)
        except (ForbiddenError, RefusedError):
            return replace(self._decode(page), has_data=False)

    async def change(
        self, standby: Standby, change: Callable[[Standby | None], Standby | None]
    ) -> Standby | None:
        """`change` gets the record as it is now, and may be asked more than once.

        The page names each Secret before it is created and until it is deleted, so that no kill
        leaves one behind. The user may have no right to list them.
        """
        result: Standby | None = None
        # The Secrets that this call has announced, and the vault that they hold.
        shards: dict[str, bytes] = {}
        announced = StandbyData()

        async def encode(page: Obj | None) -> Obj | None:
            nonlocal result, shards, announced
            current = await self._open(page) if page else None
            result = change(current)
            empty = Standby(id=(result or current or standby).id, source=standby.source)
            if page is None and result is None:
                return None
            used, unused = (page["vault"], page.get("unused", [])) if page else ([], [])
            data = (result or empty).data
            if data == (current or empty).data:
                names = used
            elif data == StandbyData():
                names = []
            elif page and data == announced and page.get("writing") == list(shards):
                names = list(shards)
            else:
                shards, announced = _packed(empty.id, data), data
                news = {"vault": used, "unused": [*unused, *shards], "writing": list(shards)}
                return _encode(current or empty) | news
            # This ends every other writer's announcement, so its Secrets can go too.
            unused = [name for name in (*unused, *used) if name not in names]
            if result is None and not unused:
                return None
            return _encode(result or empty) | {"vault": names} | _listing(unused)

        name = _name(standby.source)
        for _ in range(MOST_CONFLICTS):
            page = await self._pages.change(name, encode) or {}
            if "writing" not in page:
                await self._delete(name, page.get("unused", []), page_too=result is None)
                return result
            await tasks.each(lambda shard: self._create(*shard), shards.items())
        raise PivotError(f"The ConfigMap {name} keeps changing.", "Find what writes to it.")

    async def _delete(self, name: str, unused: list[str], *, page_too: bool) -> None:
        async def forget(page: Obj | None) -> Obj | None:
            if page is None:
                return None
            left = [each for each in page.get("unused", []) if each not in unused]
            if page_too and not (left or page["units"] or page["vault"]):
                return None
            return {key: value for key, value in page.items() if key != "unused"} | _listing(left)

        if unused:
            delete = partial(self.cluster.client.delete, SECRETS, self.cluster.state_namespace)
            await tasks.each(lambda secret: self.cluster.write(partial(delete, secret)), unused)
            await self._pages.change(name, forget)

    async def _create(self, name: str, shard: bytes) -> None:
        metadata = {
            "name": name,
            "namespace": self.cluster.state_namespace,
            "labels": {ROLE: "vault"},
        }
        content = {"vault": base64.b64encode(shard).decode()}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": content}
        with suppress(AlreadyExistsError):
            await self.cluster.write(partial(self.cluster.client.create, SECRETS, secret))

    def _decode(self, page: Obj) -> Standby:
        try:
            units = {
                Key(*key): Unit(**unit | {"source": Key(*unit["source"])})
                for key, unit in page["units"]
            }
            peaks = {name: (size, when) for name, (size, when) in page.get("peaks", {}).items()}
            source = Identity(
                **page["source"],
                authority=page.get("authority", ""),
                server_name=page.get("serverName", ""),
            )
            if not isinstance(page["vault"], list):
                raise TypeError
            return Standby(id=page["id"], source=source, units=units, peaks=peaks)
        except (KeyError, TypeError, ValueError):
            raise RefusedError(
                f"A standby's record in {self.cluster.state_namespace} is damaged.",
                "Delete its ConfigMap, pivot-standby-*, and sync again.",
            ) from None

    async def _open(self, page: Obj) -> Standby:
        standby, names = self._decode(page), page["vault"]
        if names and self._data.get(standby.id, ([],))[0] != names:
            client, namespace = self.cluster.client, self.cluster.state_namespace
            shards = await tasks.each(lambda name: client.get(SECRETS, namespace, name), names)
            packed = b"".join(
                base64.b64decode(paths.get(each, "data.vault", "")) for each in shards
            )
            try:
                stored = orjson.loads(gzip.decompress(packed))
            except (OSError, EOFError, zlib.error, ValueError):
                raise RefusedError(
                    f"The standby's Secrets in {namespace} cannot be read: {', '.join(names)}.",
                    "Try again. If they were deleted, delete the ConfigMap "
                    f"{_name(standby.source)} too, and sync again.",
                ) from None
            data = StandbyData(
                stored["adopted"], frozenset(stored["released"]), tuple(stored["dormant"])
            )
            self._data[standby.id] = names, data
        return replace(standby, data=self._data[standby.id][1]) if names else standby


def _encode(standby: Standby) -> Obj:
    return {
        "id": standby.id,
        "source": standby.source.to_json(),
        "authority": standby.source.authority,
        "serverName": standby.source.server_name,
        "peaks": {name: list(peak) for name, peak in standby.peaks.items()},
        "units": [
            [list(key), asdict(unit) | {"source": list(unit.source)}]
            for key, unit in sorted(standby.units.items())
        ],
    }


def _listing(unused: list[str]) -> Obj:
    return {"unused": unused} if unused else {}


def _packed(standby_id: str, data: StandbyData) -> dict[str, bytes]:
    stored = {
        "adopted": data.adopted,
        "released": sorted(data.released),
        "dormant": data.unstoppable,
    }
    packed = gzip.compress(orjson.dumps(stored), compresslevel=3, mtime=0)
    # Never a name that an older record had, since the writer of that one may yet delete it.
    prefix = f"pivot-standby-{standby_id}-{secrets.token_hex(4)}"
    return {
        f"{prefix}-{at // SHARD_BYTES}": packed[at : at + SHARD_BYTES]
        for at in range(0, len(packed), SHARD_BYTES)
    }


def _name(source: Identity) -> str:
    """One name for one source, so that two first syncs cannot make two records."""
    return (
        f"pivot-standby-{hashlib.sha256((source.uid or source.server).encode()).hexdigest()[:12]}"
    )
