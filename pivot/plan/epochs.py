"""Epochs: how often each cluster and spare host has changed hands, and who has it now."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pivot.graph.fates import Fate, Fates
from pivot.graph.mapping import KeyMapping
from pivot.graph.model import ClusterGraph
from pivot.objects import meta
from pivot.objects.findings import Check, Finding
from pivot.objects.keys import Key, Obj

HANDED_OVER = Check(
    "handed-over",
    "Run the command from the side that manages it now. If both sides run, `pivot fence` the old.",
    overridable=False,
    local=True,
)

_LINEAGE_KEPT = 6


@dataclass(frozen=True, slots=True)
class Epoch:
    """What one cluster knows. A later object of the same name is another thing, with no epoch."""

    number: int
    # Whether this cluster is the managing side.
    here: bool
    # The UIDs that the object has had on any side, this side's last.
    lineage: tuple[str, ...]

    def is_of(self, obj: Obj) -> bool:
        return meta.uid(obj) in self.lineage


Epochs = Mapping[Key, Epoch]


def units(graph: ClusterGraph, anchors: Mapping[Key, frozenset[Key]]) -> list[Key]:
    """What changes hands as a whole: each cluster, and each host that runs nothing for one."""
    return sorted(
        key
        for key, obj in graph.objects.items()
        if (rule := graph.rules.kind(key)).anchor
        and (key not in anchors or (rule.is_idle is not None and rule.is_idle(obj)))
    )


def number_of(epochs: Epochs, key: Key, obj: Obj) -> int:
    epoch = epochs.get(key)
    return epoch.number if epoch and epoch.is_of(obj) else 0


def superseded(key: Key, obj: Obj, target_key: Key, source: Epochs, target: Epochs) -> Epoch | None:
    """The epoch by which the source's object is no longer the one that counts."""
    ours, theirs = source.get(key), target.get(target_key)
    if theirs and theirs.is_of(obj) and theirs.number > number_of(source, key, obj):
        return theirs
    return ours if ours and ours.is_of(obj) and not ours.here else None


def review_epochs(
    fates: Fates, mapping: KeyMapping, source: Epochs, target: Epochs
) -> Iterator[Finding]:
    graph = fates.graph
    for key in fates.having(Fate.MOVE) if source or target else ():
        if graph.rules.kind(key).anchor and (
            later := superseded(key, graph.objects[key], mapping.key(key), source, target)
        ):
            yield HANDED_OVER.on(key, f"it has been handed over since (epoch {later.number})")


def raised(earlier: Epoch | None, number: int, uids: tuple[str, str], *, here: bool) -> Epoch:
    """`uids` are the other side's, then this side's."""
    older = earlier.lineage if earlier and set(uids) & set(earlier.lineage) else ()
    lineage = (*(uid for uid in older if uid not in uids), *filter(None, uids))
    return Epoch(number, here, lineage[-_LINEAGE_KEPT:])
