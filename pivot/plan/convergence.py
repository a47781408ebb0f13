"""The steps that make the target match. With none left, the target is verified."""

from collections.abc import Iterable, Set

from pivot.graph.model import TARGET, ClusterGraph
from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key
from pivot.plan.copies import Copies, CopyState
from pivot.plan.ordering import order
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.model import Control

_RESTORE = Phase.RESTORE, Action.RESTORE
# The step with which each sort of write begins, and the one that must follow it.
_STEPS = {
    Action.CREATE: ((Phase.COPY, Action.CREATE), _RESTORE),
    Action.UPDATE: ((Phase.COPY, Action.UPDATE), _RESTORE),
    Action.ADOPT: ((Phase.COPY, Action.ADOPT), None),
    Action.RESTORE: (_RESTORE, None),
}


def stale_copies(copies: Copies) -> set[Key]:
    return {key for key in copies.target if copies.state(key) is CopyState.STALE} - copies.spared


def with_members(target: ClusterGraph, stale: set[Key], copies: Copies) -> set[Key]:
    """What is paused through an anchor cannot be left on the target without it."""
    return stale | {
        key
        for key, anchors in target.anchors().items()
        if anchors & stale
        and copies.owned.covers(target.objects[key])
        and target.controls[key] is Control.THROUGH_ANCHOR
    }


@in_bulk()
def plan_writes(copies: Copies, *, frozen: bool, pruned: Set[Key] = frozenset()) -> Dag:
    """Unstoppable objects are written only while the source is `frozen`."""
    fates, to_target = copies.fates, copies.mapping.key
    graph = fates.graph
    keys = fates.carried if frozen else fates.carried - fates.unstoppable
    state = {
        source: found
        for key, source in copies.sources.items()
        if key in copies.target
        and key not in pruned
        and (found := copies.state(key)) is not CopyState.STALE
    }
    new = keys - state.keys()
    uids = hash(frozenset(meta.uid(copies.target[to_target(key)]) for key in keys - new))

    writes: dict[Key, Action] = dict.fromkeys(new, Action.CREATE)
    for key in keys - new:
        gains_owner = bool(new) and not new.isdisjoint(graph.owners(key))
        if state[key] is CopyState.FOREIGN:
            if gains_owner or copies.missing_owners(to_target(key)):
                writes[key] = Action.ADOPT
        elif gains_owner:
            writes[key] = Action.UPDATE
        elif repair := _repair(copies, to_target(key), uids):
            writes[key] = repair
    written = {to_target(key) for key in writes}
    for key in keys - writes.keys() if writes else ():
        if state[key] is CopyState.OURS and written.intersection(
            copies.versions_read(to_target(key))
        ):
            writes[key] = Action.RESTORE
    return _ordered(copies, writes)


def plan_repairs(copies: Copies, originals: Iterable[Key]) -> Dag:
    """For objects whose copies exist. They are paused and have their owners, so none waits."""
    dag: Dag = {}
    for key in map(copies.mapping.key, originals):
        if repair := _repair(copies, key, None):
            begin, end = _STEPS[repair]
            dag[opening := Step(*begin, TARGET, key)] = set()
            if end:
                dag[Step(*end, TARGET, key)] = {opening}
    return dag


def _repair(copies: Copies, key: Key, uids: int | None) -> Action | None:
    versions = (
        meta.version(copies.original(key)),
        uids,
        *(
            meta.version(copies.target[each])
            for each in (key, *copies.versions_read(key))
            if each in copies.target
        ),
    )
    if copies.quirks.matched_at.get(key) == versions:
        return None
    wanted = copies.wanted(key)
    drift = copies.drift(key, wanted)
    if any(difference.path[0] != "status" for difference in drift):
        return Action.UPDATE
    if drift or copies.managers_drifted(key, wanted):
        return Action.RESTORE
    copies.quirks.matched_at[key] = versions
    return None


def _ordered(copies: Copies, writes: dict[Key, Action]) -> Dag:
    if not writes:
        return {}
    fates, to_target = copies.fates, copies.mapping.key
    # Each object's first step, and the step after which it is whole.
    first: dict[Key, Step] = {}
    whole: dict[Key, Step] = {}
    dag: Dag = {}
    ordering = order(fates.graph, writes.keys(), fates.anchors)
    for key, earlier in ordering.after.items():
        there, (begin, end) = to_target(key), _STEPS[writes[key]]
        opening = first[key] = whole[key] = Step(*begin, TARGET, there)
        if complete := ordering.after_whole.get(key):
            dag[opening] = {(whole if other in complete else first)[other] for other in earlier}
        else:
            dag[opening] = set(map(first.__getitem__, earlier))
        if end:
            closing = whole[key] = Step(*end, TARGET, there)
            dag[closing] = {opening}
    for key, owners in ordering.late_owners.items():
        link = Step(Phase.COPY, Action.LINK, TARGET, to_target(key))
        dag[link] = {whole[key], *(first[owner] for owner in owners)}

    # A stored resourceVersion is right only once its object is written. If other steps wait for
    # this one, waiting could close a cycle, so the next round puts the version right instead.
    awaited = set[Step]().union(*dag.values())
    for key in fates.graph.where(lambda rule: rule.stored_versions):
        if (step := whole.get(key)) and step not in awaited:
            read = (copies.sources[each] for each in copies.versions_read(to_target(key)))
            dag[step] |= {
                whole[other]
                for other in read
                if other in whole and not copies.rules.kind(other).stored_versions
            }
    return dag
