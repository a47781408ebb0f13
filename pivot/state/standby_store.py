"""Where a cluster keeps its standby records: a ConfigMap each, and Secrets for the bulky data.

The ConfigMap has the standby's id, the source's address and CA, the names of its Secrets, and each
unit's epoch, time and completeness. The Secrets hold gzipped JSON: the UIDs that the standby has
adopted or handed over, and the objects that it keeps as data.
"""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from pivot import tasks
from pivot.cluster.live import MOST_CONFLICTS, LiveCluster
from pivot.errors import RefusedError
from pivot.kube import ForbiddenError
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.objects.resources import SECRETS
from pivot.plan.baselines import Baseline
from pivot.plan.standby import Hazard, Unit
from pivot.state import parts
from pivot.state.parts import Parts
from pivot.state.standby import Standby, StandbyData
from pivot.state.store import JsonFormat, Store, keeps_changing, located

_FORMAT = JsonFormat("standby", version=1)
_DATA = Parts(SECRETS, "vault", ("data", "vault"))


class _SecretNames(NamedTuple):
    """The record names each Secret from before it is created until it is deleted.

    So no kill leaves one behind, although the user may have no right to list them.
    """

    # Those that hold the data.
    used: Sequence[str] = ()
    # Those to delete, unless they come to hold the data.
    unused: Sequence[str] = ()
    # Those of `unused` that one writer is about to create.
    writing: Sequence[str] = ()

    @classmethod
    def of(cls, document: Obj | None) -> "_SecretNames":
        if document is None:
            return cls()
        return cls(document["vault"], document.get("unused", ()), document.get("writing", ()))

    def announcing(self, names: Sequence[str]) -> "_SecretNames":
        return _SecretNames(self.used, [*self.unused, *names], names)

    def using(self, names: Sequence[str]) -> "_SecretNames":
        """This ends every other writer's announcement, so its Secrets can go too."""
        unused = [name for name in (*self.unused, *self.used) if name not in names]
        return _SecretNames(names, unused)

    def to_json(self) -> Obj:
        optional = {"unused": list(self.unused), "writing": list(self.writing)}
        return {"vault": list(self.used)} | {key: names for key, names in optional.items() if names}


