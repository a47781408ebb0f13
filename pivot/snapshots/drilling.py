"""`drill`: proves that a snapshot restores, in a cluster where nothing comes of it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

import trio

from pivot.api.controls import Controls
from pivot.api.events import Notice, PhaseStarted
from pivot.api.failures import ChecksRefusedError, FindingsError, StoppedError
from pivot.api.specs import MoveOptions, StoreOptions
from pivot.apply.convergence import converge, unsettled
from pivot.cluster.reading.survey import Reading
from pivot.cluster.run_leases import RunLeases
from pivot.graph.model import TARGET
from pivot.kube import Access
from pivot.move.history import read_history, rivals
from pivot.move.session import Session, open_session
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj
from pivot.plan import checks, standby
from pivot.plan.copies import CopyState, OwnedCopies
from pivot.plan.model import Plan, namespaces_of
from pivot.plan.steps import Phase
from pivot.snapshots import browsing, restoring
from pivot.snapshots.model import Snapshot
from pivot.standby.syncing import for_standby, triaged
from pivot.state.records import Record

DRILL = "drill"
DRILL_VERSION = 1


async def drill(options: MoveOptions, store: StoreOptions, controls: Controls) -> Obj:
    """Returns the report, whose outcome is "passed" or "failed". With no target, it starts one."""
    try:
        with controls.stop.watching():
            started = trio.current_time()
            snapshot = await browsing.load(store.location, store.identities, store.snapshot or None)
            loading = trio.current_time() - started
            async with _scratch(options, snapshot, controls) as scratch:
                # Starting a sandbox is no part of a recovery.
                started = trio.current_time() - loading
                options, stored = restoring.as_source(
                    snapshot, replace(options, clusters=replace(options.clusters, target=scratch))
                )
                async with open_session(options, controls, stored) as opened:
                    session = for_standby(opened)
                    request = replace(session.request, skip=frozenset(), command=None)
                    session = replace(session, request=request)
                    async with session.leasing() as leases:
                        result = await _drill(session, leases, started)
    except StoppedError as error:
        raise StoppedError(
            error.cause, "The next drill removes any copies that are left."
        ) from error
    return {"version": DRILL_VERSION, **result, "snapshot": restoring.describe(snapshot)}


async def _drill(session: Session, leases: RunLeases, started: float) -> Obj:
    target, listener = session.target, session.controls.listener
    assert target is not None
    for earlier in await session.stores[0].records():
        if (
            earlier.operation == DRILL
            and not earlier.state.finished
            and earlier.source.same_as(session.source_identity)
        ):
            await leases.cover(earlier.namespaces)
            listener(Notice(f"Removing what drill {earlier.id} left."))
            await session.roll_back(session.journal(earlier))

    listener(PhaseStarted(Phase.DISCOVER))
    record = Record(
        id=secrets.token_hex(5),
        operation=DRILL,
        source=session.source_identity,
        target=target.identity,
        request=session.describe_request(),
    )
    planner, history = (
        session.planner(OwnedCopies.of(record.id)),
        await read_history(session, DRILL),
    )
    plan = await planner.plan()
    if in_use := [
        *_in_use(session, plan),
        *rivals(session, history, namespaces_of(plan)),
    ]:
        raise ChecksRefusedError(in_use)
    if history.standby:
        finding = standby.SCRATCH_IN_USE.on(None, "it holds a standby of the snapshot's source")
        raise ChecksRefusedError([finding])

    findings: list[Finding] = []
    journal = session.journal(
        replace(
            record,
            namespaces={TARGET: namespaces_of(plan)[TARGET]},
            times=record.stamped("started"),
        )
    )
    try:
        findings += triaged(session, planner, plan)
    except ChecksRefusedError as error:
        return _result(session, plan, error.findings, None)
    await leases.cover(journal.record.namespaces)
    await journal.begin()
    recovery = None
    try:
        listener(PhaseStarted(Phase.COPY))
        await converge(target, planner, plan, session.walker, frozen=False, persist=True)
        listener(PhaseStarted(Phase.VERIFY))
        if differing := unsettled(await planner.plan(Reading.QUICK), frozen=False):
            raise FindingsError("The copies differ from the snapshot.", differing)
        recovery = trio.current_time() - started
    except FindingsError as error:
        findings += error.findings
    await session.roll_back(journal)
    return _result(session, plan, findings, recovery)


def _in_use(session: Session, plan: Plan) -> list[Finding]:
    copies = plan.copies
    if session.target and session.source_identity.same_as(session.target.identity):
        return [standby.SCRATCH_IN_USE.on(None, "it is the snapshot's source")]
    taken = {
        f.key
        for f in plan.findings
        if f.check in (checks.ALREADY_ON_TARGET, checks.HELD_BY_ANOTHER_RUN)
    }
    return [
        standby.SCRATCH_IN_USE.on(key, "the cluster has it already")
        for key, source in copies.sources.items()
        if copies.state(key) is CopyState.FOREIGN
        and (source in taken or copies.rules.kind(key).allocator)
    ]


def _result(session: Session, plan: Plan, findings: list[Finding], recovery: float | None) -> Obj:
    assert session.target is not None
    fates = plan.fates
    changing = fates.unstoppable
    return {
        "outcome": "failed" if recovery is None else "passed",
        "target": session.target.identity.server,
        "objects": len(fates.carried) - len(changing),
        # Their controllers would act on them, so a drill does not create them.
        "notRestored": [key.to_json() for key in sorted(changing)],
        "recoverySeconds": None if recovery is None else round(recovery, 3),
        "findings": [finding.to_json() for finding in findings],
    }


@asynccontextmanager
async def _scratch(
    options: MoveOptions, snapshot: Snapshot, controls: Controls
) -> AsyncIterator[Access]:
    if options.clusters.target:
        yield options.clusters.target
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
