"""Epochs: how often each Cluster and spare host has changed hands, and who has it now."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from pivot.graph.model import ClusterGraph
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.plan import checks

_LINEAGE_KEPT = 6
# What fits in a ConfigMap: a namespace's epochs, and the record of a run or of a standby.
MOST_IN_A_NAMESPACE, MOST_IN_A_RECORD = 6_000, 15_000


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


def review_size(keys: Set[Key]) -> Iterator[Finding]:
    """For the units that one run or one standby would have on record."""
    counts = Counter(key.namespace for key in keys)
    if len(keys) > MOST_IN_A_RECORD:
        yield _too_large("the fleet", len(keys), MOST_IN_A_RECORD)
    for namespace, count in sorted(counts.items()):
        if count > MOST_IN_A_NAMESPACE:
            yield _too_large(f"the namespace {namespace}", count, MOST_IN_A_NAMESPACE)


def _too_large(what: str, count: int, most: int) -> Finding:
    return checks.TOO_LARGE.on(
        None, f"{what} has {count:,} Clusters and spare hosts, and pivot can record {most:,}"
    )
