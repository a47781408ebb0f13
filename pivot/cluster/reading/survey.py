"""Finds the fleet: lists, follows references, fetches what is needed, and repeats."""

from collections.abc import Callable, Iterable, Set
from dataclasses import replace
from enum import Enum, auto

from pivot.api.failures import ChecksRefusedError
from pivot.cluster.reading.focus import scan_around, scan_watched
from pivot.cluster.reading.gaps import require_seen
from pivot.cluster.reading.inventory import Inventory
from pivot.cluster.reading.listing import UnreadError
from pivot.cluster.reading.sources import Scope
from pivot.graph.fates import Fate, Fates, decide
from pivot.graph.model import SOURCE, ClusterGraph
from pivot.graph.selection import Selection
from pivot.objects import meta
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.objects.resources import Catalog
from pivot.plan.checks import OUTSIDE_NAMESPACES
from pivot.providers.references import Relation
from pivot.providers.rules import Rules
from pivot.wording import and_others

# They have no owners, and can outnumber everything else.
_NEVER_LISTED = {
    GroupKind("", "Event"),
    GroupKind("events.k8s.io", "Event"),
    GroupKind("metrics.k8s.io", "PodMetrics"),
}


def shared_versions(source: Catalog, target: Catalog) -> dict[GroupKind, str]:
    """For each kind, the version that both clusters serve: the source's stored one if possible."""
    versions = {}
    for kind, served in source.kinds.items():
        if other := target.kinds.get(kind):
            common = (each.version for each in served.versions if other.at(each.version))
            if version := next(common, None):
                versions[kind] = version
    return versions


def scopes_in(catalog: Catalog, namespaces: Iterable[str]) -> set[Scope]:
    """Every list that can show part of a fleet, or a dependent that a delete would take along."""
    names = list(namespaces)
    scopes = set()
    for kind, served in catalog.kinds.items():
        if kind in _NEVER_LISTED:
            continue
        if served.preferred.namespaced:
            scopes |= {Scope(kind, name) for name in names}
        elif served.custom:
            scopes.add(Scope(kind, ""))
    return scopes


async def read_graph(
    inventory: Inventory,
    rules: Rules,
    cluster: str,
    namespaces: Iterable[str],
    wanted: Iterable[Key] | Callable[[Obj], bool] = (),
    *,
    of_kinds: Set[GroupKind] | None = None,
    around: Set[Key] | None = None,
) -> ClusterGraph:
    """All that is in these namespaces now, with the content of the wanted objects.

    UnreadError if a wanted object cannot be read, or a kind that the fleet may have cannot be
    listed. Those are all that the rules know, unless the caller knows better and gives `of_kinds`.
    `around` is as for `scan_watched`.
    """
    scopes = scopes_in(inventory.catalog, filter(None, namespaces))
    await scan_watched(inventory, rules, scopes, around)
    require_seen(inventory, rules, cluster, scopes, of_kinds)
    objects = inventory.objects
    if callable(wanted):
        keys = {key for key, obj in objects.items() if wanted(obj)}
    else:
        keys = {key for key in wanted if key in objects or not inventory.covers(key)}
    linked = {key for key in objects if rules.kind(key).needs_content}
    await inventory.fetch(keys | linked)
    needed = keys | {key for key in linked if of_kinds is None or key.group_kind in of_kinds}
    if unread := sorted(
        key
        for key in needed
        if key in inventory.unreadable or inventory.catalog.hides(key.group_kind)
    ):
        raise UnreadError(
            f"Could not read {unread[0]}{and_others(len(unread))} on the {cluster}.",
            "Grant get on it, or repair what serves its kind. Then run the command again.",
        )
    return ClusterGraph(rules, cluster, objects, inventory.catalog)


def _only_filled_in(graph: ClusterGraph, inventory: Inventory) -> bool:
    """Whether fetching brought nothing but content, on which no edge or fate depends."""
    is_local = graph.rules.why_local
    return graph.objects.keys() == inventory.objects.keys() and all(
        (known := graph.objects[key]) is obj
        or (meta.version(known) == meta.version(obj) and is_local(known) == is_local(obj))
        for key, obj in inventory.objects.items()
    )


def _refuse_trespass(going: Iterable[Key], selection: Selection) -> None:
    """A reference can lead into any namespace that this user can read."""
    allowed = selection.confined_to
    if allowed is not None and (outside := [k for k in going if k.namespace not in allowed]):
        message = "the fleet needs it, and it is outside the namespaces that this job may touch"
        raise ChecksRefusedError([OUTSIDE_NAMESPACES.on(key, message) for key in outside])


