"""Whether the controllers run that a handover relies on, in either cluster."""

from datetime import UTC, datetime, timedelta

from pivot import tasks
from pivot.cluster.live import LiveCluster
from pivot.graph.model import ClusterGraph
from pivot.move.preflight import checks
from pivot.move.preflight.writes import PlannedWrites, Writes, listed
from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.objects.resources import LEASES
from pivot.plan import detaching
from pivot.plan.checks import NO_OPERATOR
from pivot.providers.model import Controller

_DEPLOYMENT = GroupKind("apps", "Deployment")
# A leader renews its Lease every few seconds. The rest allows for clocks that differ.
_RECENT = timedelta(minutes=5)


async def review_controllers(planned: PlannedWrites) -> list[Finding]:
    target = planned.target
    if target is None or Writes.UNPAUSE not in planned.writes:
        return []
    kinds = {key.group_kind for key in planned.placed}
    wanted = sorted({found for kind in kinds if (found := planned.rules.kind(kind).controller)})
    seen = await tasks.each(lambda controller: _runs(target, controller), wanted)
    if None in seen:
        message = (
            "pivot could not check whether the target's controllers run, "
            "because this user may not list leases or deployments"
        )
        return [checks.NOT_CHECKED.on(None, message)]
    absent = ", ".join(each.name for each, found in zip(wanted, seen, strict=True) if not found)
    message = f"the target has no leader Lease and no available Deployment for {absent}"
    return [checks.NO_CONTROLLERS.on(None, message)] if absent else []


async def review_detaching(planned: PlannedWrites) -> list[Finding]:
    if planned.source is None or Writes.UNPAUSE not in planned.writes:
        return []
    graph, hosts = planned.plan.fates.graph, detaching.leaving_attached(planned.plan.fates)
    # A host that is refused as it is needs no second finding.
    refused = {finding.key for finding in planned.plan.blocking}
    hosts = [key for key in hosts if key not in refused]
    return await review_hosts(planned.source, graph, hosts, planned.detach_hosts)


async def review_hosts(
    source: LiveCluster, graph: ClusterGraph, hosts: list[Key], detach_hosts: bool | None
) -> list[Finding]:
    """What stands in the way of detaching these hosts."""
    if detach_hosts is False:
        return list(detaching.review_left_attached(graph, hosts))
    findings = list(detaching.review_undetachable(graph, hosts))
    operators = {
        controller: detaching.service_of(graph, key)
        for key in detaching.detachable(graph, hosts)
        if (controller := graph.rules.kind(key).controller)
    }
    for controller, service in () if detach_hosts else operators.items():
        # Where pivot may not look, it tries, and the wait for the operator will tell.
        if await _runs(source, controller) is False:
            message = (
                f"the source's {service} still controls the hosts' power. Only {controller.name} "
                "can detach them, and the source has no leader Lease or available Deployment for it"
            )
            findings.append(NO_OPERATOR.on(None, message))
    return findings


async def _runs(cluster: LiveCluster, controller: Controller) -> bool | None:
    """None if this user may not look."""
    leases, deployments = await tasks.both(
        lambda: listed(cluster, LEASES.group_kind, name=controller.lease),
        lambda: listed(cluster, _DEPLOYMENT, name=controller.deployment),
    )
    if leases is None and deployments is None:
        return None
    return any(map(_is_held, leases or ())) or any(
        paths.get(each, "status.availableReplicas") for each in deployments or ()
    )


def _is_held(lease: Obj) -> bool:
    renewed = paths.get(lease, "spec.renewTime")
    return bool(renewed and paths.get(lease, "spec.holderIdentity")) and (
        datetime.now(UTC) - datetime.fromisoformat(renewed) < _RECENT
    )
