"""Deletes, ordered so that the garbage collector never has anything to do."""

from collections import defaultdict
from collections.abc import Mapping, Set

from pivot.graph.model import ClusterGraph
from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, Obj
from pivot.plan.ordering import order
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.model import Control
from pivot.providers.rules import Rules

# The finalizer that holds an owner until the garbage collector has taken it off its dependents.
ORPHAN = "orphan"


@in_bulk()
def plan_removal(
    graph: ClusterGraph, doomed: Set[Key], anchors: Mapping[Key, Set[Key]], phase: Phase
) -> Dag:
    ordering, delete = order(graph, doomed, anchors, removing=True), Action.DELETE
    outliving = {key: owners - {key} for key, owners in ordering.late_owners.items()}
    for key in graph.keys:
        if key not in doomed and (owners := ordering.after.keys() & graph.owners(key)):
            outliving[key] = owners

    disowns: Dag = {}
    waits: dict[Key, set[Step]] = defaultdict(set)
    for key, owners in outliving.items():
        if owners:
            disown = Step(phase, Action.DISOWN, graph.name, key, tuple(sorted(owners)))
            disowns[disown] = set()
            for waiting in (*owners, key):
                waits[waiting].add(disown)
    deletes: Dag = {}
    for key, earlier in reversed(ordering.after.items()):
        step = Step(phase, delete, graph.name, key)
        deletes[step] = waits[key]
        for other in earlier:
            waits[other].add(step)
    # Of the steps that are ready, the last starts first. So what stays is made safe at once.
    return deletes | disowns


def prepared(obj: Obj, rules: Rules, *, strip: bool = True) -> Obj:
    """The object as it must be for its delete. Nothing guards that of a plain Secret."""
    plain = rules.control(obj) is Control.INERT and "/" not in obj["apiVersion"]
    if plain and not meta.finalizers(obj):
        return obj
    annotations = dict.fromkeys(rules.removal_annotations, "") | meta.annotations(obj)
    obj = meta.with_metadata(obj, annotations=annotations)
    return meta.with_metadata(obj, finalizers=None) if strip else obj


def is_orphaning(obj: Obj) -> bool:
    return meta.terminating(obj) and ORPHAN in meta.finalizers(obj)
