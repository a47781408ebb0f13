"""The operation behind each action. Everything here runs in the operation's own thread."""

from dataclasses import replace
from datetime import datetime

from pivot.api.controls import Controls
from pivot.api.failures import BusyError
from pivot.api.results import Result
from pivot.api.specs import DrillSpec, FailoverSpec, MoveSpec, PlanSpec, SnapshotSpec, SyncSpec
from pivot.daemon.jobs import Job
from pivot.errors import RefusedError
from pivot.move.moving import move
from pivot.move.planning import plan_move
from pivot.move.results import MoveResult, Outcome
from pivot.move.rollback import rollback
from pivot.snapshots.drilling import drill
from pivot.snapshots.taking import move_after_backup, take
from pivot.standby.failover import PlannedFailoverResult, failover
from pivot.standby.syncing import sync


async def perform(job: Job, cluster: str, controls: Controls) -> Result:
    match spec := job.spec_from(cluster):
        case SnapshotSpec():
            return await take(spec, controls)
        case DrillSpec():
            return await drill(spec, controls)
        case SyncSpec():
            return await sync(spec, controls)
        case FailoverSpec():
            return await failover(spec, controls)
        case PlanSpec():
            return await plan_move(spec, controls)
        case MoveSpec():
            return await move_after_backup(spec, controls)


async def resume(job: Job, cluster: str, since: datetime, controls: Controls) -> Result:
    """Finishes a handover, but begins none."""
    spec = _handover(job, cluster)
    return await _finish(
        replace(spec, handover=replace(spec.handover, resume_since=since)), controls
    )


async def end_soon(job: Job, cluster: str, since: datetime, controls: Controls) -> MoveResult:
    """Gives a fleet its manager back by the shortest way: back before the commit, on after it."""
    spec = _handover(job, cluster)
    options = replace(spec.handover, wait_healthy=None, last_wave=True, resume_since=since)
    try:
        named = spec if isinstance(spec, MoveSpec) else MoveSpec(fleet=spec.fleet)
        return await rollback(named, controls)
    except BusyError:
        raise
    except RefusedError:
        result = await _finish(replace(spec, handover=options), controls)
    return result.handover if isinstance(result, PlannedFailoverResult) else result


def how_it_ended(result: MoveResult) -> str:
    committed = result.outcome in (Outcome.MOVED, Outcome.ALREADY_MOVED)
    wave = result.record.wave if result.record else None
    if wave and 0 < (moved := wave.number - (not committed)) < wave.of:
        return f"The target has {moved} of {wave.of} waves, and the source manages the rest."
    return "It had committed, and is finished." if committed else "It is rolled back."


def problem_in(result: Result) -> str:
    """Why the command would not exit 0. Empty if it would."""
    if not result.exit_code:
        return ""
    checks = sorted({finding.check.id for finding in result.failures})
    return f"These checks failed: {', '.join(checks)}." if checks else "It did not succeed."


def _handover(job: Job, cluster: str) -> MoveSpec | FailoverSpec:
    spec = job.spec_from(cluster)
    assert isinstance(spec, MoveSpec | FailoverSpec)
    return spec


async def _finish(
    spec: MoveSpec | FailoverSpec, controls: Controls
) -> MoveResult | PlannedFailoverResult:
    if isinstance(spec, MoveSpec):
        return await move(spec, controls)
    result = await failover(spec, controls)
    assert isinstance(result, PlannedFailoverResult)
    return result
