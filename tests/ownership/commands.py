"""pivot's commands in the model. Each asks the real table, and makes its writes in the real order.

A command yields the world after each stored write, which is where a kill can leave it, and
returns its exit code with the checks that it reported.
"""

from typing import NamedTuple

from pivot.plan import checks, ownership
from pivot.plan.epochs import Epoch, merged
from pivot.plan.ownership import DOWN, Action, Answer, Command, act
from pivot.plan.standby import HELD_BACK, NO_STANDBY
from tests.ownership.world import FENCE, RUN, SYNC, Entry, Object, Run, evidence, of_snapshot

UNFINISHED = (3, (checks.UNFINISHED_RUN,))
DONE = (0, ())


class Step(NamedTuple):
    command: str
    clusters: tuple
    allow: frozenset = frozenset()

    def __str__(self):
        allowed = "".join(f" --allow {name}" for name in sorted(self.allow))
        return f"{self.command} {' '.join('ABC'[c] for c in self.clusters)}{allowed}"


def perform(world, step):
    """The world after each write, the exit code, and the checks."""
    writes = COMMANDS[step.command](world, *step.clusters, lambda check: check.id in step.allow)
    worlds = [world]
    while True:
        try:
            if (after := next(writes)) != worlds[-1]:
                worlds.append(after)
        except StopIteration as end:
            return worlds, *end.value


def _links(world, source, target):
    """Whether a command between these reads both records of the run."""
    return bool(world.run) and {world.run.source, world.run.target} == {source, target}


def _is_busy(world, cluster):
    run = world.run
    if run and cluster == run.target:
        return run.on_target in ("open", "committed")
    return bool(run) and cluster == run.source and bool(run.on_source)


def _learn(world, cluster, unit, epoch):
    return world.put(cluster, unit, epoch=merged(world.slots[cluster][unit].epoch, epoch))


def _notes(world, target, decisions):
    for unit, each in decisions.items():
        if each.leaves_it and (note := ownership.note(each.source, each.target)):
            world = _learn(world, target, unit, note)
    return world


def _decisions(command, world, source, target, offers, allows, **options):
    """For the units that the source has, or that the target keeps for it."""
    return {
        unit: act(command, offer.without_runs(), there.without_runs(), allows)
        for unit, offer in offers.items()
        for there in [
            evidence(world, target, unit, informed=_links(world, source, target), **options)
        ]
        if offer.uid or (there.in_standby and world.slots[target][unit].entry.source == source)
    }


def _checks(decisions, *actions):
    return tuple(each.check for each in decisions.values() if each.action in actions and each.check)


def _keep_standby(world, source, target, offers, originals, allows):
    decisions = _decisions(Command.SYNC, world, source, target, offers, allows)
    yield (world := _notes(world, target, decisions))
    if _is_busy(world, target):
        return UNFINISHED
    # What a run has paused is left out, whoever manages it.
    going = {
        unit: each
        for unit, each in decisions.items()
        if each.action is Action.GO and not originals[unit].pause
    }
    if not going:
        return 3, _checks(decisions, Action.SKIP, Action.HOLD) or (checks.EMPTY_SELECTION,)
    rebuilt = any(each.answer is Answer.UNRELATED and each.leaves_it for each in decisions.values())
    for unit, each in decisions.items():
        if each.action is Action.PRUNE and not rebuilt:
            yield (world := world.put(target, unit, obj=None))
            yield (world := world.put(target, unit, entry=None))
    for unit, each in going.items():
        original, (copy, _, entry) = originals[unit], world.slots[target][unit]
        if entry and entry.source != source:
            yield (world := world.put(target, unit, entry=None))
        if copy and each.answer is Answer.UNRELATED:
            yield (world := world.put(target, unit, obj=(copy := None)))
        uid = copy.uid if copy else world.fresh()
        whole = Entry(source, uid, original.uid, each.source.number, True)
        if not copy or world.slots[target][unit].entry != whole:
            earlier = entry.epoch if entry and entry.source == source else whole.epoch
            yield (
                world := world.put(
                    target, unit, entry=whole._replace(complete=False, epoch=earlier)
                )
            )
        copy = copy or Object(uid, "", original.uid, SYNC)
        yield (world := world.put(target, unit, obj=copy._replace(content=original.content)))
        yield (world := world.put(target, unit, entry=whole))
    held = _checks(decisions, Action.HOLD)
    return int(bool(held)), held


def sync(world, source, target, allows):
    informed = _links(world, source, target)
    offers = {unit: evidence(world, source, unit, informed=informed) for unit in world.units}
    originals = [slot.obj for slot in world.slots[source]]
    return (yield from _keep_standby(world, source, target, offers, originals, allows))


def restore(world, target, allows):
    if world.snapshot is None:
        return 2, ()
    source, stored = world.snapshot
    offers = {unit: of_snapshot(world, unit) for unit in world.units}
    originals = [each and each[0] for each in stored]
    return (yield from _keep_standby(world, source, target, offers, originals, allows))


