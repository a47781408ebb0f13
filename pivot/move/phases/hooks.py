"""The rows of the phase table that call hooks."""

from pivot.api.failures import FindingsError
from pivot.move.hooks.running import run_hooks
from pivot.move.phases import copying
from pivot.move.phases.model import Handover
from pivot.objects.findings import Finding
from pivot.plan.hooks import Point


async def before_pause(handover: Handover) -> None:
    await _require(handover, Point.BEFORE_PAUSE if handover.clusters.source else Point.SOURCE_DOWN)


async def before_commit(handover: Handover) -> None:
    await _require(handover, Point.BEFORE_COMMIT)
    # A hook may take minutes, and the commit must rest on a current reading.
    await copying.verify(handover)


async def after_unpause(handover: Handover) -> None:
    """A failure here keeps nothing from being finished."""
    handover.hook_failures = await _run(handover, Point.AFTER_UNPAUSE)


async def report(handover: Handover) -> None:
    """For a run that was finished earlier, this calls again what failed then."""
    if failures := handover.hook_failures or await _run(handover, Point.AFTER_UNPAUSE):
        again = "Run the same command again to call it again."
        raise FindingsError("A hook has failed after the handover.", failures, again)


async def _require(handover: Handover, point: Point) -> None:
    if failures := await _run(handover, point):
        raise FindingsError("A hook has failed.", failures)


async def _run(handover: Handover, point: Point) -> list[Finding]:
    listener = handover.clusters.controls.listener
    return await run_hooks(handover.request.hooks, point, handover.journal, listener)
