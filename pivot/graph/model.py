"""One graph of the objects in both clusters. An edge points at what its tail takes along."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from enum import StrEnum
from itertools import chain, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import GroupKind, Key, Obj, group_of
from pivot.objects.resources import Catalog
from pivot.providers.model import Control, Kind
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


_JOINS = Relation.JOINS
_TIES = {Relation.USES: Tie.USES, Relation.HOLDS: Tie.HOLDS, _JOINS: Tie.HOLDS}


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
        self._cluster_scoped: set[tuple[str, str]] = {
            kind for kind, served in catalog.kinds.items() if not served.preferred.namespaced
        }
        self.by_uid = {meta.uid(obj): key for key, obj in self.objects.items()}
        # References to objects that discovery has not seen.
        self.unresolved: dict[Key, list[Link]] = {}
        # For each object that a reference calls shared, those that refer to it so.
        self.sharers: dict[Key, list[Key]] = {}
        self._outgoing: dict[Key, list[Edge]] = {key: [] for key in self.objects}
        self._owners: dict[Key, list[Key]] = {}
        self._holders: dict[Key, list[Key]] = {key: [] for key in self.objects}
        # The edges that have a `first`.
        self.strict_edges: list[Edge] = []
        # What each object owns or holds, for the walks that need no more of an edge.
        self._below: dict[Key, list[Key]] = {key: [] for key in self.objects}
        self._anchors: dict[Key, frozenset[Key]] | None = None
        self.controls: dict[Key, Control] = {}
        # In a fixed order, so that "why" gives one answer however the lists arrived.
        self.keys = sorted(self.objects)
        self.by_kind = {
            GroupKind(*kind): list(keys) for kind, keys in groupby(self.keys, itemgetter(0, 1))
        }
        self._add_edges()
        how = Control.UNSTOPPABLE
        self.unstoppable = frozenset(key for key, each in self.controls.items() if each is how)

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
        links, control = self.rules.links(obj), self.rules.control(obj)
        return meta.uid(obj), meta.owners(obj), meta.labels(obj), links, control

    def where(self, holds: Callable[[Kind], object]) -> list[Key]:
        """In order, the objects of those kinds whose rule passes the test."""
        kinds = filter(lambda kind: holds(self.rules.kind(kind)), self.by_kind)
        return [key for kind in kinds for key in self.by_kind[kind]]

    def edges_from(self, key: Key) -> Sequence[Edge]:
        return self._outgoing[key]

    def edges_to(self, key: Key) -> Iterator[Edge]:
        for tail, data in self.fleet.nx.pred[Node(self.name, key)].items():
            if tail.cluster == self.name:
                yield from data["edges"]

    def owners(self, key: Key) -> list[Key]:
        return self._owners[key]

    def holders(self, key: Key) -> list[Key]:
        return self._holders[key]

    def dependents(self, key: Key) -> list[Key]:
        return [edge.head for edge in self.edges_from(key) if edge.tie is Tie.OWNS]

    def parts(self, starts: Iterable[Key], barred: Set[Key] = frozenset()) -> set[Key]:
        """The objects themselves, and all that they own or hold, however indirectly.

        The walk neither enters nor passes what is `barred`.
        """
        found = frontier = set(starts)
        while frontier:
            frontier = self._next_below(frontier) - found - barred
            found |= frontier
        return found

    def _next_below(self, keys: Iterable[Key]) -> set[Key]:
        return set(chain.from_iterable(map(self._below.__getitem__, keys)))

    def anchors(self) -> dict[Key, frozenset[Key]]:
        """For each object, the nearest anchors of which it is a part."""
        if self._anchors is None:
            with in_bulk():
                self._anchors = self._nearest_anchors()
        return self._anchors

    def _nearest_anchors(self) -> dict[Key, frozenset[Key]]:
        anchors = set(self.where(lambda rule: rule.anchor))
        nearest: dict[Key, frozenset[Key]] = {}
        several: dict[Key, set[Key]] = {}
        for anchor in anchors:
            passed, alone = self.parts([anchor], anchors), frozenset([anchor])
            for key in self._next_below(passed) - alone:
                if (first := nearest.setdefault(key, alone)) is not alone:
                    several.setdefault(key, set(first)).add(anchor)
        return nearest | {key: frozenset(found) for key, found in several.items()}

    def resolve(self, key: Key) -> Key:
        """A reference does not say whether its kind has namespaces; the cluster does."""
        return key._replace(namespace="") if key[:2] in self._cluster_scoped else key

    def _add_edges(self) -> None:
        rules, by_uid, outgoing, below = self.rules, self.by_uid, self._outgoing, self._below
        # Edges name an object by one and the same key, which makes every later look-up quicker.
        known = dict(zip(self.keys, self.keys, strict=True))
        owns, uses = Tie.OWNS, Tie.USES
        for key in self.keys:
            obj = self.objects[key]
            self.controls[key] = rules.control(obj)
            owners = self._owners[key] = []
            for reference in meta.owners(obj):
                if owner := by_uid.get(reference.get("uid", "")):
                    owners.append(owner)
                    outgoing[owner].append(Edge(owner, key, owns, "an owner reference"))
                    below[owner].append(key)
            for link in rules.links(obj):
                to, relation, via, _, first, shared = link
                if (tie := _TIES.get(relation)) is None:
                    continue
                other = known.get(to) or known.get(to := self.resolve(to))
                if shared:
                    self.sharers.setdefault(to, []).append(key)
                if other is None:
                    link = link if to is link.to else link._replace(to=to)
                    self.unresolved.setdefault(key, []).append(link)
                elif other is not key:
                    tail, head = (other, key) if relation is _JOINS else (key, other)
                    edge = Edge(tail, head, tie, via, other if first else None)
                    outgoing[tail].append(edge)
                    if first:
                        self.strict_edges.append(edge)
                    if tie is not uses:
                        below[tail].append(head)
                        self._holders[head].append(tail)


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
