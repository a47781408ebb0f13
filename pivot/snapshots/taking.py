"""`snapshot`: stores a fleet as it is at one point in time. It only reads the source."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import trio

from pivot.api.controls import Controls
from pivot.api.destination import Destination
from pivot.api.events import Checked, Notice
from pivot.api.failures import ChecksRefusedError, StoppedError
from pivot.api.options import FleetOptions
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import MoveSpec, SnapshotSpec
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.move.moving import Variant, move
from pivot.move.opening import open_fleet
from pivot.move.results import MoveResult
from pivot.objects.findings import Finding
from pivot.objects.keys import Key, Obj
from pivot.snapshots.capture import capture
from pivot.snapshots.model import Snapshot
from pivot.snapshots.pruning import add_making_room, prune_after
from pivot.snapshots.store import archive, names
from pivot.snapshots.store.keys import load_recipients
from pivot.snapshots.store.names import Entry
from pivot.snapshots.store.snapshot_store import SnapshotStore

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class SnapshotResult(Result):
    snapshot: Snapshot
    entry: Entry
    store: str
    left_out: Mapping[Key, str]
    findings: Sequence[Finding]
    pruned: Sequence[Entry] = ()
    seconds: float
    requests: int

    def to_json(self) -> Obj:
        return {
            "version": JSON_VERSION,
            "outcome": "taken",
            "store": self.store,
            **self.entry.to_json(),
            **summary(self.snapshot),
            "leftOut": [
                {"object": key.to_json(), "reason": why} for key, why in self.left_out.items()
            ],
            "findings": [finding.to_json() for finding in self.findings],
            "pruned": [entry.id for entry in self.pruned],
            "seconds": round(self.seconds, 3),
            "requests": self.requests,
        }


def summary(snapshot: Snapshot) -> Obj:
    kinds = Counter(obj["kind"] for obj in snapshot.objects)
    return {
        **archive.describe(snapshot),
        "objects": len(snapshot.objects),
        "kinds": dict(sorted(kinds.items())),
        "crds": [crd["metadata"]["name"] for crd in snapshot.crds],
    }


async def in_thread(work: Callable[[], T]) -> T:
    """Whatever a store was doing when it is abandoned happens whole or not at all."""
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True)


async def take(spec: SnapshotSpec, controls: Controls) -> SnapshotResult:
    started, options = trio.current_time(), spec.destination
    selection = replace(
        spec.fleet.selection, skip_unready=False, to_namespace="", namespace_map={}, patch_files=()
    )
    kubeconfigs = replace(spec.fleet.kubeconfigs, target=None)
    reading = replace(spec.fleet, kubeconfigs=kubeconfigs, selection=selection)
    with controls.stop.watching():
        recipients = await in_thread(lambda: load_recipients(options.recipients))
        archives = await in_thread(lambda: SnapshotStore(options.store))
        archives.check_writable()
        async with open_fleet(reading, controls) as (clusters, request):
            snapshot, left_out, findings = await capture(
                clusters, request, with_standby=spec.with_standby
            )
            requests = clusters.requests
        source = snapshot.source_uid or snapshot.source_server
        fleet = options.fleet or names.default_fleet(source, request.selection.to_json())
        time = await in_thread(lambda: archives.next_time(fleet, snapshot.taken_at))
        if (time - snapshot.taken_at).total_seconds() > 60:
            controls.listener(Notice("The store has a snapshot from the future. Check the clocks."))
        snapshot = replace(snapshot, id=names.snapshot_id(fleet, time))
        controls.stop.check()
        entry, early = await in_thread(
            lambda: add_making_room(archives, snapshot, recipients, options)
        )
        pruned, kept = await in_thread(lambda: prune_after(archives, entry, options))
    findings += kept
    controls.listener(Checked(findings))
    return SnapshotResult(
        snapshot=snapshot,
        entry=entry,
        store=archives.location,
        left_out=left_out,
        findings=findings,
        pruned=[*early, *pruned],
        seconds=trio.current_time() - started,
        requests=requests,
    )


async def move_after_backup(spec: MoveSpec, controls: Controls) -> MoveResult:
    """`move --backup-to`."""
    return await move(spec, controls, variant=Variant(back_up=_back_up))


async def _back_up(fleet: FleetOptions, destination: Destination, controls: Controls) -> str:
    """The id of a snapshot of what the move is about to take. A failure refuses the move."""
    try:
        taken = await take(SnapshotSpec(fleet=fleet, destination=destination), controls)
    except (UsageError, StoppedError, ChecksRefusedError):
        raise
    except PivotError as error:
        cause = f"The backup failed, so nothing was moved. {error.cause}"
        raise RefusedError(cause, error.remedy) from None
    controls.listener(
        Notice(f"Took snapshot {taken.entry.id} into {taken.store}.", ends_phase=True)
    )
    return taken.entry.id
