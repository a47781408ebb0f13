"""Makes the target match the source. Running it twice is safe, which is what gives resuming,
staging and a standby."""

from pivot import tasks
from pivot.api.failures import FindingsError
from pivot.apply import target_pauses
from pivot.apply.copying import Copier, differs
from pivot.apply.planner import Planner
from pivot.apply.removal import Remover
from pivot.apply.walker import Walker
from pivot.cluster.live import LiveCluster
from pivot.cluster.reading.listing import UnreadError
from pivot.cluster.reading.sources import Scope
from pivot.cluster.reading.survey import scopes_in
from pivot.errors import PivotError
from pivot.objects.findings import Finding
from pivot.objects.keys import Key
from pivot.plan import checks
from pivot.plan.convergence import stale_copies
from pivot.plan.copies import Copies, CopyState
from pivot.plan.model import Plan
from pivot.plan.steps import Step

# One round is the rule. A replacement takes a second, and a stored version may take a third.
_MOST_ROUNDS = 4
_SECONDS_TO_STAY = 2.0


async def converge(
    target: LiveCluster,
    planner: Planner,
    plan: Plan,
    walker: Walker,
    *,
    frozen: bool,
    persist: bool = False,
) -> bool:
    """Returns whether there was anything to write. With `persist`, it writes all that it can
    before it raises for what it cannot."""

    async def create_namespace(step: Step) -> None:
        await target.create_namespace(plan.new_namespaces.pop(step.key.name))
        planner.namespace_created(step.key.name)

    planner.writes_begin()
    _raise_any(await walker.run(plan.namespace_steps(), create_namespace))
    await target_pauses.pause(target, plan.copies, walker)
    await _look_for_dependents(target, plan.copies)
    copier = Copier(target, plan.copies)
    for attempt in range(_MOST_ROUNDS):
        graph, prune = plan.prune_steps()
        failed: list[Finding] = []
        if graph:
            run, allowances = planner.owned.run, planner.request.allowances
            remover = Remover(target, graph, graph.anchors(), run, allowances=allowances)
            failed = await walker.run(prune, remover.perform, persist=persist)
            _raise_any([] if persist else failed)
            plan.copies.quirks.immutable.clear()
            plan.copies.quirks.created -= {step.key for step in prune}
        writes = plan.write_steps(frozen=frozen)
        if not writes and not prune:
            await target_pauses.unpause(target, plan.copies.rules, planner.owned, walker)
            return attempt > 0
        failed += await walker.run(writes, copier.perform, persist=persist)
        _raise_any(failed + await _deleted_again(target, plan.copies, copier.recreated, walker))
        copier.recreated.clear()
    raise FindingsError(
        "The copies still differ from their originals after several attempts.",
        still_differing(plan, frozen=frozen),
    )


async def _deleted_again(
    target: LiveCluster, copies: Copies, recreated: set[Key], walker: Walker
) -> list[Finding]:
    """Whatever deleted a copy may be a moment behind, so a reading at once would prove nothing."""
    if not recreated:
        return []
    await walker.stop.sleep(_SECONDS_TO_STAY)
    await tasks.each(target.inventory.read, recreated)
    return [
        checks.COPY_DIFFERS.on(key, "something on the target keeps deleting its copy")
        for key in sorted(recreated)
        if copies.state(key) is not CopyState.OURS
    ]


async def _look_for_dependents(target: LiveCluster, copies: Copies) -> None:
    """A quick reading lists only the kinds that have copies, and a prune must know of all."""
    if not (stale := stale_copies(copies)):
        return
    inventory = target.inventory
    known = set(inventory.objects)
    ours = (key for key, obj in inventory.objects.items() if copies.owned.covers(obj))
    current = {Scope(key.group_kind, key.namespace) for key in (*copies.sources, *ours)}
    scopes = scopes_in(target.catalog, {key.namespace for key in stale} - {""})
    namespaced = {scope for scope in scopes if scope.namespace}
    try:
        await inventory.scan(namespaced - current, rules=copies.rules)
    except UnreadError as error:
        # This is no refusal any more: the run may have written.
        raise PivotError(error.cause, error.remedy) from None
    # No plan has checked these.
    copies.spared |= inventory.objects.keys() - known


def still_differing(plan: Plan, *, frozen: bool) -> list[Finding]:
    copies, findings = plan.copies, []
    for key in sorted({step.key for step in plan.write_steps(frozen=frozen)}):
        if copies.state(key) is CopyState.OURS:
            found = copies.drift(key, copies.wanted(key))
            findings.append(differs(copies, key, found, "its copy keeps changing"))
        else:
            findings.append(
                checks.COPY_DIFFERS.on(key, "something keeps removing or replacing its copy")
            )
    return findings


def _raise_any(findings: list[Finding]) -> None:
    if findings:
        raise FindingsError(
            "Some copies could not be written to the target.", list(dict.fromkeys(findings))
        )
