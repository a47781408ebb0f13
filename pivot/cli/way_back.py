"""The commands ready, diff and resolve."""

from typing import Annotated, Literal

from cyclopts import Parameter

from pivot.api import values
from pivot.api.options import StoreOptions
from pivot.api.specs import DiffSpec, ReadySpec, ResolveSpec
from pivot.cli.flags import BEHAVIOUR
from pivot.cli.recovery import Only, Span, StandbyFlags, Switch
from pivot.cli.snapshots_backup import BackupFlags
from pivot.errors import UsageError

Store = Annotated[str | None, Parameter(metavar="STORE")]
Identities = Annotated[list[str] | None, Parameter(alias="-i", metavar="FILE")]
SnapshotId = Annotated[str | None, Parameter(metavar="ID")]


def ready(
    *,
    store: Store = None,
    identity: Identities = None,
    snapshot: SnapshotId = None,
    flags: StandbyFlags = StandbyFlags(),
    max_age: Span = "",
) -> int:
    """Say whether the target could recover the fleet now. Exits 3 if not. Needs no source.

    Parameters
    ----------
    store
        Also check the newest snapshot and the last drill in this directory or S3 URL.
    identity
        A file with a private key, to open that snapshot. Without one, only its checksum is read.
    snapshot
        The fleet's name in the store, if that holds several.
    max_age
        The standby and the newest snapshot must be no older than this.
    """
    from pivot.cli import render_way_back, running
    from pivot.snapshots import readiness

    _need_store(store, identity, snapshot)
    spec = ReadySpec(
        fleet=flags.fleet(),
        store=None if store is None else StoreOptions(store, tuple(identity or ()), snapshot or ""),
        max_age=values.seconds_if_given("--max-age", max_age),
    )
    return running.run_and_show(
        readiness.ready, spec, render_way_back.ready, flags.shown, quiet=True
    )


def diff(
    *,
    store: Store = None,
    identity: Identities = None,
    snapshot: SnapshotId = None,
    to_snapshot: SnapshotId = None,
    flags: StandbyFlags = StandbyFlags(),
) -> int:
    """Compare any two of a cluster, a standby and a snapshot, with secret content masked.

    The old side is --snapshot or --kubeconfig, and the new side --to-snapshot or --to-kubeconfig.
    With --store and one cluster, the other side is the newest snapshot.

    Parameters
    ----------
    store
        A directory, s3://BUCKET/PREFIX, or one archive.
    identity
        A file with an age or SSH private key. Repeatable.
    snapshot
        The old side: a snapshot's id, or a fleet's name for its newest.
    to_snapshot
        The new side, likewise.
    """
    from pivot.cli import render_way_back, running
    from pivot.snapshots import comparing
    from pivot.snapshots.store.keys import rereadable

    _need_store(store, identity, snapshot, to_snapshot)
    given = flags.clusters
    has_source = bool(given.kubeconfig or given.kubeconfig_context)
    if store is not None and snapshot is None and to_snapshot is None:
        snapshot, to_snapshot = ("", None) if given.to_kubeconfig else (None, "")
    if (snapshot is not None and has_source) or (to_snapshot is not None and given.to_kubeconfig):
        raise UsageError(
            "One side is given as both a cluster and a snapshot.",
            "Give --kubeconfig or --snapshot, and --to-kubeconfig or --to-snapshot.",
        )
    keys = rereadable(identity or ())
    old, new = (
        None if store is None or name is None else StoreOptions(store, keys, name)
        for name in (snapshot, to_snapshot)
    )
    spec = DiffSpec(fleet=flags.fleet(), old=old, new=new)
    return running.run_and_show(comparing.diff, spec, render_way_back.diff, flags.shown, quiet=True)


def resolve(
    *,
    keep: Annotated[Literal["manager", "old-source"], Parameter(metavar="SIDE", group=BEHAVIOUR)],
    flags: StandbyFlags = StandbyFlags(),
    only: Only = None,
    backup: BackupFlags = BackupFlags(),
    dry_run: Switch = False,
) -> int:
    """Say which side wins where an old source was edited after its standby's last copy.

    Give the clusters as in the sync that was refused: the manager first, the old source as the
    target.

    Parameters
    ----------
    keep
        With old-source, its edits are made on the manager. With manager, the next sync drops them.
    only
        Decide only for these objects, such as Secret/r7-bmc. Repeatable.
    dry_run
        List what would be decided, and write nothing.
    """
    from pivot.cli import render_way_back, running
    from pivot.snapshots import resolving

    spec = ResolveSpec(
        fleet=flags.fleet(),
        keep=keep,
        only=values.narrowing_names("--only", only or ()),
        backup=backup.destination(live_move=True),
        dry_run=dry_run,
    )
    return running.run_and_show(
        resolving.resolve, spec, render_way_back.resolved, flags.shown, quiet=True
    )


def _need_store(store: str | None, *others: object) -> None:
    if store is None and any(each is not None for each in others):
        raise UsageError("A snapshot or a key is given, but no store.", "Give --store.")


COMMANDS = (ready, diff, resolve)
