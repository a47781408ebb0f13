"""What each object should look like on the target, and how far the target is from that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.objects import managers, marks, meta, paths
from pivot.objects.compare import Difference
from pivot.objects.findings import Check
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, content, conversion, exemptions
from pivot.plan.allowances import Allowances
from pivot.plan.identifiers import with_target_uids
from pivot.plan.probes import without_probes
from pivot.plan.versions import Versions

_CARRIED_METADATA = ("name", "namespace", "generateName", "labels", "annotations", "finalizers")


class CopyState(StrEnum):
    """What the target has under a copy's key."""

    MISSING = "missing"
    OURS = "ours"
    # Our copy, but of an earlier object of that name, or beyond updating.
    STALE = "stale"
    FOREIGN = "foreign"


@dataclass(slots=True)
class TargetQuirks:
    """What this process has learnt from the target's replies. Losing it only costs requests."""

    # What the target does to a copy by itself: schema defaults, mutating webhooks and conversion.
    accepted: dict[Key, dict[paths.FieldPath, Difference]] = field(default_factory=dict)
    # Copies that the target refuses to update.
    immutable: set[Key] = field(default_factory=set)
    # The copies that this process has created, and has not pruned since.
    created: set[Key] = field(default_factory=set)
    # A digest of the field managers last written. Later changes are the controllers' affair.
    managers: dict[Key, bytes] = field(default_factory=dict)
    # The versions at which a copy was last found to be right.
    matched_at: dict[Key, tuple[object, ...]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class OwnedCopies:
    """The run that marks new copies, and every run whose copies it may update or prune."""

    run: str
    runs: frozenset[str]
    # For a standby: objects that are its without a mark, each with the UID of its original, and
    # objects that are no longer its although they have one.
    adopted: Mapping[str, str] = field(default_factory=dict)
    released: frozenset[str] = frozenset()
    standby: bool = False

    @classmethod
    def of(cls, run: str) -> "OwnedCopies":
        return cls(run, frozenset({run}))

    def covers(self, obj: Obj) -> bool:
        return self.origin(obj) is not None

    def origin(self, obj: Obj) -> str | None:
        """The UID of the object's original, if the object is one of these copies."""
        uid = meta.uid(obj)
        if uid in self.adopted:
            return self.adopted[uid]
        mark = None if uid in self.released else marks.copy_mark(obj)
        return mark.source_uid if mark and mark.run in self.runs else None


class Copies:
    """Keys here are the target's. `target` is a live view, so each write is seen by the next."""

    def __init__(
        self,
        fates: Fates,
        mapping: KeyMapping,
        target: Mapping[Key, Obj],
        owned: OwnedCopies,
        quirks: TargetQuirks,
        *,
        probe_health: bool = False,
        versions: Versions | None = None,
        allowances: Allowances | None = None,
    ) -> None:
        self.fates = fates
        self.rules = fates.graph.rules
        self.mapping = mapping
        self.target = target
        self.owned = owned
        self.quirks = quirks
        self._probe_health = probe_health
        self._versions = versions
        self._allowances = allowances
        # Owned copies that lie outside the selection, and so are not stale.
        self.spared: set[Key] = set()
        self.sources = {mapping.key(key): key for key in fates.having(Fate.MOVE, Fate.COPY)}

    def present(self) -> dict[Key, Obj]:
        """The target without whatever else lives there."""
        return {key: self.target[key] for key in self.sources if key in self.target}

    def original(self, key: Key) -> Obj:
        return self.fates.graph.objects[self.sources[key]]

    def state(self, key: Key) -> CopyState:
        actual = self.target.get(key)
        if actual is None:
            return CopyState.MISSING
        origin = self.owned.origin(actual)
        if origin is None:
            return CopyState.FOREIGN
        if (
            key not in self.sources
            or origin != meta.uid(self.original(key))
            or meta.terminating(actual)
            or key in self.quirks.immutable
        ):
            return CopyState.STALE
        return CopyState.OURS

    def wanted(self, key: Key) -> Obj:
        """The copy, paused, with those of its owners that the target has so far."""
        original = self.original(key)
        obj = with_target_uids(
            self._edited(original),
            self.rules.of(original),
            self.fates.graph.by_uid,
            self.target_uid,
        )
        owners = {ref["uid"]: ref for ref in meta.owners(obj) if "uid" in ref}
        uids = {old: new for old in owners if (new := self.target_uid(old))}
        entries = [entry for entry in managers.entries(obj) if not managers.is_pivots(entry)]
        actual = self.target.get(key)
        mark = marks.CopyMark(self.owned.run, meta.uid(original))
        kept = marks.copy_mark(actual) if actual and self.owned.covers(actual) else mark
        metadata = {
            name: obj["metadata"][name] for name in _CARRIED_METADATA if obj["metadata"].get(name)
        }
        obj = meta.with_metadata(
            {**obj, "metadata": metadata},
            ownerReferences=[{**owners[old], "uid": new} for old, new in uids.items()],
            managedFields=[
                *managers.with_owner_uids(entries, uids),
                *([kept.entry(obj["apiVersion"])] if kept else []),
            ],
        )
        if self.owned.standby and (actual is None or self.owned.covers(actual)):
            obj = exemptions.exempted(obj, self.rules)
        if "status" in obj:
            obj = self._with_target_status(obj, original, actual)
        pause = self.rules.kind(key).pause
        return pause.applied(obj, self.owned.run) if pause else obj

    def drift(self, key: Key, wanted: Obj) -> list[Difference]:
        actual, accepted = self.target[key], self.quirks.accepted.get(key, {})
        found = content.drift(wanted, actual, self.rules)
        if self._versions and self._versions.has_unserved_owner(actual):
            at = ("metadata", "ownerReferences")
            found.append(Difference(at, meta.owners(wanted), meta.owners(actual)))
        if found and self._versions and self._versions.converts(wanted):
            found = [d for d in found if not conversion.is_known_loss(d, self.rules.kind(key))]
        return [each for each in found if accepted.get(each.path) != each]

    def objection(self, key: Key, wanted: Obj, difference: Difference) -> Check | None:
        """Which check fails, if the target answers a write with this difference."""
        rule = self.rules.kind(key)
        if difference.only_adds:
            return None
        is_guard = difference.path[0] == "metadata" or (
            rule.pause and difference.path == rule.pause.path
        )
        if is_guard or not (self._versions and self._versions.converts(wanted)):
            return checks.COPY_DIFFERS
        return None if conversion.means_the_same(difference, rule) else checks.CHANGED_BY_CONVERSION

    def allows(self, check: Check, key: Key) -> bool:
        return self._allowances is not None and self._allowances.allows(check, self.sources[key])

    def managers_drifted(self, key: Key, wanted: Obj) -> bool:
        entries = managers.entries(wanted)
        # An export without field managers has none to restore.
        if all(map(managers.is_pivots, entries)):
            return False
        if self.quirks.managers.get(key) == managers.digest(entries):
            return False
        return not managers.same(
            entries, managers.entries(self.rules.without_pause(self.target[key]))
        )

    def missing_owners(self, key: Key) -> list[Obj]:
        """The owner references that an adopted object lacks."""
        present = meta.owners(self.target[key])
        uids = {ref.get("uid") for ref in present}
        missing = [ref for ref in meta.owners(self.wanted(key)) if ref["uid"] not in uids]
        if any(ref.get("controller") for ref in present):
            # An object can have one controller only.
            return [{k: v for k, v in ref.items() if k != "controller"} for ref in missing]
        return missing

    def owners_to_come(self, key: Key) -> list[Obj]:
        """The owner references that the copy will have, though with their originals' UIDs."""
        obj, by_uid = self._edited(self.original(key)), self.fates.graph.by_uid
        return [ref for ref in meta.owners(obj) if by_uid.get(ref["uid"]) in self.fates.carried]

    def versions_read(self, key: Key) -> list[Key]:
        """The copies whose resourceVersion this one's status holds."""
        original = self.original(key)
        stored = self.rules.kind(key).stored_versions
        linked = (link.to for each in stored for link in each.of.links(original))
        return [self.mapping.key(other) for other in linked if other in self.fates.carried]

    def target_uid(self, source_uid: str) -> str | None:
        source = self.fates.graph.by_uid.get(source_uid)
        if source is None or source not in self.fates.carried:
            return None
        key = self.mapping.key(source)
        if self.state(key) in (CopyState.OURS, CopyState.FOREIGN):
            return meta.uid(self.target[key])
        return None

    def _edited(self, original: Obj) -> Obj:
        obj = self.mapping.apply(self.rules.portable(original), self.rules)
        return self._versions.served(obj, self.rules.of(original).refs) if self._versions else obj

    def _with_target_status(self, obj: Obj, original: Obj, actual: Obj | None) -> Obj:
        rule = self.rules.of(original)
        # Unpausing through the spec raises the copy's generation, which leaves whatever was
        # observed behind. So there is no need to tell what was behind already.
        rises = rule.pause and rule.pause.path[0] != "metadata" and not rule.pause.is_paused(obj)
        current = 0 if rises else original["metadata"].get("generation", 1)
        generation = actual["metadata"].get("generation", 1) if actual else 1
        obj = {**obj, "status": self._remapped(obj["status"], current, generation)}
        for stored in rule.stored_versions:
            for link in stored.of.links(original):
                source = self.fates.graph.objects.get(link.to)
                copy = self.target.get(self.mapping.key(link.to))
                if source and copy and paths.get(original, stored.path) == meta.version(source):
                    obj = paths.put(obj, paths.parse(stored.path), meta.version(copy))
        return without_probes(obj, rule) if self._probe_health else obj

    def _remapped(self, value: Any, current: int, generation: int) -> Any:
        """Give observed generations and UIDs their meaning on the target."""
        if isinstance(value, dict):
            fields = {k: self._remapped(item, current, generation) for k, item in value.items()}
            observed = fields.get("observedGeneration")
            if isinstance(observed, int) and observed >= current:
                fields["observedGeneration"] = generation
            elif isinstance(observed, int):
                # It was behind and must stay behind, and some schemas forbid 0.
                del fields["observedGeneration"]
            return fields
        if isinstance(value, list):
            return [self._remapped(item, current, generation) for item in value]
        if isinstance(value, str) and value in self.fates.graph.by_uid:
            return self.target_uid(value) or value
        return value
