"""The commands sync, failover, release, fence, restore and drill."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from pivot.api import values
from pivot.api.options import FleetOptions, contradiction
from pivot.api.specs import (
    DrillSpec,
    FailoverSpec,
    FenceSpec,
    FollowSpec,
    ReleaseSpec,
    RemoveStandbySpec,
    RestoreInPlaceSpec,
    RestoreSpec,
    SyncSpec,
)
from pivot.cli.exporting import round_failed
from pivot.cli.flags import (
    BEHAVIOUR,
    ClusterFlags,
    DetachFlags,
    Duration,
    File,
    HooksFile,
    LimitFlags,
    MoveFlags,
    OutputFlags,
    SelectionFlags,
    fleet_options,
)
from pivot.cli.snapshots import StoreFlags
from pivot.errors import UsageError

Switch = Annotated[bool, Parameter(group=BEHAVIOUR)]
Span = Annotated[Duration, Parameter(group=BEHAVIOUR)]
Only = Annotated[list[str] | None, Parameter(metavar="PATTERN", group=BEHAVIOUR)]
ReportFile = Annotated[File, Parameter(group=BEHAVIOUR)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StandbyFlags:
    """A move's flags, less those that concern a pause of the source."""

    clusters: ClusterFlags = field(default_factory=ClusterFlags)
    selection: SelectionFlags = field(default_factory=SelectionFlags)
    allow: Annotated[list[str] | None, Parameter(metavar="CHECK", group=BEHAVIOUR)] = None
    """Override a check: ID, or ID=KIND/NAME for one object. Repeatable."""
    limits: LimitFlags = field(default_factory=LimitFlags)
    shown: OutputFlags = field(default_factory=OutputFlags)

    def fleet(self, hooks: str = "") -> FleetOptions:
        return fleet_options(self.clusters, self.selection, self.limits, self.allow, hooks)


def sync(
    *,
    flags: StandbyFlags = StandbyFlags(),
    hooks: HooksFile = "",
    watch: Switch = False,
    remove: Switch = False,
    dry_run: Switch = False,
) -> int:
    """Keep a paused copy of a fleet on the target. Only reads the source.

    Parameters
    ----------
    watch
        Follow changes until stopped.
    remove
        Remove the standby's copies and records from the target. Needs only the target.
    dry_run
        Count what would be written, and write nothing.
    """
    from pivot.cli import render_recovery, running
    from pivot.standby import following, removal, syncing

    fleet, shown = flags.fleet(hooks), flags.shown
    if watch and (dry_run or remove):
        raise contradiction("--watch", "--dry-run" if dry_run else "--remove")
    if watch and hooks:
        raise contradiction("--watch", "--hooks")
    if remove:
        removing = RemoveStandbySpec(fleet=fleet, dry_run=dry_run)
        return running.run_and_show(
            removal.remove_standby, removing, render_recovery.removal, shown, notifies="sync"
        )
    spec = SyncSpec(fleet=fleet, dry_run=dry_run)
    if not watch:
        return running.run_and_show(
            syncing.sync, spec, render_recovery.sync, shown, notifies="sync"
        )
    rounds = render_recovery.Rounds(shown)
    watching = partial(following.watch, on_round=rounds.show, on_error=round_failed)
    running.run(watching, spec, shown, quiet=True)
    return 0


def failover(
    *,
    flags: MoveFlags = MoveFlags(),
    source_is_down: Switch = False,
    max_age: Span = "",
    dry_run: Switch = False,
    report: ReportFile = "",
) -> int:
    """Make the standby the manager. A live source is paused first, and becomes the standby.

    Parameters
    ----------
    source_is_down
        Confirm that the source manages nothing, and cannot come back by itself.
    max_age
        With --source-is-down, hold back clusters whose copy is older than this.
    dry_run
        Check the real standby, and write nothing. Exits 3 if it is not ready.
    report
        Where the JSON report goes. Default: a new file in the current directory.
    """
    from pivot.cli import render_recovery, report_file, running
    from pivot.standby import failover as failing_over

    spec = FailoverSpec(
        fleet=flags.fleet(),
        handover=flags.behaviour.options(),
        source_is_down=source_is_down,
        max_age=values.seconds_if_given("--max-age", max_age),
        dry_run=dry_run,
    )
    with report_file.kept("failover", report, wanted=not dry_run) as keep:
        result = running.run(
            failing_over.failover, spec, flags.shown, quiet=dry_run, notifies="failover"
        )
        keep(result.to_json())
        return running.show(result, render_recovery.failover, flags.shown)


def release(
    *,
    flags: StandbyFlags = StandbyFlags(),
    hooks: HooksFile = "",
    only: Only = None,
    check_nodes: Switch = False,
    wait_healthy: Span = "",
    dry_run: Switch = False,
) -> int:
    """Unpause what a failover or a restore in place held back. Needs only the target.

    To release spare hosts, give --spares or --only. The old source's own Cluster is released
    only if you name it.

    Parameters
    ----------
    only
        Only these clusters or spares, such as BareMetalHost/spare-*. Repeatable.
    check_nodes
        Compare each cluster's Machines with its Nodes. This is the default.
    wait_healthy
        How long to wait for the target's controllers to take over before reporting success.
    dry_run
        Check, and write nothing.
    """
    from pivot.cli import render_recovery, running
    from pivot.standby import source_down

    spec = ReleaseSpec(
        fleet=flags.fleet(hooks),
        only=tuple(only or ()),
        wait_healthy=values.seconds_if_given("--wait-healthy", wait_healthy),
        dry_run=dry_run,
    )
    return running.run_and_show(
        source_down.release, spec, render_recovery.failover, flags.shown, notifies="release"
    )


