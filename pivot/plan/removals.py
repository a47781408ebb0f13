"""Deletes, ordered so that the garbage collector never has anything to do."""

from collections.abc import Mapping, Set

from pivot.graph.model import ClusterGraph
from pivot.objects import meta
from pivot.objects.bulk import in_bulk
from pivot.objects.keys import Key, Obj
from pivot.plan.ordering import order
from pivot.plan.steps import Action, Dag, Phase, Step
from pivot.providers.model import Control
from pivot.providers.rules import Rules


@in_bulk()
def plan_removal(
    graph: ClusterGraph, doomed: Set[Key], anchors: Mapping[Key, Set[Key]], phase: Phase
) -> Dag:
    ordering, delete = order(graph, doomed, anchors, removing=True), Action.DELETE
    waits: dict[Key, set[Step]] = {key: set() for key in ordering.after}
    dag: Dag = {}
    for key, earlier in ordering.after.items():
        step = Step(phase, delete, graph.name, key)
        dag[step] = waits[key]
        for other in earlier:
            waits[other].add(step)

    outliving = {key: owners - {key} for key, owners in ordering.late_owners.items()}
    for key in graph.keys:
        if key not in doomed and (owners := waits.keys() & graph.owners(key)):
            outliving[key] = owners
    for key, owners in outliving.items():
        if not owners:
            continue
        disown = Step(phase, Action.DISOWN, graph.name, key, tuple(sorted(owners)))
        dag[disown] = set()
        for owner in owners:
            waits[owner].add(disown)
        if key in doomed:
            waits[key].add(disown)
    return dag


def prepared(obj: Obj, rules: Rules, *, strip: bool = True) -> Obj:
    """The object as it must be for its delete. Nothing guards that of a plain Secret."""
    plain = rules.control(obj) is Control.INERT and "/" not in obj["apiVersion"]
    if plain and not meta.finalizers(obj):
        return obj
    annotations = dict.fromkeys(rules.removal_annotations, "") | meta.annotations(obj)
    obj = meta.with_metadata(obj, annotations=annotations)
    return meta.with_metadata(obj, finalizers=None) if strip else obj
