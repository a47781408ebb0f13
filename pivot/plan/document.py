"""The plan as a versioned JSON value. What people read is rendered from it."""

from collections import Counter
from graphlib import TopologicalSorter

from pivot.graph.fates import Fate
from pivot.graph.model import SOURCE, TARGET
from pivot.objects.keys import Key, Obj
from pivot.plan import pauses
from pivot.plan.assessment import Assessment
from pivot.plan.copies import Standing
from pivot.plan.removals import plan_removal
from pivot.plan.steps import Action, Dag, Phase, Step

PLAN_VERSION = 1


def describe(assessment: Assessment, *, live_source: bool, stage: bool, detach: bool) -> Obj:
    """The steps come in stages. Each stage ends before the next begins."""
    fates = assessment.fates
    stages = _stages(assessment, live_source=live_source, stage=stage, detach=detach)
    steps: list[Obj] = []
    for name, dag in stages:
        ordered = _in_order(dag)
        ids = {step: len(steps) + index + 1 for index, step in enumerate(ordered)}
        steps += [
            {
                "id": ids[step],
                "stage": name,
                "phase": step.phase.value,
                "action": step.action.value,
                "cluster": step.cluster,
                "object": step.key.to_json(),
                "after": sorted(ids[other] for other in dag[step]),
            }
            for step in ordered
        ]
    counts = Counter(fates.of.values())
    return {
        "version": PLAN_VERSION,
        "refused": bool(assessment.blocking),
        "counts": {fate.value: counts[fate] for fate in Fate},
        "objects": [_object(assessment, key) for key in sorted(fates.of)],
        "steps": steps,
        "findings": [finding.to_json() for finding in assessment.findings],
    }


def _stages(
    assessment: Assessment, *, live_source: bool, stage: bool, detach: bool
) -> list[tuple[str, Dag]]:
    fates, copies = assessment.fates, assessment.copies
    graph = fates.graph
    _, prune = assessment.prune_steps()
    writes = assessment.write_steps(frozen=True, after=prune)
    staged = assessment.write_steps(frozen=False, after=prune) if stage and live_source else {}
    late = {step: after - staged.keys() for step, after in writes.items() if step not in staged}
    copying = [assessment.namespace_steps(), prune]

    # What its user paused stays paused, on either side.
    held = [
        k
        for k in pauses.pausable(fates)
        if not graph.rules.is_paused(graph.rules.lifted(graph.objects[k]))
    ]
    created = [
        key
        for key in held
        if key in fates.carried and copies.standing(copies.mapping.key(key)) is not Standing.FOREIGN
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


def _in_order(dag: Dag) -> list[Step]:
    sorter = TopologicalSorter(dag)
    sorter.prepare()
    ordered: list[Step] = []
    while ready := sorted(sorter.get_ready()):
        ordered += ready
        sorter.done(*ready)
    return ordered


def _object(assessment: Assessment, key: Key) -> Obj:
    fates, copies = assessment.fates, assessment.copies
    reason, edge = fates.reasons.get(key), fates.reached_by.get(key)
    if edge and fates.of[key] is not Fate.COPY:
        reason = f"{edge.tail} {edge.tie} it, by {edge.via}"
    if fates.of[key] is Fate.DROP:
        reason = "it is a finished job, which would run again on the target"
    entry: Obj = {"object": key.to_json(), "fate": fates.of[key].value, "reason": reason}
    if key in fates.carried:
        target = copies.mapping.key(key)
        entry["target"] = target.to_json()
        entry["onTarget"] = copies.standing(target).value
        entry["edits"] = [
            edit.origin for edit in copies.mapping.edits_for(fates.graph.objects[key])
        ]
    return entry
