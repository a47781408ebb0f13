"""The order in which objects are created. They are deleted in the reverse."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import IntEnum

import networkx as nx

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


@dataclass(frozen=True, slots=True)
class Ordering:
    # For each object, those that come before it.
    after: dict[Key, dict[Key, Need]]
    # For each object, the owners that come after it, so their references need a step of their own.
    late_owners: dict[Key, set[Key]]


def order(graph: ClusterGraph, keys: Set[Key], anchors: Mapping[Key, Set[Key]]) -> Ordering:
    wishes: nx.DiGraph[Key] = nx.DiGraph()
    for earlier, later, need in _wishes(graph, keys, anchors):
        known = wishes.get_edge_data(earlier, later)
        if earlier != later and (known is None or need < known["need"]):
            wishes.add_edge(earlier, later, need=need)
    for component in list(nx.strongly_connected_components(wishes)):
        if len(component) > 1:
            _break_cycles(wishes, component)
    after: dict[Key, dict[Key, Need]] = {key: {} for key in keys}
    for earlier, later, need in wishes.edges(data="need"):
        after[later][earlier] = need
    late_owners = {
        key: late
        for key in keys
        if (late := {owner for owner in graph.owners(key) if owner in keys} - after[key].keys())
    }
    return Ordering(after, late_owners)


def _wishes(
    graph: ClusterGraph, keys: Set[Key], anchors: Mapping[Key, Set[Key]]
) -> Iterator[tuple[Key, Key, Need]]:
    control = {key: graph.rules.control(graph.objects[key]) for key in keys}
    for key in keys:
        if control[key] is Control.THROUGH_ANCHOR:
            yield from (
                (anchor, key, Need.GUARD) for anchor in anchors.get(key, ()) if anchor in keys
            )
        for edge in graph.edges_from(key):
            head = edge.head
            if head not in keys:
                continue
            if edge.tie is not Tie.USES:
                yield key, head, Need.OWNER if edge.tie is Tie.OWNS else Need.HOLDER
            if edge.first:
                yield edge.first, head if edge.first == key else key, Need.COMPLETE
            # Its controller acts at once, so everything that it could look at must be there.
            if (control[key] is Control.UNSTOPPABLE) != (control[head] is Control.UNSTOPPABLE):
                last, other = (key, head) if control[key] is Control.UNSTOPPABLE else (head, key)
                yield other, last, Need.COMPLETE


def _break_cycles(wishes: "nx.DiGraph[Key]", component: set[Key]) -> None:
    inside = sorted(
        (data["need"], earlier, later)
        for earlier in component
        for later, data in wishes.succ[earlier].items()
        if later in component
    )
    granted: nx.DiGraph[Key] = nx.DiGraph()
    granted.add_nodes_from(component)
    for _, earlier, later in inside:
        if granted.has_edge(later, earlier) or nx.has_path(granted, later, earlier):
            wishes.remove_edge(earlier, later)
        else:
            granted.add_edge(earlier, later)
