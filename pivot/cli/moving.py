"""The commands move, plan, status and rollback."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Parameter

from pivot.api.specs import MoveSpec, PlanSpec, StatusSpec
from pivot.cli.directories import FromDirectory, ToDirectory, fleet_from_directory, write_directory
from pivot.cli.flags import (
    BEHAVIOUR,
    ClusterFlags,
    LimitFlags,
    MoveFlags,
    OutputFlags,
    SelectionFlags,
)
from pivot.cli.plans import OutFile, PlanFile, plan_path
from pivot.cli.snapshots_backup import BackupFlags
from pivot.cli.styled import Line
from pivot.errors import UsageError
from pivot.objects.keys import Obj

_Spec = TypeVar("_Spec", bound=MoveSpec)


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
        return write_directory(flags, to_directory, from_directory, dry_run=dry_run)
    if dry_run:
        return plan(flags=flags, from_directory=from_directory, plan_file=plan_file)
    if not (flags.clusters.to_kubeconfig or from_directory):
        raise UsageError(
            "No target is given.",
            "Give --to-kubeconfig, --to-directory, --from-directory, or --dry-run for a plan.",
        )
    spec = replace(_spec(MoveSpec, flags, from_directory, saved), backup=destination)
    from pivot.cli import render, running

    if spec.from_directory:
        from pivot.snapshots.directory.restoring import restore_directory

        return running.run_and_show(
            restore_directory, spec, render.restore, flags.shown, notifies="restore"
        )
    if spec.backup:
        from pivot.snapshots.taking import move_after_backup

        return running.run_and_show(
            move_after_backup, spec, render.report, flags.shown, notifies="move"
        )
    from pivot.move import moving

    return running.run_and_show(moving.move, spec, render.report, flags.shown, notifies="move")


def plan(
    *,
    flags: MoveFlags = MoveFlags(),
    from_directory: FromDirectory = "",
    out: OutFile = None,
    plan_file: PlanFile = None,
) -> int:
    """Show what a move would do, and write nothing. Exits 3 if the move would be refused."""
    saving = plan_path("--out", out, from_directory)
    saved = plan_path("--plan", plan_file, from_directory)
    given = flags if from_directory else flags.without_lone_context()
    spec = replace(_spec(PlanSpec, given, from_directory, saved), out=saving)
    from pivot.cli import render_plan, running

    if spec.from_directory:
        from pivot.snapshots.directory.restoring import plan_directory

        return running.run_and_show(plan_directory, spec, render_plan.plan, flags.shown, quiet=True)
    from pivot.move.planning import plan_move

    return running.run_and_show(plan_move, spec, render_plan.plan, flags.shown, quiet=True)


def rollback(
    *,
    backup: Annotated[BackupFlags, Parameter(show=False)] = BackupFlags(),
    flags: MoveFlags = MoveFlags(),
    from_directory: FromDirectory = "",
    plan_file: PlanFile = None,
) -> int:
    """Roll back a move that has not committed. Takes the flags of that move."""
    spec = _spec(MoveSpec, flags, from_directory, plan_path("--plan", plan_file, from_directory))
    from pivot.cli import render, running

    if spec.from_directory:
        from pivot.snapshots.directory.restoring import roll_back_directory

        return running.run_and_show(
            roll_back_directory, spec, render.restore, flags.shown, notifies="rollback"
        )
    from pivot.move import rollback as rolling_back

    return running.run_and_show(
        rolling_back.rollback, spec, render.report, flags.shown, notifies="rollback"
    )


def status(
    *,
    clusters: ClusterFlags = ClusterFlags(),
    namespace: Annotated[list[str] | None, Parameter(alias="-n", metavar="NAME")] = None,
    limits: Annotated[LimitFlags, Parameter(show=False)] = LimitFlags(),
    shown: OutputFlags = OutputFlags(),
) -> int:
    """Show who manages each Cluster, and where a move stands. Either cluster is enough.

    Parameters
    ----------
    namespace
        Only the runs in this namespace.
    """
    from pivot.cli import render, render_recovery, render_way_back, running
    from pivot.move.status import report

    def as_text(found: Obj, verbosity: int) -> list[Line]:
        parts = (render_way_back.clusters, render.status, render_recovery.standbys)
        return [line for part in parts for line in part(found, verbosity)]

    spec = _status_spec(clusters, namespace, limits)
    return running.run_and_show(report.status, spec, as_text, shown, quiet=True)


def history(
    *,
    clusters: ClusterFlags = ClusterFlags(),
    namespace: Annotated[list[str] | None, Parameter(alias="-n", metavar="NAME")] = None,
    limits: Annotated[LimitFlags, Parameter(show=False)] = LimitFlags(),
    shown: OutputFlags = OutputFlags(),
) -> int:
    """List past moves, waves, failovers, releases and restores. Either cluster is enough.

    Parameters
    ----------
    namespace
        Only the runs in this namespace.
    """
    from pivot.cli import render_way_back, running
    from pivot.move.status import past_runs

    spec = _status_spec(clusters, namespace, limits)
    return running.run_and_show(past_runs.history, spec, render_way_back.history, shown, quiet=True)


def _status_spec(clusters: ClusterFlags, names: list[str] | None, limits: LimitFlags) -> StatusSpec:
    given = clusters.options()
    accesses = {"target": given.target} if given.target else {}
    if clusters.kubeconfig or clusters.kubeconfig_context or not accesses:
        accesses = {"source": given.source, **accesses}
    return StatusSpec(
        clusters=accesses,
        namespaces=SelectionFlags(namespace=names or []).options().namespaces,
        state_namespace=given.state_namespace,
        limits=limits.options(),
        inspect=True,
    )


def _spec(kind: type[_Spec], flags: MoveFlags, directory: str, plan_file: Path | None) -> _Spec:
    return kind(
        fleet=fleet_from_directory(flags) if directory else flags.fleet(),
        handover=flags.behaviour.options(),
        plan_file=plan_file,
        from_directory=Path(directory) if directory else None,
    )
