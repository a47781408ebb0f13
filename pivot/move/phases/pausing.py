"""The pause phase: stops the source's controllers, and waits until they are quiet."""

import trio

from pivot.api.failures import FindingsError
from pivot.apply import pausing
from pivot.cluster.live import LiveCluster
from pivot.move.phases.model import Handover
from pivot.objects.findings import Finding
from pivot.plan import pauses


async def detach(handover: Handover) -> None:
    source, rules, run = _source(handover), handover.clusters.rules, handover.journal.record.id
    await handover.note(frozen=True)
    dag = pauses.plan_detach(handover.work.plan.fates)
    keys = [step.key for step in dag]
    failed = await handover.walker.run(dag, lambda s: pausing.detach(source, rules, s.key, run))
    failed = failed or await _wait(handover, lambda: pausing.attached(source, rules, keys))
    if failed:
        raise FindingsError("Not every host could be detached.", failed)


async def pause(handover: Handover) -> None:
    await handover.note(frozen=True)
    await pause_what_runs(handover)


async def pause_what_runs(handover: Handover) -> bool:
    """Returns whether the latest reading is out of date, because it had to pause or to wait."""
    source, rules, run = _source(handover), handover.clusters.rules, handover.journal.record.id
    fates = handover.work.plan.fates
    if dag := pauses.plan_pause(fates):
        await handover.note(frozen=True)
    if failed := await handover.walker.run(dag, lambda s: pausing.pause(source, rules, s.key, run)):
        raise FindingsError("The source could not be paused.", failed)
    unquiet = handover.request.allowances.mark(pausing.unquiet(fates, source))
    if not any(finding.blocks for finding in unquiet):
        return bool(dag)
    if busy := await _wait(handover, lambda: pausing.unquiet(fates, source)):
        seconds = handover.clusters.limits.pause_timeout
        raise FindingsError(
            f"The source's controllers have not stopped work after {seconds:g} s.", busy
        )
    return True


async def _wait(handover: Handover, pending: pausing.Pending) -> list[Finding]:
    deadline = trio.current_time() + handover.clusters.limits.pause_timeout
    allowances, walker = handover.request.allowances, handover.walker
    return await pausing.wait_until_none(_source(handover), pending, allowances, walker, deadline)


def _source(handover: Handover) -> LiveCluster:
    assert handover.clusters.source is not None
    return handover.clusters.source
