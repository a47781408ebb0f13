"""The steps that make the target match. With none left, the target is verified."""

from collections.abc import Set

from pivot.graph.fates import Fate
from pivot.graph.model import TARGET, ClusterGraph
from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key
from pivot.plan.copies import Copies, Standing
from pivot.plan.ordering import Need, order
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.model import Control


def stale_copies(copies: Copies) -> set[Key]:
    return {key for key in copies.target if copies.standing(key) is Standing.STALE} - copies.spared


def with_members(target: ClusterGraph, stale: set[Key], copies: Copies) -> set[Key]:
    """What is paused through an anchor cannot be left on the target without it."""
    return stale | {
        key
        for key, anchors in target.anchors().items()
        if anchors & stale
        and copies.claim.covers(target.objects[key])
        and target.rules.control(target.objects[key]) is Control.THROUGH_ANCHOR
    }


@in_bulk()
def plan_writes(copies: Copies, *, frozen: bool, pruned: Set[Key] = frozenset()) -> Dag:
    """Unstoppable objects are written only while the source is `frozen`."""
    fates, to_target = copies.fates, copies.mapping.key
    graph = fates.graph
    keys = {
        key
        for key in fates.carried
        if frozen or graph.rules.control(graph.objects[key]) is not Control.UNSTOPPABLE
    }
    standing = {
        key: Standing.MISSING if to_target(key) in pruned else copies.standing(to_target(key))
        for key in keys
    }
    new = {key for key in keys if standing[key] in (Standing.MISSING, Standing.STALE)}
    uids = hash(frozenset(meta.uid(copies.target[to_target(key)]) for key in keys - new))

    writes: dict[Key, Action] = dict.fromkeys(new, Action.CREATE)
    for key in keys - new:
        gains_owner = bool(new) and not new.isdisjoint(graph.owners(key))
        if standing[key] is Standing.FOREIGN:
            if gains_owner or copies.missing_owners(to_target(key)):
                writes[key] = Action.ADOPT
        elif gains_owner:
            writes[key] = Action.UPDATE
        elif repair := _repair(copies, to_target(key), uids):
            writes[key] = repair
    written = {to_target(key) for key in writes}
    for key in keys - writes.keys() if writes else ():
        if standing[key] is Standing.OURS and written.intersection(
            copies.versions_read(to_target(key))
        ):
            writes[key] = Action.RESTORE
    return _ordered(copies, writes)


def _repair(copies: Copies, key: Key, uids: int) -> Action | None:
    versions = (
        meta.version(copies.original(key)),
        uids,
        *(
            meta.version(copies.target[each])
            for each in (key, *copies.versions_read(key))
            if each in copies.target
        ),
    )
    if copies.lessons.settled.get(key) == versions:
        return None
    wanted = copies.wanted(key)
    drift = copies.drift(key, wanted)
    if any(difference.path[0] != "status" for difference in drift):
        return Action.UPDATE
    if drift or copies.managers_drifted(key, wanted):
        return Action.RESTORE
    copies.lessons.settled[key] = versions
    return None


def _ordered(copies: Copies, writes: dict[Key, Action]) -> Dag:
    fates, to_target = copies.fates, copies.mapping.key
    # Each object's first step, and the step after which it is whole.
    first: dict[Key, Step] = {}
    whole: dict[Key, Step] = {}
    dag: Dag = {}
    for key in fates.having(Fate.MOVE, Fate.COPY):
        if (action := writes.get(key)) is None:
            continue
        phase = Phase.RESTORE if action is Action.RESTORE else Phase.COPY
        step = first[key] = whole[key] = Step(phase, action, TARGET, to_target(key))
        dag[step] = set()
        if action in (Action.CREATE, Action.UPDATE):
            whole[key] = Step(Phase.RESTORE, Action.RESTORE, TARGET, step.key)
            dag[whole[key]] = {step}

    ordering = order(fates.graph, writes.keys(), fates.anchors)
    for key, earlier in ordering.after.items():
        dag[first[key]] = {
            whole[other] if need is Need.COMPLETE else first[other]
            for other, need in earlier.items()
        }
    for key, owners in ordering.late_owners.items():
        link = Step(Phase.COPY, Action.LINK, TARGET, to_target(key))
        dag[link] = {whole[key], *(first[owner] for owner in owners)}

    # A stored resourceVersion is right only once its object is written. If other steps wait for
    # this one, waiting could close a cycle, so the next round puts the version right instead.
    awaited = set[Step]().union(*dag.values())
    for key, step in whole.items():
        if copies.rules.kind(key).stored_versions and step not in awaited:
            read = (copies.sources[each] for each in copies.versions_read(to_target(key)))
            dag[step] |= {
                whole[other]
                for other in read
                if other in whole and not copies.rules.kind(other).stored_versions
            }
    return dag
