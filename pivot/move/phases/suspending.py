"""`--suspend-gitops`. The journal says where to look, and a mark on each says who suspended it."""

from collections.abc import Callable

from pivot.api.failures import FindingsError
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.move import preflight
from pivot.move.phases.model import Handover
from pivot.move.preflight import PlannedWrites, Writes
from pivot.objects.keys import Key, Obj
from pivot.plan.model import Plan
from pivot.plan.steps import Action, Dag, Phase, Step, in_order
from pivot.providers import gitops
from pivot.state.records import FAILOVER, Record


async def to_suspend(clusters: Clusters, plan: Plan, operation: str) -> dict[str, list[Key]]:
    planned = PlannedWrites(
        plan=plan,
        source=clusters.source,
        target=clusters.target,
        journals=(),
        selected=(),
        writes=Writes.FAILOVER if operation == FAILOVER else Writes.MOVE,
    )
    return await preflight.to_suspend(planned)


async def suspend(handover: Handover) -> None:
    record = handover.journal.record
    wanted = await to_suspend(handover.clusters, handover.work.plan, record.operation)
    recorded = {name: list(keys) for name, keys in record.suspended.items()}
    for name, keys in wanted.items():
        known = recorded.setdefault(name, [])
        known += [list(key) for key in keys if list(key) not in known]
    await handover.journal.update(suspended=recorded)
    for cluster in handover.clusters.live:
        dag = in_order(Phase.SUSPEND, Action.SUSPEND, cluster.name, wanted.get(cluster.name, ()))
        await _edit(cluster, dag, lambda obj: gitops.suspended(obj, record.id), handover.walker)


async def resume(cluster: LiveCluster | None, record: Record, walker: Walker) -> None:
    if cluster:
        keys = [Key(*key) for key in reversed(record.suspended.get(cluster.name, ()))]
        served = (key for key in keys if not cluster.catalog.lacks(key.group_kind))
        dag = in_order(Phase.ROLLBACK, Action.RESUME, cluster.name, served)
        await _edit(cluster, dag, lambda obj: gitops.resumed(obj, record.id), walker)


async def _edit(
    cluster: LiveCluster, dag: Dag, change: Callable[[Obj], Obj], walker: Walker
) -> None:
    # These objects are no part of the fleet, and must not turn up in its graph.
    apart = cluster.with_own_inventory(cluster.name)

    async def perform(step: Step) -> None:
        await apart.inventory.read(step.key)
        await apart.edit(step.key, change)

    if failed := await walker.run(dag, perform):
        raise FindingsError(f"A GitOps object on the {cluster.name} could not be changed.", failed)
