"""`restore`: a sync whose source is a snapshot."""

from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime

from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError, after_writing
from pivot.api.specs import MoveOptions, StoreOptions, TakeoverOptions
from pivot.errors import UsageError
from pivot.graph.selection import Selection
from pivot.move.session import Stored, open_session
from pivot.objects import meta
from pivot.objects.identity import Identity
from pivot.objects.keys import GroupKind, Obj, key_of
from pivot.plan.epochs import Epoch
from pivot.snapshots import browsing
from pivot.snapshots.model import Snapshot
from pivot.standby.source_down import end_runs, take_over
from pivot.standby.syncing import SYNC_VERSION, Origin, Syncer


async def restore(
    options: MoveOptions, store: StoreOptions, taking: TakeoverOptions, controls: Controls
) -> Obj:
    """Returns the report. Everything stays paused unless the source is vouched to be down."""
    if options.clusters.target is None:
        raise UsageError("No target is given.", "Give --to-kubeconfig.")
    with controls.stop.watching():
        snapshot = await browsing.load(store.location, store.identities, store.snapshot or None)
        options, stored = as_source(snapshot, options)
        document: Obj = {"snapshot": describe(snapshot), "failover": None}
        vouched = taking.source_is_down and not taking.dry_run
        ended = vouched and await end_runs(options, controls, stored.identity)
        origin = Origin(snapshot.taken_at.astimezone(UTC), snapshot.self_hosted)
        so_far = "The run that the source left unfinished is ended, but nothing was restored."
        with after_writing(so_far) if ended else nullcontext():
            async with open_session(options, controls, stored) as session:
                document = await _restored(Syncer(session, origin), taking) | document
    if vouched:
        wrote = ended or any(document["written"].values())
        with (
            after_writing("The snapshot is restored, but stays paused.") if wrote else nullcontext()
        ):
            taken = await take_over(options, taking, controls, stored.identity)
        document["failover"] = taken.to_json()
    elif not taking.dry_run:
        take_over_with = session.commands.on_target("failover", "--source-is-down")
        document["nextSteps"] = [f"If the source is down, run {take_over_with}."]
    return document


async def _restored(syncer: Syncer, taking: TakeoverOptions) -> Obj:
    try:
        return (await syncer.round(dry_run=taking.dry_run)).to_json()
    except ChecksRefusedError:
        # An earlier attempt of this command has restored it all, and taken over.
        if not (taking.source_is_down and syncer.target_manages_all):
            raise
    nothing = {"objects": 0, "written": {}, "units": [], "findings": []}
    return {"version": SYNC_VERSION, "outcome": "synced", **nothing}


def as_source(snapshot: Snapshot, options: MoveOptions) -> tuple[MoveOptions, Stored]:
    """The snapshot's own selection holds unless the user narrows it. What it never covered must
    not look as if the source had lost it."""
    taken = snapshot.selection
    choice = replace(options.choice, stored_providers=tuple(taken.get("providers", ())))
    if not (choice.namespaces or choice.all_namespaces):
        choice = replace(choice, namespaces=tuple(taken["namespaces"]))
    elif taken["namespaces"]:
        if missing := sorted(set(choice.namespaces) - set(taken["namespaces"])):
            has = ", ".join(taken["namespaces"])
            raise UsageError(
                f"The snapshot does not cover {', '.join(missing)}.", f"It covers {has}."
            )
        choice = replace(
            choice, namespaces=choice.namespaces or tuple(taken["namespaces"]), all_namespaces=False
        )
    if not (choice.clusters or choice.selector):
        choice = replace(
            choice,
            clusters=tuple(taken["clusters"]),
            selector=taken["selector"],
            spares=taken["spares"],
        )
        choice = replace(choice, include=(*choice.include, *taken["include"]))
    uids = {key_of(obj): meta.uid(obj) for obj in snapshot.objects}
    stored = Stored(
        Identity(
            snapshot.source_uid,
            snapshot.source_server,
            snapshot.source_authority,
            snapshot.source_server_name,
        ),
        [*snapshot.objects, *snapshot.namespaces],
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
    return replace(options, choice=choice), stored


def describe(snapshot: Snapshot) -> Obj:
    age = (datetime.now(UTC) - snapshot.taken_at).total_seconds()
    return {
        "id": snapshot.id,
        "takenAt": snapshot.taken_at.isoformat(),
        "ageSeconds": round(age, 1),
    }
