"""One networkx graph across the source, the target and any third cluster.

`graph`, `explain` and `fence` ask it what joins the clusters. A move walks one cluster at a time,
on the adjacency lists of `ClusterGraph`, which are quicker to build and to follow.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pivot.graph.model import SOURCE, TARGET, ClusterGraph, Edge, EdgeKind
from pivot.objects import marks, meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, Obj

if TYPE_CHECKING:
    from networkx import MultiDiGraph


class Node(NamedTuple):
    cluster: str
    key: Key


class ThirdCluster(NamedTuple):
    """What the fleet refers to in a cluster that a move only reads."""

    graph: ClusterGraph
    # From the source's objects to this cluster's.
    references: Sequence[Edge]


@dataclass(frozen=True)
class FleetGraph:
    clusters: Mapping[str, ClusterGraph]
    # Frozen. Each edge has its `Edge` as the attribute "edge".
    nx: "MultiDiGraph[Node]"

    def edges_from(self, node: Node) -> Iterator[tuple[Node, Edge]]:
        """Each with its head."""
        return ((head, data["edge"]) for _, head, data in self.nx.out_edges(node, data=True))

    def edges_to(self, node: Node) -> Iterator[tuple[Node, Edge]]:
        """Each with its tail."""
        return ((tail, data["edge"]) for tail, _, data in self.nx.in_edges(node, data=True))

    def counterpart(self, key: Key) -> Edge | None:
        """The edge to a source object from the one that has its name on the target, if any."""
        edges = self.edges_to(Node(SOURCE, key))
        return next((edge for tail, edge in edges if tail.cluster == TARGET), None)


@in_bulk()
def build_fleet_graph(
    source: ClusterGraph,
    target: ClusterGraph | None,
    target_key: Callable[[Key], Key],
    third: Iterable[ThirdCluster] = (),
) -> FleetGraph:
    """`target_key` gives the name that a source object has, or would have, on the target."""
    # Here, because it is slow to import and most moves never need it.
    import networkx

    clusters = {SOURCE: source} | ({TARGET: target} if target else {})
    # The tail's cluster, the head's, and the edges between the two.
    between: list[tuple[str, str, Iterable[Edge]]] = []
    if target:
        between.append((TARGET, SOURCE, _counterparts(source, target, target_key)))
    for each in third:
        clusters[each.graph.name] = each.graph
        between.append((SOURCE, each.graph.name, each.references))
    within = [(name, name, cluster.edges()) for name, cluster in clusters.items()]

    graph: MultiDiGraph[Node] = networkx.MultiDiGraph()
    for name, cluster in clusters.items():
        graph.add_nodes_from(Node(name, key) for key in cluster.keys)
    for tails, heads, edges in (*within, *between):
        for edge in edges:
            graph.add_edge(Node(tails, edge.tail), Node(heads, edge.head), edge=edge)
    return FleetGraph(clusters, networkx.freeze(graph))


def _counterparts(
    source: ClusterGraph, target: ClusterGraph, target_key: Callable[[Key], Key]
) -> Iterator[Edge]:
    for key in source.keys:
        there = target_key(key)
        if there not in target.objects:
            continue
        if _is_copy(target.objects[there], source.objects[key]):
            yield Edge(there, key, EdgeKind.COPY_OF, "its copy mark")
        else:
            yield Edge(there, key, EdgeKind.SAME_NAME, "its name")


def _is_copy(obj: Obj, original: Obj) -> bool:
    mark = marks.copy_mark(obj)
    return mark is not None and mark.source_uid == meta.uid(original)
