"""Whether all the new objects fit their namespaces' quotas. Each alone passes a dry run."""

from collections import Counter
from collections.abc import Iterator

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.move.preflight import checks
from pivot.move.preflight.writes import PlannedWrites, listed
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Obj, key_of
from pivot.objects.resources import CONFIG_MAPS, LEASES, Resource
from pivot.plan.convergence import stale_copies
from pivot.plan.copies import CopyState

_QUOTA = GroupKind("", "ResourceQuota")
# The run's record, its manifest, the epochs and the history.
_JOURNAL_OBJECTS = 4
# An API server writes a round count with one of these.
_MULTIPLES = {"k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}

# By namespace and resource: how many more objects there will be.
Growth = Counter[tuple[str, Resource]]


async def review_quotas(planned: PlannedWrites) -> list[Finding]:
    async def review(cluster: LiveCluster) -> list[Finding]:
        growth = _growth(planned, cluster)
        namespaces = sorted({namespace for namespace, _ in growth} - {""})
        # Without the right to list them, a full quota stops the run before its commit.
        quotas = await tasks.each(lambda name: listed(cluster, _QUOTA, name), namespaces)
        return [
            checks.QUOTA_EXCEEDED.on(
                key_of(quota), f"on the {cluster.name}, it leaves too little room", *short
            )
            for found in quotas
            for quota in found or ()
            if (short := list(_shortages(quota, growth)))
        ]

    # A run that has begun is counted in what is used.
    clusters = planned.journals if planned.dry_runs else ()
    return [finding for found in await tasks.each(review, clusters) for finding in found]


def _growth(planned: PlannedWrites, cluster: LiveCluster) -> Growth:
    growth: Growth = Counter()
    growth[cluster.state_namespace, CONFIG_MAPS] = _JOURNAL_OBJECTS
    growth[cluster.state_namespace, LEASES] = len(planned.plan.target_namespaces)
    if cluster is planned.target:
        for key in planned.written:
            if planned.placed[key] is not CopyState.OURS:
                growth[key.namespace, cluster.inventory.resource(key)] += 1
        for key in stale_copies(planned.plan.copies):
            growth[key.namespace, cluster.inventory.resource(key)] -= 1
    return +growth


def _shortages(quota: Obj, growth: Growth) -> Iterator[str]:
    hard, used = (paths.get(quota, f"status.{field}", {}) for field in ("hard", "used"))
    for (namespace, resource), more in growth.items():
        counted = f"count/{resource.plural}.{resource.group}".rstrip(".")
        names = (counted,) if resource.group else (counted, resource.plural)
        for name in names if namespace == key_of(quota).namespace else ():
            if name in hard and more > (room := _count(hard[name]) - _count(used.get(name, "0"))):
                yield f"{name}: {more:,} more are needed, and {max(room, 0):,} fit"


def _count(quantity: str) -> float:
    digits = quantity.rstrip("kKMGTPEi")
    suffix = quantity.removeprefix(digits)
    return int(float(digits)) * (_MULTIPLES.get(suffix, 10**12) if suffix else 1)
