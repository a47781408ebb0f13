"""All that can be done with a store and no cluster.

Wherever a snapshot is named, a fleet's name stands for its newest snapshot, and no name for the
newest of the store's only fleet.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from pivot.api.controls import Controls
from pivot.api.specs import (
    DiffSnapshotsSpec,
    ListSnapshotsSpec,
    PruneSnapshotsSpec,
    ShowSnapshotSpec,
    UnpinSnapshotsSpec,
    VerifySnapshotsSpec,
)
from pivot.errors import RefusedError, UsageError
from pivot.files.rules import rules_with
from pivot.objects.keys import key_of
from pivot.snapshots.browsing_results import (
    DiffResult,
    ListResult,
    PruneResult,
    ShowResult,
    UnpinResult,
    Verification,
    VerifyResult,
)
from pivot.snapshots.changes import changes
from pivot.snapshots.model import Snapshot
from pivot.snapshots.pruning import pins
from pivot.snapshots.store import names
from pivot.snapshots.store.failures import StoreDeniedError
from pivot.snapshots.store.keys import load_identities
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.snapshot_store import SnapshotStore
from pivot.snapshots.taking import in_thread

T = TypeVar("T")


async def load(store: str, identities: Sequence[str], snapshot_id: str = "") -> Snapshot:
    """Verified in full. If it is damaged the error names the next good one, which is not loaded."""
    return await in_thread(lambda: _open(store, identities).load(snapshot_id))


async def list_snapshots(spec: ListSnapshotsSpec, controls: Controls) -> ListResult:
    def work() -> ListResult:
        store, now = SnapshotStore(spec.store), datetime.now(UTC)
        entries = store.entries(spec.fleet_name)
        pinned: dict[Entry, str | None] = {}
        # A key that may only list is still shown the rest.
        with suppress(StoreDeniedError):
            for series in store.series(entries) if spec.with_pins else ():
                pinned |= {entry: series.pinned.get(entry) for entry in series.entries}
        return ListResult(store.location, entries, now, pinned)

    return await _stoppably(work, controls)


async def show(spec: ShowSnapshotSpec, controls: Controls) -> ShowResult:
    where = spec.store
    with controls.stop.watching():
        return ShowResult(await load(where.location, where.identities, where.snapshot))


async def verify(spec: VerifySnapshotsSpec, controls: Controls) -> VerifyResult:
    """Without a key, only checksums can be compared."""
    identities, wanted = spec.store.identities, spec.store.snapshot

    def verified(store: SnapshotStore, entry: Entry) -> Verification:
        depth = "content" if identities or not entry.encrypted else "checksum"
        try:
            if depth == "content":
                _check_providers(store.open(entry))
            else:
                store.read(entry)
        except (RefusedError, UsageError) as error:
            return Verification(entry.id, depth, error.cause)
        return Verification(entry.id, depth)

    def work() -> VerifyResult:
        store = _open(spec.store.location, identities)
        if store.single and not names.parse_name(store.single, 0):
            _check_providers(snapshot := store.load(wanted))
            return VerifyResult(store.location, [Verification(snapshot.id, "content")])
        entries = [e for e in store.entries() if wanted in ("", e.id, e.fleet, e.name)]
        if not entries:
            raise store.nothing_called(wanted)
        return VerifyResult(store.location, [verified(store, entry) for entry in entries])

    return await _stoppably(work, controls)


async def diff(spec: DiffSnapshotsSpec, controls: Controls) -> DiffResult:
    old, new = spec.store.snapshot, spec.new

    def work() -> DiffResult:
        store = _open(spec.store.location, spec.store.identities)
        first = store.find(old)
        series = store.series_of(first)
        last = store.find(new) if new else series[-1]
        if not new and old in ("", first.fleet):
            earlier = [entry for entry in series if entry < last]
            if not earlier:
                raise UsageError(f"{last.id} is its fleet's only snapshot.", "Take another first.")
            first = earlier[-1]
        before, after = store.load(first.id), store.load(last.id)
        described = after.selection.get("providers") or before.selection.get("providers", ())
        was, now = ({key_of(obj): obj for obj in each.objects} for each in (before, after))
        found = changes(was, now, rules_with((), described))
        return DiffResult(store.location, first.id, last.id, list(found))

    return await _stoppably(work, controls)


async def prune(spec: PruneSnapshotsSpec, controls: Controls) -> PruneResult:
    def work() -> PruneResult:
        store = SnapshotStore(spec.store)
        store.check_writable()
        entries = store.entries(spec.fleet_name)
        if not entries:
            raise store.nothing_called(spec.fleet_name)
        if len(fleets := sorted({entry.fleet for entry in entries})) > 1 and not spec.all_fleets:
            raise UsageError(
                f"{store.location} holds several fleets: {', '.join(fleets)}.",
                "Give --fleet, or --all-fleets to prune each by the same limits.",
            )
        found, now = store.series(entries), datetime.now(UTC)
        if len(found) > 1 and not spec.all_fleets:
            raise UsageError(
                f"{store.location} holds snapshots of several fleets that are called {fleets[0]}.",
                "Give --all-fleets to prune each by the same limits.",
            )
        removed = [e for series in found for e in store.expired(series, spec.retention, now)]
        if not spec.dry_run:
            store.remove(removed, [entry for series in found for entry in series.pinned])
        return PruneResult(
            store=store.location,
            dry_run=spec.dry_run,
            removed=removed,
            kept=sorted(set(entries) - set(removed)),
            findings=list(pins(spec.store, found)),
        )

    return await _stoppably(work, controls)


async def unpin(spec: UnpinSnapshotsSpec, controls: Controls) -> UnpinResult:
    if not spec.ids:
        raise UsageError("No snapshot is named.", "Give the id of each one to unpin.")

    def work() -> UnpinResult:
        store = SnapshotStore(spec.store)
        store.check_writable()
        store.unpin(spec.ids)
        return UnpinResult(store.location, sorted(set(spec.ids)))

    return await _stoppably(work, controls)


async def _stoppably(work: Callable[[], T], controls: Controls) -> T:
    with controls.stop.watching():
        return await in_thread(work)


def _open(store: str, identities: Sequence[str]) -> SnapshotStore:
    return SnapshotStore(store, load_identities(identities))


def _check_providers(snapshot: Snapshot) -> None:
    try:
        rules_with((), snapshot.selection.get("providers", ()))
    except UsageError as error:
        cause = f"`providers` in the selection of {snapshot.id} cannot be used: {error.cause}"
        raise RefusedError(cause, "Restore it with --provider-file.") from None
