"""For `status`: what each cluster shows of its Clusters and hosts, and who manages them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.sources import Scope
from pivot.cluster.reading.survey import scopes_in
from pivot.move.status.ages import age_of
from pivot.objects import marks
from pivot.objects.identity import Identity
from pivot.objects.keys import Key, Obj
from pivot.plan import ownership
from pivot.plan.ownership import Answer, Evidence
from pivot.providers.model import Anchor
from pivot.providers.rules import Rules
from pivot.state.evidence import ClusterState


@dataclass(frozen=True, slots=True)
class ClusterView:
    cluster: LiveCluster
    state: ClusterState
    # Its Clusters and hosts.
    objects: dict[Key, Obj]
    # Those of them that are not paused. None if this user may not list them.
    running: set[Key] | None
    epoch: int
    # What a restore in place holds back, and since when.
    restored: dict[Key, str] = field(default_factory=dict)

    def to_json(self) -> Obj:
        return {
            "name": self.cluster.name,
            "cluster": self.cluster.identity.server,
            "active": None if self.running is None else bool(self.running),
            "epoch": self.epoch,
        }


async def read_view(
    cluster: LiveCluster, state: ClusterState, rules: Rules, namespaces: Sequence[str]
) -> ClusterView:
    inventory = cluster.inventory
    pauses = {
        kind: rule.pause
        for kind in cluster.catalog.kinds
        if (rule := rules.kind(kind)).anchor and rule.pause
    }
    scopes = {
        Scope(kind, name if inventory.resource(kind).namespaced else "")
        for kind in pauses
        for name in namespaces or [""]
    }
    # Hosts are many and large, and their metadata says whether they are paused.
    whole = [kind for kind, pause in pauses.items() if pause.path[0] != "metadata"]
    await inventory.scan(scopes, whole=whole, rules=rules)
    objects = {key: obj for key, obj in inventory.objects.items() if key.group_kind in pauses}
    running = {key for key, obj in objects.items() if not pauses[key.group_kind].is_set(obj)}
    numbers = (
        e.number for k, e in state.epochs.items() if not namespaces or k.namespace in namespaces
    )
    is_known = running or not scopes & inventory.unlisted.keys()
    return ClusterView(
        cluster, state, objects, running if is_known else None, max(numbers, default=0)
    )


@dataclass(frozen=True, slots=True)
class _Seen:
    view: ClusterView
    key: Key
    evidence: Evidence

    @property
    def runs(self) -> bool:
        return self.key in (self.view.running or ())

    @property
    def is_fenced(self) -> bool:
        return marks.paused_by(self.view.objects[self.key]) == marks.FENCE


@dataclass(frozen=True, slots=True)
class UnitStatus:
    """Who manages one Cluster or spare. Clusters go by the names that `status` was given."""

    key: Key
    manager: str | None
    epoch: int | None
    active: Sequence[str]
    # Those that still run it, although another has taken it over.
    to_fence: Sequence[str]
    # Those where `fence` has paused it.
    fenced: Sequence[str] = ()
    is_spare: bool = False
    # The cluster that has a standby's copy of it, that copy's source, and its age in seconds.
    copy_on: str | None = None
    copy_of: str | None = None
    copy_age: float | None = None
    # Since when a failover has held that copy back.
    held_since: str | None = None

    def to_json(self) -> Obj:
        return {
            "object": self.key.to_json(),
            "manager": self.manager,
            "epoch": self.epoch,
            "active": list(self.active),
            "toFence": list(self.to_fence),
            "spare": self.is_spare,
            "copyOn": self.copy_on,
            "copyOf": self.copy_of,
            "copyAgeSeconds": None if self.copy_age is None else round(self.copy_age, 1),
            "heldBackSince": self.held_since,
        }


class Managers:
    """Among the clusters that answer."""

    def __init__(self, views: Sequence[ClusterView], rules: Rules) -> None:
        self._rules = rules
        for one, other in permutations(range(len(views)), 2):
            informed = replace(views[one], state=views[one].state.informed_by(views[other].state))
            views = [*views[:one], informed, *views[one + 1 :]]
        by_name: dict[tuple[str, str, str], list[_Seen]] = {}
        for view in views:
            for key, obj in sorted(view.objects.items()):
                # Until a run commits, its source is the manager.
                seen = _Seen(view, key, view.state.evidence(key, obj, rules).without_runs())
                by_name.setdefault((key.group, key.kind, key.name), []).append(seen)
        self._groups = [group for found in by_name.values() for group in _grouped(found)]

    @property
    def contested(self) -> list[Key]:
        """What the controllers of several clusters act on."""
        return sorted(
            running[-1].key
            for group in self._groups
            if len(running := [each for each in group if each.runs]) > 1
        )

    def to_fence(self) -> list[tuple[Identity, Identity, dict[str, str]]]:
        """Each old source with its successor, and the namespaces concerned on both."""
        found: dict[tuple[Identity, Identity], dict[str, str]] = {}
        for group in self._groups:
            manager = _manager(group)
            for old in _unaware(group):
                assert manager is not None
                pair = old.view.cluster.identity, manager.view.cluster.identity
                found.setdefault(pair, {})[old.key.namespace] = manager.key.namespace
        return [(*pair, renames) for pair, renames in found.items()]

    def units(self) -> list[UnitStatus]:
        """The Clusters, and the hosts that have changed hands as spares or wait as such."""
        return [self._describe(group) for group in self._groups if any(map(self._is_unit, group))]

    def _is_unit(self, seen: _Seen) -> bool:
        state = seen.view.state
        recorded = seen.key in state.epochs or any(
            seen.key in each.units for each in state.standbys
        )
        return recorded or self._rules.kind(seen.key).anchor is Anchor.CLUSTER

    def _describe(self, group: list[_Seen]) -> UnitStatus:
        manager = _manager(group)
        status = UnitStatus(
            (manager or group[0]).key,
            manager.view.cluster.name if manager else None,
            manager.evidence.number if manager else None,
            [each.view.cluster.name for each in group if each.evidence.active],
            [each.view.cluster.name for each in _unaware(group)],
            [each.view.cluster.name for each in group if each.is_fenced],
            is_spare=self._rules.kind(group[0].key).anchor is Anchor.HOST,
        )
        for seen in group:
            standby = seen.view.state.standby_with(seen.key, seen.view.objects[seen.key])
            if standby and (unit := standby.units.get(seen.key)):
                return replace(
                    status,
                    copy_on=seen.view.cluster.name,
                    copy_of=standby.source.server,
                    copy_age=age_of(unit),
                    held_since=unit.source_down or None,
                )
        return status


async def with_restored(view: ClusterView, rules: Rules, *, inspect: bool) -> ClusterView:
    """With `inspect` every kind of the fleet is looked at, and otherwise the Clusters and hosts."""
    inventory = view.cluster.inventory
    if inspect:
        scopes = scopes_in(inventory.catalog, {key.namespace for key in view.objects} - {""})
        await inventory.scan(
            {s for s in scopes if s.kind.group and rules.knows(s.kind)}, rules=rules
        )
    restored = {
        key: obj["metadata"]["creationTimestamp"]
        for key, obj in sorted(inventory.objects.items())
        if marks.is_restored(obj)
    }
    return replace(view, restored=restored)


def _manager(group: list[_Seen]) -> _Seen | None:
    def manages(seen: _Seen) -> bool:
        others = [each.evidence for each in group if each is not seen] or [ownership.DOWN]
        return all(ownership.decide(each, seen.evidence) is Answer.TARGET for each in others)

    return next(filter(manages, group), None)


def _unaware(group: list[_Seen]) -> list[_Seen]:
    manager = _manager(group)
    return [each for each in group if manager and each is not manager and each.evidence.active]


def _grouped(found: list[_Seen]) -> Iterator[list[_Seen]]:
    """Objects of one name are one unit if they are related, as after a rename, or share a key."""
    groups = [[each] for each in found]
    for belong in (
        lambda one, other: ownership.related(one.evidence, other.evidence),
        lambda one, other: one.key == other.key,
    ):
        for group, other in permutations(list(groups), 2):
            apart = all(a.view is not b.view for a in group for b in other)
            if group and apart and any(belong(a, b) for a in group for b in other):
                group += other
                other.clear()
    return filter(None, groups)
