"""The commands move, plan, status and rollback."""

from typing import Annotated

from cyclopts import Parameter

from pivot.cli.flags import ClusterFlags, MoveFlags, OutputFlags, PaceFlags
from pivot.errors import RefusedError


def move(*, flags: MoveFlags = MoveFlags(), dry_run: bool = False) -> int:
    """Hand a fleet to another cluster, or finish a move that was cut short.

    Parameters
    ----------
    dry_run
        Show the plan, and write nothing.
    """
    if dry_run:
        return plan(flags=flags)
    from pivot.cli import render, running
    from pivot.operations import moving

    options = flags.options()
    report = running.run(lambda controls: moving.move(options, controls), flags.shown)
    running.show(report.to_json(), render.report, flags.shown)
    return 0


def plan(*, flags: MoveFlags = MoveFlags()) -> int:
    """Show what a move would do, and write nothing. Exits 3 if the move would be refused."""
    from pivot.cli import render_plan, running
    from pivot.operations import planning

    options = flags.options()
    planned = running.run(
        lambda controls: planning.plan(options, controls), flags.shown, quiet=True
    )
    running.show(planned.document, render_plan.plan, flags.shown)
    return RefusedError.exit_code if planned.document["refused"] else 0


def rollback(*, flags: MoveFlags = MoveFlags()) -> int:
    """Undo a move that has not committed. Takes the flags of that move."""
    from pivot.cli import render, running
    from pivot.operations import rollback as undoing

    options = flags.options()
    report = running.run(lambda controls: undoing.rollback(options, controls), flags.shown)
    running.show(report.to_json(), render.report, flags.shown)
    return 0


def status(
    *,
    clusters: ClusterFlags = ClusterFlags(),
    namespace: Annotated[list[str] | None, Parameter(alias="-n")] = None,
    pace: Annotated[PaceFlags, Parameter(show=False)] = PaceFlags(),
    shown: OutputFlags = OutputFlags(),
) -> int:
    """Show where a move stands. Either cluster's kubeconfig is enough.

    Parameters
    ----------
    namespace
        Only the runs in this namespace.
    """
    from pivot.cli import render, running
    from pivot.operations import status as reading

    given = clusters.options()
    accesses = {"target": given.target} if given.target else {}
    if clusters.kubeconfig or clusters.kubeconfig_context or not accesses:
        accesses = {"source": given.source, **accesses}
    found = running.run(
        lambda controls: reading.status(
            accesses, tuple(namespace or ()), given.state_namespace, pace.options(), controls
        ),
        shown,
        quiet=True,
    )
    running.show(found, render.status, shown)
    return 0
