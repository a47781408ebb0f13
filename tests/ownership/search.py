"""Tries every short history breadth-first, and gives the shortest that breaks each rule."""

from itertools import permutations

from pivot.plan import checks, ownership
from tests.ownership.commands import OF_ONE, OF_TWO, Step, perform
from tests.ownership.world import CLUSTERS, RUN, Object, Slot, World, canonical

STEPS = (
    *(Step(name, pair) for name in OF_TWO for pair in permutations(CLUSTERS, 2)),
    *(Step(name, (cluster,)) for name in OF_ONE for cluster in CLUSTERS),
)
_ACCIDENTS = ("wipe", "recreate", "lose_record")
# The checks on who manages a unit that `--allow` overrides.
_OVERRIDABLE = set(ownership.CHECKS)


def starts(units):
    """A fleet on A, with no, one and two standbys."""
    fleet = tuple(Slot(Object(f"u{unit}", f"u{unit}")) for unit in range(units))
    world = World((fleet, (Slot(),) * units, (Slot(),) * units))
    yield world, ()
    for count in (1, 2):
        world = perform(world, Step("sync", (0, count)))[0][-1]
        yield world, tuple(f"sync A {'ABC'[each]}" for each in range(1, count + 1))


def search(depth, units, kills):
    """Returns the number of states, and for each broken rule its shortest history."""
    frontier = [(world, path, 0) for world, path in starts(units)]
    seen, broken = {canonical(world) for world, _, _ in frontier}, {}
    for left in reversed(range(depth)):
        following = []
        for world, path, killed in frontier:
            for step, worlds, code, found in _outcomes(world):
                for rule in _breaches(step, worlds, code, found):
                    broken.setdefault(rule, [*path, f"{step}: exit {code}"])
                for index, after in enumerate(worlds[1:], 1):
                    is_kill = index < len(worlds) - 1
                    if killed + is_kill <= kills and (state := canonical(after)) not in seen:
                        seen.add(state)
                        text = f"{step}, killed after write {index}" if is_kill else str(step)
                        if left:
                            following.append((after, (*path, text), killed + is_kill))
        # Of two ways to a state, the one without a kill leaves more to try.
        frontier = sorted(following, key=lambda each: each[2])
    return len(seen), broken


def _outcomes(world):
    for step in STEPS:
        worlds, code, found = perform(world, step)
        yield step, worlds, code, found
        if allowed := frozenset(check.id for check in found if check in _OVERRIDABLE):
            overriding = step._replace(allow=allowed)
            yield overriding, *perform(world, overriding)


def managers(world, unit):
    """The clusters that run it, or will once their run ends. This asks pivot nothing."""
    run, found = world.run, set()
    committed = bool(run) and "committed" in run[3:5] and run.on_target != "closed"
    arriving = (
        {new for _, _, new, _ in run.transfers} if committed and run.on_target != "released" else ()
    )
    undoable = bool(run) and run.on_source == "open"
    if run and run.on_target == "closed":
        taken = world.slots[run.target][unit].epoch
        undoable = not (taken and taken.here)
    for cluster in CLUSTERS:
        obj = world.slots[cluster][unit].obj
        returning = obj and undoable and cluster == run.source and obj.pause == RUN
        if obj and (not obj.pause or returning or obj.uid in arriving):
            found.add(cluster)
    return found


def _breaches(step, worlds, code, found):
    if len(worlds) > 1:
        yield from _of_the_writes(step, worlds, code)
    if step.command in _ACCIDENTS:
        return
    if code == 0:
        yield from _of_success(step, worlds[0], worlds[-1])
    for check in found:
        if (way := _remedy(step, worlds[-1], check)) and not _clears(way, step, worlds[-1], check):
            yield f"4: the remedy for {check.id} does not clear it"


def _of_the_writes(step, worlds, code):
    before, target = worlds[0], step.clusters[-1]
    excused = step.allow or step.command in ("takeover", "recreate")
    for unit in before.units:
        most = max(1, len(managers(before, unit)))
        if not excused and any(len(managers(world, unit)) > most for world in worlds):
            yield "1: a second manager"
        was, now = before.slots[target][unit], worlds[-1].slots[target][unit]
        if step.command == "takeover" and not step.allow and was.entry and was.epoch and was.obj:
            noted = not was.epoch.here and was.entry.origin in was.epoch.lineage
            gained = managers(worlds[-1], unit) - managers(before, unit)
            if noted and was.epoch.number > was.entry.epoch and target in gained:
                yield "1: a failover ignores a note"
        is_replaced = was.obj and now.obj and was.obj.content != now.obj.content
        is_staged = before.run and was.obj and was.obj.uid in before.run.created
        if is_replaced and not (step.allow or is_staged):
            yield "3: a copy is replaced by an unrelated object's"
        if code == 3 and any(
            (a.obj, a.entry) != (b.obj, b.entry)
            for rows in zip(before.slots, worlds[-1].slots, strict=True)
            for a, b in zip(*rows, strict=True)
        ):
            yield "a refusal has changed something"


def _of_success(step, before, after):
    source, target = step.clusters[0], step.clusters[-1]
    for unit in after.units:
        if step.command == "fence" and {source, target} <= managers(after, unit):
            yield "2: fence leaves two managers"
        obj = after.slots[target][unit].obj
        if step.command == "takeover" and obj and obj.pause:
            yield "2: a failover's target is paused"
        hands_over = step.command in ("move", "failover") and not before.run
        arrived = managers(after, unit) & {source, target} == {target}
        if hands_over and before.slots[source][unit].obj and not arrived:
            yield "2: a handover's target is not the manager"
    if step.command == "takeover" and not any(slot.obj for slot in after.slots[target]):
        yield "2: a failover takes over nothing"
    if step.command != "snapshot" and after != before and len(perform(after, step)[0]) > 1:
        yield f"4: a repeated {step.command} changes something"


def _remedy(step, world, check):
    """The command that pivot prints, or its flag."""
    if check in _OVERRIDABLE:
        return step._replace(allow=step.allow | {check.id})
    if check is ownership.CLUSTERS_SWAPPED:
        return Step("fence", step.clusters[::-1])
    if check is ownership.ALSO_ON_TARGET and step.command != "restore":
        return Step("fence", step.clusters, frozenset({ownership.TWO_MANAGERS.id}))
    if check is checks.UNFINISHED_RUN:
        run = world.run
        if run.operation == "takeover":
            return Step("takeover", (run.target,))
        undo = "rollback" if run.on_source == "open" else run.operation
        return Step("fence" if run.on_target == "closed" else undo, (run.source, run.target))
    return None


def _clears(way, step, world, check):
    for _ in range(3):
        worlds, _, found = perform(world, way)
        if checks.COPY_LOST in found:
            # That has a remedy of its own, outside the model.
            return True
        # The remedy may be refused in turn, for another reason and with another remedy.
        others = [each for each in found if each is not check and each not in _OVERRIDABLE]
        if not (first := next(filter(None, (_remedy(way, worlds[-1], c) for c in others)), None)):
            break
        world = perform(worlds[-1], first)[0][-1]
    if way[:2] != step[:2]:
        found = perform(worlds[-1], step)[2]
    return not any(each is check for each in found)
