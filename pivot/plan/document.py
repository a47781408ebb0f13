"""The plan as a versioned JSON value. What people read is rendered from it."""

from collections.abc import Iterator, Mapping

from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, Obj
from pivot.plan import pauses, third_clusters
from pivot.plan.copies import CopyState
from pivot.plan.editing import edits_made
from pivot.plan.model import Plan
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Action, Dag, Phase, Step

PLAN_VERSION = 1

# `str` would make a new string each time.
_TEXT: dict[str, str] = {each: each.value for each in (*Phase, *Action, *Fate, *CopyState)}


@in_bulk()
def describe(plan: Plan, *, live_source: bool, stage: bool, detach: bool) -> Obj:
    """The steps come in stages. Each stage ends before the next begins."""
    fates = plan.fates
    stages = _stages(plan, live_source=live_source, stage=stage, detach=detach)
    names = _Names()
    steps: list[Obj] = []
    for name, dag in stages:
        steps += _numbered(dag, name, len(steps) + 1, names)
    return {
        "version": PLAN_VERSION,
        "refused": bool(plan.blocking),
        "counts": fates.counts(),
        "objects": list(_objects(plan, names)),
        "elsewhere": third_clusters.describe(fates.graph.fleet),
        "steps": steps,
        "findings": [finding.to_json() for finding in plan.findings],
    }


def _stages(plan: Plan, *, live_source: bool, stage: bool, detach: bool) -> list[tuple[str, Dag]]:
    fates, copies = plan.fates, plan.copies
    graph = fates.graph
    _, prune = plan.prune_steps()
    writes = plan.write_steps(frozen=True, after=prune)
    staged: Dag = {}
    late = writes
    if stage and live_source:
        staged, late = writes, {}
        if fates.unstoppable:
            staged = plan.write_steps(frozen=False, after=prune)
            late = _rest(writes, staged, plan)
    copying = [plan.namespace_steps(), prune]

    # What its user paused stays paused, on either side.
    held = [
        k
        for k in pauses.pausable(fates)
        if not graph.rules.is_paused(graph.rules.without_pause(graph.objects[k]))
    ]
    created = [
        key
        for key in held
        if key in fates.carried and copies.state(copies.mapping.key(key)) is not CopyState.FOREIGN
    ]

    def on_target(step: Step) -> Step:
        return step._replace(cluster=TARGET, key=copies.mapping.key(step.key))

    ranked = pauses.ranked(graph, created, Phase.UNPAUSE, Action.UNPAUSE)
    unpause = {on_target(step): set(map(on_target, after)) for step, after in ranked.items()}
    if not live_source:
        return [("freeze", dag) for dag in (*copying, writes, unpause)]

    detaching: Dag = {
        Step(Phase.PAUSE, Action.DETACH, SOURCE, key): set()
        for key in (pauses.detachable(fates) if detach else ())
    }
    kept = [key for key in held if fates.of[key] is Fate.COPY]
    doomed = set(fates.having(Fate.MOVE, Fate.DROP))
    freeze = [
        detaching,
        pauses.plan_pause(fates),
        *([] if stage else copying),
        late,
        unpause,
        pauses.ranked(graph, kept, Phase.UNPAUSE, Action.UNPAUSE),
    ]
    return [
        *(("staging", dag) for dag in ((*copying, staged) if stage else ())),
        *(("freeze", dag) for dag in freeze),
        ("retirement", plan_removal(graph, doomed, fates.anchors, Phase.RETIRE)),
    ]


def _rest(writes: Dag, staged: Dag, plan: Plan) -> Dag:
    """What staging leaves: unstoppable objects, and the owner references that name them."""
    late = {
        step: {other for other in after if other not in staged}
        for step, after in writes.items()
        if step not in staged
    }
    copies, graph = plan.copies, plan.fates.graph
    for created in [step for step in late if step.action is Action.CREATE]:
        for dependent in graph.dependents(copies.sources[created.key]):
            key = copies.mapping.key(dependent)
            if Step(Phase.COPY, Action.CREATE, TARGET, key) in staged:
                late.setdefault(Step(Phase.COPY, Action.LINK, TARGET, key), set()).add(created)
    return late


class _Names(dict[Key, Obj]):
    """An object is named in several steps, which can share one value."""

    def __missing__(self, key: Key) -> Obj:
        self[key] = name = key.to_json()
        return name


def _numbered(dag: Dag, stage: str, first_id: int, names: Mapping[Key, Obj]) -> Iterator[Obj]:
    """Each step after its prerequisites. A DAG is built nearly so, and takes few passes."""
    ids: dict[Step, int] = {}
    id_of, number = ids.__getitem__, first_id
    left = dag
    while left:
        waiting, left = left, {}
        for step, prerequisites in waiting.items():
            try:
                after = sorted(map(id_of, prerequisites))
            except KeyError:
                left[step] = prerequisites
                continue
            phase, action, cluster, key, _ = step
            ids[step] = number
            yield {
                "id": number,
                "stage": stage,
                "phase": _TEXT[phase],
                "action": _TEXT[action],
                "cluster": cluster,
                "object": names[key],
                "after": after,
            }
            number += 1
        assert len(left) < len(waiting), "the steps form a cycle"


def _objects(plan: Plan, names: Mapping[Key, Obj]) -> Iterator[Obj]:
    fates, copies = plan.fates, plan.copies
    mapping, objects = copies.mapping, fates.graph.objects
    for key in fates.reported():
        entry: Obj = {"object": names[key], "fate": _TEXT[fates.of[key]], "reason": fates.why(key)}
        if key in fates.carried:
            target = mapping.key(key)
            entry["target"] = names[target]
            entry["onTarget"] = _TEXT[copies.state(target)]
            entry["edits"] = edits_made(objects[key], mapping, copies.rules)
        yield entry