def snapshot(world, source, allows):
    stored = []
    for unit in world.units:
        ours = evidence(world, source, unit, informed=False).without_runs()
        taken = act(Command.SNAPSHOT, ours, ownership.Evidence(), allows).action is Action.GO
        stored.append(
            (world.slots[source][unit].obj._replace(pause=""), ours.number) if taken else None
        )
    if not any(stored):
        return 3, ()
    yield world._replace(snapshot=(source, tuple(stored)))
    return DONE


def _hand_over(world, operation, source, target, allows):
    run = world.run
    if run and run[:3] != (operation, source, target):
        return UNFINISHED if _is_busy(world, source) or _is_busy(world, target) else (2, ())
    if run and run.on_target == "closed":
        return UNFINISHED
    if not run or run.on_source == "open":
        offers = {u: evidence(world, source, u, own=[RUN], without_run=True) for u in world.units}
        seen = _without_own_copies(world)
        decisions = _decisions(Command.MOVE, seen, source, target, offers, allows, without_run=True)
        yield (world := _notes(world, target, decisions))
        going = [unit for unit, each in decisions.items() if each.action is Action.GO]
        refusals = _checks(decisions, Action.REFUSE)
        entries = [world.slots[target][unit].entry for unit in world.units]
        ours = [bool(entry) and entry.source == source for entry in entries]
        if any(
            decisions[u].target.uid and not (ours[u] and decisions[u].target.in_standby)
            for u in going
        ):
            refusals += (checks.HELD_BY_ANOTHER_RUN,)
        if operation == "failover" and going and not any(ours) and not run:
            refusals += (NO_STANDBY,)
        if refusals or not going:
            if run:
                yield from rollback(world, source, target, allows)
            return 3 - 2 * bool(run), refusals or _checks(decisions, Action.SKIP)
        run = run or Run(operation, source, target, "open", "")
        yield (world := world._replace(run=run))
        yield (world := world.with_run(on_target="open"))
        transfers = []
        for unit in going:
            each, original, copy = (
                decisions[unit],
                *(world.slots[c][unit].obj for c in (source, target)),
            )
            if not copy or not ownership.related(each.source, evidence(world, target, unit)):
                copy = Object(world.fresh(), "", original.uid, RUN)
                world = world.with_run(created=(*world.run.created, copy.uid))
            yield (world := world.put(target, unit, obj=copy._replace(content=original.content)))
            yield (world := world.paused(source, unit, RUN))
            transfers.append(
                (unit, original.uid, copy.uid, ownership.next_epoch(each.source, each.target))
            )
        yield (world := world.with_run(on_source="committed", transfers=tuple(transfers)))
    if world.run.on_target == "open":
        yield (world := world.with_run(on_target="committed"))
    if world.run.on_target == "committed":
        if _has_lost_a_copy(world):
            return 1, (checks.COPY_LOST,)
        world = yield from _unpause(world)
    for unit, old, new, number in world.run.transfers:
        yield (world := _learn(world, source, unit, Epoch(number, False, (new, old))))
    yield (world := world.with_run(on_source="released", on_target="released"))
    for unit, old, new, number in world.run.transfers:
        if obj := world.slots[source][unit].obj:
            if obj.uid != old or (operation == "move" and _has_lost_a_copy(world)):
                return 1, (checks.COPY_LOST,)
            entry = Entry(target, old, new, number, True)
            yield (
                world := world.put(
                    source, unit, **({"obj": None} if operation == "move" else {"entry": entry})
                )
            )
    yield world._replace(run=None)
    return DONE


def _without_own_copies(world):
    run = world.run
    for unit in world.units if run else ():
        if (obj := world.slots[run.target][unit].obj) and obj.uid in run.created:
            world = world.put(run.target, unit, obj=None)
    return world


def _has_lost_a_copy(world):
    there = world.slots[world.run.target]
    return any(not there[u].obj or there[u].obj.uid != new for u, _, new, _ in world.run.transfers)


def _unpause(world):
    target = world.run.target
    for unit, old, new, number in world.run.transfers:
        yield (world := world.put(target, unit, entry=None))
        yield (world := world.paused(target, unit, ""))
        yield (world := _learn(world, target, unit, Epoch(number, True, (old, new))))
    return world


def move(world, source, target, allows):
    return (yield from _hand_over(world, "move", source, target, allows))


def failover(world, source, target, allows):
    return (yield from _hand_over(world, "failover", source, target, allows))


def rollback(world, source, target, allows):
    run = world.run
    if not run or (run.source, run.target) != (source, target) or run.operation == "takeover":
        return 2, ()
    if run.on_source != "open" or run.on_target == "closed":
        return UNFINISHED
    for unit in world.units:
        if (obj := world.slots[source][unit].obj) and obj.pause == RUN:
            yield (world := world.paused(source, unit, ""))
    yield (world := _without_own_copies(world))
    yield world._replace(run=None)
    return DONE


