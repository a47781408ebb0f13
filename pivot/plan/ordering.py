"""The order in which objects are created. They are deleted in the reverse."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import IntEnum

from pivot.graph.model import ClusterGraph, Tie
from pivot.objects.keys import Key
from pivot.providers.model import Control


class Need(IntEnum):
    """Why one object comes before another. Where these form a cycle, the last gives way."""

    # The later one is paused through the earlier.
    GUARD = 0
    # The earlier one must be whole, status included.
    COMPLETE = 1
    OWNER = 2
    HOLDER = 3


_NEEDS = {Tie.OWNS: Need.OWNER, Tie.HOLDS: Need.HOLDER}


@dataclass(frozen=True, slots=True)
class Ordering:
    # For each object, those that come before it.
    after: dict[Key, dict[Key, Need]]
    # For each object, the owners that come after it, so their references need a step of their own.
    late_owners: dict[Key, set[Key]]


def order(
    graph: ClusterGraph, keys: Set[Key], anchors: Mapping[Key, Set[Key]], *, removing: bool = False
) -> Ordering:
    after: dict[Key, dict[Key, Need]] = {key: {} for key in keys}
    outliving = {key for key in keys if removing and graph.rules.kind(key).outlives_anchor}
    for earlier, later, need in _wishes(graph, keys, anchors):
        if later in outliving and earlier in anchors.get(later, ()):
            earlier, later, need = later, earlier, Need.GUARD
        needs = after[later]
        if earlier != later and need <= needs.get(earlier, need):
            needs[earlier] = need
    if unordered := _unordered(after):
        _untangle(after, unordered)
    late_owners: dict[Key, set[Key]] = {}
    for key, earlier_ones in after.items():
        for owner in graph.owners(key):
            if owner not in earlier_ones and owner in after:
                late_owners.setdefault(key, set()).add(owner)
    return Ordering(after, late_owners)


def _wishes(
    graph: ClusterGraph, keys: Set[Key], anchors: Mapping[Key, Set[Key]]
) -> Iterator[tuple[Key, Key, Need]]:
    control = {key: graph.rules.control(graph.objects[key]) for key in keys}
    unstoppable = {key for key, how in control.items() if how is Control.UNSTOPPABLE}
    late = {key for key in unstoppable if graph.rules.kind(key).last}
    yield from ((other, key, Need.COMPLETE) for key in late for other in keys if other not in late)
    for key, how in control.items():
        if how is Control.THROUGH_ANCHOR:
            for anchor in anchors.get(key, ()):
                if anchor in control:
                    yield anchor, key, Need.GUARD
        for _, head, tie, _, first in graph.edges_from(key):
            if head not in control:
                continue
            if need := _NEEDS.get(tie):
                yield key, head, need
            if first:
                yield first, head if first == key else key, Need.COMPLETE
            # Its controller acts at once, so everything that it could look at must be there.
            if unstoppable and (key in unstoppable or head in unstoppable):
                last, other = (key, head) if key in unstoppable else (head, key)
                yield other, last, Need.COMPLETE


def _unordered(after: Mapping[Key, Mapping[Key, Need]]) -> list[Key]:
    """What lies on a cycle or behind one. In most fleets that is nothing."""
    waiting = {key: len(earlier) for key, earlier in after.items()}
    followers: dict[Key, list[Key]] = {}
    for key, earlier in after.items():
        for other in earlier:
            followers.setdefault(other, []).append(key)
    ready = [key for key, count in waiting.items() if not count]
    for key in ready:
        for follower in followers.get(key, ()):
            waiting[follower] -= 1
            if not waiting[follower]:
                ready.append(follower)
    return [key for key, count in waiting.items() if count]


def _untangle(after: dict[Key, dict[Key, Need]], unordered: list[Key]) -> None:
    # It is slow to import, and most runs never come here.
    import networkx as nx

    tangled: nx.DiGraph[Key] = nx.DiGraph()
    tangled.add_edges_from((earlier, key) for key in unordered for earlier in after[key])
    for component in nx.strongly_connected_components(tangled):
        if len(component) > 1:
            _break_cycles(after, component)


def _break_cycles(after: dict[Key, dict[Key, Need]], component: set[Key]) -> None:
    import networkx as nx

    inside = sorted(
        (need, earlier, later)
        for later in component
        for earlier, need in after[later].items()
        if earlier in component
    )
    granted: nx.DiGraph[Key] = nx.DiGraph()
    granted.add_nodes_from(component)
    for _, earlier, later in inside:
        if granted.has_edge(later, earlier) or nx.has_path(granted, later, earlier):
            del after[later][earlier]
        else:
            granted.add_edge(earlier, later)
