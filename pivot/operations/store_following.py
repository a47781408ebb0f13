"""`restore --follow`: a standby that is kept from a store of snapshots alone."""

from collections.abc import Callable
from dataclasses import replace

from pivot.engine.failures import FindingsError
from pivot.errors import PivotError
from pivot.objects.keys import Obj
from pivot.operations import snapshots
from pivot.operations.controls import Controls
from pivot.operations.following import persistently
from pivot.operations.options import MoveOptions, StoreOptions, TakeoverOptions
from pivot.operations.restoring import restore


async def follow(
    options: MoveOptions,
    store: StoreOptions,
    seconds: float,
    controls: Controls,
    on_restore: Callable[[Obj], None],
    on_error: Callable[[PivotError], None] | None = None,
) -> None:
    """Keeps a standby from the store alone: restores each new snapshot, until it is stopped."""
    restored: str | None = None

    async def poll() -> None:
        nonlocal restored
        newest = await snapshots.newest_id(store.location, store.snapshot)
        if newest and newest != restored:
            document = await restore(
                options, replace(store, snapshot=newest), TakeoverOptions(), controls
            )
            on_restore(document)
            if document["outcome"] != "synced":
                raise FindingsError(f"{newest} could not be restored in full.", [])
            restored = newest
        await controls.stop.sleep(seconds)

    await persistently(poll, controls, on_error)