def takeover(world, target, allows):
    """`failover --source-is-down`, and `release`."""
    run = world.run
    if run and run.target == target and run.on_target == "committed":
        if _has_lost_a_copy(world):
            return 1, (checks.COPY_LOST,)
        world = yield from _unpause(world)
        released = world.with_run(on_target="released")
        yield (world := released if run.on_source else world._replace(run=None))
    slots, run = world.slots[target], world.run
    sources = {slot.entry.source for slot in slots if slot.entry}
    if len(sources) > 1:
        return 2, ()
    overtaken = bool(run) and (run.target, run.on_target, {run.source}) == (target, "open", sources)
    decisions = {
        unit: act(Command.FAILOVER, DOWN, ours, allows)
        for unit in world.units
        for ours in [evidence(world, target, unit, informed=False, without_run=overtaken)]
        if slots[unit].entry or (ours.uid and (ours.number or not ours.active))
    }
    if any(each.answer is Answer.IN_RUN for each in decisions.values()):
        return UNFINISHED
    done = [unit for unit, each in decisions.items() if each.action is Action.SKIP]
    free = [u for u, each in decisions.items() if each.action is Action.GO and slots[u].entry]
    if not (done or free):
        return 3, _checks(decisions, Action.HOLD) or (NO_STANDBY,)
    going = [u for u in free if slots[u].entry.complete and decisions[u].target.in_standby]
    if free and overtaken:
        yield (world := world.with_run(on_target="closed"))
    transfers = tuple(
        (
            u,
            slots[u].entry.origin,
            slots[u].obj.uid,
            ownership.next_epoch(DOWN, decisions[u].target),
        )
        for u in going
    )
    if going:
        ours = Run("takeover", *sources, target, "", "committed", (), transfers)
        # Beside another record there is no room for its own, so no kill is tried.
        begun = world._replace(run=ours)
        writes = [begun, *_unpause(begun)]
        yield from () if run else writes
        yield writes[-1]._replace(run=world.run)
    left = len(decisions) - len(done) - len(going)
    return (1, _checks(decisions, Action.HOLD) or (HELD_BACK,)) if left else DONE


def fence(world, source, target, allows):
    run = world.run
    ours = bool(run) and run.source == source and bool(run.on_source)
    void = ours and run.target == target and run.on_target == "closed"
    ended = void or (
        ours and (run.operation, run.target, run.on_target) == ("failover", target, "released")
    )
    undoable = ours and run.on_source == "open"
    own = [FENCE, *[RUN] * ended]
    informed = _links(world, source, target)
    decisions = {
        unit: act(
            Command.FENCE,
            evidence(world, source, unit, own=own, informed=informed, without_run=void),
            evidence(world, target, unit, informed=informed),
            allows,
        )
        for unit in world.units
        if world.slots[source][unit].obj
    }
    before = world
    for unit, each in decisions.items():
        old, new = each.source, each.target
        if note := ownership.note(old, new):
            yield (before := (world := _learn(world, target, unit, note)))
        if each.action is not Action.GO:
            continue
        obj = world.slots[source][unit].obj
        if not obj.pause or (obj.pause == RUN and undoable):
            yield (world := world.paused(source, unit, FENCE))
        number, twin = ownership.fenced_at(each)
        if each.allowed:
            # The user has said that the target's describes the same machines.
            world = _with_content(world, obj.content, world.slots[target][unit].obj.content)
            yield (world := _learn(world, target, unit, Epoch(number, True, (old.uid, twin))))
        if number:
            yield (world := _learn(world, source, unit, Epoch(number, False, (twin, old.uid))))
        retiring = ours and not ended and run.on_source != "open"
        if ownership.becomes_standby(each) and not retiring:
            yield (
                world := world.put(source, unit, entry=Entry(target, old.uid, twin, number, False))
            )
    if ended:
        for unit, each in decisions.items():
            obj = world.slots[source][unit].obj
            if obj.pause == RUN and ownership.source_keeps(each):
                yield (world := world.paused(source, unit, ""))
        yield (world := world._replace(run=None))
    refusals = _checks(decisions, Action.REFUSE)
    return (3 if world == before else 1, refusals) if refusals else DONE


def _with_content(world, old, new):
    def same(obj):
        return obj and obj._replace(content=new if obj.content == old else obj.content)

    slots = tuple(tuple(each._replace(obj=same(each.obj)) for each in row) for row in world.slots)
    stored = world.snapshot and tuple(s and (same(s[0]), s[1]) for s in world.snapshot[1])
    return world._replace(slots=slots, snapshot=stored and (world.snapshot[0], stored))


def wipe(world, cluster, allows):
    for unit in world.units:
        world = world.put(cluster, unit, obj=None)
    yield world
    return DONE


def recreate(world, cluster, allows):
    """From Git, where the first unit is missing."""
    if world.slots[cluster][0].obj is None:
        uid = world.fresh()
        yield world.put(cluster, 0, obj=Object(uid, uid))
    return DONE


def lose_record(world, cluster, allows):
    for unit in world.units:
        world = world.put(cluster, unit, entry=None)
    yield world
    return DONE


OF_TWO = {each.__name__: each for each in (sync, move, failover, fence, rollback)}
OF_ONE = {
    each.__name__: each for each in (restore, snapshot, takeover, wipe, recreate, lose_record)
}
COMMANDS = OF_TWO | OF_ONE
