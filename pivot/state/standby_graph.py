"""The graph of a standby, read from the cluster that holds it."""

from collections.abc import Iterable

from pivot.cluster.reading.inventory import Inventory
from pivot.graph.model import ClusterGraph
from pivot.objects.keys import Key
from pivot.plan import unstoppable
from pivot.providers.references import Relation
from pivot.state.standby import Standby


def graph_with_data(inventory: Inventory, graph: ClusterGraph, found: Standby) -> ClusterGraph:
    """The cluster as it is known now, with what its standby keeps as data."""
    objects = unstoppable.with_data(inventory.objects, found.data.unstoppable)
    return ClusterGraph(graph.rules, graph.name, objects, inventory.catalog)


async def with_needs(
    inventory: Inventory, graph: ClusterGraph, found: Standby, units: Iterable[Key]
) -> ClusterGraph:
    """The graph with what these units use in namespaces that were not listed."""
    asked: set[Key] = set()
    frontier = graph.parts(key for key in units if key in graph.objects)
    while (
        wanted := {
            link.to
            for key in frontier
            for link in graph.unresolved.get(key, ())
            if link.relation is not Relation.JOINS and not inventory.covers(link.to)
        }
        - asked
    ):
        asked |= wanted
        await inventory.fetch(wanted)
        graph = graph_with_data(inventory, graph, found)
        frontier = wanted
    return graph
