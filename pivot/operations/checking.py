"""The discover and check phases: everything that can be known without a write."""

from dataclasses import replace

import trio

from pivot.engine.assessor import Assessor
from pivot.engine.events import PhaseStarted, Waiting
from pivot.engine.handover import namespaces_of
from pivot.graph.fates import Fate
from pivot.objects.findings import Finding
from pivot.operations.history import History, read_history, rivals
from pivot.operations.session import Session
from pivot.plan import checks, pauses
from pivot.plan.assessment import Assessment
from pivot.plan.identifiers import review_identifiers
from pivot.plan.steps import Phase

_POLL_SECONDS = 2.0


async def check(session: Session, assessor: Assessor, history: History) -> Assessment:
    """With `--wait`, tries again for as long as every blocking finding may pass by itself."""
    controls = session.controls
    deadline = trio.current_time() + session.options.wait
    controls.listener(PhaseStarted(Phase.DISCOVER))
    assessment = await assessor.assess()
    controls.listener(PhaseStarted(Phase.CHECK))
    while True:
        assessment = _with(session, assessment, _findings(session, assessment, history))
        blocking, left = assessment.blocking, deadline - trio.current_time()
        if not blocking or left <= 0 or not all(each.check.transient for each in blocking):
            return assessment
        more = f" (and {len(blocking) - 1} more)" if len(blocking) > 1 else ""
        controls.listener(Waiting(f"for {blocking[0]}{more}"))
        await controls.stop.sleep(min(_POLL_SECONDS, left))
        assessment = await assessor.assess()
        history = replace(history, records=(await read_history(session)).records)


def _findings(session: Session, assessment: Assessment, history: History) -> list[Finding]:
    if session.is_one_cluster:
        return [checks.SAME_CLUSTER.on(None, "the source and the target are the same cluster")]
    findings = list(rivals(session, history, namespaces_of(assessment)))
    if session.stored and session.stored.review:
        findings += session.stored.review(assessment.fates)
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
