"""One graph of the objects in both clusters. An edge points at what its tail takes along."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, Obj, group_of
from pivot.objects.resources import Catalog
from pivot.providers.references import Link, Relation
from pivot.providers.rules import Rules

if TYPE_CHECKING:
    from networkx import DiGraph

SOURCE = "source"
TARGET = "target"


class Tie(StrEnum):
    OWNS = "owns"
    HOLDS = "holds"
    USES = "uses"
    COPY_OF = "copy-of"


_TIES = {Relation.USES: Tie.USES, Relation.HOLDS: Tie.HOLDS}


class Node(NamedTuple):
    cluster: str
    key: Key


class Edge(NamedTuple):
    tail: Key
    head: Key
    tie: Tie
    via: str
    # The end that must be complete on the target before the other is created, if either.
    first: Key | None = None


class FleetGraph:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.clusters: dict[str, ClusterGraph] = {}
        self._copies: dict[Key, Key] = {}
        self._nx: DiGraph[Node] | None = None

    def add_cluster(
        self, name: str, objects: Mapping[Key, Obj], catalog: Catalog
    ) -> "ClusterGraph":
        with in_bulk():
            self.clusters[name] = ClusterGraph(self, name, objects, catalog)
        self._nx = None
        return self.clusters[name]

    def add_copy(self, key: Key, original: Key) -> None:
        self._copies[key] = original
        self._nx = None

    @property
    def nx(self) -> "DiGraph[Node]":
        """Both clusters. Built when first asked for: a move's walks need only `edges_from`."""
        if self._nx is None:
            from networkx import DiGraph

            graph: DiGraph[Node] = DiGraph()
            for name, cluster in self.clusters.items():
                graph.add_nodes_from(Node(name, key) for key in cluster.objects)
                graph.add_edges_from(_bundles(cluster))
            for key, original in self._copies.items():
                edge = Edge(key, original, Tie.COPY_OF, "pivot")
                graph.add_edge(Node(TARGET, key), Node(SOURCE, original), edges=[edge])
            self._nx = graph
        return self._nx


