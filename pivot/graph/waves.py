"""Divides a fleet into waves of clusters that can change hands without each other."""

from collections.abc import Iterable, Iterator, Mapping

from pivot.graph.fates import Fate, Fates
from pivot.graph.model import EdgeKind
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
