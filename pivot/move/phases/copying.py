"""The copy and verify phases: make the target match, until a fresh reading shows that it does."""

from pivot.api.failures import FindingsError
from pivot.apply.convergence import converge, still_differing
from pivot.cluster.reading.survey import Reading
from pivot.move.phases.commit import verified_by
from pivot.move.phases.model import Handover
from pivot.move.phases.pausing import detach_latecomers, pause_what_runs
from pivot.plan import checks, pauses
from pivot.state import standby_updates
from pivot.state.standby_store import Standbys

# Each round reads both clusters. More than one is needed only if something keeps writing.
_MOST_ROUNDS = 8


async def stage(handover: Handover) -> None:
    if await _converge(handover, frozen=False):
        await _read_again(handover, frozen=False)
        await _converge(handover, frozen=False)


async def copy_the_rest(handover: Handover) -> None:
    # If the source is not quiet yet, the verify phase copies once it is.
    is_quiet = handover.clusters.source is None or await _read_paused(handover)
    if is_quiet and _has_steps(handover):
        await _converge(handover, frozen=True)


async def verify(handover: Handover) -> None:
    """Ends with a reading of the paused and quiet source that leaves nothing to write."""
    work = handover.work
    for attempt in range(_MOST_ROUNDS):
        if not await _read_paused(handover):
            continue
        if not _has_steps(handover):
            work.show(work.plan.findings)
            handover.verified = verified_by(work.plan, work.precomputed)
            return
        if attempt < _MOST_ROUNDS - 1:
            await _converge(handover, frozen=True)
    running = pauses.plan_pause(work.plan.fates) if handover.clusters.source else {}
    raise FindingsError(
        "The copies could not be verified, because something keeps writing to paused objects.",
        [checks.SOURCE_UNPAUSED.on(step.key, "something keeps unpausing it") for step in running]
        or still_differing(work.plan, frozen=True),
    )


async def _read_paused(handover: Handover) -> bool:
    """Returns whether the source was paused and quiet. If it was not, it is now."""
    await _read_again(handover, frozen=True)
    if handover.clusters.source is None:
        return True
    return not (await detach_latecomers(handover) or await pause_what_runs(handover))


async def _read_again(handover: Handover, *, frozen: bool) -> None:
    handover.clusters.controls.stop.check()
    focused = frozen and handover.journal.record.wave is not None
    work = handover.work
    work.plan = await work.planner.plan(Reading.FOCUSED if focused else Reading.QUICK)
    if blocking := work.plan.blocking:
        raise FindingsError("The fleet changed, and no longer passes the checks.", blocking)


def _has_steps(handover: Handover) -> bool:
    plan = handover.work.plan
    return bool(plan.prune_steps()[1] or plan.write_steps(frozen=True))


async def _converge(handover: Handover, *, frozen: bool) -> bool:
    await handover.note(frozen=frozen)
    work, target, record = handover.work, handover.target, handover.journal.record
    selection = handover.request.selection
    async with standby_updates.rewriting(Standbys(target), record, work.plan, selection):
        return await converge(target, work.planner, work.plan, handover.walker, frozen=frozen)