class ClusterGraph:
    """The part of the graph that lies in one cluster, as it was at one reading."""

    def __init__(
        self, fleet: FleetGraph, name: str, objects: Mapping[Key, Obj], catalog: Catalog
    ) -> None:
        self.fleet = fleet
        self.rules = fleet.rules
        self.name = name
        self.objects = dict(objects)
        self.catalog = catalog
        self.by_uid = {meta.uid(obj): key for key, obj in self.objects.items()}
        # References to objects that discovery has not seen.
        self.unresolved: dict[Key, list[Link]] = {}
        # For each object that a reference calls shared, those that refer to it so.
        self.sharers: dict[Key, list[Key]] = {}
        self._outgoing: dict[Key, list[Edge]] = {key: [] for key in self.objects}
        self._owners: dict[Key, list[Key]] = {}
        self._anchors: dict[Key, frozenset[Key]] | None = None
        # In a fixed order, so that "why" gives one answer however the lists arrived.
        self.keys = sorted(self.objects)
        for key in self.keys:
            self._add_edges(key, self.objects[key])

    def refilled(self, objects: Mapping[Key, Obj]) -> "ClusterGraph | None":
        """The same graph over a newer reading, or None if an edge or a fate could differ."""
        if objects.keys() != self.objects.keys():
            return None
        for key, obj in objects.items():
            known = self.objects[key]
            if known is not obj and self._shape(known) != self._shape(obj):
                return None
        graph = copy.copy(self)
        graph.objects, graph.fleet = dict(objects), FleetGraph(self.rules)
        graph.fleet.clusters[self.name] = graph
        return graph

    def _shape(self, obj: Obj) -> object:
        """All of an object that its edges and its fate depend on."""
        links, control = list(self.rules.links(obj)), self.rules.control(obj)
        return meta.uid(obj), meta.owners(obj), meta.labels(obj), links, control

    def edges_from(self, key: Key) -> Sequence[Edge]:
        return self._outgoing[key]

    def edges_to(self, key: Key) -> Iterator[Edge]:
        for tail, data in self.fleet.nx.pred[Node(self.name, key)].items():
            if tail.cluster == self.name:
                yield from data["edges"]

    def owners(self, key: Key) -> list[Key]:
        return self._owners[key]

    def dependents(self, key: Key) -> list[Key]:
        return [edge.head for edge in self.edges_from(key) if edge.tie is Tie.OWNS]

    def parts(self, starts: Iterable[Key]) -> set[Key]:
        """The objects themselves, and all that they own or hold, however indirectly."""
        found = set(starts)
        frontier = list(found)
        while frontier:
            for edge in self.edges_from(frontier.pop()):
                if edge.tie is not Tie.USES and edge.head not in found:
                    found.add(edge.head)
                    frontier.append(edge.head)
        return found

    def anchors(self) -> dict[Key, frozenset[Key]]:
        """For each object, the nearest anchors of which it is a part."""
        if self._anchors is None:
            with in_bulk():
                self._anchors = self._nearest_anchors()
        return self._anchors

    def _nearest_anchors(self) -> dict[Key, frozenset[Key]]:
        nearest: dict[Key, set[Key]] = {}
        for anchor in (key for key in self.objects if self.rules.kind(key).anchor):
            frontier = [anchor]
            while frontier:
                for edge in self.edges_from(frontier.pop()):
                    head = edge.head
                    if edge.tie is Tie.USES or head == anchor or anchor in nearest.get(head, ()):
                        continue
                    nearest.setdefault(head, set()).add(anchor)
                    if not self.rules.kind(head).anchor:
                        frontier.append(head)
        return {key: frozenset(found) for key, found in nearest.items()}

    def resolve(self, key: Key) -> Key:
        """A reference does not say whether its kind has namespaces; the cluster does."""
        served = self.catalog.kinds.get(key.group_kind)
        return key._replace(namespace="") if served and not served.preferred.namespaced else key

    def _add_edges(self, key: Key, obj: Obj) -> None:
        found = (self.by_uid.get(ref.get("uid", "")) for ref in meta.owners(obj))
        self._owners[key] = [owner for owner in found if owner is not None]
        for owner in self._owners[key]:
            self._add(Edge(owner, key, Tie.OWNS, "an owner reference"))
        for link in self.rules.links(obj):
            if link.relation is Relation.MENTIONS:
                continue
            other = link.to if link.to in self.objects else self.resolve(link.to)
            first = other if link.first else None
            if link.shared:
                self.sharers.setdefault(other, []).append(key)
            if other not in self.objects:
                self.unresolved.setdefault(key, []).append(link._replace(to=other))
            elif link.relation is Relation.JOINS:
                self._add(Edge(other, key, Tie.HOLDS, link.via, first))
            else:
                self._add(Edge(key, other, _TIES[link.relation], link.via, first))

    def _add(self, edge: Edge) -> None:
        if edge.tail != edge.head or edge.tie is Tie.OWNS:
            self._outgoing[edge.tail].append(edge)


def _bundles(cluster: ClusterGraph) -> Iterator[tuple[Node, Node, dict[str, list[Edge]]]]:
    for tail in cluster.objects:
        by_head: dict[Key, list[Edge]] = {}
        for edge in cluster.edges_from(tail):
            by_head.setdefault(edge.head, []).append(edge)
        for head, bundle in by_head.items():
            yield Node(cluster.name, tail), Node(cluster.name, head), {"edges": bundle}


def owner_key(dependent: Key, reference: Obj) -> Key:
    """The name that an owner reference gives, for an owner that may no longer exist."""
    group = group_of(reference.get("apiVersion", ""))
    return Key(group, reference.get("kind", ""), dependent.namespace, reference.get("name", ""))
