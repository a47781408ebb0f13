"""Before the commit: removes a run's copies, and gives the source back as it was."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import trio

from pivot.api.events import Notice, PhaseStarted
from pivot.api.failures import FindingsError, StepDeclinedError
from pivot.apply import pausing, relinking, target_pauses
from pivot.apply.health import clear_probe, wait_until_healthy
from pivot.apply.removal import Remover
from pivot.apply.request import Request
from pivot.apply.walker import Walker, walker_for
from pivot.cluster.live import LiveCluster
from pivot.cluster.opened import Clusters
from pivot.cluster.reading.survey import read_graph, scopes_in
from pivot.graph.fates import decide
from pivot.graph.model import SOURCE, TARGET, ClusterGraph
from pivot.graph.selection import Selection
from pivot.kube import DeniedError, ForbiddenError
from pivot.move.hooks.running import run_hooks
from pivot.move.phases import suspending
from pivot.objects import marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import GroupKind, Key, Obj
from pivot.plan import checks, pauses
from pivot.plan.allowances import Allowances
from pivot.plan.copies import OwnedCopies
from pivot.plan.hooks import Hooks, Point
from pivot.plan.probes import without_probes
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Phase, Step
from pivot.providers.rules import Rules
from pivot.state.journal import Journal
from pivot.state.records import Record, State
from pivot.state.standby_store import Standbys
from pivot.wording import counted

# A create whose reply was lost can land after a reading, so the last reading must find nothing.
_MOST_ROUNDS = 4


class RolledBack(NamedTuple):
    # The objects that stay paused because someone is deleting them, and the hooks that failed.
    left: list[Finding]
    # The hosts that the source's operator has yet to adopt again.
    to_adopt: list[Key]


async def roll_back(
    rules: Rules,
    source: LiveCluster | None,
    target: LiveCluster | None,
    journal: Journal,
    walker: Walker,
    *,
    allowances: Allowances,
    hooks: Hooks,
    target_is_gone: bool = False,
) -> RolledBack:
    """`target` is None if it cannot be reached. The source then gets its fleet back all the same:
    once the abort is recorded there, no run can unpause the copies. If some copies have no pause,
    that takes the user's word that the `target_is_gone`.
    """
    walker.listener(PhaseStarted(Phase.ROLLBACK))
    is_repeated = journal.record.state is not State.OPEN and "paused" in journal.record.times
    await journal.abort()
    owned = OwnedCopies.of(journal.record.id)
    left: list[Finding] = []
    to_adopt: list[Key] = []
    # The fleet gets its manager back first, unless an unstoppable copy would be a second.
    copies_first = journal.record.unstoppable and not target_is_gone
    # The user may vouch that the fleet has nothing in the kinds that cannot be listed.
    vouched = allowances.allows(checks.CANNOT_READ, None)
    required: frozenset[GroupKind] | None = frozenset() if vouched else None
    originals: ClusterGraph | None = None

    async def read_source(cluster: LiveCluster) -> ClusterGraph:
        nonlocal originals
        namespaces = journal.record.namespaces.get(SOURCE, [])
        originals = await read_graph(
            cluster.inventory, rules, SOURCE, namespaces, of_kinds=required
        )
        return originals

    async def kinds_copied() -> frozenset[GroupKind] | None:
        """A move needs rights on the target only for these, and so does its rollback."""
        if vouched or source is None or journal.record.request.get("translate"):
            return required
        namespaces = tuple(filter(None, journal.record.namespaces.get(SOURCE, [])))
        fates = decide(originals or await read_source(source), Selection(namespaces))
        return frozenset(key.group_kind for key in fates.carried)

    async def unpause_source() -> None:
        if source is None:
            return
        graph = await read_source(source)
        if is_repeated:
            to_adopt.extend(await _not_adopted(source, rules, journal.record))

        async def unpause(step: Step) -> None:
            try:
                if _will_be_adopted(rules, obj := graph.objects[step.key]):
                    to_adopt.append(step.key)
                    # Without the right to do this, the wait for the adoption proves less.
                    with suppress(ForbiddenError, DeniedError):
                        await clear_probe(source, rules, step.key, meta.uid(obj))
                await pausing.unpause(source, rules, step.key, owned.runs)
            except StepDeclinedError as error:
                # One host that must stay paused is no reason to keep its Cluster waiting.
                if error.finding.check is not checks.OBJECT_TERMINATING:
                    raise
                left.append(error.finding)

        dag = pauses.plan_unpause(graph, owned.runs, Phase.ROLLBACK)
        if failed := await walker.run(dag, unpause, persist=True):
            raise FindingsError("The source could not be unpaused.", failed)
        if to_adopt:
            hosts = counted(len(to_adopt), "host")
            walker.listener(Notice(f"The source's operator has yet to adopt {hosts} again."))
        if "paused" in journal.record.times:
            await journal.update(times=journal.record.stamped("unpaused"), mirror=False)

    async def give_back() -> None:
        await unpause_source()
        await suspending.resume(source, journal.record, walker)
        left.extend(await run_hooks(hooks, Point.AFTER_ROLLBACK, journal, walker.listener))

    async def remove_copies() -> None:
        if target is None and copies_first:
            raise FindingsError(
                "The target may have copies that cannot be paused, so the source stays paused.",
                [],
                f"If the target is gone for good, add --allow {checks.TARGET_GONE.id}.",
            )
        if target is None:
            raise FindingsError("The target cannot be reached, so it still has paused copies.", [])
        await journal.mirror()
        await relinking.roll_back(target, rules, journal.record, walker)
        standbys = Standbys(target)
        if journal.record.standby and (found := await standbys.of(journal.record.source)):
            # Drops the Secrets of a change to the record that was cut short.
            await standbys.change(found, lambda now: now)
        namespaces = journal.record.namespaces.get(TARGET, [])
        kinds = await kinds_copied()
        for _ in range(_MOST_ROUNDS):
            graph = await read_graph(
                target.inventory, rules, TARGET, namespaces, owned.covers, of_kinds=kinds
            )
            ours = {key for key, obj in graph.objects.items() if owned.covers(obj)}
            if not ours:
                await target_pauses.unpause(target, rules, owned, walker)
                await suspending.resume(target, journal.record, walker)
                return
            anchors = graph.anchors()
            remover = Remover(target, graph, anchors, owned.run, allowances=allowances)
            dag = plan_removal(graph, ours, anchors, Phase.ROLLBACK)
            if failed := await walker.run(dag, remover.perform, persist=True):
                cause = "Some copies could not be removed from the target."
                raise FindingsError(cause, list(dict.fromkeys(failed)))
        raise FindingsError("Copies keep appearing on the target.", [])

    order: list[Callable[[], Awaitable[None]]] = [give_back, remove_copies]
    for part in reversed(order) if copies_first else order:
        await part()
    await journal.finish(State.ROLLED_BACK)
    return RolledBack(left, to_adopt)


def _will_be_adopted(rules: Rules, obj: Obj) -> bool:
    """Whether pivot has detached it, and its user has not paused it."""
    rule = rules.of(obj)
    if rule.detach is None or rule.detach.is_attached(obj) or meta.terminating(obj):
        return False
    users = rules.without_pause(obj)
    return rule.detach.is_attached(users) and not (rule.pause and rule.pause.is_set(users))


async def _not_adopted(source: LiveCluster, rules: Rules, record: Record) -> list[Key]:
    """The hosts that an earlier rollback has given back, and no operator has taken since."""
    inventory, namespaces = source.inventory, record.namespaces.get(SOURCE, [])
    hosts = [k for k in inventory.objects if k.namespace in namespaces and rules.kind(k).detach]
    await inventory.fetch(hosts)

    def waits(key: Key) -> bool:
        obj, rule = inventory.objects.get(key), rules.kind(key)
        if not (obj and rule.detach and rule.pause and rule.detach.can_apply(obj)):
            return False
        if rule.pause.is_set(obj) or rule.detach.annotation in meta.annotations(obj):
            return False
        return rule.detach.is_reported(obj) or without_probes(obj, rule) == obj

    return sorted(filter(waits, hosts))


async def has_leftovers(cluster: LiveCluster, rules: Rules, record: Record) -> bool:
    """Whether a host awaits adoption after the rollback, or a stalled write has landed since."""
    inventory, owned = cluster.inventory, OwnedCopies.of(record.id)
    namespaces = filter(None, record.namespaces.get(cluster.name, []))
    await inventory.scan(scopes_in(inventory.catalog, namespaces))
    was_paused = cluster.name == SOURCE and "paused" in record.times
    if was_paused and await _not_adopted(cluster, rules, record):
        return True
    return any(
        owned.covers(obj) if cluster.name == TARGET else marks.paused_by(obj) == record.id
        for obj in inventory.objects.values()
    )


async def roll_back_in(clusters: Clusters, request: Request, journal: Journal) -> list[Finding]:
    """`roll_back`, where both clusters answer. Returns what the source does not run again."""
    source, target, walker = clusters.source, clusters.target, walker_for(clusters)
    rules, allowances = clusters.rules, request.allowances
    left, to_adopt = await roll_back(
        rules, source, target, journal, walker, allowances=allowances, hooks=request.hooks
    )
    if source and to_adopt:
        deadline = trio.current_time() + clusters.limits.pause_timeout
        left += await wait_until_healthy(
            source, rules, to_adopt, checks.NOT_ADOPTED, allowances, walker, deadline
        )
    return left
