"""Every provider's tables, merged: the one thing that the rest of pivot asks about a kind."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from pivot.objects import marks, meta, paths
from pivot.objects.keys import CONFIG_MAP, SECRET, GroupKind, Obj, group_of, key_of
from pivot.objects.memo import ByObject
from pivot.providers import conventions
from pivot.providers.model import Control, Kind, Provider
from pivot.providers.pause import Pause
from pivot.providers.references import Link


def _why_local(secret: Obj) -> str | None:
    if secret.get("type") != "kubernetes.io/service-account-token":
        return None
    return "it is a token of one of the source's ServiceAccounts, and the target would delete it"


_CORE = {
    SECRET: Kind(
        control=Control.INERT,
        secret_fields=("data", "stringData"),
        gains_owners=True,
        local=_why_local,
    ),
    # Add-on manifests in ConfigMaps often carry credentials.
    CONFIG_MAP: Kind(
        control=Control.INERT, secret_fields=("data", "binaryData"), gains_owners=True
    ),
}
_UNKNOWN = Kind()
# A PivotRun that arrived in another cluster would be run again there.
_PIVOTS_OWN = Kind(control=Control.INERT, local=lambda _: "it is one of pivot's own resources")


class Rules:
    def __init__(self, providers: Sequence[Provider]) -> None:
        self.providers = tuple(providers)
        self._listed = _CORE | {name: kind for p in providers for name, kind in p.kinds.items()}
        for name, amend in (each for p in providers for each in p.amends.items()):
            self._listed[name] = amend(self._listed[name])
        self._extensible = {name for p in providers if p.extensible for name in p.kinds}
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._by_type: dict[tuple[str, str], Kind] = {}
        # Each check inside the freeze asks for the same paused objects.
        self._unpaused = ByObject(self._unpause, most=1024)
        self._metadata_links = [p.metadata_links for p in providers if p.metadata_links]
        self._pause_reports = [p.unacknowledged for p in providers if p.unacknowledged]
        self.translations = {x.name: x for p in providers for x in p.translations}
        self.root_labels = frozenset(x for p in providers for x in p.root_labels)
        self.cluster_labels = frozenset(x for p in providers for x in p.cluster_labels)
        self.block_annotations = frozenset(x for p in providers for x in p.block_annotations)
        self.removal_annotations = frozenset(x for p in providers for x in p.removal_annotations)
        self._local_annotations = (
            frozenset(x for p in providers for x in p.local_annotations)
            | self.block_annotations
            | self.removal_annotations
        )
        self.derived_annotations = frozenset(x for p in providers for x in p.derived_annotations)
        self.controller_labels = frozenset(x for p in providers for x in p.controller_labels)
        self.controller_conditions = tuple(x for p in providers for x in p.controller_conditions)
        self._controller_finalizers = tuple(x for p in providers for x in p.controller_finalizers)

    def kind(self, of: tuple[str, ...]) -> Kind:
        """The rule for a Key or a GroupKind."""
        name = of[0], of[1]
        try:
            return self._kinds[name]
        except KeyError:
            return self._kinds.setdefault(name, self._look_up(GroupKind(*name)))

    def of(self, obj: Obj) -> Kind:
        name = obj["apiVersion"], obj["kind"]
        try:
            return self._by_type[name]
        except KeyError:
            return self._by_type.setdefault(name, self.kind((group_of(name[0]), name[1])))

    def knows(self, kind: GroupKind) -> bool:
        rule = self.kind(kind)
        return rule is not _UNKNOWN and rule is not _PIVOTS_OWN

    def is_final(self, kind: GroupKind) -> bool:
        """Whether a table names the kind, and no provider file may add to it."""
        return kind in self._listed and kind not in self._extensible

    def is_undescribed(self, kind: GroupKind) -> bool:
        """Whether its references can only be guessed."""
        rule = self.kind(kind)
        return kind not in self._listed and (rule is _UNKNOWN or rule.links is conventions.links)

    def control(self, obj: Obj) -> Control:
        rule = self.of(obj)
        return rule.control_of(obj) if rule.control_of else rule.control

    def delete_acts(self, obj: Obj) -> bool:
        acts = self.of(obj).delete_acts
        return self.control(obj) is Control.UNSTOPPABLE if acts is None else acts

    def links(self, obj: Obj, rule: Kind | None = None) -> list[Link]:
        """`rule` is the object's, if the caller has it at hand."""
        rule = rule or self.of(obj)
        found: list[Link] = []
        for ref in rule.refs:
            found += ref.links(obj)
        if rule.links is conventions.links:
            # What a table says of a field goes before what its name suggests.
            declared = {link.via for link in found}
            found += (link for link in rule.links(obj) if link.via not in declared)
        elif rule.links:
            found += rule.links(obj)
        if not rule.anchor and rule is not _UNKNOWN:
            for links in self._metadata_links:
                found += links(obj)
        return found

    def without_pause(self, obj: Obj) -> Obj:
        """The object as its user left it: neither paused nor detached by pivot."""
        annotations = meta.annotations(obj)
        is_marked = marks.PAUSE in annotations or marks.DETACH in annotations
        return self._unpaused(obj) if is_marked else obj

    def _unpause(self, obj: Obj) -> Obj:
        rule = self.of(obj)
        pause = self.pause_alone(obj) if marks.is_restored(obj) else rule.pause
        obj = pause.without_pause(obj) if pause else obj
        return rule.detach.without_pause(obj) if rule.detach else obj

    def why_local(self, obj: Obj) -> str | None:
        local = self.of(obj).local
        return local(obj) if local else None

    def local_annotations_of(self, obj: Obj) -> frozenset[str]:
        saved = self.of(obj).saved_status
        if saved and paths.get(obj, saved[1]):
            return self._local_annotations | {saved[0]}
        return self._local_annotations

    def portable(self, obj: Obj) -> Obj:
        """The object as its user left it, less what has a meaning in its own cluster only."""
        return meta.without_annotations(self.without_pause(obj), self.local_annotations_of(obj))

    def is_paused(self, obj: Obj) -> bool:
        pause = self.of(obj).pause
        return pause is not None and pause.is_paused(obj)

    def move_blocks(self, obj: Obj) -> list[str]:
        """The annotations with which the object's controller asks a move to wait."""
        if not (blocks := self.block_annotations.intersection(meta.annotations(obj))):
            return []
        clears = self.of(obj).clears_blocks
        return sorted(blocks) if clears is None or clears(obj) else []

    def unacknowledged(self, obj: Obj) -> str | None:
        if "status" not in obj or not self.of(obj).reports_pause:
            return None
        reports = (report(obj) for report in self._pause_reports)
        return next(filter(None, reports), None)

    def exemptions(self, obj: Obj) -> dict[str, str]:
        found = (p.exemptions(obj) for p in self.providers if p.exemptions)
        return {name: value for each in found for name, value in each.items()}

    def is_controller(self, manager: str) -> bool:
        patterns = (x for p in self.providers for x in p.controller_managers)
        return any(fnmatchcase(manager, pattern) for pattern in patterns)

    def pause_alone(self, obj: Obj) -> Pause | None:
        """What stops the object's controller while its Cluster keeps running."""
        rule, kind = self.of(obj), key_of(obj).group_kind
        if rule.pause or self.control(obj) is not Control.THROUGH_ANCHOR:
            return rule.pause
        return next(
            filter(None, (p.pause_alone(kind) for p in self.providers if p.pause_alone)), None
        )

    def is_controller_finalizer(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._controller_finalizers)

    def _look_up(self, kind: GroupKind) -> Kind:
        if kind.group == marks.GROUP:
            return _PIVOTS_OWN
        if kind in self._listed:
            return self._listed[kind]
        covered = (p.fallback(kind) for p in self.providers if p.fallback)
        return next(filter(None, covered), _UNKNOWN)
