"""`restore --follow`: a standby that is kept from a store of snapshots alone."""

from collections.abc import Callable
from dataclasses import replace

from pivot.api.controls import Controls
from pivot.api.events import Notice
from pivot.api.failures import FindingsError
from pivot.api.specs import FollowSpec, RestoreSpec
from pivot.errors import PivotError, UsageError
from pivot.snapshots.restoring import RestoreResult, restore
from pivot.snapshots.store import keys, names
from pivot.snapshots.store.failures import DamagedError
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.snapshot_store import SnapshotStore
from pivot.snapshots.taking import in_thread
from pivot.standby.following import persistently


async def follow(
    spec: FollowSpec,
    controls: Controls,
    on_restore: Callable[[RestoreResult], None],
    on_error: Callable[[PivotError], None] | None = None,
) -> None:
    """Keeps a standby from the store alone: restores each new snapshot, until it is stopped."""
    store = spec.store
    if parts := names.parse_id(store.snapshot):
        raise UsageError(
            "--follow follows a fleet, and --snapshot names one snapshot.",
            f"Give --snapshot {parts[0]}, or leave out --follow.",
        )
    with controls.stop.watching():
        identities = await in_thread(lambda: keys.rereadable(store.identities))
        archives = await in_thread(
            lambda: SnapshotStore(store.location, keys.load_identities(identities))
        )
        store = replace(store, identities=identities)
    # An entry has its size, so an archive that was still being copied in counts as new.
    seen: list[Entry] | None = None

    async def restore_one(entry: Entry) -> None:
        try:
            one = RestoreSpec(fleet=spec.fleet, store=replace(store, snapshot=entry.id))
            result = await restore(one, controls)
        except DamagedError as error:
            if on_error:
                on_error(error)
            controls.listener(Notice(f"{error} Waiting for a newer snapshot."))
            return
        on_restore(result)
        if result.failures:
            raise FindingsError(f"{entry.id} could not be restored in full.", [])

    async def poll() -> None:
        nonlocal seen
        newest = (await in_thread(lambda: archives.of_one_fleet(store.snapshot)))[-1:]
        if newest != seen:
            if newest:
                await restore_one(newest[0])
            else:
                fleet = f" of {store.snapshot}" if store.snapshot else ""
                controls.listener(Notice(f"Waiting for a snapshot{fleet} in {archives.location}."))
            seen = newest
        await controls.stop.sleep(spec.interval)

    await persistently(poll, controls, on_error)
