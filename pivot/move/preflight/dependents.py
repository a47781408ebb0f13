"""Whether a run's deletes could make the garbage collector take what pivot cannot see."""

from pivot.apply.unread import dependents_unseen, kinds_at_risk
from pivot.cluster.reading.gaps import unseen_dependents
from pivot.move.preflight.writes import PlannedWrites, Writes
from pivot.objects.findings import Finding


async def review_dependents(planned: PlannedWrites) -> list[Finding]:
    source, target, fates = planned.source, planned.target, planned.plan.fates
    findings = []
    if source and (kinds := kinds_at_risk(source.inventory, fates.graph, planned.deleted)):
        findings.append(dependents_unseen(source.name, kinds))
    # A rollback must delete copies that nothing pauses before it can unpause the source.
    if target and Writes.PAUSE in planned.writes:
        renamed = map(planned.plan.copies.mapping.key, fates.unstoppable)
        unseen = [
            unseen_dependents(target.inventory, name) for name in {k.namespace for k in renamed}
        ]
        if kinds := sorted({kind for each in unseen for kind in (*each.forbidden, *each.failing)}):
            findings.append(dependents_unseen(target.name, kinds))
    return findings
