"""The plan as a JSON value. What people read is rendered from it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, Obj
from pivot.plan import third_clusters
from pivot.plan.editing import edits_made
from pivot.plan.model import Plan
from pivot.plan.steps import Dag, Phase, Stage, Step


class PlannedPhase(NamedTuple):
    stage: Stage
    phase: Phase
    summary: str
    # In groups, each of which ends before the next begins.
    steps: Sequence[Dag]


@in_bulk()
def describe(plan: Plan, phases: Iterable[PlannedPhase]) -> Obj:
    # An object is named in several steps, which can share one value.
    name = cache(Key.to_json)
    steps: list[Obj] = []
    described = []
    for stage, phase, summary, dags in phases:
        before = len(steps)
        for dag in dags:
            steps += _numbered(dag, stage, len(steps) + 1, name)
        count = len(steps) - before
        described.append({"stage": stage, "phase": phase, "summary": summary, "steps": count})
    return {
        "refused": bool(plan.blocking),
        "counts": plan.fates.counts(),
        "objects": list(_objects(plan, name)),
        "elsewhere": third_clusters.describe(plan),
        "phases": described,
        "steps": steps,
        "findings": [finding.to_json() for finding in plan.findings],
    }


def _numbered(dag: Dag, stage: str, first_id: int, name: Callable[[Key], Obj]) -> Iterator[Obj]:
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
                "phase": phase,
                "action": action,
                "cluster": cluster,
                "object": name(key),
                "after": after,
            }
            number += 1
        assert len(left) < len(waiting), "the steps form a cycle"


def _objects(plan: Plan, name: Callable[[Key], Obj]) -> Iterator[Obj]:
    fates, copies = plan.fates, plan.copies
    mapping, objects = copies.mapping, fates.graph.objects
    for key in fates.reported():
        entry: Obj = {"object": name(key), "fate": fates.of[key], "reason": fates.why(key)}
        if key in fates.carried:
            target = mapping.key(key)
            entry["target"] = name(target)
            entry["onTarget"] = copies.state(target)
            entry["edits"] = edits_made(objects[key], mapping, copies.rules)
        yield entry