def fence(
    *,
    flags: StandbyFlags = StandbyFlags(),
    hooks: HooksFile = "",
    hosts: DetachFlags = DetachFlags(),
    dry_run: Switch = False,
) -> int:
    """On an old source that has come back, pause and detach what the target has taken over.

    Parameters
    ----------
    dry_run
        List what would be paused, and write nothing.
    """
    from pivot.cli import render_recovery, running
    from pivot.standby import fencing

    spec = FenceSpec(fleet=flags.fleet(hooks), detach_hosts=hosts.choice(), dry_run=dry_run)
    return running.run_and_show(
        fencing.fence, spec, render_recovery.fence, flags.shown, notifies="fence"
    )


def restore(
    *,
    store: StoreFlags,
    snapshot: Annotated[str, Parameter(metavar="ID")] = "",
    flags: StandbyFlags = StandbyFlags(),
    hooks: HooksFile = "",
    source_is_down: Switch = False,
    max_age: Span = "",
    wait_healthy: Span = "",
    in_place: Switch = False,
    only: Only = None,
    overwrite: Switch = False,
    follow: Switch = False,
    interval: Span = "30s",
    dry_run: Switch = False,
) -> int:
    """Put a snapshot on the target as a paused standby, or bring deleted objects back.

    Parameters
    ----------
    snapshot
        A snapshot's id, or a fleet's name for its newest. Default: the newest.
    source_is_down
        Confirm that the source manages nothing, and fail over after the restore.
    max_age
        With --source-is-down, hold back clusters if the snapshot is older than this.
    wait_healthy
        With --source-is-down, how long to wait for the target's controllers.
    in_place
        Put back into the live cluster what the snapshot has and the cluster lacks.
    only
        With --in-place, only these objects, such as Secret/r7-bmc. Repeatable.
    overwrite
        With --only, also give objects that exist the snapshot's content.
    follow
        Restore each new snapshot, until stopped.
    interval
        How often --follow looks at the store. Default: 30s.
    dry_run
        Verify the snapshot and count what would be written, but write nothing.
    """
    from pivot.cli import render_recovery, render_way_back, running
    from pivot.snapshots import following, restoring
    from pivot.snapshots.in_place import restore_in_place

    if in_place:
        for flag, given in (
            ("--source-is-down", source_is_down),
            ("--follow", follow),
            ("--max-age", max_age),
            ("--wait-healthy", wait_healthy),
        ):
            if given:
                raise contradiction("--in-place", flag)
        putting_back = RestoreInPlaceSpec(
            fleet=flags.fleet(hooks),
            store=store.options(snapshot),
            only=values.narrowing_names("--only", only or ()),
            overwrite=overwrite,
            dry_run=dry_run,
        )
        return running.run_and_show(
            restore_in_place,
            putting_back,
            render_way_back.in_place,
            flags.shown,
            notifies="restore",
        )
    if only or overwrite:
        raise UsageError("--only and --overwrite are for a live cluster.", "Add --in-place.")
    spec = RestoreSpec(
        fleet=flags.fleet(hooks),
        store=store.options(snapshot),
        source_is_down=source_is_down,
        max_age=values.seconds_if_given("--max-age", max_age),
        wait_healthy=values.seconds_if_given("--wait-healthy", wait_healthy),
        dry_run=dry_run,
    )
    if not follow:
        return running.run_and_show(
            restoring.restore, spec, render_recovery.restore, flags.shown, notifies="restore"
        )
    if source_is_down or dry_run:
        raise UsageError(
            "--follow only keeps a paused standby.", "Leave out --source-is-down and --dry-run."
        )
    if hooks:
        raise contradiction("--follow", "--hooks")
    every = max(values.seconds("--interval", interval), 0.1)
    rounds = render_recovery.Rounds(flags.shown)
    running.run(
        partial(following.follow, on_restore=rounds.show, on_error=round_failed),
        FollowSpec(fleet=spec.fleet, store=spec.store, interval=every),
        flags.shown,
        quiet=True,
    )
    return 0


def drill(
    *,
    store: StoreFlags,
    snapshot: Annotated[str, Parameter(metavar="ID")] = "",
    flags: StandbyFlags = StandbyFlags(),
    hooks: HooksFile = "",
    report: ReportFile = "",
) -> int:
    """Restore a snapshot into a scratch cluster, verify it, and remove it again.

    Without --to-kubeconfig, the scratch cluster is a sandbox on loopback.

    Parameters
    ----------
    snapshot
        A snapshot's id, or a fleet's name for its newest. Default: the newest.
    report
        Where the JSON report goes. Default: a new file in the current directory.
    """
    from pivot.cli import render_recovery, report_file, running
    from pivot.snapshots import drilling

    spec = DrillSpec(fleet=flags.fleet(hooks), store=store.options(snapshot))
    with report_file.kept("drill", report) as keep:
        result = running.run(drilling.drill, spec, flags.shown, notifies="drill")
        keep(result.to_json())
        return running.show(result, render_recovery.drill, flags.shown)


COMMANDS = (sync, failover, release, fence, restore, drill)
