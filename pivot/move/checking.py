"""The discover and check phases: everything that can be known without a write."""

from collections.abc import Callable
from dataclasses import replace

import trio

from pivot.api.events import PhaseStarted, Waiting
from pivot.api.failures import ChecksRefusedError
from pivot.apply.planner import Planner
from pivot.graph.fates import Fate
from pivot.kube import ForbiddenError
from pivot.move import preflight
from pivot.move.history import MOVE, History, read_history, rivals
from pivot.move.preflight import Writes
from pivot.move.session import Session
from pivot.objects.findings import Finding
from pivot.plan import checks, pauses
from pivot.plan.copies import OwnedCopies
from pivot.plan.identifiers import review_identifiers
from pivot.plan.model import Plan, namespaces_concerned
from pivot.plan.standby import NO_STANDBY
from pivot.plan.steps import Phase
from pivot.wording import and_others

_POLL_SECONDS = 2.0


async def first_history(session: Session, *operations: str) -> History:
    """The first reading of the journals. A user who may not use them learns all that is missing."""
    try:
        history = await read_history(session, *operations)
    except ForbiddenError:
        plan = await session.planner(OwnedCopies.of(MOVE)).plan()
        _refuse(await preflight.review_permissions(_planned_writes(session, plan)))
        raise
    if history.unfinished:
        # Taking it up needs the Leases before anything is checked.
        _refuse(await preflight.review_journals(session.writable))
    return history


async def check(
    session: Session,
    planner: Planner,
    history: History,
    *,
    is_finished: Callable[[Plan], bool] = lambda _: False,
    inspect: bool = True,
) -> Plan:
    """With `--wait`, tries again for as long as every blocking finding may pass by itself.

    If `is_finished` says so, no write will follow, and none is checked. A wave of a fleet that has
    been inspected as a whole needs no `inspect` of its own.
    """
    controls = session.controls
    deadline = trio.current_time() + session.options.wait

    def can_wait(plan: Plan) -> bool:
        blocking = plan.blocking
        in_time = trio.current_time() < deadline
        return in_time and bool(blocking) and all(each.check.transient for each in blocking)

    controls.listener(PhaseStarted(Phase.DISCOVER))
    plan = await planner.plan()
    controls.listener(PhaseStarted(Phase.CHECK))
    ask = session.stored and session.stored.review_origin
    of_origin = await ask(session, plan) if ask and not is_finished(plan) else []
    while True:
        found = [*of_origin, *_findings(session, plan, history)]
        plan = _with(session, plan, found)
        if session.is_one_cluster or is_finished(plan):
            return plan
        if not can_wait(plan):
            if not inspect:
                return plan
            planned = _planned_writes(session, plan, dry_runs=not history.unfinished)
            found = await preflight.inspect(planned)
            plan = replace(plan, findings=session.request.allowances.mark(found))
            if not can_wait(plan):
                return plan
        blocking = plan.blocking
        controls.listener(Waiting(f"for {blocking[0]}{and_others(len(blocking))}"))
        await controls.stop.sleep(max(0, min(_POLL_SECONDS, deadline - trio.current_time())))
        plan = await planner.plan()
        history = replace(history, records=(await read_history(session)).records)


def _planned_writes(
    session: Session, plan: Plan, *, dry_runs: bool = True
) -> preflight.PlannedWrites:
    return preflight.PlannedWrites(
        plan=plan,
        source=session.source,
        target=session.target,
        journals=session.writable,
        selected=session.request.selection.namespaces or [""],
        writes=Writes.FAILOVER if session.options.keep_source else Writes.MOVE,
        detach_hosts=session.options.detach_hosts,
        dry_runs=dry_runs,
    )


def _refuse(findings: list[Finding]) -> None:
    if any(finding.blocks for finding in findings):
        raise ChecksRefusedError(findings)


def _findings(session: Session, plan: Plan, history: History) -> list[Finding]:
    if session.is_one_cluster:
        return [checks.SAME_CLUSTER.on(None, "the source and the target are the same cluster")]
    findings = list(rivals(session, history, namespaces_concerned(plan)))
    if session.stored and session.stored.review:
        findings += session.stored.review(plan)
    if session.options.keep_source and not history.unfinished:
        held = {key.namespace for key in history.standby.keys} if history.standby else set()
        if held.isdisjoint(plan.target_namespaces):
            message = "the target holds no standby of this selection"
            remedy = f"Check -n and the target, or make one with {session.commands.of('sync')}."
            findings.append(NO_STANDBY.on(None, message, remedy=remedy))
    findings += review_identifiers(plan.fates)
    if session.options.detach_hosts:
        fates = plan.fates
        objects, detachable = fates.graph.objects, set(pauses.detachable(fates))
        findings += [
            checks.NOT_DETACHED.on(key, "it is paused, so its controller cannot detach it")
            for key in fates.having(Fate.MOVE)
            if (detach := session.rules.kind(key).detach)
            and detach.applies(objects[key])
            and not detach.done(objects[key])
            and key not in detachable
        ]
    return findings


def _with(session: Session, plan: Plan, findings: list[Finding]) -> Plan:
    marked = session.request.allowances.mark(findings)
    return replace(plan, findings=[*marked, *plan.findings])
