"""Divides a fleet into waves of clusters that can change hands without each other."""

from collections.abc import Container, Iterable, Iterator, Mapping, Set

from pivot.graph.fates import Fate, Fates
from pivot.graph.model import ClusterGraph, EdgeKind
from pivot.graph.walks import origins
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key
from pivot.providers.model import Anchor, Control

# Stands for spare hosts, and for all else that moves although no cluster takes it along.
_THE_REST = Key("", "", "", "")


@in_bulk()
def divide(fates: Fates, size: int) -> list[tuple[Key, ...]]:
    """The clusters of each wave. The last wave also takes all that no cluster does.

    Clusters that share an object which must not run twice stay together, even beyond `size`.
    """
    graph = fates.graph
    moving = fates.having(Fate.MOVE)
    clusters = [key for key in moving if graph.rules.kind(key).anchor is Anchor.CLUSTER]
    homes: dict[Key, set[Key]] = {}
    for cluster in clusters:
        for part in graph.parts([cluster]):
            homes.setdefault(part, set()).add(cluster)

    from networkx.utils import UnionFind

    together: UnionFind[Key] = UnionFind()
    first_taker: dict[Key, Key] = {}

    def take(unit: Key, starts: Iterable[Key]) -> None:
        for key in _taken_along(fates, unit, starts, homes):
            other = first_taker.setdefault(key, unit)
            if other != unit and not _can_be_shared(fates, key):
                together.union(unit, other)

    for cluster in clusters:
        take(cluster, [cluster])
    rest = [key for key in moving if key not in first_taker]
    take(_THE_REST, rest)

    groups: dict[Key, list[Key]] = {}
    for cluster in clusters:
        groups.setdefault(together[cluster], []).append(cluster)
    last = groups.pop(together[_THE_REST], [])
    waves: list[tuple[Key, ...]] = []
    for group in groups.values():
        if waves and len(waves[-1]) + len(group) <= size:
            waves[-1] += tuple(group)
        else:
            waves.append(tuple(group))
    return [*waves, tuple(last)] if rest or not waves else waves


class Territories:
    """Which parts of other Clusters and spares a wave can be planned without."""

    @in_bulk()
    def __init__(self, graph: ClusterGraph) -> None:
        self._graph = graph
        units = set(graph.where(lambda rule: rule.anchor)) - graph.anchors().keys()
        self._of_units = frozenset(graph.parts(units))
        self._of_no_unit = self._reached(graph.objects.keys() - self._of_units)
        self._users: dict[Key, list[Key]] = {}
        for edge in graph.edges():
            self._users.setdefault(edge.head, []).append(edge.tail)
        # Such an object may yet be fetched by its name.
        self._unseen: set[Key] = set()
        for tail, links in graph.unresolved.items():
            for link in links:
                self._unseen.add(link.to)
                self._users.setdefault(link.to, []).append(tail)

    def around(self, wave: Iterable[Key]) -> set[Key]:
        """All that the wave may take along, and whatever any of that is a part of."""
        found = frontier = self._reached(wave) | self._of_no_unit
        while frontier := set[Key]().union(*map(self._graph.above, frontier)) - found:
            found = found | frontier
        return found

    def beyond(self, around: Set[Key]) -> frozenset[Key]:
        return self._of_units - around

    def used_by(self, others: Container[Key], around: Set[Key]) -> frozenset[Key]:
        return frozenset(
            key
            for key in self._unseen.union(around)
            if any(user in others for user in self._users.get(key, ()))
        )

    def _reached(self, starts: Iterable[Key]) -> set[Key]:
        return set(origins(self._graph, starts, lambda _: True))


def _taken_along(
    fates: Fates, unit: Key, starts: Iterable[Key], homes: Mapping[Key, set[Key]]
) -> Iterator[Key]:
    """What would go if the unit went alone: another cluster's part only if it is used."""
    frontier = list(starts)
    found = set(frontier)
    for key in frontier:
        yield key
        for _, head, kind, *_ in fates.graph.edges_from(key):
            is_open = kind is EdgeKind.USES or head not in homes or unit in homes[head]
            if is_open and head not in found and fates.of[head] is not Fate.STAY:
                found.add(head)
                frontier.append(head)


def _can_be_shared(fates: Fates, key: Key) -> bool:
    """Whether the source and the target can each run one."""
    rule, control = fates.graph.rules.kind(key), fates.graph.controls[key]
    if (
        rule.anchor
        or key in fates.graph.allocators
        or rule.one_shot
        or control is Control.UNSTOPPABLE
    ):
        return False
    return control is not Control.THROUGH_ANCHOR or key not in fates.anchors
