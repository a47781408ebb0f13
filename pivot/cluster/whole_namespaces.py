"""Reads whole namespaces, for the commands that work from one cluster and need no plan."""

from collections.abc import Iterable

from pivot.api.failures import ChecksRefusedError
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.sources import Scope
from pivot.cluster.reading.survey import read_graph
from pivot.graph.model import ClusterGraph
from pivot.objects.keys import GroupKind
from pivot.plan import checks
from pivot.plan.allowances import Allowances
from pivot.providers.rules import Rules


async def read_namespaces(
    cluster: LiveCluster, rules: Rules, allowances: Allowances, namespaces: Iterable[str]
) -> ClusterGraph:
    """The user may vouch that the fleet has nothing in the kinds that cannot be listed."""
    vouched = allowances.allows(checks.CANNOT_READ, None)
    kinds: frozenset[GroupKind] | None = frozenset() if vouched else None
    return await read_graph(cluster.inventory, rules, cluster.name, namespaces, of_kinds=kinds)


async def namespaces_with_units(cluster: LiveCluster, rules: Rules) -> set[str]:
    """What -A means to a command that reads namespace by namespace."""
    scopes = {Scope(kind, "") for kind in cluster.catalog.kinds if rules.kind(kind).anchor}
    await cluster.inventory.scan(scopes, rules=rules)
    if scopes & cluster.inventory.unlisted.keys():
        message = f"this user may not list every namespace of the {cluster.name}"
        remedy = "Name the namespaces with -n."
        raise ChecksRefusedError([checks.CANNOT_READ.on(None, message, remedy=remedy)])
    return {key.namespace for key in cluster.inventory.objects}
