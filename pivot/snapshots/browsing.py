"""Taking snapshots, and all that can be done with a store and no cluster.

Wherever a snapshot is named, a fleet's name stands for its newest snapshot, and no name for the
newest of the store's only fleet.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from pivot.api.destination import Retention
from pivot.api.snapshot_options import SnapshotOptions
from pivot.errors import RefusedError, UsageError
from pivot.files.rules import rules_with
from pivot.objects.keys import Obj, key_of
from pivot.snapshots.changes import changes
from pivot.snapshots.model import Snapshot
from pivot.snapshots.pruning import pins
from pivot.snapshots.store import names
from pivot.snapshots.store.failures import StoreDeniedError
from pivot.snapshots.store.keys import load_identities
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.snapshot_store import SnapshotStore
from pivot.snapshots.taking import DOCUMENT_VERSION, SnapshotReport, in_thread, summary, take

__all__ = [
    "Retention",
    "SnapshotOptions",
    "SnapshotReport",
    "diff",
    "list_snapshots",
    "load",
    "prune",
    "show",
    "take",
    "unpin",
    "verify",
]


async def load(store: str, identities: Sequence[str], snapshot_id: str | None = None) -> Snapshot:
    """Verified in full. If it is damaged the error names the next good one, which is not loaded."""
    return await in_thread(lambda: _open(store, identities).load(snapshot_id or ""))


async def list_snapshots(store: str, fleet: str = "", *, with_pins: bool = False) -> Obj:
    """Without pins, it costs one listing and reads no file."""

    def work() -> Obj:
        archives, now = SnapshotStore(store), datetime.now(UTC)
        entries = archives.entries(fleet)
        rows = {
            entry: entry.to_json() | {"ageSeconds": round((now - entry.time).total_seconds(), 3)}
            for entry in entries
        }
        # A key that may only list is still shown the rest.
        with suppress(StoreDeniedError):
            for series in archives.series(entries) if with_pins else ():
                for entry in series.entries:
                    rows[entry]["pinned"] = series.pinned.get(entry)
        return _document(archives, snapshots=list(rows.values()))

    return await in_thread(work)


async def show(store: str, identities: Sequence[str], snapshot_id: str | None = None) -> Obj:
    snapshot = await load(store, identities, snapshot_id)
    keys = [key_of(obj).to_json() for obj in snapshot.objects]
    return {"version": DOCUMENT_VERSION, **summary(snapshot), "contents": keys}


async def verify(store: str, identities: Sequence[str], wanted: str = "") -> Obj:
    """Every snapshot, or those that are named. Without a key, only checksums can be compared."""

    def result(archives: SnapshotStore, entry: Entry) -> Obj:
        depth = "content" if identities or not entry.encrypted else "checksum"
        try:
            if depth == "content":
                _check_providers(archives.open(entry))
            else:
                archives.read(entry)
        except (RefusedError, UsageError) as error:
            return {"id": entry.id, "checked": depth, "problem": error.cause}
        return {"id": entry.id, "checked": depth, "problem": None}

    def work() -> Obj:
        archives = _open(store, identities)
        if archives.single and not names.parse_name(archives.single, 0):
            _check_providers(snapshot := archives.load(wanted))
            results = [{"id": snapshot.id, "checked": "content", "problem": None}]
        else:
            entries = [e for e in archives.entries() if wanted in ("", e.id, e.fleet, e.name)]
            if not entries:
                raise archives.nothing_called(wanted)
            results = [result(archives, entry) for entry in entries]
        return _document(archives, good=not any(r["problem"] for r in results), snapshots=results)

    return await in_thread(work)


async def diff(store: str, identities: Sequence[str], old: str = "", new: str = "") -> Obj:
    """By default `new` is the newest of `old`'s fleet, and `old` the one before `new`."""

    def work() -> Obj:
        archives = _open(store, identities)
        first = archives.find(old)
        series = archives.series_of(first)
        last = archives.find(new) if new else series[-1]
        if not new and old in ("", first.fleet):
            earlier = [entry for entry in series if entry < last]
            if not earlier:
                raise UsageError(f"{last.id} is its fleet's only snapshot.", "Take another first.")
            first = earlier[-1]
        before, after = archives.load(first.id), archives.load(last.id)
        described = after.selection.get("providers") or before.selection.get("providers", ())
        found = changes(before, after, rules_with((), described))
        return _document(archives, old=first.id, new=last.id, changes=list(found))

    return await in_thread(work)


async def prune(
    store: str,
    retention: Retention,
    fleet: str = "",
    *,
    all_fleets: bool = False,
    dry_run: bool = False,
) -> Obj:
    def work() -> Obj:
        archives = SnapshotStore(store)
        archives.check_writable()
        entries = archives.entries(fleet)
        if not entries:
            raise archives.nothing_called(fleet)
        if len(fleets := sorted({entry.fleet for entry in entries})) > 1 and not all_fleets:
            raise UsageError(
                f"{archives.location} holds several fleets: {', '.join(fleets)}.",
                "Give --fleet, or --all-fleets to prune each by the same limits.",
            )
        found, now = archives.series(entries), datetime.now(UTC)
        if len(found) > 1 and not all_fleets:
            raise UsageError(
                f"{archives.location} has snapshots of several fleets called {fleets[0]}.",
                "Give --all-fleets to prune each by the same limits.",
            )
        removed = [entry for series in found for entry in archives.expired(series, retention, now)]
        if not dry_run:
            archives.remove(removed, [entry for series in found for entry in series.pinned])
        return _document(
            archives,
            dryRun=dry_run,
            removed=[entry.id for entry in removed],
            kept=[entry.id for entry in sorted(set(entries) - set(removed))],
            findings=[finding.to_json() for finding in pins(store, found)],
        )

    return await in_thread(work)


async def unpin(store: str, ids: Sequence[str]) -> Obj:
    if not ids:
        raise UsageError("No snapshot is named.", "Give the id of each one to let go.")

    def work() -> Obj:
        archives = SnapshotStore(store)
        archives.check_writable()
        archives.unpin(ids)
        return _document(archives, unpinned=sorted(set(ids)))

    return await in_thread(work)


def _check_providers(snapshot: Snapshot) -> None:
    try:
        rules_with((), snapshot.selection.get("providers", ()))
    except UsageError as error:
        cause = f"`providers` in the selection of {snapshot.id} cannot be used: {error.cause}"
        raise RefusedError(cause, "Restore it with --provider-file.") from None


def _open(store: str, identities: Sequence[str]) -> SnapshotStore:
    return SnapshotStore(store, load_identities(identities))


def _document(archives: SnapshotStore, **fields: object) -> Obj:
    return {"version": DOCUMENT_VERSION, "store": archives.location, **fields}
