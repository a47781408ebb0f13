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
from pivot.engine.manifest import SHARD_BYTES
from pivot.engine.pages import ROLE, Pages
from pivot.engine.sites import Identity, Site
from pivot.errors import RefusedError
from pivot.kube import AlreadyExistsError
from pivot.objects import paths
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import SECRETS
from pivot.plan.copies import Claim
from pivot.plan.standby import Unit

STANDBY_VERSION = 1


@dataclass(frozen=True, slots=True)
class Vault:
    """The bulky part of the record. It lives in Secrets, since `dormant` holds whole objects."""

    # Objects that became the standby's without a mark, each with the UID of its original.
    adopted: Mapping[str, str] = field(default_factory=dict)
    # Objects that bear the standby's mark, but have been handed over.
    released: frozenset[str] = frozenset()
    # Unstoppable objects, kept as data until a failover creates them.
    dormant: tuple[Obj, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Standby:
    """The paused copies that one cluster holds for one source."""

    id: str
    source: Identity
    # By their keys in this cluster.
    units: Mapping[Key, Unit] = field(default_factory=dict)
    vault: Vault = Vault()
    # By selection: the most objects that a sync has lately found, and when.
    peaks: Mapping[str, tuple[int, str]] = field(default_factory=dict)

    @classmethod
    def new(cls, source: Identity) -> "Standby":
        return cls(id=f"s{secrets.token_hex(5)}", source=source)

    def claim(self, run: str | None = None) -> Claim:
        """With `run`, new copies get that run's mark, so that its rollback removes only those."""
        runs = frozenset({self.id, run or self.id})
        return Claim(run or self.id, runs, self.vault.adopted, self.vault.released, standby=True)

    def without(
        self, units: Iterable[Key], uids: Iterable[str], created: Iterable[Key]
    ) -> "Standby":
        """What is left after a handover."""
        gone, released, woken = set(units), set(uids), set(created)
        left = {key: unit for key, unit in self.units.items() if key not in gone}
        vault = Vault(
            {uid: origin for uid, origin in self.vault.adopted.items() if uid not in released},
            self.vault.released | released,
            tuple(each for each in self.vault.dormant if Key(*each["key"]) not in woken),
        )
        return replace(self, units=left, vault=vault, peaks={})


class Standbys:
    """The standby records of one cluster."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._pages = Pages(site, "standby", STANDBY_VERSION)
        self._vaults: dict[tuple[str, ...], Vault] = {(): Vault()}

    async def all(self, *, vaults: bool = True) -> list[Standby]:
        pages = await self._pages.read_all()
        return await tasks.each(lambda page: self._decode(page, vault=vaults), pages)

    async def of(self, source: Identity) -> Standby | None:
        for page in await self._pages.read_all():
            if (await self._decode(page, vault=False)).source.same_as(source):
                return await self._decode(page)
        return None

    async def change(
        self, standby: Standby, change: Callable[[Standby | None], Standby | None]
    ) -> Standby | None:
        """`change` gets the record as it is now, and may be asked more than once."""
        result: Standby | None = None
        replaced: list[str] = []

        async def encode(page: Obj | None) -> Obj | None:
            nonlocal result
            current = await self._decode(page) if page else None
            result = change(current)
            shards: list[str] = page["vault"] if page else []
            replaced[:] = shards
            if result is None:
                return None
            if result.vault != (current.vault if current else Vault()):
                shards = await self._store(result)
            replaced[:] = set(replaced) - set(shards)
            units = [
                [list(key), asdict(unit) | {"source": list(unit.source)}]
                for key, unit in sorted(result.units.items())
            ]
            return {
                "id": result.id,
                "source": asdict(result.source),
                "peaks": {name: list(peak) for name, peak in result.peaks.items()},
                "units": units,
                "vault": shards,
            }

        await self._pages.change(_name(standby.source), encode)
        client, namespace = self.site.client, self.site.state_namespace
        await tasks.each(
            lambda name: self.site.write(partial(client.delete, SECRETS, namespace, name)), replaced
        )
        return result

    async def _decode(self, page: Obj, *, vault: bool = True) -> Standby:
        try:
            units = {
                Key(*key): Unit(**unit | {"source": Key(*unit["source"])})
                for key, unit in page["units"]
            }
            peaks = {name: (size, when) for name, (size, when) in page.get("peaks", {}).items()}
            standby = Standby(
                id=page["id"], source=Identity(**page["source"]), units=units, peaks=peaks
            )
            shards = tuple(page["vault"])
        except (KeyError, TypeError, ValueError):
            raise RefusedError(
                f"A standby's record in {self.site.state_namespace} is damaged.",
                "Restore its ConfigMap, pivot-standby-*, from a backup of that cluster.",
            ) from None
        return replace(standby, vault=await self._open(shards)) if vault else standby

    async def _open(self, names: tuple[str, ...]) -> Vault:
        if names not in self._vaults:
            client, namespace = self.site.client, self.site.state_namespace
            shards = await tasks.each(lambda name: client.get(SECRETS, namespace, name), names)
            packed = b"".join(
                base64.b64decode(paths.get(each, "data.vault", "")) for each in shards
            )
            try:
                stored = orjson.loads(gzip.decompress(packed))
            except (OSError, EOFError, zlib.error, ValueError):
                raise RefusedError(
                    f"The standby's Secrets in {namespace} cannot be read: {', '.join(names)}.",
                    "Try again. If they were deleted, restore them.",
                ) from None
            vault = Vault(
                stored["adopted"], frozenset(stored["released"]), tuple(stored["dormant"])
            )
            self._vaults = {(): Vault(), names: vault}
        return self._vaults[names]

    async def _store(self, standby: Standby) -> list[str]:
        vault, client, namespace = standby.vault, self.site.client, self.site.state_namespace
        stored = {
            "adopted": vault.adopted,
            "released": sorted(vault.released),
            "dormant": vault.dormant,
        }
        packed = gzip.compress(orjson.dumps(stored), compresslevel=3, mtime=0)
        # Never a name that an older record had, since the writer of that one may yet delete it.
        prefix = f"pivot-standby-{standby.id}-{secrets.token_hex(4)}"

        async def store(at: int) -> str:
            metadata = {
                "name": f"{prefix}-{at // SHARD_BYTES}",
                "namespace": namespace,
                "labels": {ROLE: "vault"},
            }
            data = {"vault": base64.b64encode(packed[at : at + SHARD_BYTES]).decode()}
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
            with suppress(AlreadyExistsError):
                await self.site.write(partial(client.create, SECRETS, secret))
            return str(metadata["name"])

        return await tasks.each(store, range(0, len(packed), SHARD_BYTES))


def _name(source: Identity) -> str:
    """One name for one source, so that two first syncs cannot make two records."""
    return (
        f"pivot-standby-{hashlib.sha256((source.uid or source.server).encode()).hexdigest()[:12]}"
    )