def fleet_scopes(inventory: Inventory, rules: Rules, keys: Iterable[Key]) -> set[Scope]:
    """The lists so far whose kind a fleet is known to have, or one of these objects has."""
    seen = {key.group_kind for key in keys}
    return {scope for scope in inventory.listed if scope.kind in seen or rules.knows(scope.kind)}


class Reading(Enum):
    """How much is listed. The first reading is a full one."""

    FULL = auto()
    # Only the kinds that a fleet is known to have.
    QUICK = auto()
    # A quick one that leaves out the Clusters of other waves too.
    FOCUSED = auto()


class Surveyor:
    def __init__(self, inventory: Inventory, rules: Rules) -> None:
        self.inventory = inventory
        self._rules = rules
        self._with_content = {k for k in inventory.catalog.kinds if rules.kind(k).needs_content}
        self._latest: tuple[Selection, Fates] | None = None

    async def survey(self, selection: Selection, reading: Reading = Reading.FULL) -> Fates:
        inventory, quick = self.inventory, reading is not Reading.FULL
        done = {*inventory.listed, *inventory.unlisted} if quick else set()
        asked: set[Key] = set()
        went = self._went() if quick else set()
        pending = (
            fleet_scopes(inventory, self._rules, went) if quick else self._first_scopes(selection)
        )
        # What was fetched by name is in no list, so it must be asked for again.
        for key in [key for key in inventory.objects if not inventory.covers(key)]:
            inventory.forget(key)
        if reading is Reading.FOCUSED:
            await scan_around(inventory, self._rules, pending, went)
            pending = set()
        while True:
            await self._scan(pending, selection)
            done |= pending
            await inventory.fetch(
                key
                for key in inventory.objects
                if key in went or key.group_kind in self._with_content
            )
            fates = self._decide(selection)
            graph = fates.graph
            going = fates.having(Fate.MOVE, Fate.COPY, Fate.DROP)
            _refuse_trespass(going, selection)
            wanted = {key for key in going if not inventory.is_whole(key)}
            wanted |= self._referenced_elsewhere(fates, going) - asked
            pending = self._further_scopes(fates) - done
            asked |= wanted
            await inventory.fetch(wanted)
            if not pending and _only_filled_in(graph, inventory):
                graph.objects.update(inventory.objects)
                self._latest = selection, fates
                return fates

    def _decide(self, selection: Selection) -> Fates:
        inventory = self.inventory
        if self._latest and self._latest[0] == selection:
            earlier = self._latest[1]
            if graph := earlier.graph.refilled(inventory.objects):
                return replace(earlier, graph=graph)
        graph = ClusterGraph(self._rules, SOURCE, inventory.objects, inventory.catalog)
        return decide(graph, selection)

    def _went(self) -> set[Key]:
        assert self._latest is not None, "a quick survey follows a full one"
        return set(self._latest[1].having(Fate.MOVE, Fate.COPY, Fate.DROP))

    def _first_scopes(self, selection: Selection) -> set[Scope]:
        catalog = self.inventory.catalog
        everywhere = {kind for kind in catalog.kinds if self._rules.kind(kind).everywhere}
        local = scopes_in(catalog, selection.namespaces or [""])
        return {Scope(kind, "") for kind in everywhere} | {
            scope for scope in local if scope.kind not in everywhere
        }

    async def _scan(self, scopes: set[Scope], selection: Selection) -> None:
        inventory = self.inventory
        await inventory.scan(scopes, whole=self._with_content, rules=self._rules)
        # A user with rights in the selected namespaces only still gets those.
        denied = {
            scope.kind
            for scope in scopes & inventory.unlisted.keys()
            if not scope.namespace and inventory.resource(scope.kind).namespaced
        }
        narrower = (Scope(kind, name) for kind in denied for name in selection.namespaces)
        await inventory.scan(narrower, whole=self._with_content, rules=self._rules)

    def _referenced_elsewhere(self, fates: Fates, going: list[Key]) -> set[Key]:
        inventory = self.inventory
        return {
            link.to
            for key in going
            for link in fates.graph.unresolved.get(key, ())
            if link.relation is not Relation.JOINS
            and not inventory.covers(link.to)
            and link.to.group_kind in inventory.catalog.kinds
            and (link.to.namespace or not inventory.resource(link.to).namespaced)
        }

    def _further_scopes(self, fates: Fates) -> set[Scope]:
        inventory = self.inventory
        # Wherever something will be deleted, its dependents must be known.
        leaving = {key.namespace for key in fates.having(Fate.MOVE, Fate.DROP)} - {""}
        scopes = scopes_in(inventory.catalog, leaving)
        for key, obj in fates.graph.objects.items():
            if more := self._rules.kind(key).scopes:
                scopes |= {Scope(*pair) for pair in more(obj)}
        return {scope for scope in scopes if Scope(scope.kind, "") not in inventory.listed}
