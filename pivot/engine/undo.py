"""Before the commit: removes a run's copies, and gives the source back as it was."""

from collections.abc import Awaitable, Callable

from pivot.discovery.survey import read_graph
from pivot.engine import pausing
from pivot.engine.events import PhaseStarted
from pivot.engine.failures import FindingsError, HeldBackError
from pivot.engine.journal import Journal
from pivot.engine.records import State
from pivot.engine.removal import Remover
from pivot.engine.sites import Site
from pivot.engine.walker import Walker
from pivot.graph.model import SOURCE, TARGET
from pivot.objects.findings import Finding
from pivot.plan import checks, pauses
from pivot.plan.copies import Claim
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Phase, Step
from pivot.providers.rules import Rules

# A create whose reply was lost can land after a reading, so the last reading must find nothing.
_MOST_ROUNDS = 4


async def roll_back(
    rules: Rules, source: Site | None, target: Site | None, journal: Journal, walker: Walker
) -> list[Finding]:
    """Returns the objects that stay paused on the source because someone is deleting them.

    `target` is None if it cannot be reached. The source then gets its fleet back all the same:
    once the abort is recorded there, no run can unpause the copies.
    """
    walker.listener(PhaseStarted(Phase.ROLLBACK))
    if journal.record.state is State.OPEN:
        await journal.update(state=State.ABORTED, mirror=False)
    claim = Claim.of(journal.record.id)
    left: list[Finding] = []

    async def resume_source() -> None:
        if source is None:
            return
        namespaces = journal.record.namespaces.get(SOURCE, [])
        graph = await read_graph(source.inventory, rules, SOURCE, namespaces)

        async def unpause(step: Step) -> None:
            try:
                await pausing.unpause(source, rules, step.key, claim.runs)
            except HeldBackError as error:
                # One host that must stay paused is no reason to keep its cluster waiting.
                if error.finding.check is not checks.OBJECT_TERMINATING:
                    raise
                left.append(error.finding)

        dag = pauses.plan_unpause(graph, claim.runs, Phase.ROLLBACK)
        if failed := await walker.run(dag, unpause, persist=True):
            raise FindingsError("The source could not be unpaused.", failed)
        if "paused" in journal.record.times:
            await journal.update(times=journal.record.stamped("unpaused"), mirror=False)

    async def remove_copies() -> None:
        if target is None:
            raise FindingsError("The target cannot be reached, so it still has paused copies.", [])
        await journal.mirror()
        namespaces = journal.record.namespaces.get(TARGET, [])
        for _ in range(_MOST_ROUNDS):
            graph = await read_graph(target.inventory, rules, TARGET, namespaces, claim.covers)
            ours = {key for key, obj in graph.objects.items() if claim.covers(obj)}
            if not ours:
                return
            anchors = graph.anchors()
            remover = Remover(target, graph, anchors, claim.run)
            dag = plan_removal(graph, ours, anchors, Phase.ROLLBACK)
            if failed := await walker.run(dag, remover.perform, persist=True):
                raise FindingsError("Some copies could not be removed from the target.", failed)
        raise FindingsError("Copies keep appearing on the target.", [])

    # The fleet gets its manager back first, unless a copy that nothing pauses would be a second.
    order: list[Callable[[], Awaitable[None]]] = [resume_source, remove_copies]
    for part in reversed(order) if journal.record.unstoppable else order:
        await part()
    await journal.finish(State.ROLLED_BACK)
    return left
