"""Applies a retention, and says what it had to keep and how to let that go."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from pivot.api.destination import Destination
from pivot.errors import PivotError
from pivot.objects.findings import Check, Finding, Severity
from pivot.snapshots.model import Snapshot
from pivot.snapshots.store.failures import StoreError, StoreFullError
from pivot.snapshots.store.keys import Recipient
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.series import Series
from pivot.snapshots.store.snapshot_store import SnapshotStore
from pivot.wording import counted

SNAPSHOT_PINNED = Check(
    "snapshot-pinned",
    "Unpin it if the fleet was meant to shrink.",
    Severity.WARNING,
    about="The fleet lost something after this snapshot, so it is not pruned. A loss is a "
    "Cluster, a host or a Secret with a `tls.key` that is gone or created anew, or more "
    "than a third of the objects. Restore the pinned snapshot by its id to get them back.",
)
SNAPSHOTS_NOT_PRUNED = Check(
    "snapshots-not-pruned",
    "Prune them by hand.",
    Severity.WARNING,
    about="Expired snapshots have no summary, and may be another fleet's. The first release wrote "
    "no summaries. Such an archive is pinned if the next is smaller by more than 1% and "
    "512 bytes.",
)
FLEET_NAME_SHARED = Check(
    "fleet-name-shared",
    "Give each fleet a new name, with --fleet or its job's `fleet`. Until then, a restore or a "
    "drill needs a snapshot's id.",
    Severity.WARNING,
    about="The store has another fleet of this name. A series goes on after a move, a failover or "
    "a restore. A fleet that was built again, or that another tool moved, counts as "
    "another. Each is pruned apart, and `restore` asks for an id.",
)


def prune_after(
    archives: SnapshotStore, added: Entry, where: Destination
) -> tuple[list[Entry], list[Finding]]:
    """Removes only snapshots of the fleet that was just stored."""
    try:
        return _prune_after(archives, added, where)
    except PivotError as error:
        # Credentials that may only write are enough to take snapshots.
        if where.retention is None and isinstance(error, StoreError):
            return [], []
        cause = f"Snapshot {added.id} is stored, but pruning failed. {error.cause}"
        raise PivotError(cause, error.remedy) from None


def add_making_room(
    archives: SnapshotStore, snapshot: Snapshot, recipients: Sequence[Recipient], where: Destination
) -> tuple[Entry, list[Entry]]:
    """Also returns what it has removed. Only a full store is pruned before the snapshot is safe."""
    try:
        return archives.add(snapshot, recipients), []
    except StoreFullError:
        newest = archives.newest_like(snapshot) if where.retention else None
        if not (pruned := _prune_after(archives, newest, where)[0] if newest else []):
            raise
    try:
        return archives.add(snapshot, recipients), pruned
    except StoreFullError as error:
        removed = counted(len(pruned), "expired snapshot")
        cause = f"pivot has removed {removed}, and there is still no room. {error.cause}"
        raise PivotError(cause, error.remedy) from None


def pins(store: str, found: Iterable[Series]) -> Iterator[Finding]:
    pinned = sorted(item for series in found for item in series.pinned.items())
    command = _command("unpin", *(entry.id for entry, _ in pinned), "--store", store)
    for entry, why in pinned:
        yield SNAPSHOT_PINNED.on(
            None,
            f"{entry.id} is not pruned, since {why}",
            remedy=f"If that was meant, unpin it with {command}.",
        )


def _prune_after(
    archives: SnapshotStore, added: Entry, where: Destination
) -> tuple[list[Entry], list[Finding]]:
    # Whatever another run has added since is not this run's to count.
    found = archives.series([entry for entry in archives.entries(added.fleet) if entry <= added])
    ours = next((series for series in found if added in series.entries), None)
    if ours is None:
        return [], []
    findings = list(pins(where.store, [ours]))
    if len(found) > 1:
        shared = f"the store has snapshots of another fleet that is called {added.fleet} too"
        findings.append(FLEET_NAME_SHARED.on(None, shared))
    if (retention := where.retention) is None:
        return [], findings
    now = datetime.now(UTC)
    # A default name is made from the source and the selection, so no other fleet has it.
    doubtful = ours.unattributed if where.fleet else frozenset()
    if doubtful and (left := doubtful.intersection(archives.expired(ours, retention, now))):
        command = _command(
            "prune", "--store", where.store, "--fleet", added.fleet, *retention.flags()
        )
        findings.append(
            SNAPSHOTS_NOT_PRUNED.on(
                None,
                f"nothing shows which fleet {counted(len(left), 'expired snapshot')} came from",
                remedy=f"If no other fleet has had this name here, run {command}.",
            )
        )
    certain = replace(ours, entries=[entry for entry in ours.entries if entry not in doubtful])
    expired = archives.expired(certain, retention, now)
    archives.remove(expired, ours.pinned)
    return expired, findings


def _command(*words: str) -> str:
    return f"`pivot snapshots {shlex.join(words)}`"
