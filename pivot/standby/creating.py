"""Creates the unstoppable objects that a standby has kept as data."""

from collections.abc import Callable

from pivot.api.failures import FindingsError
from pivot.cluster.live import LiveCluster
from pivot.kube import AlreadyExistsError
from pivot.objects import managers, marks, meta
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj, key_of
from pivot.plan import checks
from pivot.plan.copies import OwnedCopies


async def review_names(
    cluster: LiveCluster, owned: OwnedCopies, entries: list[Obj]
) -> list[Finding]:
    """The objects that the target has under these names, and that are not the standby's."""
    keys = [Key(*each["key"]) for each in entries]
    await cluster.inventory.refresh(keys)
    return [
        _taken(key)
        for key in keys
        if (obj := cluster.inventory.objects.get(key))
        and not owned.covers(obj)
        and meta.uid(obj) not in owned.released
    ]


async def wake(cluster: LiveCluster, owned: OwnedCopies, entries: list[Obj]) -> None:
    """Create them, then tie them in. Doing it again does only what is missing.

    What the target had under such a name at `review_names` is used as it is.
    """
    objects = cluster.inventory.objects
    wanted = {
        key: _marked(each["object"], owned)
        for each in entries
        if (key := Key(*each["key"])) not in objects or owned.covers(objects[key])
    }
    for obj in wanted.values():
        await _create(cluster, owned, obj)
    uids: dict[str, str] = {}
    for dependent, owner, reference in (row for each in entries for row in each["references"]):
        if found := objects.get(Key(*owner)):
            uids |= dict.fromkeys((reference.get("uid", ""), meta.uid(found)), meta.uid(found))
            await cluster.edit(Key(*dependent), _owned_by({**reference, "uid": meta.uid(found)}))
    for key, obj in wanted.items():
        await cluster.edit(key, _managed_by(managers.with_owner_uids(managers.entries(obj), uids)))


def _marked(obj: Obj, owned: OwnedCopies) -> Obj:
    """What an old source keeps of its own has no mark of this standby's yet."""
    if owned.covers(obj):
        return obj
    earlier = marks.copy_mark(obj)
    mark = marks.CopyMark(owned.run, earlier.source_uid if earlier else "")
    entries = [entry for entry in managers.entries(obj) if not managers.is_pivots(entry)]
    return meta.with_metadata(obj, managedFields=[*entries, mark.entry(obj["apiVersion"])])


async def _create(cluster: LiveCluster, owned: OwnedCopies, wanted: Obj) -> None:
    key, client = key_of(wanted), cluster.client
    resource = cluster.inventory.resource(key)
    entries = managers.entries(wanted)
    body = meta.with_metadata(wanted, managedFields=[e for e in entries if managers.is_pivots(e)])
    try:
        writer = managers.first_writer(entries)
        cluster.inventory.put(
            await cluster.write(lambda: client.create(resource, body, manager=writer))
        )
    except AlreadyExistsError:
        found = await cluster.inventory.read(key)
        if not (found and owned.covers(found)):
            raise FindingsError("Nothing was unpaused.", [_taken(key)]) from None

    async def restore(actual: Obj) -> None:
        if resource.has_status and wanted.get("status") and not actual.get("status"):
            writer = managers.first_writer(entries, "status")
            restored = {**actual, "status": wanted["status"]}
            cluster.inventory.put(
                await client.replace(resource, restored, subresource="status", manager=writer)
            )

    await cluster.until_no_conflict(key, restore)


def _taken(key: Key) -> Finding:
    return checks.TARGET_DIFFERS.on(
        key,
        "the target has another object of that name, so the standby's cannot be created",
        remedy="Delete the target's, or use it in the standby's place with --allow target-differs.",
    )


def _managed_by(entries: list[Obj]) -> Callable[[Obj], Obj]:
    def change(obj: Obj) -> Obj:
        if all(map(managers.is_pivots, entries)):
            return obj
        return meta.with_metadata(obj, managedFields=entries)

    return change


def _owned_by(reference: Obj) -> Callable[[Obj], Obj]:
    def change(obj: Obj) -> Obj:
        if any(ref.get("uid") == reference["uid"] for ref in meta.owners(obj)):
            return obj
        return meta.with_metadata(obj, ownerReferences=[*meta.owners(obj), reference])

    return change
