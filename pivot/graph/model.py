"""The graph of one cluster's objects. An edge points at what its tail takes along."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from enum import StrEnum
from functools import cached_property
from itertools import chain, groupby, repeat
from operator import attrgetter, itemgetter
from typing import NamedTuple

from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import GroupKind, Key, Obj, group_of
from pivot.objects.resources import Catalog
from pivot.providers import schemas
from pivot.providers.model import Control, Kind
from pivot.providers.references import Link, Relation
from pivot.providers.rules import Rules

SOURCE = "source"
TARGET = "target"


class EdgeKind(StrEnum):
    OWNS = "owns"
    HOLDS = "holds"
    USES = "uses"
    # These two lead from the target to the source, so only a `FleetGraph` has them.
    COPY_OF = "copy-of"
    # It has the name that a copy would have, but no mark says that it was copied from this object.
    SAME_NAME = "same-name"


_EDGE_KINDS = {
    Relation.USES: EdgeKind.USES,
    Relation.HOLDS: EdgeKind.HOLDS,
    Relation.JOINS: EdgeKind.HOLDS,
}


class Edge(NamedTuple):
    tail: Key
    head: Key
    kind: EdgeKind
    via: str
    # The end that must be complete on the target before the other is created, if either.
    first: Key | None = None


_HEAD = attrgetter("head")
_NOTHING: frozenset[Key] = frozenset()


class ClusterGraph:
    """One cluster as it was at one reading."""

    @in_bulk()
    def __init__(
        self, rules: Rules, name: str, objects: Mapping[Key, Obj], catalog: Catalog
    ) -> None:
        self.rules = rules
        self.name = name
        self.objects = dict(objects)
        self.catalog = catalog
        self._cluster_scoped: set[tuple[str, str]] = {
            kind for kind, served in catalog.kinds.items() if not served.preferred.namespaced
        }
        self._by_schema: dict[tuple[str, str], tuple[schemas.SchemaReference, ...]] = {
            kind: served.references for kind, served in catalog.kinds.items() if served.references
        }
        self.by_uid = {meta.uid(obj): key for key, obj in self.objects.items()}
        # References to objects that discovery has not seen.
        self.unresolved: dict[Key, list[Link]] = {}
        # Objects with an owner reference to such a one.
        self.orphans: set[Key] = set()
        # For each object that a reference calls shared, those that refer to it so.
        self.sharers: dict[Key, list[Key]] = {}
        # In a fixed order, so that "why" gives one answer however the lists arrived.
        self.keys = sorted(self.objects)
        self.by_kind = {
            GroupKind(*kind): list(keys) for kind, keys in groupby(self.keys, itemgetter(0, 1))
        }
        self.controls = self._controls()
        how = Control.UNSTOPPABLE
        self.unstoppable = frozenset(key for key, each in self.controls.items() if each is how)
        self._owners: dict[Key, list[Key]] = {}
        self._edges = _Adjacency(self._find_edges())
        self._anchors: dict[Key, frozenset[Key]] | None = None

    def refilled(self, objects: Mapping[Key, Obj]) -> "ClusterGraph | None":
        """The same graph over a newer reading, or None if an edge or a fate could differ."""
        if objects.keys() != self.objects.keys():
            return None
        for key, obj in objects.items():
            known = self.objects[key]
            if known is not obj and self._shape(key, known) != self._shape(key, obj):
                return None
        graph = copy.copy(self)
        graph.objects = dict(objects)
        return graph

    def _shape(self, key: Key, obj: Obj) -> object:
        """All of an object that its edges and its fate depend on."""
        links, control = self.links(key, obj), self.rules.control(obj)
        local = self.rules.why_local(obj)
        return meta.uid(obj), meta.owners(obj), meta.labels(obj), links, control, local

    @cached_property
    def allocators(self) -> frozenset[Key]:
        """The objects of an allocator's kind, and whatever a claim names as its pool."""
        pools = (
            self.resolve(link.to)
            for key in self.where(lambda rule: rule.pool)
            if (pool := self.rules.kind(key).pool)
            for link in pool.links(self.objects[key])
        )
        return frozenset(self.where(lambda rule: rule.allocator)) | (self.objects.keys() & pools)

    def links(self, key: Key, obj: Obj, rule: Kind | None = None) -> list[Link]:
        """The rules' links, and those that need the other objects or the kind's schema."""
        rule = rule or self.rules.kind(key)
        found = self.rules.links(obj, rule)
        if rule.links_among:
            found += rule.links_among(obj, self.objects)
        for selects in rule.selects:
            found += selects.links(obj, self.by_kind.get(selects.of, ()), self.objects)
        if self._by_schema and (references := self._by_schema.get(key[:2])):
            named = {link.via for link in found}
            found += (link for link in schemas.links(obj, references) if link.via not in named)
        return found

    def where(self, holds: Callable[[Kind], object]) -> list[Key]:
        """In order, the objects of those kinds whose rule passes the test."""
        kinds = filter(lambda kind: holds(self.rules.kind(kind)), self.by_kind)
        return [key for kind in kinds for key in self.by_kind[kind]]

    def with_rules(self) -> Iterator[tuple[Key, Kind]]:
        """In order, each object with the rule for its kind."""
        kinds = self.by_kind.items()
        return chain.from_iterable(zip(keys, repeat(self.rules.kind(kind))) for kind, keys in kinds)

    @property
    def strict_edges(self) -> Sequence[Edge]:
        """The edges that have a `first`."""
        return self._edges.strict

    def edges(self) -> Iterator[Edge]:
        return chain.from_iterable(self._edges.outgoing.values())

    def edges_from(self, key: Key) -> Sequence[Edge]:
        return self._edges.outgoing.get(key, ())

    def heads(self, tails: Iterable[Key]) -> set[Key]:
        """Where the edges from these objects lead."""
        edges = map(self._edges.outgoing.get, tails, repeat(()))
        return set(map(_HEAD, chain.from_iterable(edges)))

    def tails(self, heads: Set[Key]) -> set[Key]:
        """The objects that have an edge to one of these."""
        outgoing = self._edges.outgoing.items() if heads else ()
        return {tail for tail, edges in outgoing if not heads.isdisjoint(map(_HEAD, edges))}

    def edges_to(self, key: Key) -> Sequence[Edge]:
        return self._edges.incoming.get(key, ())

    def owners(self, key: Key) -> list[Key]:
        return self._owners[key]

    def above(self, key: Key) -> Sequence[Key]:
        """What owns or holds the object."""
        return self._edges.above.get(key, ())

    def dependents(self, key: Key) -> list[Key]:
        return [edge.head for edge in self.edges_from(key) if edge.kind is EdgeKind.OWNS]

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
        return set[Key]().union(*map(self._edges.below.get, keys, repeat(_NOTHING)))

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

    def _controls(self) -> dict[Key, Control]:
        controls: dict[Key, Control] = {}
        for kind, keys in self.by_kind.items():
            rule = self.rules.kind(kind)
            if rule.control_of:
                controls |= {key: rule.control_of(self.objects[key]) for key in keys}
            else:
                controls |= dict.fromkeys(keys, rule.control)
        return controls

    def _find_edges(self) -> Iterator[Edge]:
        """Also notes each object's owners, and the references that are shared or lead nowhere."""
        # Edges name an object by one and the same key, which makes every later look-up quicker.
        known = dict(zip(self.keys, self.keys, strict=True))
        links, by_uid = self.links, self.by_uid
        for key, rule in self.with_rules():
            obj = self.objects[key]
            owners = self._owners[key] = []
            for reference in meta.owners(obj):
                if owner := by_uid.get(reference.get("uid", "")):
                    owners.append(owner)
                    yield Edge(owner, key, EdgeKind.OWNS, "an owner reference")
                else:
                    self.orphans.add(key)
            for link in links(key, obj, rule):
                to, relation, via, _, first, shared = link
                if (kind := _EDGE_KINDS.get(relation)) is None:
                    continue
                other = known.get(to) or known.get(to := self.resolve(to))
                if shared:
                    self.sharers.setdefault(to, []).append(key)
                if other is None:
                    link = link if to is link.to else link._replace(to=to)
                    self.unresolved.setdefault(key, []).append(link)
                elif other is not key:
                    tail, head = (other, key) if relation is Relation.JOINS else (key, other)
                    yield Edge(tail, head, kind, via, other if first else None)


