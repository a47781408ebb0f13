"""Makes the target match the source. Running it twice is safe, which is what gives resuming,
staging and a standby."""

from pivot.engine import onlookers
from pivot.engine.assessor import Assessor
from pivot.engine.copying import Copier, differs
from pivot.engine.failures import FindingsError
from pivot.engine.removal import Remover
from pivot.engine.sites import Site
from pivot.engine.walker import Walker
from pivot.objects.findings import Finding
from pivot.plan import checks
from pivot.plan.assessment import Assessment
from pivot.plan.copies import Standing
from pivot.plan.steps import Step

# One round is the rule. A replacement takes a second, and a stored version may take a third.
_MOST_ROUNDS = 4


async def converge(
    target: Site,
    assessor: Assessor,
    assessment: Assessment,
    walker: Walker,
    *,
    frozen: bool,
    persist: bool = False,
) -> bool:
    """Returns whether there was anything to write. With `persist`, it writes all that it can
    before it raises for what it cannot."""

    async def create_namespace(step: Step) -> None:
        await target.create_namespace(assessment.new_namespaces.pop(step.key.name))
        assessor.namespace_created(step.key.name)

    _raise_any(await walker.run(assessment.namespace_steps(), create_namespace))
    await onlookers.hold_for_copying(target, assessment.copies, walker)
    copier = Copier(target, assessment.copies)
    for attempt in range(_MOST_ROUNDS):
        graph, prune = assessment.prune_steps()
        failed: list[Finding] = []
        if graph:
            remover = Remover(target, graph, graph.anchors(), assessor.claim.run)
            failed = await walker.run(prune, remover.perform, persist=persist)
            _raise_any([] if persist else failed)
            assessment.copies.lessons.immutable.clear()
        writes = assessment.write_steps(frozen=frozen)
        if not writes and not prune:
            await onlookers.release(target, assessment.copies.rules, assessor.claim, walker)
            return attempt > 0
        _raise_any(failed + await walker.run(writes, copier.perform, persist=persist))
    raise FindingsError("The copies do not settle.", unsettled(assessment, frozen=frozen))


def unsettled(assessment: Assessment, *, frozen: bool) -> list[Finding]:
    copies, findings = assessment.copies, []
    for key in sorted({step.key for step in assessment.write_steps(frozen=frozen)}):
        if copies.standing(key) is Standing.OURS:
            found = copies.drift(key, copies.wanted(key))
            findings.append(differs(copies, key, found, "it keeps differing from its original"))
        else:
            findings.append(checks.COPY_DIFFERS.on(key, "it does not stay on the target"))
    return findings


def _raise_any(findings: list[Finding]) -> None:
    if findings:
        raise FindingsError("The target did not take the copies.", findings)
