"""The order in which objects are created. They are deleted in the reverse."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import IntEnum

from pivot.graph.model import ClusterGraph
from pivot.objects.keys import Key
from pivot.providers.model import Control

_USUAL_DEPTH = 16


class _Need(IntEnum):
    """Why one object comes before another. Where these form a cycle, the last gives way."""

    # The later one is paused through the earlier.
    GUARD = 0
    # The earlier one must be whole, status included.
    COMPLETE = 1
    OWNER = 2
    HOLDER = 3


@dataclass(frozen=True, slots=True)
class Ordering:
    # For each object, those that come before it. Its own keys are in such an order.
    after: dict[Key, set[Key]]
    # Those of them that must be whole by then, status included.
    after_whole: dict[Key, set[Key]]
    # For each object, the owners that come after it, so their references need a step of their own.
    late_owners: dict[Key, set[Key]]


def order(
    graph: ClusterGraph, keys: Set[Key], anchors: Mapping[Key, Set[Key]], *, removing: bool = False
) -> Ordering:
    needs = _Needs(graph, set(keys), anchors)
    if removing:
        needs.let_outlive()
    placed, doubtful = _placed(needs.after)
    if doubtful:
        placed |= {key: needs.after[key] for key in needs.untangle(doubtful)}
    late_owners = {
        key: late
        for key in needs.loosened
        if (late := (placed.keys() & graph.owners(key)) - placed[key])
    }
    whole = {key: earlier & placed[key] for key, earlier in needs.whole.items()}
    return Ordering(placed, whole, dict(sorted(late_owners.items())))


class _Needs:
    def __init__(
        self, graph: ClusterGraph, keys: set[Key], anchors: Mapping[Key, Set[Key]]
    ) -> None:
        self._graph = graph
        self._anchors = anchors
        self.after: dict[Key, set[Key]] = {}
        self.whole: dict[Key, set[Key]] = defaultdict(set)
        # Objects that no longer wait for all that is above them.
        self.loosened: set[Key] = set()
        # Pairs of an object and the anchor that is deleted before it.
        self._outliving: set[tuple[Key, Key]] = set()
        through_anchor = Control.THROUGH_ANCHOR
        for key, control in graph.controls.items():
            if key in keys:
                earlier = self.after[key] = keys.intersection(graph.above(key))
                if control is through_anchor and (guards := anchors.get(key)):
                    earlier |= keys.intersection(guards)
                if key in earlier:
                    self._drop(key, key)
        for first, later in _whole_first(graph, keys):
            if first != later and first in keys and later in keys:
                self.after[later].add(first)
                self.whole[later].add(first)

    def let_outlive(self) -> None:
        for key in self._graph.where(lambda rule: rule.outlives_anchor):
            for anchor in self.after.get(key, set()).intersection(self._anchors.get(key, ())):
                self._drop(anchor, key)
                self.after[anchor].add(key)
                self._outliving.add((key, anchor))

    def untangle(self, doubtful: list[Key]) -> Iterator[Key]:
        """Breaks every cycle among these objects, and returns them in order."""
        # It is slow to import, and most runs never come here.
        import networkx as nx

        tangled: nx.DiGraph[Key] = nx.DiGraph()
        tangled.add_nodes_from(doubtful)
        tangled.add_edges_from(
            [
                (earlier, key)
                for key in doubtful
                for earlier in self.after[key]
                if earlier in tangled
            ]
        )
        for component in list(nx.strongly_connected_components(tangled)):
            if len(component) > 1:
                for earlier, later in self._closing_cycles(component):
                    self._drop(earlier, later)
                    tangled.remove_edge(earlier, later)
        return nx.lexicographical_topological_sort(tangled)

    def _closing_cycles(self, component: set[Key]) -> Iterator[tuple[Key, Key]]:
        import networkx as nx

        inside = sorted(
            (self._why(earlier, later), earlier, later)
            for later in component
            for earlier in self.after[later] & component
        )
        granted: nx.DiGraph[Key] = nx.DiGraph()
        granted.add_nodes_from(component)
        for _, earlier, later in inside:
            if granted.has_edge(later, earlier) or nx.has_path(granted, later, earlier):
                yield earlier, later
            else:
                granted.add_edge(earlier, later)

    def _why(self, earlier: Key, later: Key) -> _Need:
        guarded = self._graph.controls[later] is Control.THROUGH_ANCHOR
        if (guarded and earlier in self._anchors.get(later, ())) or (
            (earlier, later) in self._outliving
        ):
            return _Need.GUARD
        if earlier in self.whole.get(later, ()):
            return _Need.COMPLETE
        return _Need.OWNER if earlier in self._graph.owners(later) else _Need.HOLDER

    def _drop(self, earlier: Key, later: Key) -> None:
        self.after[later].remove(earlier)
        self.loosened.add(later)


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


def _placed(after: Mapping[Key, set[Key]]) -> tuple[dict[Key, set[Key]], list[Key]]:
    """Puts them in order, but for what is on a cycle, behind one or very deep. Mostly none is."""
    placed: dict[Key, set[Key]] = {}
    done: set[Key] = set()
    left = list(after.items())
    for _ in range(_USUAL_DEPTH):
        waiting, left = left, []
        for item in waiting:
            key, earlier = item
            if earlier <= done:
                placed[key] = earlier
                done.add(key)
            else:
                left.append(item)
        if len(left) == len(waiting):
            break
    return placed, [key for key, _ in left]
