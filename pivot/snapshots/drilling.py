"""`drill`: proves that a snapshot restores, in a cluster where nothing comes of it."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

import trio

from pivot.api.controls import Controls
from pivot.api.events import Notice, PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError, StoppedError
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import DrillSpec
from pivot.apply.convergence import converge, still_differing
from pivot.apply.planner import planner_for
from pivot.apply.request import Request
from pivot.apply.walker import walker_for
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.survey import Reading
from pivot.cluster.run_leases import RunLeases
from pivot.errors import PivotError
from pivot.graph.fates import Fates
from pivot.graph.model import TARGET
from pivot.kube import Access
from pivot.move.history import read_history, rivals
from pivot.move.phases.rollback import roll_back_in
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj
from pivot.plan import checks, standby
from pivot.plan.copies import CopyState, OwnedCopies
from pivot.plan.hooks import NO_HOOKS
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.steps import Phase
from pivot.snapshots import browsing, restoring
from pivot.snapshots.model import Snapshot
from pivot.snapshots.store.sidecars import Drill
from pivot.snapshots.store.snapshot_store import SnapshotStore
from pivot.snapshots.taking import in_thread
from pivot.standby.syncing import open_for_standby, triaged
from pivot.state import past_runs
from pivot.state.journals import Journals
from pivot.state.records import DRILL, Record


@dataclass(frozen=True, kw_only=True)
class DrillResult(Result):
    snapshot: Snapshot
    target: str
    fates: Fates
    findings: Sequence[Finding]
    # From loading the snapshot to verifying its copies. None if the drill failed.
    recovery_seconds: float | None = None

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]

    @property
    def exit_code(self) -> int:
        return PivotError.exit_code if self.recovery_seconds is None else 0

    def to_json(self) -> Obj:
        seconds, unstoppable = self.recovery_seconds, self.fates.unstoppable
        return {
            "version": JSON_VERSION,
            "outcome": "failed" if seconds is None else "passed",
            "target": self.target,
            "objects": len(self.fates.carried) - len(unstoppable),
            # Their controllers would act on them, so a drill does not create them.
            "notRestored": [key.to_json() for key in sorted(unstoppable)],
            "recoverySeconds": None if seconds is None else round(seconds, 3),
            "findings": [finding.to_json() for finding in self.findings],
            "snapshot": restoring.describe(self.snapshot),
        }


async def drill(spec: DrillSpec, controls: Controls) -> DrillResult:
    """With no target, it starts a scratch cluster."""
    store, given = spec.store, spec.fleet.kubeconfigs
    try:
        with controls.stop.watching():
            started = trio.current_time()
            snapshot = await browsing.load(store.location, store.identities, store.snapshot)
            loading = trio.current_time() - started
            async with _scratch(given.target, snapshot, controls) as scratch:
                # Starting a sandbox is no part of a recovery.
                started = trio.current_time() - loading
                fleet = replace(spec.fleet, kubeconfigs=replace(given, target=scratch))
                fleet, stored = restoring.as_source(snapshot, fleet)
                async with (
                    open_for_standby(fleet, controls, stored) as (clusters, request),
                    clusters.leasing() as leases,
                ):
                    request = replace(request, skip=frozenset(), command=None, hooks=NO_HOOKS)
                    result = await _drill(snapshot, clusters, request, leases, started)
            ended = Drill(snapshot.id, not result.exit_code, past_runs.now())
            await in_thread(lambda: SnapshotStore(store.location).add_drill(ended))
            return result
    except StoppedError as error:
        remedy = "The next drill removes any copies that are left."
        raise StoppedError(error.cause, remedy) from error


async def _drill(
    snapshot: Snapshot, clusters: Clusters, request: Request, leases: RunLeases, started: float
) -> DrillResult:
    journals = Journals(clusters)
    target, listener = clusters.target, clusters.controls.listener
    assert target is not None
    for earlier in await journals.stores[0].records():
        if (
            earlier.operation == DRILL
            and not earlier.state.finished
            and earlier.source.same_as(clusters.source_identity)
        ):
            await leases.cover(earlier.namespaces)
            listener(Notice(f"Removing what drill {earlier.id} left behind."))
            await roll_back_in(clusters, request, journals.of(earlier))

    listener(PhaseStarted(Phase.DISCOVER))
    record = Record(
        id=secrets.token_hex(5),
        operation=DRILL,
        source=clusters.source_identity,
        target=target.identity,
        request=request.as_stored,
    )
    planner, history = (
        planner_for(clusters, request, OwnedCopies.of(record.id)),
        await read_history(journals, request, DRILL),
    )
    plan = await planner.plan()
    if in_use := [
        *_in_use(clusters, plan),
        *rivals(history, request.commands, namespaces_of(plan)),
    ]:
        raise ChecksRefusedError(in_use)
    if history.standby:
        finding = standby.SCRATCH_IN_USE.on(
            None, "the scratch cluster holds a standby of the snapshot's source"
        )
        raise ChecksRefusedError([finding])

    findings: list[Finding] = []
    result = partial(
        DrillResult, snapshot=snapshot, target=target.identity.server, fates=plan.fates
    )
    journal = journals.of(
        replace(
            record,
            namespaces={TARGET: namespaces_of(plan)[TARGET]},
            times=record.stamped("started"),
        )
    )
    try:
        findings += triaged(clusters, planner, plan)
    except ChecksRefusedError as error:
        return result(findings=error.findings)
    await leases.cover(journal.record.namespaces)
    await journal.begin()
    recovery = None
    try:
        listener(PhaseStarted(Phase.COPY))
        await converge(target, planner, plan, walker_for(clusters), frozen=False, persist=True)
        listener(PhaseStarted(Phase.VERIFY))
        if differing := still_differing(await planner.plan(Reading.QUICK), frozen=False):
            raise FindingsError("The copies differ from the snapshot.", differing)
        recovery = trio.current_time() - started
    except FindingsError as error:
        findings += error.findings
    await roll_back_in(clusters, request, journal)
    return result(findings=findings, recovery_seconds=recovery)


def _in_use(clusters: Clusters, plan: Plan) -> list[Finding]:
    copies = plan.copies
    if clusters.target and clusters.source_identity.same_as(clusters.target.identity):
        return [standby.SCRATCH_IN_USE.on(None, "the scratch cluster is the snapshot's source")]
    taken = {
        f.key
        for f in plan.findings
        if f.check in (checks.ALREADY_ON_TARGET, checks.HELD_BY_ANOTHER_RUN)
    }
    return [
        standby.SCRATCH_IN_USE.on(key, "the scratch cluster has it already")
        for key, source in copies.sources.items()
        if copies.state(key) is CopyState.FOREIGN
        and (source in taken or source in plan.fates.graph.allocators)
    ]


@asynccontextmanager
async def _scratch(
    given: Access | None, snapshot: Snapshot, controls: Controls
) -> AsyncIterator[Access]:
    if given:
        yield given
        return
    from pivot.sandbox import crds, plane

    controls.listener(Notice("Starting a scratch control plane on loopback."))
    versions = {(obj["apiVersion"], obj["kind"]) for obj in snapshot.objects}
    definitions = [crds.standalone(crd, versions) for crd in snapshot.crds]
    stack = ExitStack()
    try:
        planes = await trio.to_thread.run_sync(
            stack.enter_context, plane.start_planes(["scratch"], crds=definitions)
        )
        yield Access(str(planes[0].kubeconfig))
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(stack.close)
