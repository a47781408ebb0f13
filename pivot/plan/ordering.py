"""The order in which objects are created. They are deleted in the reverse."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import IntEnum

from pivot.graph.model import ClusterGraph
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


# An enum's members are slow to look up, and these are wanted for every object.
_GUARD, _OWNER, _HOLDER = Need.GUARD, Need.OWNER, Need.HOLDER
_THROUGH_ANCHOR = Control.THROUGH_ANCHOR
_USUAL_DEPTH = 16


@dataclass(frozen=True, slots=True)
class Ordering:
    # For each object, those that come before it.
    after: dict[Key, dict[Key, Need]]
    # For each object, the owners that come after it, so their references need a step of their own.
    late_owners: dict[Key, set[Key]]


def order(
    graph: ClusterGraph, keys: Set[Key], anchors: Mapping[Key, Set[Key]], *, removing: bool = False
) -> Ordering:
    after = {key: _above(graph, key, keys, anchors) for key in graph.keys if key in keys}
    for earlier, later in _whole_first(graph, keys):
        if earlier != later and earlier in keys and later in keys:
            after[later][earlier] = min(Need.COMPLETE, after[later].get(earlier, Need.COMPLETE))
    for key in graph.where(lambda rule: removing and rule.outlives_anchor):
        if key in after:
            for anchor in after[key].keys() & anchors.get(key, ()):
                del after[key][anchor]
                after[anchor][key] = Need.GUARD
    if doubtful := _maybe_cyclic(after):
        _untangle(after, doubtful)
    late_owners: dict[Key, set[Key]] = {}
    for key, earlier_ones in after.items():
        for owner in graph.owners(key):
            if owner not in earlier_ones and owner in after:
                late_owners.setdefault(key, set()).add(owner)
    return Ordering(after, late_owners)


def _above(
    graph: ClusterGraph, key: Key, keys: Set[Key], anchors: Mapping[Key, Set[Key]]
) -> dict[Key, Need]:
    """Its holders, owners and guards, each with the strongest need."""
    needs = dict.fromkeys(graph.holders(key), _HOLDER)
    for owner in graph.owners(key):
        needs[owner] = _OWNER
    if graph.controls[key] is _THROUGH_ANCHOR:
        for anchor in anchors.get(key, ()):
            needs[anchor] = _GUARD
    needs.pop(key, None)
    return needs if needs.keys() <= keys else {k: need for k, need in needs.items() if k in keys}


def _whole_first(graph: ClusterGraph, keys: Set[Key]) -> Iterator[tuple[Key, Key]]:
    """Pairs of which the first must be whole before the second is created."""
    for tail, head, _, _, first in graph.strict_edges:
        yield (tail, head) if first == tail else (head, tail)
    unstoppable = graph.unstoppable & keys
    late = {key for key in unstoppable if graph.rules.kind(key).last}
    yield from ((other, key) for key in late for other in keys if other not in late)
    # Its controller acts at once, so everything that it could look at must be there.
    for key in keys if unstoppable else ():
        for edge in graph.edges_from(key):
            if key in unstoppable:
                yield edge.head, key
            elif edge.head in unstoppable:
                yield key, edge.head


def _maybe_cyclic(after: Mapping[Key, Mapping[Key, Need]]) -> list[Key]:
    """All that lies on a cycle, with what is behind one or very deep. Mostly that is nothing."""
    placed: set[Key] = set()
    left = list(after)
    for _ in range(_USUAL_DEPTH):
        waiting, left = left, []
        for key in waiting:
            if placed.issuperset(after[key]):
                placed.add(key)
            else:
                left.append(key)
        if len(left) == len(waiting):
            break
    return left


def _untangle(after: dict[Key, dict[Key, Need]], doubtful: list[Key]) -> None:
    # It is slow to import, and most runs never come here.
    import networkx as nx

    tangled: nx.DiGraph[Key] = nx.DiGraph()
    tangled.add_edges_from((earlier, key) for key in doubtful for earlier in after[key])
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
