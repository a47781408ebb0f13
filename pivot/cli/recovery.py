"""The commands sync, failover, release, fence, restore and drill."""

from dataclasses import dataclass, field
from typing import Annotated

from cyclopts import Parameter

from pivot.api.specs import MoveOptions, StoreOptions, TakeoverOptions
from pivot.cli.exporting import round_failed
from pivot.cli.flags import (
    BEHAVIOUR,
    BehaviourFlags,
    ClusterFlags,
    Duration,
    File,
    LimitFlags,
    MoveFlags,
    OutputFlags,
    SelectionFlags,
    duration,
)
from pivot.cli.snapshots import StoreFlags
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.objects.keys import Obj

Switch = Annotated[bool, Parameter(group=BEHAVIOUR)]
Span = Annotated[Duration, Parameter(group=BEHAVIOUR)]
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

    def options(self, wait_healthy: str = "") -> MoveOptions:
        behaviour = BehaviourFlags(allow=self.allow or [], wait_healthy=wait_healthy)
        return MoveFlags(
            clusters=self.clusters,
            selection=self.selection,
            behaviour=behaviour,
            limits=self.limits,
        ).options()


def sync(
    *,
    flags: StandbyFlags = StandbyFlags(),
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
        Take the standby's copies and records off the target. Needs the target alone.
    dry_run
        Count what would be written, and write nothing.
    """
    from pivot.cli import render_recovery, running
    from pivot.standby import following, syncing

    options, shown = flags.options(), flags.shown
    if watch and (dry_run or remove):
        other = "--dry-run" if dry_run else "--remove"
        raise UsageError(f"--watch and {other} contradict each other.", "Give one of them.")
    if remove:
        from pivot.standby.removal import remove_standby

        removed = running.run(
            lambda controls: remove_standby(options, controls, dry_run=dry_run), shown
        )
        running.show(removed, render_recovery.removal, shown)
        return 0
    if watch:
        rounds = render_recovery.Rounds(shown)
        running.run(
            lambda controls: following.watch(
                options, controls, lambda report: rounds.show(report.to_json()), round_failed
            ),
            shown,
            quiet=True,
        )
        return 0
    report = running.run(lambda controls: syncing.sync(options, controls, dry_run=dry_run), shown)
    running.show(report.to_json() | {"dryRun": dry_run}, render_recovery.sync, shown)
    return PivotError.exit_code if report.failures else 0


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
        Your word that the source manages nothing, and cannot come back by itself.
    max_age
        With --source-is-down, hold back clusters whose copy is older than this.
    dry_run
        Check the real standby, and write nothing. Exits 3 if it is not ready.
    report
        Where the JSON report goes. Default: a new file in the current directory.
    """
    from pivot.cli import render_recovery, report_file, running
    from pivot.standby import failover as failing_over

    options, taking = flags.options(), _taking(source_is_down, max_age, dry_run)
    with report_file.kept("failover", report, wanted=not dry_run) as keep:
        document = keep(
            running.run(
                lambda controls: failing_over.failover(options, taking, controls),
                flags.shown,
                quiet=dry_run,
            )
        )
        running.show(document, render_recovery.failover, flags.shown)
    return _exit_code(document)


def release(
    *,
    flags: StandbyFlags = StandbyFlags(),
    only: Annotated[list[str] | None, Parameter(metavar="PATTERN", group=BEHAVIOUR)] = None,
    check_nodes: Switch = False,
    wait_healthy: Span = "",
    dry_run: Switch = False,
) -> int:
    """Unpause the clusters that a failover held back. Needs the target alone.

    Spare hosts take --spares or --only, and the old source's own cluster takes its name.

    Parameters
    ----------
    only
        Only these clusters or spares, such as BareMetalHost/spare-*. Repeatable.
    check_nodes
        Compare each cluster's Machines with its Nodes. This is the default.
    wait_healthy
        How long to wait for the target's controllers to take over before exit 0.
    dry_run
        Check, and write nothing.
    """
    from pivot.cli import render_recovery, running
    from pivot.standby.source_down import take_over

    options = flags.options(wait_healthy)
    taking = TakeoverOptions(release=True, only=tuple(only or ()), dry_run=dry_run)
    result = running.run(lambda controls: take_over(options, taking, controls), flags.shown)
    running.show(result.to_json(), render_recovery.failover, flags.shown)
    return _exit_code(result.to_json())


def fence(*, flags: StandbyFlags = StandbyFlags(), dry_run: Switch = False) -> int:
    """On an old source that has come back, pause what the target has taken over.

    Parameters
    ----------
    dry_run
        List what would be paused, and write nothing.
    """
    from pivot.cli import render_recovery, running
    from pivot.standby import fencing

    options = flags.options()
    document = running.run(
        lambda controls: fencing.fence(options, controls, dry_run=dry_run), flags.shown
    )
    running.show(document, render_recovery.fence, flags.shown)
    return PivotError.exit_code if document["outcome"] == "incomplete" else 0


def restore(
    *,
    store: StoreFlags,
    snapshot: Annotated[str, Parameter(metavar="ID")] = "",
    flags: StandbyFlags = StandbyFlags(),
    source_is_down: Switch = False,
    max_age: Span = "",
    wait_healthy: Span = "",
    follow: Switch = False,
    interval: Span = "30s",
    dry_run: Switch = False,
) -> int:
    """Put a snapshot on the target as a paused standby. Needs no source.

    Parameters
    ----------
    snapshot
        A snapshot's id, or a fleet's name for its newest. Default: the newest.
    source_is_down
        Your word that the source manages nothing. Fails over after the restore.
    max_age
        With --source-is-down, hold back clusters if the snapshot is older than this.
    wait_healthy
        With --source-is-down, how long to wait for the target's controllers.
    follow
        Restore each new snapshot, until stopped.
    interval
        How often --follow looks at the store. Default: 30s.
    dry_run
        Verify the snapshot and count what would be written, but write nothing.
    """
    from pivot.cli import render_recovery, running
    from pivot.snapshots import following, restoring

    options, shown = flags.options(wait_healthy), flags.shown
    where, taking = (
        StoreOptions(store.store, tuple(store.identity), snapshot),
        _taking(source_is_down, max_age, dry_run),
    )
    if follow and (source_is_down or dry_run):
        raise UsageError(
            "--follow only keeps a paused standby.", "Leave out --source-is-down and --dry-run."
        )
    if follow:
        rounds, seconds = render_recovery.Rounds(shown), max(duration("--interval", interval), 0.1)
        running.run(
            lambda controls: following.follow(
                options, where, seconds, controls, rounds.show, round_failed
            ),
            shown,
            quiet=True,
        )
        return 0
    document = running.run(
        lambda controls: restoring.restore(options, where, taking, controls), shown
    )
    running.show(document | {"dryRun": dry_run}, render_recovery.restore, shown)
    if document["outcome"] != "synced":
        return PivotError.exit_code
    return _exit_code(document["failover"]) if document["failover"] else 0


def drill(
    *,
    store: StoreFlags,
    snapshot: Annotated[str, Parameter(metavar="ID")] = "",
    flags: StandbyFlags = StandbyFlags(),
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

    options, where = flags.options(), StoreOptions(store.store, tuple(store.identity), snapshot)
    with report_file.kept("drill", report) as keep:
        document = keep(
            running.run(lambda controls: drilling.drill(options, where, controls), flags.shown)
        )
        running.show(document, render_recovery.drill, flags.shown)
    return 0 if document["outcome"] == "passed" else PivotError.exit_code


def _exit_code(failover: Obj) -> int:
    if failover["ready"]:
        return 0
    return RefusedError.exit_code if failover["outcome"] == "checked" else PivotError.exit_code


def _taking(source_is_down: bool, max_age: str, dry_run: bool) -> TakeoverOptions:
    oldest = duration("--max-age", max_age) if max_age else None
    return TakeoverOptions(source_is_down=source_is_down, max_age=oldest, dry_run=dry_run)


COMMANDS = (sync, failover, release, fence, restore, drill)
