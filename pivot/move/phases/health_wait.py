"""`--wait-healthy`, for every operation that hands a fleet to the target."""

from pivot.api.failures import FindingsError
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster.opened import Clusters
from pivot.move.phases.health import await_health
from pivot.plan.copies import OwnedCopies
from pivot.state.records import Record


async def require_health(
    clusters: Clusters, request: Request, record: Record, seconds: float | None
) -> None:
    if seconds is None:
        return
    assert clusters.target is not None
    unhealthy = await await_health(
        clusters.target,
        clusters.rules,
        record,
        OwnedCopies.of(record.id),
        request.allowances,
        walker_for(clusters),
        seconds,
    )
    if unhealthy:
        cause = f"The target's controllers have not taken over after {seconds:g} s."
        raise FindingsError(cause, unhealthy)