class Standbys:
    """The standby records of one cluster."""

    def __init__(self, cluster: LiveCluster) -> None:
        self.cluster = cluster
        self._store = Store(cluster, _FORMAT)
        # By the standby's id: the names of its Secrets, and what they hold.
        self._data: dict[str, tuple[Sequence[str], StandbyData]] = {}

    async def all(self) -> list[Standby]:
        return await tasks.each(self._open, await self._store.read_all())

    async def of(self, source: Identity) -> Standby | None:
        for document in await self._store.read_all():
            if self._decode(document).source.same_as(source):
                return await self._open(document)
        return None

    async def as_evidence(self, config_map: Obj) -> Standby:
        """Without its Secrets, a record still says which clusters and spares it holds."""
        document = self._store.decode(config_map)
        try:
            return await self._open(document)
        except (ForbiddenError, RefusedError):
            return replace(self._decode(document), has_data=False)

    async def change(
        self, standby: Standby, change: Callable[[Standby | None], Standby | None]
    ) -> Standby | None:
        """`change` gets the record as it is now, and may be asked more than once.

        New data takes two swaps. The first announces its Secrets, and the second, once they exist,
        makes the change.
        """
        result: Standby | None = None
        # The Secrets that this call has announced, and the data that they hold.
        new_secrets: dict[str, bytes] = {}
        announced = StandbyData()

        async def changed(document: Obj | None) -> Obj | None:
            nonlocal result, new_secrets, announced
            current = None if document is None else await self._open(document)
            result = change(current)
            empty = Standby(id=(result or current or standby).id, source=standby.source)
            before, after, names = current or empty, result or empty, _SecretNames.of(document)
            if after.data == before.data:
                names = names.using(names.used)
            elif after.data == StandbyData():
                names = names.using([])
            elif after.data == announced and names.writing == list(new_secrets):
                names = names.using(names.writing)
            else:
                new_secrets, announced = _packed(empty.id, after.data), after.data
                return _encode(before) | names.announcing(list(new_secrets)).to_json()
            return _encode(after) | names.to_json() if result or names.unused else None

        name = _name(standby.source)
        for _ in range(MOST_CONFLICTS):
            stored = _SecretNames.of(await self._store.change(name, changed))
            if not stored.writing:
                await self._delete(name, stored.unused, record_too=result is None)
                return result
            await tasks.each(lambda part: _DATA.write(self.cluster, *part), new_secrets.items())
        raise keeps_changing(self.cluster, name)

    async def _delete(self, name: str, unused: Sequence[str], *, record_too: bool) -> None:
        async def forget(document: Obj | None) -> Obj | None:
            if document is None:
                return None
            names = _SecretNames.of(document)
            left = [each for each in names.unused if each not in unused]
            if record_too and not (left or document["units"] or names.used):
                return None
            rest = {key: value for key, value in document.items() if key != "unused"}
            return rest | names._replace(unused=left).to_json()

        if unused:
            await _DATA.delete(self.cluster, unused)
            await self._store.change(name, forget)

    def _decode(self, document: Obj) -> Standby:
        """Without the data in its Secrets."""
        try:
            hazards = {
                Key(*key): tuple(Hazard(check, Key(*on), text) for check, on, text in found)
                for key, found in document.get("hazards", ())
            }
            units = {
                Key(*key): Unit(
                    **unit | {"source": Key(*unit["source"]), "hazards": hazards.get(Key(*key), ())}
                )
                for key, unit in document["units"]
            }
            peaks = {name: (size, when) for name, (size, when) in document["peaks"].items()}
            # The first release wrote neither `authority` nor `serverName`.
            source = Identity(
                **document["source"],
                authority=document.get("authority", ""),
                server_name=document.get("serverName", ""),
            )
            if not isinstance(document["vault"], list):
                raise TypeError
            return Standby(
                id=document["id"],
                source=source,
                units=units,
                peaks=peaks,
                providers=document.get("providers", {}),
                versions=document.get("versions", {}),
            )
        except (KeyError, TypeError, ValueError):
            raise RefusedError(
                "The record of a standby is damaged. "
                f"It is the ConfigMap {located(self.cluster, 'pivot-standby-*')}.",
                "Delete that ConfigMap, then run `pivot sync` again.",
            ) from None

    async def _open(self, document: Obj) -> Standby:
        standby, names = self._decode(document), _SecretNames.of(document).used
        if not names:
            return standby
        if standby.id not in self._data or self._data[standby.id][0] != names:
            self._data[standby.id] = names, await self._read_data(standby, names)
        return replace(standby, data=self._data[standby.id][1])

    async def _read_data(self, standby: Standby, names: Sequence[str]) -> StandbyData:
        try:
            stored = parts.unpack(await _DATA.read(self.cluster, names))
        except ValueError as error:
            raise RefusedError(
                f"The standby's data cannot be read, because {error}. "
                f"It is kept in the Secrets {located(self.cluster, ', '.join(names))}.",
                "Try again, since a sync may have just replaced them. If they were deleted, "
                f"delete the ConfigMap {_name(standby.source)} too, then run `pivot sync` again.",
            ) from None
        return StandbyData(
            stored["adopted"],
            frozenset(stored["released"]),
            tuple(stored["dormant"]),
            {uid: Baseline(*each) for uid, each in stored.get("baselines", {}).items()},
        )


def _encode(standby: Standby) -> Obj:
    units = sorted(standby.units.items())
    return {
        "id": standby.id,
        "source": standby.source.to_json(),
        "authority": standby.source.authority,
        "serverName": standby.source.server_name,
        "peaks": {name: list(peak) for name, peak in standby.peaks.items()},
        "providers": dict(standby.providers),
        "versions": dict(standby.versions),
        "units": [[list(key), _encode_unit(unit)] for key, unit in units],
        # Apart from the units, in which the first release would take a new field for damage.
        "hazards": [
            [list(key), [[check, list(on), text] for check, on, text in unit.hazards]]
            for key, unit in units
            if unit.hazards
        ],
    }


def _encode_unit(unit: Unit) -> Obj:
    fields = asdict(unit) | {"source": list(unit.source)}
    del fields["hazards"]
    return fields


def _packed(standby_id: str, data: StandbyData) -> dict[str, bytes]:
    """The content of each Secret, by its name."""
    stored = {
        "adopted": data.adopted,
        "released": sorted(data.released),
        "dormant": data.unstoppable,
        **({"baselines": data.baselines} if data.baselines else {}),
    }
    # Never a name that an older record had, since the writer of that one may yet delete it.
    prefix = f"pivot-standby-{standby_id}-{secrets.token_hex(4)}"
    return {f"{prefix}-{number}": part for number, part in enumerate(parts.pack(stored))}


def _name(source: Identity) -> str:
    """One name for one source, so that two first syncs cannot make two records."""
    digest = hashlib.sha256((source.uid or source.server).encode()).hexdigest()
    return f"pivot-standby-{digest[:12]}"
