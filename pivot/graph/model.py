"""One graph of the objects in both clusters. An edge points at what its tail takes along."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

import networkx as nx

from pivot.objects import meta
from pivot.objects.keys import Key, Obj, group_of
from pivot.objects.resources import Catalog
from pivot.providers.references import Link, Relation
from pivot.providers.rules import Rules

SOURCE = "source"
TARGET = "target"


class Tie(StrEnum):
    OWNS = "owns"
    HOLDS = "holds"
    USES = "uses"
    COPY_OF = "copy-of"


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
        self.nx: nx.DiGraph[Node] = nx.DiGraph()
        self.clusters: dict[str, ClusterGraph] = {}

    def add_cluster(
        self, name: str, objects: Mapping[Key, Obj], catalog: Catalog
    ) -> "ClusterGraph":
        self.clusters[name] = ClusterGraph(self, name, objects, catalog)
        return self.clusters[name]

    def add_copy(self, copy: Key, original: Key) -> None:
        edge = Edge(copy, original, Tie.COPY_OF, "pivot")
        self.nx.add_edge(Node(TARGET, copy), Node(SOURCE, original), edges=[edge])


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
        self._nodes = {key: Node(name, key) for key in self.objects}
        fleet.nx.add_nodes_from(self._nodes.values())
        for key, obj in self.objects.items():
            self._add_edges(key, obj)

    def edges_from(self, key: Key) -> Iterator[Edge]:
        for head, data in self.fleet.nx.succ[self._nodes[key]].items():
            if head.cluster == self.name:
                yield from data["edges"]

    def edges_to(self, key: Key) -> Iterator[Edge]:
        for tail, data in self.fleet.nx.pred[self._nodes[key]].items():
            if tail.cluster == self.name:
                yield from data["edges"]

    def owners(self, key: Key) -> list[Key]:
        found = (self.by_uid.get(ref.get("uid", "")) for ref in meta.owners(self.objects[key]))
        return [owner for owner in found if owner is not None]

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
        for owner in self.owners(key):
            self._add(Edge(owner, key, Tie.OWNS, "an owner reference"))
        for link in self.rules.links(obj):
            if link.relation is Relation.MENTIONS:
                continue
            other = link.to if link.to in self.objects else self.resolve(link.to)
            first = other if link.first else None
            if other not in self.objects:
                self.unresolved.setdefault(key, []).append(link._replace(to=other))
            elif link.relation is Relation.JOINS:
                self._add(Edge(other, key, Tie.HOLDS, link.via, first))
            else:
                self._add(Edge(key, other, Tie(link.relation.value), link.via, first))

    def _add(self, edge: Edge) -> None:
        if edge.tail == edge.head and edge.tie is not Tie.OWNS:
            return
        tail, head = self._nodes[edge.tail], self._nodes[edge.head]
        if data := self.fleet.nx.get_edge_data(tail, head):
            data["edges"].append(edge)
        else:
            self.fleet.nx.add_edge(tail, head, edges=[edge])


def owner_key(dependent: Key, reference: Obj) -> Key:
    """The name that an owner reference gives, for an owner that may no longer exist."""
    group = group_of(reference.get("apiVersion", ""))
    return Key(group, reference.get("kind", ""), dependent.namespace, reference.get("name", ""))
