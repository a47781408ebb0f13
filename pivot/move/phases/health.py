"""Waits for the target's controllers to show that they have taken the fleet over."""

import trio

from pivot.api.failures import FindingsError
from pivot.apply.health import wait_until_healthy
from pivot.apply.walker import walker_for
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.gaps import KINDS_NAMED, own_unavailable
from pivot.cluster.reading.sources import Scope
from pivot.cluster.reading.survey import read_graph
from pivot.graph.model import TARGET
from pivot.move.phases.model import Handover
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.plan import checks
from pivot.plan.allowances import Allowances
from pivot.plan.copies import OwnedCopies
from pivot.providers.model import Anchor
from pivot.providers.rules import Rules
from pivot.state.records import Record
from pivot.wording import joined


async def wait(handover: Handover) -> None:
    seconds = handover.options.wait_healthy
    assert seconds is not None
    await require_health(
        handover.clusters, handover.request.allowances, handover.journal.record, seconds
    )


async def require_health(
    clusters: Clusters, allowances: Allowances, record: Record, seconds: float
) -> None:
    if unhealthy := await _unhealthy_after(clusters, allowances, record, seconds):
        cause = f"The target's controllers have not taken over after {seconds:g} s."
        raise FindingsError(cause, unhealthy)


async def _unhealthy_after(
    clusters: Clusters, allowances: Allowances, record: Record, seconds: float
) -> list[Finding]:
    target, rules, owned = clusters.target, clusters.rules, OwnedCopies.of(record.id)
    assert target is not None
    deadline = trio.current_time() + seconds
    inventory = target.inventory
    kinds = [kind for kind in target.catalog.kinds if rules.kind(kind).unhealthy]
    scopes = {Scope(kind, name) for kind in kinds for name in record.namespaces[TARGET] if name}
    await inventory.scan(scopes, rules=rules)
    unseen = {scope.kind for scope in scopes & inventory.unlisted.keys()}
    blind = [*map(str, sorted(unseen)), *own_unavailable(inventory, rules)]
    if blind and not allowances.allows(checks.CANNOT_READ, None):
        message = f"could not list {joined(blind, KINDS_NAMED)} on the target"
        return [checks.CANNOT_READ.on(None, message)]
    allowed = {Key(*key) for key in record.excused}
    keys = [
        key
        for key, obj in inventory.objects.items()
        # A standby's copies bear its marks, not the run's. Those still paused are passed over.
        if key.group_kind in kinds and (record.standby or owned.covers(obj)) and key not in allowed
    ]
    await inventory.fetch(keys)
    kept_paused = await _kept_paused(target, rules, record, keys)
    running = [key for key in keys if key not in kept_paused]
    return await wait_until_healthy(
        target, rules, running, checks.TARGET_UNHEALTHY, allowances, walker_for(clusters), deadline
    )


async def _kept_paused(
    target: LiveCluster, rules: Rules, record: Record, keys: list[Key]
) -> set[Key]:
    """No controller will look at what its user keeps paused, or at a paused Cluster's hosts.

    Any other host that its Cluster's controller has paused is about to be unpaused.
    """
    objects = target.inventory.objects
    paused = {key for key in keys if key in objects and rules.is_paused(objects[key])}
    clusters = {key for key in paused if rules.kind(key).anchor is Anchor.CLUSTER}
    if not clusters:
        return paused
    # A kind that is out of sight can only make more objects count as running.
    graph = await read_graph(
        target.inventory, rules, TARGET, record.namespaces[TARGET], of_kinds=set()
    )
    return paused | {key for key, anchors in graph.anchors().items() if anchors & clusters}
