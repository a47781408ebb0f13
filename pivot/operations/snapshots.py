"""Taking snapshots, and all that can be done with a store and no cluster.

Wherever a snapshot is named, a fleet's name stands for its newest snapshot, and no name for the
newest of the store's only fleet.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

from pivot.errors import RefusedError, UsageError
from pivot.objects.keys import Obj, key_of
from pivot.operations.provider_files import rules_with
from pivot.operations.snapshot_options import SnapshotOptions
from pivot.operations.snapshot_taking import (
    DOCUMENT_VERSION,
    SnapshotReport,
    in_thread,
    summary,
    take,
)
from pivot.snapshots import names
from pivot.snapshots.changes import changes
from pivot.snapshots.keys import load_identities
from pivot.snapshots.model import Snapshot
from pivot.snapshots.names import Entry
from pivot.snapshots.retention import Retention
from pivot.snapshots.shelf import Shelf

__all__ = [
    "Retention",
    "SnapshotOptions",
    "SnapshotReport",
    "diff",
    "list_snapshots",
    "load",
    "newest_id",
    "prune",
    "show",
    "take",
    "verify",
]


async def load(store: str, identities: Sequence[str], snapshot_id: str | None = None) -> Snapshot:
    """Verified in full. If it is damaged the error names the next good one, which is not loaded."""
    return await in_thread(lambda: _shelf(store, identities).load(snapshot_id or ""))


async def newest_id(store: str, fleet: str = "") -> str | None:
    """Costs one listing, and reads no archive."""
    entries = await in_thread(lambda: Shelf(store).of_one_fleet(fleet))
    return entries[-1].id if entries else None


async def list_snapshots(store: str, fleet: str = "") -> Obj:
    def work() -> Obj:
        shelf, now = Shelf(store), datetime.now(UTC)
        return _document(
            shelf,
            snapshots=[
                entry.to_json() | {"ageSeconds": round((now - entry.time).total_seconds(), 3)}
                for entry in shelf.entries(fleet)
            ],
        )

    return await in_thread(work)


async def show(store: str, identities: Sequence[str], snapshot_id: str | None = None) -> Obj:
    snapshot = await load(store, identities, snapshot_id)
    keys = [key_of(obj).to_json() for obj in snapshot.objects]
    return {"version": DOCUMENT_VERSION, **summary(snapshot), "contents": keys}


async def verify(store: str, identities: Sequence[str], wanted: str = "") -> Obj:
    """Every snapshot, or those that are named. Without a key, only checksums can be compared."""

    def result(shelf: Shelf, entry: Entry) -> Obj:
        depth = "content" if identities or not entry.encrypted else "checksum"
        try:
            if depth == "content":
                shelf.open(entry)
            else:
                shelf.read(entry)
        except (RefusedError, UsageError) as error:
            return {"id": entry.id, "checked": depth, "problem": error.cause}
        return {"id": entry.id, "checked": depth, "problem": None}

    def work() -> Obj:
        shelf = _shelf(store, identities)
        if shelf.single and not names.parse_name(shelf.single, 0):
            results = [{"id": shelf.load(wanted).id, "checked": "content", "problem": None}]
        else:
            entries = [e for e in shelf.entries() if wanted in ("", e.id, e.fleet, e.name)]
            if not entries:
                raise shelf.nothing_called(wanted)
            results = [result(shelf, entry) for entry in entries]
        return _document(shelf, good=not any(r["problem"] for r in results), snapshots=results)

    return await in_thread(work)


async def diff(store: str, identities: Sequence[str], old: str = "", new: str = "") -> Obj:
    """By default `new` is the newest of `old`'s fleet, and `old` the one before `new`."""

    def work() -> Obj:
        shelf = _shelf(store, identities)
        first = shelf.find(old)
        last = shelf.find(new or first.fleet)
        if not new and old in ("", first.fleet):
            earlier = [entry for entry in shelf.entries(last.fleet) if entry < last]
            if not earlier:
                raise UsageError(f"{last.id} is its fleet's only snapshot.", "Take another first.")
            first = earlier[-1]
        before, after = shelf.load(first.id), shelf.load(last.id)
        described = after.selection.get("providers") or before.selection.get("providers", ())
        found = changes(before, after, rules_with((), described))
        return _document(shelf, old=first.id, new=last.id, changes=list(found))

    return await in_thread(work)


async def prune(
    store: str,
    retention: Retention,
    fleet: str = "",
    *,
    all_fleets: bool = False,
    dry_run: bool = False,
) -> Obj:
    if fleet and all_fleets:
        raise UsageError("--fleet and --all-fleets contradict each other.", "Give one of them.")

    def work() -> Obj:
        shelf = Shelf(store)
        shelf.check_writable()
        entries = shelf.entries(fleet)
        if not entries:
            raise shelf.nothing_called(fleet)
        if len(fleets := sorted({entry.fleet for entry in entries})) > 1 and not all_fleets:
            raise UsageError(
                f"{shelf.location} holds several fleets: {', '.join(fleets)}.",
                "Give --fleet, or --all-fleets to prune each by the same limits.",
            )
        removed = shelf.prune(entries, retention, datetime.now(UTC), dry_run=dry_run)
        kept = sorted(set(entries) - set(removed))
        return _document(
            shelf, dryRun=dry_run, removed=[e.id for e in removed], kept=[e.id for e in kept]
        )

    return await in_thread(work)


def _shelf(store: str, identities: Sequence[str]) -> Shelf:
    return Shelf(store, load_identities(identities))


def _document(shelf: Shelf, **fields: object) -> Obj:
    return {"version": DOCUMENT_VERSION, "store": shelf.location, **fields}
