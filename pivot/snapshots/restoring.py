"""`restore`: a sync whose source is a snapshot."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError, after_writing
from pivot.api.options import FleetOptions, HandoverOptions
from pivot.api.results import JSON_VERSION, Result
from pivot.api.specs import FailoverSpec, RestoreSpec
from pivot.cluster.opened import Clusters
from pivot.errors import UsageError
from pivot.graph.selection import Selection
from pivot.move.opening import Stored
from pivot.objects import meta
from pivot.objects.findings import Finding
from pivot.objects.identity import Identity
from pivot.objects.keys import GroupKind, Key, Obj, key_of
from pivot.plan import checks
from pivot.plan.epochs import Epoch
from pivot.providers.installed import init_command
from pivot.snapshots.browsing import load
from pivot.snapshots.model import Snapshot
from pivot.standby.source_down import (
    SourceDownResult,
    end_runs,
    fail_over_without_source,
)
from pivot.standby.syncing import Origin, Syncer, SyncResult, open_for_standby
from pivot.state import past_runs


@dataclass(frozen=True, kw_only=True)
class RestoreResult(Result):
    snapshot: Snapshot
    # None if an earlier attempt of this command has restored it all, and failed over.
    synced: SyncResult | None
    failover: SourceDownResult | None = None
    next_steps: Sequence[str] = ()

    @property
    def failures(self) -> list[Finding]:
        return [each for part in (self.synced, self.failover) if part for each in part.failures]

    def to_json(self) -> Obj:
        nothing = {"objects": 0, "written": {}, "units": [], "findings": [], "dryRun": False}
        return {
            "version": JSON_VERSION,
            "outcome": "synced",
            **(self.synced.to_json() if self.synced else nothing),
            "snapshot": describe(self.snapshot),
            "failover": self.failover.to_json() if self.failover else None,
            "nextSteps": list(self.next_steps),
        }


async def restore(spec: RestoreSpec, controls: Controls) -> RestoreResult:
    """Everything stays paused unless the user vouches that the source is down."""
    spec.fleet.require_target()
    fails_over, started = spec.source_is_down and not spec.dry_run, past_runs.now()
    with controls.stop.watching():
        snapshot = await load(spec.store.location, spec.store.identities, spec.store.snapshot)
        fleet, stored = as_source(snapshot, spec.fleet)
        ended = fails_over and await end_runs(fleet, controls, stored.identity)
        origin = Origin(snapshot.taken_at.astimezone(UTC), snapshot.self_hosted, snapshot.providers)
        so_far = "The run that the source left unfinished is ended, but nothing was restored."
        with after_writing(so_far) if ended else nullcontext():
            async with open_for_standby(fleet, controls, stored) as (clusters, request):
                with advising_init(snapshot, fleet):
                    synced = await _sync(Syncer(clusters, request, origin), spec)
                if synced and any(synced.written.values()) and not spec.dry_run:
                    await note_restore(
                        clusters, snapshot, started, list(map(key_of, snapshot.objects))
                    )
    if not fails_over:
        command = request.commands.on_target("failover", "--source-is-down")
        steps = [] if spec.dry_run else [f"If the source is down, run {command}."]
        return RestoreResult(snapshot=snapshot, synced=synced, next_steps=steps)
    failing_over = FailoverSpec(
        fleet=fleet,
        handover=HandoverOptions(wait_healthy=spec.wait_healthy),
        source_is_down=True,
        max_age=spec.max_age,
    )
    wrote = ended or (synced and any(synced.written.values()))
    with after_writing("The snapshot is restored, but stays paused.") if wrote else nullcontext():
        failover = await fail_over_without_source(failing_over, controls, stored.identity)
    return RestoreResult(snapshot=snapshot, synced=synced, failover=failover)


async def _sync(syncer: Syncer, spec: RestoreSpec) -> SyncResult | None:
    try:
        return await syncer.round(dry_run=spec.dry_run)
    except ChecksRefusedError:
        if spec.source_is_down and syncer.target_manages_all:
            return None
        raise


async def note_restore(
    clusters: Clusters, snapshot: Snapshot, started: str, keys: Collection[Key], note: str = ""
) -> None:
    entry = past_runs.PastRun.of("restore", started, keys)
    (target,) = clusters.writable
    entry = replace(entry, note=note, source=snapshot.id, target=target.identity.server)
    await past_runs.add([target], entry)


@contextmanager
def advising_init(snapshot: Snapshot, fleet: FleetOptions) -> Iterator[None]:
    """A target that lacks a kind is told how to get the providers that the source had."""
    try:
        yield
    except ChecksRefusedError as error:
        target = fleet.kubeconfigs.target
        assert target is not None
        line = init_command(snapshot.providers, target.kubeconfig or "", target.context or "")
        if not line:
            raise
        remedy = f"Install the providers that the snapshot's source had, with `{line}`."
        raise ChecksRefusedError(
            [
                replace(each, remedy=remedy) if each.check is checks.KIND_NOT_SERVED else each
                for each in error.findings
            ]
        ) from None


def as_source(snapshot: Snapshot, fleet: FleetOptions) -> tuple[FleetOptions, Stored]:
    """The snapshot's own selection holds unless the user narrows it. What it never covered must
    not look as if the source had lost it."""
    taken = snapshot.selection
    selection = replace(fleet.selection, stored_providers=tuple(taken.get("providers", ())))
    if not (selection.namespaces or selection.all_namespaces):
        selection = replace(selection, namespaces=tuple(taken["namespaces"]))
    elif taken["namespaces"]:
        if missing := sorted(set(selection.namespaces) - set(taken["namespaces"])):
            has = ", ".join(taken["namespaces"])
            raise UsageError(
                f"The snapshot does not cover {', '.join(missing)}.", f"It covers {has}."
            )
        selection = replace(
            selection,
            namespaces=selection.namespaces or tuple(taken["namespaces"]),
            all_namespaces=False,
        )
    if not (selection.clusters or selection.selector):
        selection = replace(
            selection,
            clusters=tuple(taken["clusters"]),
            selector=taken["selector"],
            spares=taken["spares"],
        )
        selection = replace(selection, include=(*selection.include, *taken["include"]))
    uids = {key_of(obj): meta.uid(obj) for obj in snapshot.objects}
    stored = Stored(
        identity=Identity(
            snapshot.source_uid,
            snapshot.source_server,
            snapshot.source_authority,
            snapshot.source_server_name,
        ),
        objects=[*snapshot.objects, *snapshot.namespaces],
        selection=Selection(
            tuple(taken["namespaces"]),
            tuple(taken["clusters"]),
            taken["selector"],
            taken["spares"],
            tuple(taken["include"]),
            tuple(taken["exclude"]),
        ),
        unread=[GroupKind(*kind) for kind in taken.get("unread", ())],
        epochs={
            key: Epoch(number, True, (uids[key],))
            for key, number in snapshot.epochs.items()
            if key in uids
        },
    )
    return replace(fleet, selection=selection), stored


def describe(snapshot: Snapshot) -> Obj:
    age = (datetime.now(UTC) - snapshot.taken_at).total_seconds()
    return {
        "id": snapshot.id,
        "takenAt": snapshot.taken_at.isoformat(),
        "ageSeconds": round(age, 1),
    }
