"""Epochs: how often each Cluster and spare host has changed hands, and who has it now."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from pivot.graph.model import ClusterGraph
from pivot.objects.keys import Key

_LINEAGE_KEPT = 6


@dataclass(frozen=True, slots=True)
class Epoch:
    """What one cluster knows. A later object of the same name is another thing, with no epoch."""

    number: int
    # Whether this cluster manages it.
    here: bool
    # The UIDs that the object has had in any cluster, the newest last.
    lineage: tuple[str, ...]

    def concerns(self, uids: Set[str]) -> bool:
        return not uids.isdisjoint(self.lineage)


Epochs = Mapping[Key, Epoch]


def units(graph: ClusterGraph, anchors: Mapping[Key, frozenset[Key]]) -> list[Key]:
    """What changes hands as a whole: each Cluster, and each host that runs nothing for one."""
    return [
        key
        for key in graph.where(lambda rule: rule.anchor)
        if key not in anchors
        or ((is_idle := graph.rules.kind(key).is_idle) is not None and is_idle(graph.objects[key]))
    ]


def merged(earlier: Epoch | None, later: Epoch) -> Epoch:
    """Safe to repeat, and never turns the epoch of the same objects back."""
    uids = tuple(filter(None, later.lineage))
    if earlier is None or not earlier.concerns(set(uids)):
        return Epoch(later.number, later.here, uids)
    if earlier.number > later.number:
        return earlier
    lineage = (*(uid for uid in earlier.lineage if uid not in uids), *uids)
    return Epoch(later.number, later.here, lineage[-_LINEAGE_KEPT:])
