"""What a reading could not see, which must never count as absent."""

from collections.abc import Iterable, Iterator

from pivot.cluster.reading.gaps import KINDS_NAMED, is_own_kind, own_unavailable, unseen_dependents
from pivot.cluster.reading.inventory import Inventory
from pivot.graph.model import TARGET, ClusterGraph
from pivot.graph.selection import Selection
from pivot.graph.walks import origins
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.plan import checks
from pivot.plan.allowances import Allowances
from pivot.plan.convergence import stale_copies
from pivot.plan.copies import Copies
from pivot.providers.model import Control
from pivot.providers.rules import Rules
from pivot.wording import joined

_REPAIR = "Repair what serves the kind, such as a conversion webhook or a gateway."


def review_unread(
    inventory: Inventory, cluster: str, selection: Selection, rules: Rules
) -> Iterator[Finding]:
    for key in sorted(inventory.unreadable):
        yield checks.CANNOT_READ.on(key, f"the {cluster} does not let this user read it")
    gaps = {
        scope.kind: gap
        for scope, gap in sorted(inventory.unlisted.items(), key=lambda item: item[0])
        # A kind that is refused in all namespaces is then listed in the selected ones.
        if scope.namespace
        or not (selection.namespaces and inventory.resource(scope.kind).namespaced)
    }
    others = []
    for kind, gap in gaps.items():
        if not is_own_kind(inventory, rules, kind):
            others.append(str(kind))
        elif gap.for_lack_of_rights:
            yield checks.CANNOT_READ.on(None, f"the {cluster} does not let this user list {kind}")
        else:
            message = f"the {cluster} fails to list {kind}"
            yield checks.CANNOT_READ.on(None, message, gap.cause, remedy=_REPAIR)
    yield from _review_groups(inventory, cluster, rules)
    others += sorted({*inventory.catalog.unavailable} - {*own_unavailable(inventory, rules)})
    if others:
        causes = [gap.cause for gap in gaps.values() if not gap.for_lack_of_rights]
        message = f"could not list {joined(others, KINDS_NAMED)} on the {cluster}"
        yield checks.KINDS_NOT_SEEN.on(None, message, *causes[:KINDS_NAMED])
    if unread := sorted(inventory.catalog.unread):
        yield checks.KINDS_NOT_SEEN.on(
            None,
            f"{joined(unread, KINDS_NAMED)} could not be listed when these objects were stored",
            remedy="If the fleet had objects of these kinds, restore them from somewhere else.",
        )
    if not inventory.catalog.labels_known:
        yield checks.KINDS_NOT_SEEN.on(
            None,
            f"could not list the CRDs on the {cluster}, so their move labels are not seen",
            remedy="Grant list on customresourcedefinitions, or add those kinds with --include.",
        )


def review_unread_copies(source: Inventory, target: Inventory, copies: Copies) -> Iterator[Finding]:
    """A copy that cannot be read would count as missing, and one without its original as stale."""
    yield from _review_groups(target, TARGET, copies.rules)
    kinds = {key.group_kind for key in copies.sources if target.hides(key)}
    for kind in sorted(kinds.intersection(target.catalog.kinds)):
        yield checks.CANNOT_READ.on(
            None, f"could not list {kind} on the target", remedy=f"Grant get and list. {_REPAIR}"
        )
    for kind in sorted(
        {key.group_kind for key in _lost_from_sight(source, copies) - copies.spared}
    ):
        message = f"the source no longer lists {kind}, of which this run has made copies"
        yield checks.CANNOT_READ.on(None, message, remedy=f"Grant get and list. {_REPAIR}")
    failing = {s.kind for s, gap in target.unlisted.items() if not gap.for_lack_of_rights} - kinds
    if failing:
        message = f"could not list {joined(sorted(failing), KINDS_NAMED)} on the target"
        yield checks.KINDS_NOT_SEEN.on(None, message, remedy=_REPAIR)


def out_of_sight(source: Inventory, copies: Copies, standby: ClusterGraph) -> set[Key]:
    """The copies whose originals could not be looked for, and all that is reached through them."""
    return set(origins(standby, _lost_from_sight(source, copies), lambda _: True))


def put_off_prunes(target: Inventory, copies: Copies, allowances: Allowances) -> list[Finding]:
    """Spares a standby's stale copies for as long as a prune could take their dependents too.

    A failover would bring a stale Cluster or host back to life, and a stale copy may be in the way
    of a new one. Where there is such a copy nothing is put off, and the prune itself refuses.
    """
    if not copies.owned.standby or allowances.allows(checks.DEPENDENTS_UNSEEN, None):
        return []
    if not (target.unlisted or target.catalog.unavailable) or not (stale := stale_copies(copies)):
        return []
    graph = ClusterGraph(copies.rules, TARGET, target.objects, target.catalog)
    kinds = kinds_at_risk(target, graph, stale)
    if not kinds or any(key in copies.sources or copies.rules.kind(key).anchor for key in stale):
        return []
    copies.spared |= stale
    anchors = {anchor for key in stale for anchor in graph.anchors().get(key, ())}
    message = (
        "the standby keeps copies that the source no longer has, since they may have dependents "
        f"in {joined(kinds, KINDS_NAMED)}, which the target does not list"
    )
    concerned = sorted(copies.sources[key] for key in anchors if key in copies.sources)
    if not concerned:
        return [checks.KINDS_NOT_SEEN.on(None, message, remedy=_REPAIR)]
    return [checks.DEPENDENTS_UNSEEN.on(key, message) for key in concerned]


def kinds_at_risk(inventory: Inventory, graph: ClusterGraph, doomed: Iterable[Key]) -> list[str]:
    """The kinds that the garbage collector could take objects of, however these are deleted."""
    kinds: set[str] = set()
    for namespace, orphanable in {(key.namespace, can_orphan(graph, key)) for key in doomed}:
        unseen = unseen_dependents(inventory, namespace)
        kinds.update(unseen.failing, () if orphanable else unseen.forbidden)
    return sorted(kinds)


def can_orphan(graph: ClusterGraph, key: Key) -> bool:
    """An owner is terminating while its dependents are orphaned, which its controller would see."""
    return graph.controls[key] is not Control.UNSTOPPABLE


def dependents_unseen(cluster: str, kinds: list[str]) -> Finding:
    return checks.DEPENDENTS_UNSEEN.on(
        None,
        f"could not list {joined(kinds, KINDS_NAMED)} on the {cluster}, "
        "so a delete there could make the garbage collector delete objects of these kinds too",
    )


def _review_groups(inventory: Inventory, cluster: str, rules: Rules) -> Iterator[Finding]:
    for version in own_unavailable(inventory, rules):
        message = f"the {cluster} does not say which kinds the API {version} has"
        yield checks.CANNOT_READ.on(None, message, remedy=_REPAIR)


def _lost_from_sight(source: Inventory, copies: Copies) -> set[Key]:
    if not (source.unread_kinds() or source.unreadable):
        return set()
    renames = copies.mapping.namespaces

    def originals(key: Key) -> Iterator[Key]:
        names = (key.namespace, *(old for old, new in renames.items() if new == key.namespace))
        return (key._replace(namespace=name) for name in names)

    return {
        key
        for key in copies.target.keys() - copies.sources.keys()
        if copies.owned.covers(copies.target[key]) and any(map(source.hides, originals(key)))
    }
