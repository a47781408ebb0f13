"""The commands snapshot and snapshots."""

from dataclasses import dataclass, field
from typing import Annotated

from cyclopts import App, Parameter

from pivot.api import values
from pivot.api.destination import Destination, Retention
from pivot.api.options import STATE_NAMESPACE, StoreOptions
from pivot.api.specs import (
    DiffSnapshotsSpec,
    ListSnapshotsSpec,
    PruneSnapshotsSpec,
    ShowSnapshotSpec,
    SnapshotSpec,
    UnpinSnapshotsSpec,
    VerifySnapshotsSpec,
)
from pivot.cli.flags import (
    ClusterFlags,
    File,
    HooksFile,
    LimitFlags,
    Name,
    OutputFlags,
    SelectionFlags,
    fleet_options,
)
from pivot.errors import UsageError

Count = Annotated[int | None, Parameter(metavar="N")]

snapshots = App(name="snapshots", help="List, show, verify, compare and prune stored snapshots.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StoreFlags:
    store: str
    """A directory, s3://BUCKET/PREFIX, or one archive."""
    identity: Annotated[list[str], Parameter(alias="-i", metavar="FILE")] = field(
        default_factory=list
    )
    """A file with an age or SSH private key; - is stdin. Repeatable."""

    def options(self, snapshot: str) -> StoreOptions:
        return StoreOptions(self.store, tuple(self.identity), snapshot)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RetentionFlags:
    keep: int | None = None
    """Remove all but this many of the fleet's snapshots."""
    keep_for: Annotated[str | None, Parameter(metavar="DURATION")] = None
    """Remove the fleet's snapshots that are older than this, such as 30d, but leave 3."""
    keep_hourly: Count = None
    """Also keep the last snapshot of each of this many hours."""
    keep_daily: Count = None
    """Also keep the last snapshot of each of this many days."""
    keep_weekly: Count = None
    """Also keep the last snapshot of each of this many weeks."""
    keep_monthly: Count = None
    """Also keep the last snapshot of each of this many months."""

    def options(self) -> Retention:
        return values.retention(
            self.keep,
            self.keep_for,
            hourly=self.keep_hourly,
            daily=self.keep_daily,
            weekly=self.keep_weekly,
            monthly=self.keep_monthly,
        )


def snapshot(
    *,
    store: str,
    recipient: Annotated[list[str] | None, Parameter(alias="-r", metavar="KEY")] = None,
    no_encryption: bool = False,
    fleet: str | None = None,
    retention: RetentionFlags = RetentionFlags(),
    kubeconfig: File = "",
    kubeconfig_context: Name = "",
    state_namespace: Name = STATE_NAMESPACE,
    namespace: Annotated[list[str] | None, Parameter(alias="-n")] = None,
    all_namespaces: Annotated[bool, Parameter(alias="-A")] = False,
    cluster: list[str] | None = None,
    selector: Annotated[str | None, Parameter(alias="-l", metavar="LABELS")] = None,
    spares: bool = False,
    include: list[str] | None = None,
    exclude: list[str] | None = None,
    provider_file: list[str] | None = None,
    allow: list[str] | None = None,
    hooks: HooksFile = "",
    limits: Annotated[LimitFlags, Parameter(show=False)] = LimitFlags(),
    shown: OutputFlags = OutputFlags(),
) -> int:
    """Store a fleet as it is at one point in time. Only reads the source.

    Parameters
    ----------
    store
        A directory, or s3://BUCKET/PREFIX.
    recipient
        Encrypt to this age or SSH public key, or to those in this file. Repeatable.
    no_encryption
        Store the Secrets in the clear.
    fleet
        The name that groups these snapshots. Default: a hash of the source and the selection.
    kubeconfig
        The source's kubeconfig. Default: $KUBECONFIG, then ~/.kube/config.
    kubeconfig_context
        The source's context. Default: the current one.
    state_namespace
        Where the source keeps pivot's journal. Default: pivot-system.
    namespace
        A namespace to store. Repeatable. Default: the context's.
    all_namespaces
        Every namespace.
    cluster
        Only this cluster, with its hosts. Repeatable.
    selector
        Only the clusters with these labels.
    spares
        With --cluster or -l, the spare hosts too.
    include
        Also take KIND or KIND/NAME. Repeatable; globs work.
    exclude
        Leave KIND or KIND/NAME out. Repeatable; globs work.
    provider_file
        A file that describes kinds of your own. Repeatable.
    allow
        Override a check: ID, or ID=KIND/NAME for one object. Repeatable.
    """
    from pivot.cli import running, snapshots_render
    from pivot.snapshots import taking

    destination = Destination(
        store=store,
        recipients=tuple(recipient or ()),
        no_encryption=no_encryption,
        fleet=_named(fleet, "--fleet"),
        retention=None if retention == RetentionFlags() else retention.options(),
    )
    clusters = ClusterFlags(
        kubeconfig=kubeconfig,
        kubeconfig_context=kubeconfig_context,
        state_namespace=state_namespace,
    )
    selection = SelectionFlags(
        namespace=namespace or [],
        all_namespaces=all_namespaces,
        cluster=cluster or [],
        selector=selector,
        spares=spares,
        include=include or [],
        exclude=exclude or [],
        provider_file=provider_file or [],
    )
    spec = SnapshotSpec(
        fleet=fleet_options(clusters, selection, limits, allow, hooks), destination=destination
    )
    return running.run_and_show(
        taking.take, spec, snapshots_render.taken, shown, notifies="snapshot"
    )


def list_snapshots(*, store: str, fleet: str = "", shown: OutputFlags = OutputFlags()) -> int:
    """List the snapshots in a store, oldest first. Needs no key.

    Parameters
    ----------
    store
        A directory, or s3://BUCKET/PREFIX.
    fleet
        Only this fleet's.
    """
    from pivot.cli import running, snapshots_render
    from pivot.snapshots import browsing

    spec = ListSnapshotsSpec(store=store, fleet_name=fleet, with_pins=True)
    return running.run_and_show(
        browsing.list_snapshots, spec, snapshots_render.listing, shown, quiet=True
    )


snapshots.command(list_snapshots, name="list")
snapshots.default(list_snapshots)


@snapshots.command
def show(snapshot: str = "", *, flags: StoreFlags, shown: OutputFlags = OutputFlags()) -> int:
    """Show what a snapshot holds. -v 1 names every object.

    Parameters
    ----------
    snapshot
        An id, or a fleet for its newest. Default: the newest.
    """
    from pivot.cli import running, snapshots_render
    from pivot.snapshots import browsing

    spec = ShowSnapshotSpec(store=flags.options(snapshot))
    return running.run_and_show(browsing.show, spec, snapshots_render.shown, shown, quiet=True)


@snapshots.command
def verify(snapshot: str = "", *, flags: StoreFlags, shown: OutputFlags = OutputFlags()) -> int:
    """Check checksums, and with a key all the content. Exits 3 if any snapshot fails.

    Parameters
    ----------
    snapshot
        An id or a fleet. Default: all of them.
    """
    from pivot.cli import running, snapshots_render
    from pivot.snapshots import browsing

    spec = VerifySnapshotsSpec(store=flags.options(snapshot))
    return running.run_and_show(browsing.verify, spec, snapshots_render.verified, shown, quiet=True)


@snapshots.command
def diff(
    old: str = "", new: str = "", *, flags: StoreFlags, shown: OutputFlags = OutputFlags()
) -> int:
    """Show what changed between two snapshots, with secret content masked.

    Parameters
    ----------
    old
        An id, or a fleet for its last two. Default: the one before the newest.
    new
        An id. Default: the newest of the same fleet.
    """
    from pivot.cli import running, snapshots_render
    from pivot.snapshots import browsing

    spec = DiffSnapshotsSpec(store=flags.options(old), new=new)
    return running.run_and_show(browsing.diff, spec, snapshots_render.diff, shown, quiet=True)


@snapshots.command
def prune(
    *,
    store: str,
    retention: RetentionFlags = RetentionFlags(),
    fleet: str | None = None,
    all_fleets: bool = False,
    dry_run: bool = False,
    shown: OutputFlags = OutputFlags(),
) -> int:
    """Remove old snapshots, except pinned ones and each fleet's last good one. Needs no key.

    Parameters
    ----------
    store
        A directory, or s3://BUCKET/PREFIX.
    fleet
        The fleet to prune, if the store has several.
    all_fleets
        Prune each fleet by the same limits. With --fleet, each of that name.
    dry_run
        Say what would go, and remove nothing.
    """
    from pivot.cli import running, snapshots_render
    from pivot.snapshots import browsing

    spec = PruneSnapshotsSpec(
        store=store,
        retention=retention.options(),
        fleet_name=_named(fleet, "--fleet"),
        all_fleets=all_fleets,
        dry_run=dry_run,
    )
    return running.run_and_show(browsing.prune, spec, snapshots_render.pruned, shown, quiet=True)


@snapshots.command
def unpin(*snapshot: str, store: str, shown: OutputFlags = OutputFlags()) -> int:
    """Let pruning remove a snapshot that was pinned when the fleet shrank. Needs no key.

    Parameters
    ----------
    snapshot
        The ids.
    store
        A directory, or s3://BUCKET/PREFIX.
    """
    from pivot.cli import running, snapshots_render
    from pivot.snapshots import browsing

    spec = UnpinSnapshotsSpec(store=store, ids=snapshot)
    return running.run_and_show(browsing.unpin, spec, snapshots_render.unpinned, shown, quiet=True)


def _named(value: str | None, flag: str) -> str:
    # An unset variable in a script must not pick some other fleet.
    if value == "":
        raise UsageError(f"{flag} is empty.", "Give a name.")
    return value or ""
