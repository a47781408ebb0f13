"""The pause phase: stops the source's controllers, and waits until they are quiet."""

import trio

from pivot.api.failures import FindingsError
from pivot.apply import detaching, pausing
from pivot.cluster.live import LiveCluster
from pivot.move.phases.model import Handover
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.plan import checks, pauses
from pivot.plan.detaching import plan_detach


async def detach(handover: Handover) -> None:
    await _detach_what_is_attached(handover)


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


async def detach_latecomers(handover: Handover) -> bool:
    """A host may have joined the fleet, or been attached again. Returns whether one had."""
    return handover.options.detach_hosts is not False and await _detach_what_is_attached(handover)


async def _detach_what_is_attached(handover: Handover) -> bool:
    allowances, run = handover.request.allowances, handover.journal.record.id
    hosts = [
        step.key
        for step in plan_detach(handover.work.plan.fates)
        if not (
            allowances.allows(checks.DETACH_FAILED, step.key) and _was_asked(handover, step.key)
        )
    ]
    if not hosts:
        return False
    await handover.note(frozen=True)
    if failed := await detaching.detach(handover.clusters, allowances, hosts, run):
        raise FindingsError("Not every host could be detached.", failed)
    return True


def _was_asked(handover: Handover, key: Key) -> bool:
    graph = handover.work.plan.fates.graph
    own = graph.rules.kind(key).detach
    return own is not None and own.annotation in meta.annotations(graph.objects[key])


async def _wait(handover: Handover, pending: pausing.Pending) -> list[Finding]:
    deadline = trio.current_time() + handover.clusters.limits.pause_timeout
    allowances, walker = handover.request.allowances, handover.walker
    return await pausing.wait_until_none(_source(handover), pending, allowances, walker, deadline)


def _source(handover: Handover) -> LiveCluster:
    assert handover.clusters.source is not None
    return handover.clusters.source
