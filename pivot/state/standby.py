"""A standby's record: which of a cluster's objects are paused copies of which source."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from pivot.objects import marks
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.plan.baselines import Baselines
from pivot.plan.copies import OwnedCopies
from pivot.plan.standby import Unit
from pivot.plan.unstoppable import is_data


@dataclass(frozen=True, slots=True)
class StandbyData:
    """The bulky part of the record. It lives in Secrets, since it holds whole objects."""

    # Objects that became the standby's without a mark, each with the UID of its original.
    adopted: Mapping[str, str] = field(default_factory=dict)
    # Objects that bear the standby's mark, but have been handed over.
    released: frozenset[str] = frozenset()
    # Unstoppable objects, kept as data until a failover creates them.
    unstoppable: tuple[Obj, ...] = ()
    # On an old source, until its first sync: what the new manager had of each object.
    baselines: Baselines = field(default_factory=dict)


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
    # What the source ran at the last sync: each provider's version, and the API version in which
    # it stored each kind.
    providers: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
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
        gone, released, existing = set(units), set(uids), set(created)
        left = {key: unit for key, unit in self.units.items() if key not in gone}
        data = StandbyData(
            {uid: origin for uid, origin in self.data.adopted.items() if uid not in released},
            self.data.released | released,
            tuple(each for each in self.data.unstoppable if Key(*each["key"]) not in existing),
            self.data.baselines if left else {},
        )
        return replace(self, units=left, data=data, peaks={})

    def unless_empty(self, objects: Iterable[Obj]) -> "Standby | None":
        """A class that no cluster used is still paused, and needs a record that owns it."""
        return self if self.keys or any(map(self.owned().covers, objects)) else None
