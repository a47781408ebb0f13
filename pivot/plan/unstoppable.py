"""Unstoppable objects in a standby: kept as data, since their controllers would act on a copy."""

from collections.abc import Callable, Iterable, Mapping, Set
from graphlib import TopologicalSorter

from pivot.graph.model import ClusterGraph
from pivot.objects import managers, meta
from pivot.objects.keys import Key, Obj
from pivot.plan.ordering import order

# Begins the UID that such an object has in a graph.
_DATA = "data:"


def describe(
    graph: ClusterGraph, carried: Set[Key], rename: Callable[[Key], Key], body: Callable[[Key], Obj]
) -> list[Obj]:
    """Each object in the order of creation, with its owners and dependents by name."""
    keys = graph.unstoppable & carried

    def references(key: Key) -> list[list[object]]:
        owners = (
            (graph.by_uid.get(ref.get("uid", "")), ref) for ref in meta.owners(graph.objects[key])
        )
        return [
            [list(rename(key)), list(rename(owner)), ref]
            for owner, ref in owners
            if owner and owner in carried
        ]

    def stored(key: Key) -> Obj:
        """Its field managers name its owners by the same UIDs as its references do."""
        obj, entries = body(key), managers.entries(graph.objects[key])
        mark = filter(managers.is_pivots, managers.entries(obj))
        fields = [*(entry for entry in entries if not managers.is_pivots(entry)), *mark]
        return meta.with_metadata(obj, ownerReferences=None, managedFields=fields)

    described = []
    for key in TopologicalSorter(
        {k: sorted(v) for k, v in sorted(order(graph, keys, {}).after.items())}
    ).static_order():
        near = {edge.tail for edge in graph.edges_to(key)} | {
            edge.head for edge in graph.edges_from(key)
        }
        dependents = (each for each in sorted(graph.dependents(key)) if each in carried)
        ours = list(rename(key))
        described.append(
            {
                "key": ours,
                "object": stored(key),
                "references": references(key)
                + [r for d in dependents for r in references(d) if r[1] == ours],
                "near": [list(rename(each)) for each in sorted(near & carried)],
            }
        )
    return described


def needed_by(kept: Iterable[Obj], live: Set[Key]) -> list[Obj]:
    """Those that have to do with these objects, however indirectly, in their order."""
    waiting, reached = list(kept), set(live)
    while found := [
        key
        for each in waiting
        if (key := Key(*each["key"])) not in reached
        and (not each["near"] or any(Key(*near) in reached for near in each["near"]))
    ]:
        reached.update(found)
    return [each for each in waiting if Key(*each["key"]) in reached]


def with_data(objects: Mapping[Key, Obj], kept: Iterable[Obj]) -> dict[Key, Obj]:
    """The cluster's objects as they would be once these had been created."""
    entries = list(kept)
    data = {
        key: meta.with_metadata(each["object"], uid=f"{_DATA}{'/'.join(key)}")
        for each in entries
        if (key := Key(*each["key"])) not in objects
    }
    whole = {**objects, **data}
    for dependent, owner, reference in (row for each in entries for row in each["references"]):
        if (obj := whole.get(Key(*dependent))) and (found := whole.get(Key(*owner))):
            owners = [ref for ref in meta.owners(obj) if ref.get("uid") != meta.uid(found)]
            owners.append({**reference, "uid": meta.uid(found)})
            whole[Key(*dependent)] = meta.with_metadata(obj, ownerReferences=owners)
    return whole


def is_data(obj: Obj) -> bool:
    return meta.uid(obj).startswith(_DATA)
