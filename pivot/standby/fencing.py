"""`fence`: on a source that has come back, pauses and detaches what was handed over since."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import trio

from pivot import tasks
from pivot.api.controls import Controls
from pivot.api.events import PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError, StepDeclinedError, after_writing
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import FenceSpec
from pivot.apply import detaching, pausing
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.cluster.whole_namespaces import read_namespaces
from pivot.graph.model import SOURCE
from pivot.kube import DeniedError
from pivot.move.opening import open_fleet
from pivot.move.preflight.controllers import review_hosts
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.plan import checks, pauses
from pivot.plan.detaching import detachable
from pivot.plan.standby import NOT_FENCED
from pivot.plan.steps import Action, Phase, Step
from pivot.standby.becoming import become_standby
from pivot.standby.fence_survey import Survey, survey
from pivot.state import baselines
from pivot.state.epochs import Transfer, record_epochs
from pivot.state.journals import Journals
from pivot.state.standby_store import Standbys


@dataclass(frozen=True, kw_only=True)
class FenceResult(Result):
    dry_run: bool
    source: str
    target: str
    # The Clusters and spares that the source has lost.
    fenced: Sequence[Transfer]
    # How many objects.
    paused: int
    detached: int
    ended_runs: Sequence[str]
    seconds: float
    findings: Sequence[Finding]
    next_steps: Sequence[str]

    @property
    def failures(self) -> list[Finding]:
        """Why both clusters still run something."""
        return [finding for finding in self.findings if finding.blocks]

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": "checked" if self.dry_run else "incomplete" if self.failures else "fenced",
            "source": self.source,
            "target": self.target,
            "fenced": [{"object": t.source.to_json(), "epoch": t.epoch} for t in self.fenced],
            "paused": self.paused,
            "detached": self.detached,
            "endedRuns": list(self.ended_runs),
            "seconds": round(self.seconds, 3),
            "findings": [finding.to_json() for finding in self.findings],
            "nextSteps": list(self.next_steps),
        }


async def fence(spec: FenceSpec, controls: Controls) -> FenceResult:
    spec.fleet.require_target("Give the managing cluster with --to-kubeconfig.")
    started, dry_run = trio.current_time(), spec.dry_run
    with controls.stop.watching():
        async with open_fleet(spec.fleet, controls) as (clusters, request):
            source, target = clusters.source, clusters.target
            assert source is not None and target is not None
            controls.listener(PhaseStarted(Phase.DISCOVER))
            found = await survey(clusters, request)
            if found.has_work and not dry_run:
                found, hosts = await _stop(clusters, request, spec, found)
            else:
                hosts = await _review_hosts(source, request, spec, found)
                if not dry_run:
                    await record_epochs(target, found.target_news)
            if not dry_run:
                await _discard_baselines(source, target)
    findings = [*found.findings, *hosts.findings]
    blocking = [each for each in findings if each.blocks]
    refused = any(each.check is not NOT_FENCED for each in blocking) and not found.has_work
    if refused or (dry_run and blocking):
        raise ChecksRefusedError(findings)
    back = request.commands.swapped
    way_on = [
        f"To keep the old source as the standby, run {back.of('sync')}.",
        f"To give it the fleet back, then run {back.of('failover')}.",
    ]
    return FenceResult(
        dry_run=dry_run,
        source=source.identity.server,
        target=target.identity.server,
        fenced=found.lost,
        paused=len(found.running),
        detached=len(hosts.detached),
        ended_runs=[record.id for record in found.ended],
        seconds=trio.current_time() - started,
        findings=findings,
        next_steps=way_on if found.lost and not (dry_run or blocking) else [],
    )


async def _discard_baselines(source: LiveCluster, target: LiveCluster) -> None:
    """Apart from the rest, so that a fence that was killed after its last record does it too."""
    if kept := await Standbys(source).of(target.identity):
        await baselines.discard(target, kept.data.adopted.keys())


class _Hosts(NamedTuple):
    detached: list[Key]
    findings: list[Finding]


async def _stop(
    clusters: Clusters, request: Request, spec: FenceSpec, found: Survey
) -> tuple[Survey, _Hosts]:
    """Returns the survey that it has carried out."""
    source, target = clusters.source, clusters.target
    assert source is not None and target is not None
    async with clusters.writing_only_to(source).leasing() as leases:
        leased: set[str] = set()
        while not leased or not leased >= _namespaces(found):
            leased |= _namespaces(found)
            await leases.cover({SOURCE: leased}, patience=30)
            # Whoever held the Leases may have finished a run, or fenced.
            found = await survey(clusters, request)
        await _pause(clusters, source, found)
        await record_epochs(target, found.target_news)
        await record_epochs(source, found.source_news)
        hosts = await _detach(clusters, request, await _review_hosts(source, request, spec, found))
        # A sync would overwrite the status by which the operator finds a host that is attached.
        is_quiet = not any(each.blocks for each in hosts.findings)
        if is_quiet and (found.to_standby or found.counterparts):
            uids = {meta.uid(found.graph.objects[key]) for key in found.counterparts}
            await become_standby(
                source,
                found.graph,
                target.identity,
                found.counterparts,
                found.to_standby,
                baselines=await baselines.read(target, uids),
            )
        if found.ended:
            with after_writing("The source is paused, but its unfinished run is not ended."):
                await _end(clusters, request, source, found)
    return found, hosts


async def _review_hosts(
    source: LiveCluster, request: Request, spec: FenceSpec, found: Survey
) -> _Hosts:
    """What would be detached."""
    findings = await review_hosts(source, found.graph, found.attached, spec.detach_hosts)
    is_off = spec.detach_hosts is False or any(f.check is checks.NO_OPERATOR for f in findings)
    hosts = [] if is_off else detachable(found.graph, found.attached)
    return _Hosts(hosts, request.allowances.mark(findings))


async def _detach(clusters: Clusters, request: Request, hosts: _Hosts) -> _Hosts:
    """After the pause, since the old controllers must not run while the operator takes its time."""
    failed = await detaching.detach(clusters, request.allowances, hosts.detached, marks.FENCE)
    left = {each.key for each in failed}
    return _Hosts([key for key in hosts.detached if key not in left], [*hosts.findings, *failed])


def _namespaces(found: Survey) -> set[str]:
    touched = (name for record in found.ended for name in record.namespaces[SOURCE])
    return {*touched, *(key.namespace for key in (*found.stopped, *found.source_news))}


async def _pause(clusters: Clusters, source: LiveCluster, found: Survey) -> None:
    rules = clusters.rules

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

    clusters.controls.listener(PhaseStarted(Phase.PAUSE))
    failed: list[Finding] = []
    dag = pauses.ranked(found.graph, found.running, Phase.PAUSE, Action.PAUSE)
    failed += await walker_for(clusters).run(dag, pause, persist=True)
    if failed:
        raise FindingsError("Not everything could be paused on the old source.", failed)


async def _end(clusters: Clusters, request: Request, source: LiveCluster, found: Survey) -> None:
    """Such a run can be neither resumed nor rolled back, so what it paused and never handed over
    would have no manager."""
    rules, runs = clusters.rules, frozenset(record.id for record in found.ended)
    graph = await read_namespaces(source, clusters.rules, request.allowances, _namespaces(found))
    dag = pauses.plan_unpause(graph, runs, Phase.UNPAUSE, but=frozenset(found.stopped))
    if failed := await walker_for(clusters).run(
        dag, lambda step: pausing.unpause(source, rules, step.key, runs), persist=True
    ):
        raise FindingsError(
            "Not everything that the source still manages could be unpaused.", failed
        )
    # The source's record last, since it is what brings a later fence back here.
    for store in reversed(Journals(clusters).stores):
        await tasks.each(store.close, found.ended)
