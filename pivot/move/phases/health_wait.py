"""`--wait-healthy`, for every operation that hands a fleet to the target."""

from pivot.api.failures import FindingsError
from pivot.move.phases.health import await_health
from pivot.move.session import Session
from pivot.plan.copies import OwnedCopies
from pivot.state.records import Record


async def require_health(session: Session, record: Record) -> None:
    if (seconds := session.options.wait_healthy) is None:
        return
    assert session.target is not None
    unhealthy = await await_health(
        session.target,
        session.rules,
        record,
        OwnedCopies.of(record.id),
        session.request.allowances,
        session.walker,
        seconds,
    )
    if unhealthy:
        cause = f"The target's controllers have not taken over after {seconds:g} s."
        raise FindingsError(cause, unhealthy)
