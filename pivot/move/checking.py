"""The discover and check phases: everything that can be known without a write."""

from collections.abc import Callable
from dataclasses import replace

import trio

from pivot.api.events import PhaseStarted, Waiting
from pivot.api.failures import ChecksRefusedError
from pivot.apply.planner import Assessor
from pivot.graph.fates import Fate
from pivot.kube import ForbiddenError
from pivot.move import preflight
from pivot.move.history import MOVE, History, read_history, rivals
from pivot.move.preflight import Writes
from pivot.move.session import Session
from pivot.objects.findings import Finding
from pivot.plan import checks, pauses
from pivot.plan.copies import Claim
from pivot.plan.identifiers import review_identifiers
from pivot.plan.model import Assessment, namespaces_concerned
from pivot.plan.standby import NO_STANDBY
from pivot.plan.steps import Phase
from pivot.wording import and_others

_POLL_SECONDS = 2.0


async def first_history(session: Session, *operations: str) -> History:
    """The first reading of the journals. A user who may not use them learns all that is missing."""
    try:
        history = await read_history(session, *operations)
    except ForbiddenError:
        assessment = await session.assessor(Claim.of(MOVE)).assess()
        _refuse(await preflight.review_permissions(_subject(session, assessment)))
        raise
    if history.unfinished:
        # Taking it up needs the Leases before anything is checked.
        _refuse(await preflight.review_journals(session.sites))
    return history


async def check(
    session: Session,
    assessor: Assessor,
    history: History,
    *,
    is_finished: Callable[[Assessment], bool] = lambda _: False,
    inspect: bool = True,
) -> Assessment:
    """With `--wait`, tries again for as long as every blocking finding may pass by itself.

    If `is_finished` says so, no write will follow, and none is checked. A wave of a fleet that has
    been inspected as a whole needs no `inspect` of its own.
    """
    controls = session.controls
    deadline = trio.current_time() + session.options.wait

    def can_wait(assessment: Assessment) -> bool:
        blocking = assessment.blocking
        in_time = trio.current_time() < deadline
        return in_time and bool(blocking) and all(each.check.transient for each in blocking)

    controls.listener(PhaseStarted(Phase.DISCOVER))
    assessment = await assessor.assess()
    controls.listener(PhaseStarted(Phase.CHECK))
    ask = session.stored and session.stored.review_origin
    of_origin = await ask(session, assessment) if ask and not is_finished(assessment) else []
    while True:
        found = [*of_origin, *_findings(session, assessment, history)]
        assessment = _with(session, assessment, found)
        if session.is_one_cluster or is_finished(assessment):
            return assessment
        if not can_wait(assessment):
            if not inspect:
                return assessment
            subject = _subject(session, assessment, dry_runs=not history.unfinished)
            found = await preflight.inspect(subject)
            assessment = replace(assessment, findings=session.request.allowances.mark(found))
            if not can_wait(assessment):
                return assessment
        blocking = assessment.blocking
        controls.listener(Waiting(f"for {blocking[0]}{and_others(len(blocking))}"))
        await controls.stop.sleep(max(0, min(_POLL_SECONDS, deadline - trio.current_time())))
        assessment = await assessor.assess()
        history = replace(history, records=(await read_history(session)).records)


def _subject(
    session: Session, assessment: Assessment, *, dry_runs: bool = True
) -> preflight.Subject:
    return preflight.Subject(
        assessment=assessment,
        source=session.source,
        target=session.target,
        journals=session.sites,
        selected=session.request.selection.namespaces or [""],
        writes=Writes.FAILOVER if session.options.keep_source else Writes.MOVE,
        detach_hosts=session.options.detach_hosts,
        dry_runs=dry_runs,
    )


def _refuse(findings: list[Finding]) -> None:
    if any(finding.blocks for finding in findings):
        raise ChecksRefusedError(findings)


def _findings(session: Session, assessment: Assessment, history: History) -> list[Finding]:
    if session.is_one_cluster:
        return [checks.SAME_CLUSTER.on(None, "the source and the target are the same cluster")]
    findings = list(rivals(session, history, namespaces_concerned(assessment)))
    if session.stored and session.stored.review:
        findings += session.stored.review(assessment)
    if session.options.keep_source and not history.unfinished:
        held = {key.namespace for key in history.standby.keys} if history.standby else set()
        if held.isdisjoint(assessment.target_namespaces):
            message = "the target holds no standby of this selection"
            remedy = f"Check -n and the target, or make one with {session.commands.of('sync')}."
            findings.append(NO_STANDBY.on(None, message, remedy=remedy))
    findings += review_identifiers(assessment.fates)
    if session.options.detach_hosts:
        fates = assessment.fates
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


def _with(session: Session, assessment: Assessment, findings: list[Finding]) -> Assessment:
    marked = session.request.allowances.mark(findings)
    return replace(assessment, findings=[*marked, *assessment.findings])
