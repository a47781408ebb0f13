"""Both clusters as forests, folded so that a large fleet stays readable. A versioned JSON value."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from pivot.graph import walks
from pivot.graph.fates import Fate, Fates
from pivot.graph.fleet import FleetGraph, Node
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, Edge, EdgeKind
from pivot.graph.selection import Selection
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, Obj
from pivot.plan.copies import CopyState
from pivot.plan.model import Plan
from pivot.providers.model import Anchor

PICTURE_VERSION = 1

# Up to this many clusters with one fate get a tree each.
_CLUSTERS_APART = 3
_ON_TARGET = {CopyState.OURS: "staged", CopyState.STALE: "stale", CopyState.FOREIGN: "adopted"}


@dataclass(frozen=True, slots=True)
class _Forest:
    """One cluster, as it is drawn."""

    graph: ClusterGraph
    # Every object to draw, with the edge to its parent. Parents come first.
    parents: Mapping[Key, Edge | None]
    states: Mapping[Key, str]
    reason: Callable[[Key], str | None] = lambda _: None
    errors: Mapping[Key, list[str]] = field(default_factory=dict)


def draw(plan: Plan, fleet: FleetGraph, selection: Selection, apart: Callable[[Key], bool]) -> Obj:
    """Objects for which `apart` holds get a node of their own."""
    with in_bulk():
        picture = _Picture(fleet, apart)
        source = _source(plan, selection)
        picture.add(source)
        picture.add_needs(plan.fates, source)
        if target := fleet.clusters.get(TARGET):
            picture.add(_target(plan, target))
            picture.add_copies(plan, source)
    counts = Counter(plan.fates.of[key] for key in source.parents)
    return {
        "version": PICTURE_VERSION,
        "counts": {fate.value: counts[fate] for fate in Fate},
        "errors": len(plan.blocking),
        "nodes": picture.nodes,
        "edges": picture.edges,
    }


def _source(plan: Plan, selection: Selection) -> _Forest:
    fates = plan.fates
    graph = fates.graph
    going = set(fates.having(Fate.MOVE, Fate.COPY, Fate.DROP))
    shown = {
        key
        for key in fates.having(Fate.STAY)
        if selection.covers(key.namespace) or any(e.head in going for e in graph.edges_from(key))
    }
    parents: dict[Key, Edge | None] = {}
    for key in sorted(going):
        edge = fates.reached_by.get(key)
        parents[key] = edge if edge and edge.tail in going else None
    errors: dict[Key, list[str]] = {}
    for finding in plan.blocking:
        if finding.key:
            errors.setdefault(finding.key, []).append(finding.check.id)
    return _Forest(
        graph,
        parents | _spanning(graph, shown),
        {key: fate.value for key, fate in fates.of.items()},
        lambda key: fates.why(key) if fates.of[key] is not Fate.MOVE else None,
        errors,
    )


def _target(plan: Plan, graph: ClusterGraph) -> _Forest:
    copies = plan.copies
    keys = {key for key in graph.objects if key.namespace or key in copies.sources}
    states = {
        key: _ON_TARGET.get(copies.state(key), "resident")
        if key in copies.sources or copies.owned.covers(graph.objects[key])
        else "resident"
        for key in keys
    }
    errors: dict[Key, list[str]] = {}
    for finding in plan.blocking:
        if finding.key and states.get(key := copies.mapping.key(finding.key)) == "adopted":
            errors.setdefault(key, []).append(finding.check.id)
    return _Forest(graph, _spanning(graph, keys), states, errors=errors)


def _spanning(graph: ClusterGraph, keys: set[Key]) -> dict[Key, Edge | None]:
    """Trees under the clusters, then under the hosts, then under whatever else has no owner."""
    parents: dict[Key, Edge | None] = {}

    def grow(starts: Iterable[Key]) -> None:
        fresh = [key for key in starts if key not in parents]
        parents.update(
            walks.forest(graph, fresh, lambda e: e.head in keys and e.head not in parents)
        )

    for anchor in (Anchor.CLUSTER, Anchor.HOST):
        grow(key for key in keys if graph.rules.kind(key).anchor is anchor)
    rest = keys - parents.keys()
    grow(rest - graph.heads(rest))
    # Only cycles are left.
    for key in sorted(keys - parents.keys()):
        grow([key])
    return parents


class _Picture:
    def __init__(self, fleet: FleetGraph, apart: Callable[[Key], bool]) -> None:
        self._fleet = fleet
        self._apart = apart
        # Each node comes after its parent, and before its parent's next sibling.
        self.nodes: list[Obj] = []
        self.edges: list[Obj] = []
        self._node_of: dict[Node, Obj] = {}
        self._root_of: list[int] = []

    def add(self, forest: _Forest) -> None:
        children: dict[Key | None, list[Key]] = {}
        for key, edge in forest.parents.items():
            children.setdefault(edge and edge.tail, []).append(key)
        alone = _with_ancestors(filter(self._apart, forest.parents), forest.parents)
        roots = children.get(None, [])
        clusters = [k for k in roots if forest.graph.rules.kind(k).anchor is Anchor.CLUSTER]
        alike = Counter(forest.states[key] for key in clusters)
        alone |= {key for key in clusters if alike[forest.states[key]] <= _CLUSTERS_APART}
        stack: list[tuple[Obj | None, list[Key]]] = [
            (None, group) for group in reversed(_folded(roots, forest, alone))
        ]
        while stack:
            parent, group = stack.pop()
            node = self._group_node(forest, group, parent)
            below = [child for key in group for child in children.get(key, ())]
            stack += ((node, each) for each in reversed(_folded(below, forest, alone)))

    def add_needs(self, fates: Fates, forest: _Forest) -> None:
        """One edge from each other tree that needs a kept object."""
        seen = set()
        for key in forest.parents:
            for edge in forest.graph.edges_from(key):
                if fates.of[edge.head] is not Fate.COPY or fates.of[key] is Fate.COPY:
                    continue
                tail, head = (self._node_of[Node(SOURCE, end)]["id"] for end in (key, edge.head))
                pair = (self._root_of[tail], head)
                if pair[0] != self._root_of[head] and pair not in seen:
                    seen.add(pair)
                    self._add_edge(tail, head, edge.kind)

    def add_copies(self, plan: Plan, source: _Forest) -> None:
        counterparts = {key: self._fleet.counterpart(key) for key in plan.fates.carried}
        self._add_missing(plan, [key for key, edge in counterparts.items() if edge is None])
        # Only from the top of each tree of copies: the edges below it would say nothing new.
        pairs = set()
        for copy, original, *_ in filter(None, counterparts.values()):
            edge = source.parents[original]
            if not (edge and self._fleet.counterpart(edge.tail)):
                ends = Node(TARGET, copy), Node(SOURCE, original)
                pairs.add(tuple(self._node_of[end]["id"] for end in ends))
        for copy_node, original_node in sorted(pairs):
            self._add_edge(copy_node, original_node, EdgeKind.COPY_OF)

    def _add_missing(self, plan: Plan, originals: list[Key]) -> None:
        """A tree that goes would look the same on the target, so one node there stands for it."""
        roots = Counter(self._root_of[self._node_of[Node(SOURCE, key)]["id"]] for key in originals)
        for root, count in sorted(roots.items()):
            keys = [plan.copies.mapping.key(Key(**name)) for name in self.nodes[root]["objects"]]
            node = self._node(TARGET, keys, "arrives", None)
            node["arriving"] = count
            self._add_edge(node["id"], root, EdgeKind.COPY_OF)

    def _add_edge(self, tail: int, head: int, kind: EdgeKind) -> None:
        self.edges.append({"from": tail, "to": head, "tie": kind.value})

    def _group_node(self, forest: _Forest, keys: list[Key], parent: Obj | None) -> Obj:
        first, edge = keys[0], forest.parents[keys[0]]
        node = self._node(forest.graph.name, keys, forest.states[first], parent)
        reasons = set(map(forest.reason, keys))
        node["reason"] = reasons.pop() if len(reasons) == 1 else None
        node["tie"] = edge and edge.kind.value
        node["errors"] = sorted(set(forest.errors.get(first, ())))
        self._node_of.update((Node(forest.graph.name, key), node) for key in keys)
        return node

    def _node(self, cluster: str, keys: list[Key], state: str, parent: Obj | None) -> Obj:
        number = len(self.nodes)
        self._root_of.append(self._root_of[parent["id"]] if parent else number)
        self.nodes.append(
            {
                "id": number,
                "cluster": cluster,
                "parent": parent["id"] if parent else None,
                "tie": None,
                "state": state,
                "reason": None,
                "errors": [],
                "objects": [key.to_json() for key in keys],
            }
        )
        return self.nodes[-1]


def _folded(keys: list[Key], forest: _Forest, alone: set[Key]) -> list[list[Key]]:
    """Siblings of one kind and state make one group. One with an error stands out from them."""
    groups: dict[tuple[object, ...], list[Key]] = {}
    for key in sorted(keys):
        errors = frozenset(forest.errors.get(key, ()))
        likeness = (key,) if key in alone else (key.group, key.kind, forest.states[key], errors)
        groups.setdefault(likeness, []).append(key)

    def place(group: list[Key]) -> tuple[object, ...]:
        first = group[0]
        anchor = forest.graph.rules.kind(first).anchor
        stays = forest.states[first] in (Fate.STAY, "resident")
        return (anchor is None, anchor is not Anchor.CLUSTER, stays, first.kind, first)

    return sorted(groups.values(), key=place)


def _with_ancestors(keys: Iterable[Key], parents: Mapping[Key, Edge | None]) -> set[Key]:
    found: set[Key] = set()
    for key in keys:
        while key not in found:
            found.add(key)
            if edge := parents[key]:
                key = edge.tail
    return found
