"""Unstoppable objects in a standby: kept as data, since their controllers would act on a copy."""

from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from graphlib import TopologicalSorter

from pivot.engine.sites import Site
from pivot.graph.model import ClusterGraph
from pivot.kube import AlreadyExistsError
from pivot.objects import managers, meta
from pivot.objects.keys import Key, Obj, key_of
from pivot.plan.ordering import order


def describe(
    graph: ClusterGraph, carried: Set[Key], rename: Callable[[Key], Key], body: Callable[[Key], Obj]
) -> list[Obj]:
    """Each object in the order of creation, with its owners and dependents by name."""
    keys = graph.unstoppable & carried

    def references(key: Key) -> list[list[object]]:
        owned = (
            (graph.by_uid.get(ref.get("uid", "")), ref) for ref in meta.owners(graph.objects[key])
        )
        return [
            [list(rename(key)), list(rename(owner)), ref]
            for owner, ref in owned
            if owner and owner in carried
        ]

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
                "object": meta.with_metadata(body(key), ownerReferences=None),
                "references": references(key)
                + [r for d in dependents for r in references(d) if r[1] == ours],
                "near": [list(rename(each)) for each in sorted(near & carried)],
            }
        )
    return described


def needed_by(dormant: Iterable[Obj], live: Set[Key]) -> list[Obj]:
    """Those that have to do with these objects, however indirectly, in their order."""
    waiting, reached = list(dormant), set(live)
    while found := [
        key
        for each in waiting
        if (key := Key(*each["key"])) not in reached
        and (not each["near"] or any(Key(*near) in reached for near in each["near"]))
    ]:
        reached.update(found)
    return [each for each in waiting if Key(*each["key"]) in reached]


async def wake(site: Site, dormant: list[Obj]) -> None:
    """Create them, then tie them in. Doing it again does only what is missing."""
    inventory = site.inventory
    for each in dormant:
        await _create(site, each["object"])
    for dependent, owner, reference in (row for each in dormant for row in each["references"]):
        if found := inventory.objects.get(Key(*owner)):
            await site.edit(Key(*dependent), _owned_by({**reference, "uid": meta.uid(found)}))


async def _create(site: Site, wanted: Obj) -> None:
    key, client = key_of(wanted), site.client
    resource = site.inventory.resource(key)
    entries = managers.entries(wanted)
    body = meta.with_metadata(wanted, managedFields=[e for e in entries if managers.is_pivots(e)])
    with suppress(AlreadyExistsError):
        await site.write(
            lambda: client.create(resource, body, manager=managers.first_writer(entries))
        )
    await site.inventory.read(key)

    async def restore(actual: Obj) -> None:
        if resource.has_status and wanted.get("status") and not actual.get("status"):
            writer = managers.first_writer(entries, "status")
            restored = {**actual, "status": wanted["status"]}
            site.inventory.put(
                await client.replace(resource, restored, subresource="status", manager=writer)
            )

    await site.until_no_conflict(key, restore)


def _owned_by(reference: Obj) -> Callable[[Obj], Obj]:
    def change(obj: Obj) -> Obj:
        if any(ref.get("uid") == reference["uid"] for ref in meta.owners(obj)):
            return obj
        return meta.with_metadata(obj, ownerReferences=[*meta.owners(obj), reference])

    return change
