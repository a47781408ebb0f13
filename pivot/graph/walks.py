"""Walks over a cluster's graph: what can be reached, and by which chain."""

from collections import deque
from collections.abc import Callable, Iterable

from pivot.graph.model import ClusterGraph, Edge, EdgeKind
from pivot.objects.keys import Key
from pivot.providers.model import Anchor

IsOpen = Callable[[Edge], bool]


def origins(graph: ClusterGraph, starts: Iterable[Key], is_open: IsOpen) -> dict[Key, Key]:
    """All that can be reached, each with the nearest start."""
    found = {key: key for key in sorted(starts)}
    frontier = list(found)
    for key in frontier:
        for edge in graph.edges_from(key):
            if edge.head not in found and is_open(edge):
                found[edge.head] = found[key]
                frontier.append(edge.head)
    return found


def forest(graph: ClusterGraph, starts: Iterable[Key], is_open: IsOpen) -> dict[Key, Edge | None]:
    """All that can be reached, each with its most telling edge. Parents come before children.

    Nearly everything has its cluster's label, so the shortest chain would say little. Owners are
    followed first, then references, then a cluster's own references, then uses.
    """
    reached: dict[Key, Edge | None] = dict.fromkeys(sorted(starts))
    queues: tuple[deque[Edge], ...] = (deque(), deque(), deque(), deque())
    owned, held, labelled, used = queues

    from_part = {EdgeKind.OWNS: owned, EdgeKind.HOLDS: held, EdgeKind.USES: used}
    from_cluster = from_part | {EdgeKind.HOLDS: labelled}
    clusters = set(graph.where(lambda rule: rule.anchor is Anchor.CLUSTER))

    def offer(key: Key) -> None:
        queue_for = from_cluster if key in clusters else from_part
        for edge in graph.edges_from(key):
            if edge.head not in reached:
                queue_for[edge.kind].append(edge)

    for key in reached:
        offer(key)
    while queue := owned or held or labelled or used:
        edge = queue.popleft()
        if edge.head not in reached and is_open(edge):
            reached[edge.head] = edge
            offer(edge.head)
    return reached