class _Adjacency:
    """Edges by their ends. Sets keep their members' hashes, so a walk over them is quick."""

    def __init__(self, edges: Iterable[Edge]) -> None:
        outgoing: dict[Key, list[Edge]] = defaultdict(list)
        below: dict[Key, set[Key]] = defaultdict(set)
        above: dict[Key, list[Key]] = defaultdict(list)
        self.strict: list[Edge] = []
        for edge in edges:
            tail, head, kind, _, first = edge
            outgoing[tail].append(edge)
            if kind is not EdgeKind.USES:
                below[tail].add(head)
                above[head].append(tail)
            if first:
                self.strict.append(edge)
        self.outgoing: Mapping[Key, Sequence[Edge]] = outgoing
        # What each object owns or holds, and the reverse.
        self.below: Mapping[Key, Set[Key]] = below
        self.above: Mapping[Key, Sequence[Key]] = above

    @cached_property
    def incoming(self) -> Mapping[Key, Sequence[Edge]]:
        """Built on demand, since most plans never ask."""
        incoming: dict[Key, list[Edge]] = defaultdict(list)
        for edge in chain.from_iterable(self.outgoing.values()):
            incoming[edge.head].append(edge)
        return incoming


def owner_key(dependent: Key, reference: Obj) -> Key:
    """The name that an owner reference gives, for an owner that may no longer exist."""
    group = group_of(reference.get("apiVersion", ""))
    return Key(group, reference.get("kind", ""), dependent.namespace, reference.get("name", ""))
