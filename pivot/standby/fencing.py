"""`fence`: on a source that has come back, pauses what was handed over while it was away."""

from dataclasses import replace

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError, StepDeclinedError, after_writing
from pivot.api.specs import MoveOptions
from pivot.apply import pausing
from pivot.cluster.live import LiveCluster
from pivot.errors import UsageError
from pivot.graph.model import SOURCE
from pivot.kube import DeniedError
from pivot.move.session import Session, open_session
from pivot.objects import marks
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj
from pivot.plan import checks, pauses
from pivot.plan.standby import NOT_FENCED
from pivot.plan.steps import Action, Phase, Step
from pivot.standby.becoming import demote
from pivot.standby.fence_survey import Survey, survey
from pivot.state.epochs import record_epochs

FENCE_VERSION = 1


async def fence(options: MoveOptions, controls: Controls, *, dry_run: bool = False) -> Obj:
    """Returns the report, whose outcome is "incomplete" if both clusters still run something."""
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give the managing cluster with --to-kubeconfig.")
    started = trio.current_time()
    with controls.stop.watching():
        async with open_session(options, controls) as session:
            source, target = session.source, session.target
            assert source is not None and target is not None
            controls.listener(PhaseStarted(Phase.DISCOVER))
            found = await survey(session, source, target)
            if found.has_work and not dry_run:
                found = await _stop(session, source, target, found)
            elif not dry_run:
                await record_epochs(target, found.target_news)
    blocking = [each for each in found.findings if each.blocks]
    refused = any(each.check is not NOT_FENCED for each in blocking) and not found.has_work
    if refused or (dry_run and blocking):
        raise ChecksRefusedError(found.findings)
    back = session.commands.swapped
    return {
        "version": FENCE_VERSION,
        "outcome": "checked" if dry_run else "incomplete" if blocking else "fenced",
        "source": source.identity.server,
        "target": target.identity.server,
        "fenced": [{"object": each.source.to_json(), "epoch": each.epoch} for each in found.lost],
        "paused": len(found.running),
        "endedRuns": [record.id for record in found.ended],
        "seconds": round(trio.current_time() - started, 3),
        "findings": [finding.to_json() for finding in found.findings],
        "nextSteps": [
            f"To keep the old source as the standby, run {back.of('sync')}.",
            f"To give it the fleet back, then run {back.of('failover')}.",
        ]
        if found.lost and not (dry_run or blocking)
        else [],
    }


async def _stop(
    session: Session, source: LiveCluster, target: LiveCluster, found: Survey
) -> Survey:
    """Returns the survey that it has carried out."""
    async with replace(session, stores=session.stores[:1]).leasing() as leases:
        locked: set[str] = set()
        while not locked or not locked >= _namespaces(found):
            locked |= _namespaces(found)
            await leases.cover({SOURCE: locked}, patience=30)
            # Whoever held the Leases may have finished a run, or fenced.
            found = await survey(session, source, target)
        await _pause(session, source, found)
        await record_epochs(target, found.target_news)
        await record_epochs(source, found.source_news)
        if found.demoted or found.counterparts:
            await demote(source, found.graph, target.identity, found.counterparts, found.demoted)
        if found.ended:
            with after_writing("The source is paused, but its unfinished run is not ended."):
                await _end(session, source, found)
    return found


def _namespaces(found: Survey) -> set[str]:
    touched = (name for record in found.ended for name in record.namespaces[SOURCE])
    return {*touched, *(key.namespace for key in (*found.stopped, *found.source_news))}


async def _pause(session: Session, source: LiveCluster, found: Survey) -> None:
    rules = session.rules

    def fenced(obj: Obj) -> Obj:
        pause = rules.of(obj).pause
        assert pause is not None
        return pause.applied(pause.without_pause(obj), marks.FENCE)

    # One host that cannot be paused must not keep its cluster running.
    async def pause(step: Step) -> None:
        try:
            await source.edit(step.key, fenced)
        except (DeniedError, StepDeclinedError) as error:
            failed.append(checks.STEP_FAILED.on(step.key, error.cause))

    session.controls.listener(PhaseStarted(Phase.PAUSE))
    failed: list[Finding] = []
    dag = pauses.ranked(found.graph, found.running, Phase.PAUSE, Action.PAUSE)
    failed += await session.walker.run(dag, pause, persist=True)
    if failed:
        raise FindingsError("Not everything could be paused on the old source.", failed)


async def _end(session: Session, source: LiveCluster, found: Survey) -> None:
    """Such a run can be neither resumed nor undone, so what it paused and never handed over would
    have no manager."""
    rules, runs = session.rules, frozenset(record.id for record in found.ended)
    graph = await session.read_graph(source, _namespaces(found))
    dag = pauses.plan_unpause(graph, runs, Phase.UNPAUSE, but=frozenset(found.stopped))
    if failed := await session.walker.run(
        dag, lambda step: pausing.unpause(source, rules, step.key, runs), persist=True
    ):
        raise FindingsError("Not everything that was kept could be unpaused.", failed)
    # The source's record last, since it is what brings a later fence back here.
    for store in reversed(session.stores):
        await tasks.each(store.close, found.ended)
