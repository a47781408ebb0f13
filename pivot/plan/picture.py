"""Both clusters as forests, folded so that a large fleet stays readable. A versioned JSON value."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from pivot.graph.fates import Fate, Fates
from pivot.graph.model import SOURCE, TARGET, ClusterGraph, Edge, EdgeKind
from pivot.graph.selection import Selection
from pivot.graph.walks import forest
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
class _Side:
    graph: ClusterGraph
    # Every object to draw, with the edge to its parent. Parents come first.
    parents: Mapping[Key, Edge | None]
    states: Mapping[Key, str]
    reason: Callable[[Key], str | None] = lambda _: None
    errors: Mapping[Key, list[str]] = field(default_factory=dict)


def draw(
    plan: Plan,
    target: ClusterGraph | None,
    selection: Selection,
    apart: Callable[[Key], bool],
) -> Obj:
    """Objects for which `apart` holds get a node of their own."""
    with in_bulk():
        picture = _Picture(apart)
        source = _source(plan, selection)
        picture.add(source)
        picture.add_needs(plan.fates, source)
        if target:
            picture.add(_target(plan, target))
            picture.add_arrivals(plan, source)
    counts = Counter(plan.fates.of[key] for key in source.parents)
    return {
        "version": PICTURE_VERSION,
        "counts": {fate.value: counts[fate] for fate in Fate},
        "errors": len(plan.blocking),
        "nodes": picture.nodes,
        "edges": picture.edges,
    }


def _source(plan: Plan, selection: Selection) -> _Side:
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
    return _Side(
        graph,
        parents | _spanning(graph, shown),
        {key: fate.value for key, fate in fates.of.items()},
        lambda key: fates.why(key) if fates.of[key] is not Fate.MOVE else None,
        errors,
    )


def _target(plan: Plan, graph: ClusterGraph) -> _Side:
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
    return _Side(graph, _spanning(graph, keys), states, errors=errors)


def _spanning(graph: ClusterGraph, keys: set[Key]) -> dict[Key, Edge | None]:
    """Trees under the clusters, then under the hosts, then under whatever else has no owner."""
    parents: dict[Key, Edge | None] = {}

    def grow(starts: Iterable[Key]) -> None:
        fresh = [key for key in starts if key not in parents]
        parents.update(forest(graph, fresh, lambda e: e.head in keys and e.head not in parents))

    for anchor in (Anchor.CLUSTER, Anchor.HOST):
        grow(key for key in keys if graph.rules.kind(key).anchor is anchor)
    rest = keys - parents.keys()
    grow(rest - graph.heads(rest))
    # Only cycles are left.
    for key in sorted(keys - parents.keys()):
        grow([key])
    return parents


class _Picture:
    def __init__(self, apart: Callable[[Key], bool]) -> None:
        self._apart = apart
        # Each node comes after its parent, and before its parent's next sibling.
        self.nodes: list[Obj] = []
        self.edges: list[Obj] = []
        self._node_of: dict[tuple[str, Key], Obj] = {}
        self._root_of: list[int] = []

    def add(self, side: _Side) -> None:
        children: dict[Key | None, list[Key]] = {}
        for key, edge in side.parents.items():
            children.setdefault(edge and edge.tail, []).append(key)
        alone = _with_ancestors(filter(self._apart, side.parents), side.parents)
        roots = children.get(None, [])
        clusters = [k for k in roots if side.graph.rules.kind(k).anchor is Anchor.CLUSTER]
        alike = Counter(side.states[key] for key in clusters)
        alone |= {key for key in clusters if alike[side.states[key]] <= _CLUSTERS_APART}
        stack: list[tuple[Obj | None, list[Key]]] = [
            (None, group) for group in reversed(_folded(roots, side, alone))
        ]
        while stack:
            parent, group = stack.pop()
            node = self._group_node(side, group, parent)
            below = [child for key in group for child in children.get(key, ())]
            stack += ((node, each) for each in reversed(_folded(below, side, alone)))

    def add_needs(self, fates: Fates, side: _Side) -> None:
        """One edge from each other tree that needs a kept object."""
        seen = set()
        for key in side.parents:
            for edge in side.graph.edges_from(key):
                if fates.of[edge.head] is not Fate.COPY or fates.of[key] is Fate.COPY:
                    continue
                tail, head = (self._node_of[SOURCE, end]["id"] for end in (key, edge.head))
                pair = (self._root_of[tail], head)
                if pair[0] != self._root_of[head] and pair not in seen:
                    seen.add(pair)
                    self.edges.append({"from": tail, "to": head, "tie": edge.kind.value})

    def add_arrivals(self, plan: Plan, side: _Side) -> None:
        """A tree that goes would look the same on the target, so one node there stands for it."""
        copies = plan.copies
        missing = Counter(
            self._root_of[self._node_of[SOURCE, source]["id"]]
            for key, source in copies.sources.items()
            if copies.state(key) is CopyState.MISSING
        )
        for root, count in sorted(missing.items()):
            original = self.nodes[root]
            keys = [copies.mapping.key(Key(**name)) for name in original["objects"]]
            node = self._node(TARGET, keys, "arrives", None) | {"arriving": count}
            self.nodes[-1] = node
            self.edges.append({"from": node["id"], "to": root, "tie": EdgeKind.COPY_OF.value})
        pairs = set()
        for key, source in copies.sources.items():
            if copy := self._node_of.get((TARGET, key)):
                edge = side.parents[source]
                above = edge and self._node_of.get((TARGET, copies.mapping.key(edge.tail)))
                if not above:
                    pairs.add((copy["id"], self._node_of[SOURCE, source]["id"]))
        self.edges += (
            {"from": a, "to": b, "tie": EdgeKind.COPY_OF.value} for a, b in sorted(pairs)
        )

    def _group_node(self, side: _Side, keys: list[Key], parent: Obj | None) -> Obj:
        first, edge = keys[0], side.parents[keys[0]]
        node = self._node(side.graph.name, keys, side.states[first], parent)
        reasons = set(map(side.reason, keys))
        node["reason"] = reasons.pop() if len(reasons) == 1 else None
        node["tie"] = edge and edge.kind.value
        node["errors"] = sorted(set(side.errors.get(first, ())))
        self._node_of.update(((side.graph.name, key), node) for key in keys)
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


def _folded(keys: list[Key], side: _Side, alone: set[Key]) -> list[list[Key]]:
    """Siblings of one kind and state make one group. One with an error stands out from them."""
    groups: dict[tuple[object, ...], list[Key]] = {}
    for key in sorted(keys):
        errors = frozenset(side.errors.get(key, ()))
        likeness = (key,) if key in alone else (key.group, key.kind, side.states[key], errors)
        groups.setdefault(likeness, []).append(key)

    def place(group: list[Key]) -> tuple[object, ...]:
        first = group[0]
        anchor = side.graph.rules.kind(first).anchor
        stays = side.states[first] in (Fate.STAY, "resident")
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
