"""The commands move, plan, status and rollback."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from pivot.cli.directories import FromDirectory, ToDirectory, back_up, sourced
from pivot.cli.flags import (
    BEHAVIOUR,
    ClusterFlags,
    LimitFlags,
    MoveFlags,
    OutputFlags,
    SelectionFlags,
)
from pivot.cli.plans import OutFile, PlanFile, following, plan_path
from pivot.cli.snapshots_backup import BackupFlags, backing_up
from pivot.errors import RefusedError, UsageError


def move(
    *,
    flags: MoveFlags = MoveFlags(),
    to_directory: ToDirectory = "",
    from_directory: FromDirectory = "",
    plan_file: PlanFile = None,
    backup: BackupFlags = BackupFlags(),
    dry_run: Annotated[bool, Parameter(group=BEHAVIOUR)] = False,
) -> int:
    """Hand a fleet to another cluster, or finish a move that was cut short.

    Parameters
    ----------
    dry_run
        Show the plan, and write nothing.
    """
    saved = plan_path("--plan", plan_file, to_directory or from_directory)
    destination = backup.destination(live_move=not (to_directory or from_directory))
    if to_directory:
        return back_up(flags, to_directory, from_directory, dry_run=dry_run)
    if dry_run:
        return plan(flags=flags, from_directory=from_directory, plan_file=plan_file)
    if not (flags.clusters.to_kubeconfig or from_directory):
        raise UsageError(
            "No target is given.",
            "Give --to-kubeconfig, --to-directory, --from-directory, or --dry-run for a plan.",
        )
    from pivot.cli import render, running
    from pivot.snapshots.taking import move_with_backup

    operation = following(backing_up(move_with_backup, destination), saved)
    if from_directory:
        from pivot.snapshots.directory.restoring import restore_directory

        operation = restore_directory
    report = running.run(sourced(operation, flags, from_directory), flags.shown)
    running.show(report.to_json(), render.restore if from_directory else render.report, flags.shown)
    return 0


def plan(
    *,
    flags: MoveFlags = MoveFlags(),
    from_directory: FromDirectory = "",
    out: OutFile = None,
    plan_file: PlanFile = None,
) -> int:
    """Show what a move would do, and write nothing. Exits 3 if the move would be refused."""
    from pivot.cli import render_plan, running
    from pivot.move import planning

    if not from_directory:
        flags = flags.without_lone_context()
    operation = following(
        partial(planning.plan, out=plan_path("--out", out, from_directory)),
        plan_path("--plan", plan_file, from_directory),
    )
    planned = running.run(sourced(operation, flags, from_directory), flags.shown, quiet=True)
    running.show(planned.document, render_plan.plan, flags.shown)
    return RefusedError.exit_code if planned.document["refused"] else 0


def rollback(
    *,
    backup: Annotated[BackupFlags, Parameter(show=False)] = BackupFlags(),
    flags: MoveFlags = MoveFlags(),
    from_directory: FromDirectory = "",
    plan_file: PlanFile = None,
) -> int:
    """Undo a move that has not committed. Takes the flags of that move."""
    from pivot.cli import render, running
    from pivot.move import rollback as undoing

    saved = plan_path("--plan", plan_file, from_directory)
    operation = following(undoing.rollback, saved, undoing=True)
    report = running.run(sourced(operation, flags, from_directory), flags.shown)
    running.show(report.to_json(), render.restore if from_directory else render.report, flags.shown)
    return 0


def status(
    *,
    clusters: ClusterFlags = ClusterFlags(),
    namespace: Annotated[list[str] | None, Parameter(alias="-n", metavar="NAME")] = None,
    limits: Annotated[LimitFlags, Parameter(show=False)] = LimitFlags(),
    shown: OutputFlags = OutputFlags(),
) -> int:
    """Show where a move stands. Either cluster's kubeconfig is enough.

    Parameters
    ----------
    namespace
        Only the runs in this namespace.
    """
    from pivot.cli import render, render_recovery, running
    from pivot.move.status import report as reading

    given = clusters.options()
    namespaces = SelectionFlags(namespace=namespace or []).options().namespaces
    accesses = {"target": given.target} if given.target else {}
    if clusters.kubeconfig or clusters.kubeconfig_context or not accesses:
        accesses = {"source": given.source, **accesses}
    found = running.run(
        lambda controls: reading.status(
            accesses, namespaces, given.state_namespace, limits.options(), controls, inspect=True
        ),
        shown,
        quiet=True,
    )
    running.show(
        found, lambda *given: (*render.status(*given), *render_recovery.standbys(*given)), shown
    )
    return 0
