"""Runs a plan's steps on plain objects, in any order that the plan allows."""

import itertools
import random
from graphlib import TopologicalSorter

from pivot.objects import meta
from pivot.plan.steps import Action

_SERIALS = itertools.count(2)


def any_order(dag, rng):
    """Raises on a cycle."""
    assert set().union(*dag.values()) <= dag.keys()
    sorter = TopologicalSorter({step: sorted(dag[step]) for step in sorted(dag)})
    sorter.prepare()
    ready = []
    while ready := [*ready, *sorter.get_ready()]:
        step = ready.pop(rng.randrange(len(ready)))
        yield step
        sorter.done(step)


def write(copies, step):
    target, key = copies.target, step.key
    assert (key in target) == (step.action is not Action.CREATE), step
    if copies.state(key) == "foreign":
        owners = [*meta.owners(target[key]), *copies.missing_owners(key)]
        obj = meta.with_metadata(target[key], ownerReferences=owners)
    elif step.action is Action.RESTORE:
        status = {k: v for k, v in copies.wanted(key).items() if k == "status"}
        obj = target[key] | status
    else:
        obj = copies.wanted(key)
        if step.action is Action.CREATE:
            obj = {name: value for name, value in obj.items() if name != "status"}
    serial = str(next(_SERIALS))
    uid = meta.uid(target[key]) if key in target else f"copy-{serial}"
    target[key] = meta.with_metadata(obj, uid=uid, resourceVersion=serial)


def converged(plan):
    for step in any_order(plan.write_steps(frozen=True), random.Random(0)):
        write(plan.copies, step)
    return plan.copies.target
